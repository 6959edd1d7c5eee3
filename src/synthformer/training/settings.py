"""How long, where and how hard to train."""

from dataclasses import dataclass

from synthformer.errors import OptionError
from synthformer.nn.checks import check_not_negative, check_positive, check_share

PRECISIONS = ("auto", "float32", "bfloat16")


@dataclass(frozen=True)
class RunSettings:
    max_minutes: float | None = None  # for the whole command, resumptions included
    device: str = "auto"
    precision: str = "auto"
    seed: int = 0
    checkpoint_seconds: float = 30.0  # stretched where saving would take over 5% of the time

    def __post_init__(self) -> None:
        check_positive(max_minutes=self.max_minutes)
        check_not_negative(checkpoint_seconds=self.checkpoint_seconds)
        if self.precision not in PRECISIONS:
            raise OptionError(f"precision={self.precision!r} is none of {', '.join(PRECISIONS)}.")
        if not 0 <= self.seed < 2**32:
            raise OptionError(f"seed={self.seed} must be from 0 to {2**32 - 1}.")


@dataclass(frozen=True)
class Optimization:
    """AdamW, at a rate that rises for the `warmup` share of training and then falls to zero."""

    steps: int | None = None  # with a time budget too, whichever runs out first
    learning_rate: float = 1e-3
    warmup: float = 0.1
    weight_decay: float = 0.01
    betas: tuple[float, float] = (0.9, 0.98)
    clip_norm: float = 1.0
    batches_per_step: int = 1  # gradient accumulation
    validations: int = 8  # evenly spaced, the last at the end

    def __post_init__(self) -> None:
        check_positive(
            steps=self.steps,
            learning_rate=self.learning_rate,
            clip_norm=self.clip_norm,
            batches_per_step=self.batches_per_step,
            validations=self.validations,
        )
        check_share(warmup=self.warmup)
        check_not_negative(weight_decay=self.weight_decay)
        if len(self.betas) != 2 or not all(0 <= beta < 1 for beta in self.betas):
            raise OptionError(f"betas={self.betas} must be two numbers from 0 to below 1.")

    def learning_rate_at(self, fraction: float) -> float:
        if fraction < self.warmup:
            return self.learning_rate * fraction / self.warmup
        return self.learning_rate * (1 - fraction) / (1 - self.warmup)
