"""The feed-forward branch as one kernel."""

from typing import cast

import numpy as np
from torch import Tensor, nn

from synthformer.backends.cpu.compiling import kernel
from synthformer.backends.cpu.linear import Int8Linear, as_rows
from synthformer.backends.cpu.norm import Norm, normalised_rows
from synthformer.backends.cpu.product import (
    Floats,
    Weights,
    add_product,
    empty_rows,
    multiply,
    quantise_row,
    value_at,
)
from synthformer.backends.cpu.scalars import gate
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.nn import FeedForward


class FusedFeedForward(nn.Module):
    def __init__(self, branch: FeedForward) -> None:
        super().__init__()
        expand, project = cast(Int8Linear, branch.expand), cast(Int8Linear, branch.project)
        self.parts = Norm.of(branch.norm), expand.weights, project.weights, np.float32(branch.step)

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous()
        _feed_forward(as_rows(x), *self.parts, this_thread.desk)
        return x


@kernel
def _feed_forward(
    x: Floats, norm: Norm, expand: Weights, project: Weights, step: np.float32, desk: Desk
) -> None:
    expanded = multiply(normalised_rows(x, norm), expand, desk)
    values = np.empty(len(expand.bias), np.float32)
    hidden = empty_rows(len(x), len(values))
    for row in range(len(x)):
        for column in range(len(values)):
            value = value_at(expanded, row, column)
            values[column] = gate(value, value)
        quantise_row(values, hidden, row)
    add_product(x, multiply(hidden, project, desk), step)
