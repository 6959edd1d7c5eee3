"""The one dropout of every layer."""

from typing import Any

import torch
from torch import Tensor, nn

from synthformer.nn.eager import is_eager_cpu

LEVELS = 256
MIN_ELEMENTS = 2**13  # below this, the extra calls cost more than they save


class Dropout(nn.Dropout):
    """`torch.nn.Dropout`. On the CPU one random number decides eight elements, a byte each.

    Each such call rounds `p` up or down at random to a multiple of 1/256, so its mean stays `p`.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        large = is_eager_cpu(x) and x.numel() >= MIN_ELEMENTS
        if self.inplace or not large or not 1 <= self.p * LEVELS <= LEVELS - 1:
            return super().forward(x)
        bits = x.new_empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.uint8)[: x.numel()].view(x.shape)
        threshold = int(self.p * LEVELS + torch.rand((), device="cpu").item())
        return _Drop.apply(x, draws.ge_(threshold), 1 / (1 - self.p))


class _Drop(torch.autograd.Function):
    """x · keep · scale, remembering a byte an element."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        result = keep.to(x.dtype)
        return torch.addcmul(x.new_zeros(()), result, x, value=scale, out=result)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Drop.apply(grad, *ctx.saved_tensors, ctx.scale), None, None
