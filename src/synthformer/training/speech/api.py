"""From labelled audio to a model folder."""

import logging
import math
import time
from dataclasses import replace
from os import PathLike
from pathlib import Path

from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.errors import OptionError
from synthformer.models.speech import SpeechModel
from synthformer.training.loop import fit
from synthformer.training.progress import OnProgress, Summary
from synthformer.training.run import open_run
from synthformer.training.settings import Optimization, RunSettings
from synthformer.training.speech.fine_tuning import FineTuningTask
from synthformer.training.speech.recipe import Recipe, Tables, prepare, settle
from synthformer.training.speech.task import SpeechTask

logger = logging.getLogger(__name__)

# A CPU compiles its bfloat16 kernels anew for each shape, which small products never repay.
NARROWEST_IN_BFLOAT16 = 128

Location = str | PathLike[str]


def train(
    data: Location,
    output: Location,
    *,
    preset: str | None = None,
    from_model: Location | None = None,
    mixer: str | None = None,
    head: str | None = None,
    causal: bool | None = None,
    valid: Location | None = None,
    max_minutes: float | None = None,
    steps: int | None = None,
    freeze_layers: int | None = None,
    new_vocabulary: bool | None = None,
    skip_bad_lines: bool | None = None,
    device: str | None = None,
    precision: str | None = None,
    seed: int | None = None,
    config: Location | Tables | None = None,
    on_progress: OnProgress | None = None,
    started: float | None = None,
) -> Summary:
    """Train a `preset` ("s" by default) or fine-tune `from_model`, as `synthformer train` does.

    `config` is a TOML file or a mapping of its tables, and the other arguments override it.
    `started` is the `time.monotonic()` from which `max_minutes` counts, if not from now.
    The same call resumes an interrupted run.
    """
    started = time.monotonic() if started is None else started
    if preset is not None and from_model is not None:
        raise OptionError("Give a preset or a model to start from, not both.")
    base = None if from_model is None else SpeechCheckpoint.open(from_model)
    options: Tables = {
        "model": {"mixer": mixer, "head": head, "causal": causal},
        "data": {"skip_bad_lines": skip_bad_lines},
        "fine_tuning": {"freeze_layers": freeze_layers, "new_vocabulary": new_vocabulary},
        "optimization": {"steps": steps},
        "run": {"max_minutes": max_minutes, "device": device, "precision": precision, "seed": seed},
    }
    tables = Path(config) if isinstance(config, str | PathLike) else config or {}
    settings = settle(preset or "s", base, tables, options)
    recipe = prepare(Path(data), None if valid is None else Path(valid), base, settings)
    with open_run(Path(output), recipe.identity, _with_a_precision(recipe), started) as run:
        if base is None:
            task = SpeechTask(run, recipe, SpeechModel(recipe.config))
        else:
            task = FineTuningTask(run, recipe, base)
        logger.info(
            "Training %.1fM weights on %d lines (%.1f minutes), validating on %d.",
            sum(p.numel() for p in task.model.parameters() if p.requires_grad) / 1e6,
            len(task.lines),
            sum(line.seconds for line in task.lines) / 60,
            len(recipe.valid),
        )
        return fit(run, task, _with_an_end(task), on_progress)


def _with_a_precision(recipe: Recipe) -> RunSettings:
    run = recipe.settings.run
    is_narrow = recipe.config.dim < NARROWEST_IN_BFLOAT16
    return replace(run, precision="float32") if is_narrow and run.precision == "auto" else run


def _with_an_end(task: SpeechTask) -> Optimization:
    settings, optimization = task.settings, task.settings.optimization
    if optimization.steps is not None or settings.run.max_minutes is not None:
        return optimization
    batches = settings.data.epochs * task.plan.batches_per_epoch
    return replace(optimization, steps=math.ceil(batches / optimization.batches_per_step))
