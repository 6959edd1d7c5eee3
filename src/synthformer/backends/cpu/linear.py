"""The int8 stand-in for a Linear leaf."""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.backends.cpu.compiling import kernel
from synthformer.backends.cpu.product import (
    Floats,
    Weights,
    multiply,
    quantised_rows,
    read_product,
)
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.backends.cpu.tile import PAIRS_SATURATE, PANEL


class Int8Linear(nn.Module):
    panels: Tensor
    scale: Tensor
    total: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """Weights on the meta device give buffers of the right shapes, to be filled later."""
        super().__init__()
        outputs, inputs = weight.shape
        if weight.is_meta:
            shape = -(-outputs // PANEL), -(-inputs // 4), PANEL
            panels = torch.empty(shape, dtype=torch.int32, device="meta")
            scale = total = bias = torch.empty(outputs, device="meta")
        else:
            panels, scale, total = _quantise(weight.detach())
        self.register_buffer("panels", panels)
        self.register_buffer("scale", scale)
        self.register_buffer("total", total)
        self.register_buffer("bias", torch.zeros(outputs) if bias is None else bias.detach())

    @cached_property
    def weights(self) -> Weights:
        """Views of the buffers, which must not be replaced after the first use."""
        return Weights(*(part.numpy() for part in (self.panels, self.scale, self.total, self.bias)))

    def forward(self, x: Tensor) -> Tensor:
        out = x.new_empty(*x.shape[:-1], len(self.bias))
        if out.numel():
            _linear(as_rows(x.contiguous()), self.weights, as_rows(out), this_thread.desk)
        return out


def as_rows(x: Tensor) -> Floats:
    """A contiguous tensor's own memory, as (rows, channels)."""
    return x.detach().numpy().reshape(-1, x.shape[-1])


def _quantise(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    outputs, inputs = weight.shape
    weight = F.pad(weight, (0, -inputs % 4, 0, -outputs % PANEL))
    reach = weight.abs().amax(1)
    if PAIRS_SATURATE:
        # Rounded, a pair of one sign then sums to 128 at most, and 255 · 128 fits in 16 bits.
        reach = reach.maximum((weight[:, ::2] + weight[:, 1::2]).abs().amax(1))
    scale = reach.clamp(min=1e-20) / 127
    levels = weight.div_(scale[:, None]).round_()
    words = levels.to(torch.int8).view(torch.int32)
    panels = words.unflatten(0, (-1, PANEL)).transpose(1, 2).contiguous()
    return panels, scale[:outputs], (levels.sum(1) * scale)[:outputs]


@kernel
def _linear(x: Floats, weights: Weights, out: Floats, desk: Desk) -> None:
    read_product(multiply(quantised_rows(x), weights, desk), out)
