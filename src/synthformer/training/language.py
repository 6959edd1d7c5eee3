"""Train a language model on running text."""

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from synthformer.checkpoints.language import save_language_model
from synthformer.decoding.text_scoring import byte_log_probabilities
from synthformer.errors import DataError
from synthformer.models.language import LINE_BREAK, LanguageConfig, LanguageModel, encode
from synthformer.nn.checks import check_positive
from synthformer.training.digests import digest
from synthformer.training.loop import fit
from synthformer.training.progress import OnProgress, Summary
from synthformer.training.run import open_run
from synthformer.training.settings import Optimization, RunSettings
from synthformer.training.task import Loss, Task

OPTIMIZATION = Optimization(learning_rate=3e-3, warmup=0.05, weight_decay=0.1, validations=10)
BATCH_BYTES = 2048
DEFAULT_MINUTES = 5.0
# More passes than this only memorise the text, so a short one ends before its time budget.
MOST_PASSES = 20
FEWEST_STEPS = 200
# These weights are logits, or nearly: they must travel far further than a projection's.
LOGIT_WEIGHTS = re.compile(r"\.mixture$|\.scorers\.(?!attention\.)[^.]+\.(?!hidden\.|first$)")
LOGIT_RATE_SCALE = 10.0

# Validation takes the end of each section, so that every part of the text is also learnt from.
SECTIONS = 16
HELD_OUT_SHARE = 0.03
MOST_HELD_OUT = 2048  # bytes a section


def train_language_model(
    text: str,
    output: str | Path,
    config: LanguageConfig = LanguageConfig(),  # noqa: B008 (frozen)
    *,
    valid: str | None = None,
    batch_size: int | None = None,
    optimization: Optimization = OPTIMIZATION,
    settings: RunSettings = RunSettings(),  # noqa: B008 (frozen)
    on_progress: OnProgress | None = None,
    started: float | None = None,
) -> Summary:
    """Train on `text`, or resume training, and leave the best model in the folder `output`.

    Without `valid`, a little of the text is held out. Without steps or a time budget, training
    takes five minutes at most.
    """
    if batch_size is None:
        batch_size = max(1, BATCH_BYTES // config.context)
    check_positive(batch_size=batch_size)
    for name, content in (("training", text), ("validation", valid)):
        if content is not None and (not content or content.isspace()):
            raise DataError(f"The {name} text is empty.")
    data, held_out = _hold_out(encode(text)) if valid is None else (encode(text), [encode(valid)])
    if optimization.steps is None:
        step_bytes = batch_size * optimization.batches_per_step * config.context
        steps = max(FEWEST_STEPS, MOST_PASSES * len(data) // step_bytes)
        optimization = replace(optimization, steps=steps)
        settings = replace(settings, max_minutes=settings.max_minutes or DEFAULT_MINUTES)
    identity = {
        **asdict(config),
        "batch_size": batch_size,
        "text": digest([data]),
        "validation text": digest(held_out),
    }
    with open_run(output, identity, settings, started) as run:
        task = NextByteTask(LanguageModel(config), data, held_out, batch_size, settings.seed)
        return fit(run, task, optimization, on_progress)


class NextByteTask(Task[int, Tensor]):
    """An example is the offset of a window in the text."""

    model: LanguageModel

    def __init__(
        self, model: LanguageModel, data: bytes, held_out: list[bytes], batch_size: int, seed: int
    ) -> None:
        self.model, self.held_out, self.batch_size, self.seed = model, held_out, batch_size, seed
        self.data = np.frombuffer(LINE_BREAK + data, np.uint8)

    def examples(self, batch_number: int) -> Sequence[int]:
        generator = np.random.default_rng([self.seed, batch_number])
        return generator.integers(len(self.data), size=self.batch_size).tolist()

    def load(self, examples: Sequence[int]) -> Tensor:
        # Wrapping round gives every byte the same chance, and fills a window from any text.
        indices = np.add.outer(examples, np.arange(self.model.config.context + 1))
        return torch.from_numpy(self.data.take(indices, mode="wrap").astype(np.int64))

    def loss(self, batch: Tensor) -> Loss:
        batch = batch.to(self.model.tokens.weight.device)
        logits, targets = self.model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()
        return Loss(F.cross_entropy(logits, targets, reduction="sum"), len(targets))

    def validate(self) -> dict[str, float]:
        size = sum(map(len, self.held_out))
        if not size:
            return {}
        nats = -sum(byte_log_probabilities(self.model, self.held_out))
        return {"bits_per_byte": nats / size / math.log(2)}

    def export(self, folder: Path) -> None:
        save_language_model(folder, self.model)

    def learning_rate_scale(self, parameter_name: str) -> float:
        return LOGIT_RATE_SCALE if LOGIT_WEIGHTS.search(parameter_name) else 1.0


def _hold_out(data: bytes) -> tuple[bytes, list[bytes]]:
    size = min(int(HELD_OUT_SHARE * len(data) / SECTIONS), MOST_HELD_OUT)
    bounds = [len(data) * section // SECTIONS for section in range(SECTIONS + 1)]
    kept = b"".join(data[start : end - size] for start, end in pairwise(bounds))
    return kept, [data[end - size : end] for end in bounds[1:]]
