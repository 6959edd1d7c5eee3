"""Matrix products inside a kernel: quantised rows, times packed weights, to floats."""

from typing import NamedTuple

import numpy as np

from synthformer.backends.cpu.compiling import inlined, leaf, subroutine
from synthformer.backends.cpu.memory import LINE, Floats, Words, aligned_bytes
from synthformer.backends.cpu.rows import Rows
from synthformer.backends.cpu.sharing import Desk, run_product
from synthformer.backends.cpu.tile import PANEL


class Weights(NamedTuple):
    panels: Words  # (panels, words and a trailer, PANEL)
    outputs: int


@subroutine
def multiply(rows: Rows, weights: Weights, desk: Desk) -> Floats:
    """The result has spare rows and columns after the real ones."""
    # The extra line keeps rows from falling on the same cache sets.
    product = aligned_bytes(len(rows), 4 * PANEL * len(weights.panels) + LINE).view(np.float32)
    run_product(product, rows, weights.panels, desk)
    return product


@inlined
def value_at(product: Floats, row: int, column: int) -> np.float32:
    # Unsigned indices spare Numba's check for negative ones, which stops vectorisation.
    return product[np.uint64(row), np.uint64(column)]


@leaf
def add_product(x: Floats, product: Floats, step: np.float32) -> None:
    for row in range(len(x)):
        for column in range(x.shape[1]):
            x[row, column] += step * product[row, column]
