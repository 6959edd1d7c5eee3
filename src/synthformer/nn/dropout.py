"""The one dropout of every layer."""

from typing import Any

import torch
from torch import Tensor, nn

from synthformer.nn.eager import is_eager_cpu

LEVELS = 2**16
MIN_ELEMENTS = 2**13  # below this, the extra calls cost more than they save


class Dropout(nn.Dropout):
    """`torch.nn.Dropout`. On the CPU one random number decides four elements, not one.

    There, for large inputs, `p` is rounded to a multiple of 2⁻¹⁶.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        dropped = round(self.p * LEVELS)
        large = is_eager_cpu(x) and x.numel() >= MIN_ELEMENTS
        if self.inplace or not large or not 0 < dropped < LEVELS:
            return super().forward(x)
        bits = x.new_empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        # 1 where draw ≥ threshold, else 0. Arithmetic vectorises where comparisons do not.
        threshold = dropped - LEVELS // 2
        keep = draws.clamp_(threshold - 1, threshold).sub_(threshold - 1)
        return _Drop.apply(x, keep.to(torch.uint8), LEVELS / (LEVELS - dropped))


class _Drop(torch.autograd.Function):
    """x · keep · scale, remembering a byte an element."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        return keep.to(x.dtype).mul_(x).mul_(scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Drop.apply(grad, *ctx.saved_tensors, ctx.scale), None, None
