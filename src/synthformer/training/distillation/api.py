"""From a trained model and unlabelled audio to a student's model folder."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from synthformer.audio.clip import Clip
from synthformer.backends.backend import build_backend
from synthformer.checkpoints.folder import WEIGHTS
from synthformer.checkpoints.speech import SpeechCheckpoint, save_speech_model
from synthformer.errors import OptionError
from synthformer.models.config import SpeechConfig
from synthformer.text.data import read_data
from synthformer.text.error_rates import Errors, word_errors
from synthformer.training.digests import digest, file_digest
from synthformer.training.distillation.distiller import SNAPSHOT, Distiller
from synthformer.training.distillation.sweep import Sweep
from synthformer.training.progress import OnProgress
from synthformer.training.run import Run, open_run
from synthformer.training.settings import RunSettings

logger = logging.getLogger(__name__)

WINDOW, HIDDEN_DIM, POOLS = 47, 256, 16  # of the new mixers, as in `build_mixer`


@dataclass(frozen=True)
class Report:
    layers: tuple[int, ...]  # those that were replaced, counted from 0
    differences: Errors  # of the student's words against the teacher's, on the held-out audio
    fitted_minutes: float
    held_out_minutes: float

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Report":
        layers, differences = tuple(stored["layers"]), Errors(**stored["differences"])
        return cls(layers, differences, stored["fitted_minutes"], stored["held_out_minutes"])


def distill(
    data: str | PathLike[str],
    output: str | PathLike[str],
    *,
    model: str | PathLike[str],
    layers: int | Literal["all"] = "all",
    max_minutes: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    seed: int = 0,
    on_progress: OnProgress | None = None,
    started: float | None = None,
) -> Report:
    """Replace the attention of the easiest `layers` of `model`, as `synthformer distill` does.

    `precision` is "auto" or "float32". `started` is the `time.monotonic()` from which
    `max_minutes` counts, if not from now. The same call resumes an interrupted run.
    """
    started = time.monotonic() if started is None else started
    if precision not in ("auto", "float32"):
        raise OptionError(f"precision={precision!r} is neither auto nor float32.")
    settings = RunSettings(max_minutes, device, precision, seed)
    clips = [row.clip for row in read_data(Path(data), labelled=False, on_bad_row=logger.warning)]
    checkpoint = SpeechCheckpoint.open(model)
    count = _layer_count(layers, checkpoint.config)
    identity = {
        "model": file_digest(checkpoint.folder / WEIGHTS),
        # Names without folders, so that the data may move.
        "data": digest((c.path.name, c.path.stat().st_size, c.offset, c.duration) for c in clips),
        "layers": count,
    }
    with open_run(Path(output), identity, settings, started) as run:
        if run.processes.count > 1:
            raise OptionError("Distillation runs in one process: start it without torchrun.")
        if run.recall("report") is None:
            run.remember(report=asdict(_distill(run, checkpoint, clips, count, on_progress)))
        (run.workspace / SNAPSHOT).unlink(missing_ok=True)
        return Report.from_json(run.recall("report"))


def _distill(
    run: Run,
    checkpoint: SpeechCheckpoint,
    clips: Sequence[Clip],
    count: int,
    on_progress: OnProgress | None,
) -> Report:
    # In bfloat16, a branch's share of a large residual would be lost to rounding.
    precision = run.settings.precision if run.device.type == "cpu" else "float32"
    sweep = Sweep(build_backend(checkpoint, str(run.device), precision, None))
    model, tokenizer = checkpoint.load(), checkpoint.tokenizer
    config = _with_local_shape(checkpoint.config)
    distiller = Distiller(run, sweep, model, tokenizer, config, on_progress)

    snapshot, layers = distiller.read(clips, count), _attention_layers(config)
    if count < len(layers):
        layers = sorted(distiller.rank(snapshot.packs, layers)[:count])
    distiller.replace(snapshot, layers)
    words = sweep.transcribe(snapshot.layer, snapshot.packs, tokenizer)

    for layer, branch in snapshot.branches.items():
        model.encoder.blocks[layer].register_module("mixing", branch.cpu())
    mixers = ["local" if layer in layers else name for layer, name in enumerate(config.mixers)]
    model.config = replace(config, mixers=tuple(mixers))
    save_speech_model(run.output, model, tokenizer)
    differences = word_errors(run.recall("teacher_words"), words)
    if not differences.length:
        logger.warning("The teacher heard no words in the audio set aside: is the data speech?")
    minutes = [distiller.minutes(snapshot.packs, held_out) for held_out in (False, True)]
    return Report(tuple(layers), differences, *minutes)


def _attention_layers(config: SpeechConfig) -> list[int]:
    return [layer for layer, name in enumerate(config.mixers) if "attention" in name]


def _layer_count(layers: int | str, config: SpeechConfig) -> int:
    most = len(_attention_layers(config))
    if not most:
        raise OptionError("The model has no attention left to replace.")
    if layers == "all":
        return most
    if not (isinstance(layers, int) and 1 <= layers <= most):
        raise OptionError(
            f"layers={layers!r} must be all, or from 1 to {most}: the layers that have attention."
        )
    return layers


def _with_local_shape(config: SpeechConfig) -> SpeechConfig:
    """All `local` mixers of a model have one shape, so any that it already has decide."""
    if any("local" in name for name in config.mixers):
        return config
    return replace(
        config,
        local_window=WINDOW,
        local_hidden_dim=min(HIDDEN_DIM, config.dim),
        local_pools=0 if config.causal else POOLS,
    )
