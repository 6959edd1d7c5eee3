"""The feed-forward branch as one kernel."""

from typing import cast

import numpy as np
from torch import Tensor, nn

from synthformer.backends.cpu.compiling import kernel
from synthformer.backends.cpu.linear import Int8Linear, as_rows
from synthformer.backends.cpu.memory import Floats, aligned_floats, round_up
from synthformer.backends.cpu.norm import Norm, normalised_rows
from synthformer.backends.cpu.product import Weights, add_product, multiply, value_at
from synthformer.backends.cpu.rows import empty_rows, quantise_row
from synthformer.backends.cpu.scalars import gate
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.backends.cpu.tile import ROWS
from synthformer.nn import FeedForward

# The hidden layer of many more rows than this falls out of the cache.
_MOST_ROWS = 320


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
    values = aligned_floats(expand.outputs)
    blocks = -(-len(x) // _MOST_ROWS)
    size = round_up(-(-len(x) // blocks), ROWS)
    for start in range(0, len(x), size):
        block = x[start : start + size]
        expanded = multiply(normalised_rows(block, norm), expand, desk)
        hidden = empty_rows(len(block), len(values))
        for row in range(len(block)):
            for column in range(len(values)):
                value = value_at(expanded, row, column)
                values[column] = gate(value, value)
            quantise_row(values, hidden, row)
        add_product(block, multiply(hidden, project, desk), step)
