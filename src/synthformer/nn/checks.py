"""Argument checks whose errors name the argument and its value."""

import math

from torch import Tensor

from synthformer.errors import OptionError


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise OptionError(f"{name}={value} must be a finite number above 0.")


def check_not_negative(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < math.inf:
            raise OptionError(f"{name}={value} must be a finite number, 0 or more.")


def check_share(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < 1:
            raise OptionError(f"{name}={value} is a share: from 0 to below 1.")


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
