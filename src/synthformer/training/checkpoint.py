"""Weights, optimizer state and position in one safetensors file, so that they always agree."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from synthformer.errors import ModelError
from synthformer.files import atomic_write
from synthformer.training.optimizer import AdamW

FORMAT_VERSION = 1  # of everything in a run's workspace


@dataclass
class Position:
    """How far training has come."""

    step: int = 0
    fraction: float = 0.0  # of the schedule
    skipped_steps: int = 0
    step_seconds: float = 0.0  # spent on steps, without validation and saving
    validation_seconds: float = 0.0  # what the last validation and export took


def save_checkpoint(path: Path, position: Position, model: nn.Module, optimizer: AdamW) -> None:
    write_state(path, asdict(position), _changing_tensors(position, model, optimizer))


@torch.no_grad()
def load_checkpoint(path: Path, model: nn.Module, optimizer: AdamW) -> Position:
    with read_state(path) as (contents, get_tensor):
        position = Position(**contents)
        for name, tensor in _changing_tensors(position, model, optimizer).items():
            tensor.copy_(get_tensor(name))
    return position


def _changing_tensors(position: Position, model: nn.Module, optimizer: AdamW) -> dict[str, Tensor]:
    """Frozen weights are left out: the command rebuilds them, and they may be gigabytes."""
    stored = model.state_dict().keys()
    buffers = {name: buffer for name, buffer in model.named_buffers() if name in stored}
    tensors = {f"model/{name}": tensor for name, tensor in (buffers | optimizer.weights).items()}
    if position.fraction < 1:
        tensors |= {f"optimizer/{name}": tensor for name, tensor in optimizer.state.items()}
    return tensors


def write_state(path: Path, contents: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Store tensors, with the JSON `contents` that say what they are."""
    metadata = {"format_version": str(FORMAT_VERSION), "contents": json.dumps(contents)}
    with atomic_write(path) as draft:
        save_file({name: t.detach().contiguous() for name, t in tensors.items()}, draft, metadata)


@contextmanager
def read_state(path: Path) -> Iterator[tuple[dict[str, Any], Callable[[str], Tensor]]]:
    """Yield the contents, and a function from names to tensors. Copy those: they map the file."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            check_version(path, metadata.get("format_version"))
            yield json.loads(metadata["contents"]), file.get_tensor
    except SafetensorError as error:
        raise ModelError(f"{path} is damaged ({error}). Delete it to go on without it.") from error


def check_version(path: Path, version: object) -> None:
    if str(version) != str(FORMAT_VERSION):
        raise ModelError(f"{path} has format {version}; this release resumes {FORMAT_VERSION}.")
