"""Weights, optimizer state and position in one safetensors file, so that they always agree."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from synthformer.errors import ModelError
from synthformer.files import atomic_write

FORMAT_VERSION = "1"


@dataclass
class Position:
    """How far training has come."""

    step: int = 0
    fraction: float = 0.0  # of the schedule
    skipped_steps: int = 0
    count: float = 0.0  # of the terms of the loss: tokens, for a language model
    step_seconds: float = 0.0  # spent on steps, without validation and saving
    validation_seconds: float = 0.0  # what the last validation and export took


def save_checkpoint(
    path: Path, position: Position, model: nn.Module, optimizer: Optimizer | None
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in _changing_tensors(model).items()}
    if optimizer is not None:
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    tensors = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
    metadata = {"format_version": FORMAT_VERSION, "position": json.dumps(asdict(position))}
    with atomic_write(path) as draft:
        save_file(tensors, draft, metadata)


@torch.no_grad()
def load_checkpoint(path: Path, model: nn.Module, optimizer: Optimizer) -> Position:
    state: dict[int, dict[str, Tensor]] = {}
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := metadata.get("format_version")) != FORMAT_VERSION:
                raise ModelError(
                    f"{path} has format {version}; this release reads {FORMAT_VERSION}."
                )
            for name, tensor in _changing_tensors(model).items():
                tensor.copy_(file.get_tensor(f"model/{name}"))
            for key in file.keys():  # noqa: SIM118 (not a dict)
                if key.startswith("optimizer/"):
                    _, index, name = key.split("/")
                    moment = _laid_out_like(parameters[int(index)], file.get_tensor(key))
                    state.setdefault(int(index), {})[name] = moment
    except SafetensorError as error:
        raise ModelError(f"{path} is damaged ({error}). Delete it to start again.") from error
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return Position(**json.loads(metadata["position"]))


def _laid_out_like(parameter: Tensor, stored: Tensor) -> Tensor:
    """Fused Adam walks raw memory, so a channels-last weight needs channels-last moments."""
    if stored.shape != parameter.shape:
        return stored.clone()
    return torch.empty_like(parameter).copy_(stored)


def _changing_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Frozen weights are left out: the command rebuilds them, and they may be gigabytes."""
    stored = model.state_dict().keys()
    buffers = {name: buffer for name, buffer in model.named_buffers() if name in stored}
    return buffers | {name: p for name, p in model.named_parameters() if p.requires_grad}
