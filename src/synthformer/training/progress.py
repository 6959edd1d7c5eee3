"""What training reports, and its TensorBoard curves."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    stage: str
    step: int
    fraction: float  # of the stage
    loss: float
    learning_rate: float
    gradient_norm: float
    scores: dict[str, float]  # empty, unless this step ended with a validation


@dataclass(frozen=True)
class Summary:
    steps: int
    skipped_steps: int  # whose loss or gradient was not finite
    best_step: int
    scores: dict[str, float]  # of the model that was kept


OnProgress = Callable[[Progress], None]


@contextmanager
def curves(folder: Path, first_step: int) -> Iterator[OnProgress]:
    """Yield a callback that records progress, where TensorBoard is installed."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        logger.info('For training curves, run pip install ".[train]" in a clone.')
        yield lambda progress: None
        return

    def record(progress: Progress) -> None:
        for name in ("loss", "learning_rate", "gradient_norm"):
            writer.add_scalar(f"train/{name}", getattr(progress, name), progress.step)
        for name, score in progress.scores.items():
            writer.add_scalar(f"valid/{name}", score, progress.step)

    # Purging hides the steps that a killed command took after its last checkpoint.
    with SummaryWriter(str(folder), purge_step=first_step, flush_secs=10) as writer:
        yield record
