"""Argument checks whose errors name the argument and its value."""

from torch import Tensor

from synthformer.errors import OptionError


def check_positive(**sizes: int | None) -> None:
    for name, size in sizes.items():
        if size is not None and size < 1:
            raise OptionError(f"{name}={size} must be at least 1.")


def check_divisible(heads: int, **widths: int) -> None:
    check_positive(heads=heads, **widths)
    for name, width in widths.items():
        if width % heads:
            raise OptionError(f"{name}={width} is not divisible by heads={heads}.")


def check_frames(name: str, frames: Tensor, dim: int) -> None:
    if frames.dim() != 3 or frames.shape[2] != dim:
        raise OptionError(f"{name} has shape {tuple(frames.shape)}; expected (batch, time, {dim}).")


def check_length(name: str, length: int, limit_name: str, limit: int) -> None:
    if length > limit:
        raise OptionError(f"{name} has {length} positions, past the limit {limit_name}={limit}.")
