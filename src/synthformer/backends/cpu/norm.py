"""LayerNorm, straight into the rows of the next product."""

from typing import NamedTuple

import numpy as np
from torch import nn

from synthformer.backends.cpu.compiling import subroutine
from synthformer.backends.cpu.memory import Floats, aligned_floats
from synthformer.backends.cpu.rows import Rows, empty_rows, quantise_row


class Norm(NamedTuple):
    gain: Floats
    bias: Floats
    epsilon: np.float32

    @classmethod
    def of(cls, norm: nn.LayerNorm) -> "Norm":
        return cls(norm.weight.detach().numpy(), norm.bias.detach().numpy(), np.float32(norm.eps))


@subroutine
def normalised_rows(x: Floats, norm: Norm) -> Rows:
    count, dim = x.shape
    rows, values = empty_rows(count, dim), aligned_floats(dim)
    for row in range(count):
        mean = variance = np.float32(0)
        for column in range(dim):
            mean += x[row, column]
        mean /= np.float32(dim)
        for column in range(dim):
            variance += (x[row, column] - mean) * (x[row, column] - mean)
        inverse = np.float32(1) / np.sqrt(variance / np.float32(dim) + norm.epsilon)
        for column in range(dim):
            values[column] = (x[row, column] - mean) * inverse * norm.gain[column] + norm.bias[
                column
            ]
        quantise_row(values, rows, row)
    return rows
