"""What a member of the mixer family supplies: logits, and nothing else."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Features(NamedTuple):
    """What a scorer computes once for a batch, before any two frames meet."""

    queries: Tensor | None = None  # (batch, time, ·), read for the frame that looks
    keys: Tensor | None = None  # (batch, time, ·), read for the frame looked at; streams keep it
    shared: Tensor | None = None  # the same for every utterance


class Scorer(nn.Module):
    max_length: int | None = None

    def forward(self, x: Tensor, longest: int, past: int) -> Features:
        """The frame-by-frame work. No utterance has over `longest` frames after its `past`."""
        return Features()

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        """(batch, heads, time, past + time), without the batch axis if all rows share it."""
        raise NotImplementedError


def random_weight(*shape: int, std: float) -> nn.Parameter:
    # Through `nn.init`, which a loader can skip.
    return nn.Parameter(nn.init.normal_(torch.empty(shape), std=std))


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(batch, time, heads · width) to (batch, heads, time, width)."""
    return x.unflatten(2, (heads, x.shape[2] // heads)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def leading(x: Tensor, dim: int, count: int, skip: int = 0) -> Tensor:
    """The first `count` entries along `dim`, after `skip`."""
    if torch.compiler.is_compiling():
        # A slice is contiguous only at full size, which would pin an exported length.
        return x.index_select(dim, torch.arange(skip, skip + count, device=x.device))
    return x.narrow(dim, skip, count)
