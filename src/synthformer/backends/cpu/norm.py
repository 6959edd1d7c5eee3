"""LayerNorm: on its own, or straight into the rows of the next product."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from synthformer.backends.cpu.compiling import inlined, kernel, subroutine
from synthformer.backends.cpu.linear import as_rows
from synthformer.backends.cpu.memory import Floats, aligned_floats
from synthformer.backends.cpu.rows import Rows, empty_rows, quantise_row
from synthformer.backends.cpu.sums import total


class Norm(NamedTuple):
    gain: Floats
    bias: Floats
    epsilon: np.float32

    @classmethod
    def of(cls, norm: nn.LayerNorm) -> "Norm":
        return cls(norm.weight.detach().numpy(), norm.bias.detach().numpy(), np.float32(norm.eps))


class FusedNorm(nn.Module):
    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.norm = Norm.of(norm)

    def forward(self, x: Tensor) -> Tensor:
        out = torch.empty_like(x)
        _norm(as_rows(x), self.norm, as_rows(out))
        return out


@subroutine
def normalised_rows(x: Floats, norm: Norm) -> Rows:
    rows, values = empty_rows(*x.shape), aligned_floats(x.shape[1])
    for row in range(len(x)):
        _normalise(x[row], norm, values)
        quantise_row(values, rows, row)
    return rows


@kernel
def _norm(x: Floats, norm: Norm, out: Floats) -> None:
    for row in range(len(x)):
        _normalise(x[row], norm, out[row])


@inlined
def _normalise(x: Floats, norm: Norm, out: Floats) -> None:
    mean = total(x) / np.float32(len(x))
    for column in range(len(x)):
        out[column] = (x[column] - mean) * (x[column] - mean)
    inverse = np.float32(1) / np.sqrt(total(out) / np.float32(len(x)) + norm.epsilon)
    for column in range(len(x)):
        out[column] = (x[column] - mean) * inverse * norm.gain[column] + norm.bias[column]
