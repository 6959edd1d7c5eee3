"""The int8 stand-in for a Linear leaf."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.backends.cpu import winograd
from synthformer.backends.cpu.compiling import kernel
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.product import Weights, multiply
from synthformer.backends.cpu.rows import ZERO, Rows, quantised_rows
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.backends.cpu.tile import BIAS, PANEL, START, TRAILER


class Int8Linear(nn.Module):
    panels: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """Weights on the meta device give a buffer of the right shape, to be filled later."""
        super().__init__()
        self.outputs, inputs = weight.shape
        shape = -(-self.outputs // PANEL), -(-inputs // 4) + TRAILER, PANEL
        self.register_buffer("panels", torch.empty(shape, dtype=torch.int32, device=weight.device))
        if not weight.is_meta:
            self.panels.copy_(_columns(weight, bias).unflatten(0, (-1, PANEL)).mT)

    @cached_property
    def weights(self) -> Weights:
        """A view of the buffer, which must not be replaced after the first use."""
        return Weights(self.panels.numpy(), self.outputs)

    def forward(self, x: Tensor) -> Tensor:
        out = x.new_empty(*x.shape[:-1], self.outputs)
        if out.numel():
            _linear(as_rows(x.contiguous()), self.weights, as_rows(out), this_thread.desk)
        return out


def as_rows(x: Tensor) -> Floats:
    """A contiguous tensor's own memory, as (rows, channels)."""
    return x.detach().numpy().reshape(-1, x.shape[-1])


def _columns(weight: Tensor, bias: Tensor | None) -> Tensor:
    """Each output's words and trailer, with outputs of zero up to a whole panel."""
    outputs, words = len(weight), -(-weight.shape[1] // 4)
    columns = _quantise(as_rows(weight.contiguous()))[:outputs, : words + TRAILER]
    levels = columns[:, :words].view(np.int8)
    levels -= ZERO
    # A row's levels are each ZERO too high.
    columns[:, words + START] = -ZERO * levels.sum(1, dtype=np.int32)
    if winograd.PAYS:
        columns[:, words + START] -= winograd.prepare_columns(levels)
    columns.view(np.float32)[:, words + BIAS] = 0 if bias is None else bias.detach().numpy()
    return F.pad(torch.from_numpy(columns), (0, 0, 0, -outputs % PANEL))


@kernel
def _quantise(x: Floats) -> Rows:
    return quantised_rows(x)


@kernel
def _linear(x: Floats, weights: Weights, out: Floats, desk: Desk) -> None:
    product = multiply(quantised_rows(x), weights, desk)
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = product[row, column]
