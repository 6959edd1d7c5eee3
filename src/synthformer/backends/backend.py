"""Choose how a checkpoint runs: its device, its arithmetic, and its workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import joblib
import torch
from torch import Tensor

from synthformer.audio.samples import Samples
from synthformer.backends.cuda.features import packed_features
from synthformer.backends.cuda.loading import fitting_frames, place
from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.errors import OptionError
from synthformer.hardware import choose_device, has_fast_bfloat16
from synthformer.models.speech import SpeechModel
from synthformer.nn import kernels

if TYPE_CHECKING:
    from synthformer.backends.cpu.sharing import Crew

PRECISIONS = ("auto", "int8", "float32", "bfloat16")


@dataclass(frozen=True)
class Backend:
    model: SpeechModel
    device: torch.device
    precision: str
    workers: int  # each runs whole packs of utterances
    threads: int  # torch's, in each worker
    pack_frames: int
    crew: "Crew | None" = None  # lets idle workers help busy ones

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bfloat16" else torch.float32

    def features(self, clips: Sequence[Samples]) -> list[Tensor]:
        if self.device.type == "cpu":
            features = [self.model.features(torch.tensor(clip)) for clip in clips]
        else:
            features = packed_features(self.model, clips, self.device)
        return [utterance.to(self.dtype) for utterance in features]


def build_backend(
    checkpoint: SpeechCheckpoint, device_name: str, precision: str, threads: int | None
) -> Backend:
    if precision not in PRECISIONS:
        raise OptionError(f"precision={precision!r} is not one of {', '.join(PRECISIONS)}.")
    if threads is not None and threads < 1:
        raise OptionError(f"threads={threads} must be at least 1.")
    device = choose_device("cpu" if (device_name, precision) == ("auto", "int8") else device_name)
    # Affinity and container quotas count. More workers than cores would only wait on each other.
    cores = joblib.cpu_count(only_physical_cores=threads is None)
    threads = min(threads or cores, cores)
    if precision == "auto":
        # Coarser rounding would let a causal model's words depend on how its stream was split.
        precision = "float32" if checkpoint.config.causal else _fastest_precision(device)
    if precision == "int8":
        if device.type != "cpu":
            raise OptionError(f"precision='int8' runs on the CPU, not on {device}.")
        return _int8_backend(checkpoint, threads)
    model, dtype = checkpoint.load(), getattr(torch, precision)
    # Triton's interpreter runs the card's kernels on the CPU.
    if device.type == "cuda" or kernels.wanted(torch.empty(0, device=device)):
        place(model, device, dtype)
    else:
        model.to(device, dtype)
    pack_frames = fitting_frames(model, device) if device.type == "cuda" else 1_000
    return Backend(model, device, precision, 1, threads, pack_frames)


def _fastest_precision(device: torch.device) -> str:
    if device.type != "cpu":
        return "bfloat16" if has_fast_bfloat16(device) else "float32"
    from synthformer.backends.cpu.vectors import IS_VECTORISED

    return "int8" if IS_VECTORISED else "float32"


def _int8_backend(checkpoint: SpeechCheckpoint, workers: int) -> Backend:
    # Imported here: no other backend should wait for Numba.
    from synthformer.backends.cpu.conversion import load_tuned
    from synthformer.backends.cpu.sharing import Crew

    return Backend(
        load_tuned(checkpoint), torch.device("cpu"), "int8", workers, 1, 400, Crew(workers)
    )
