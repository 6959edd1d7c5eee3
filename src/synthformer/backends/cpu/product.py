"""Int8 matrix products: 8-bit rows, times int8 weights, to raw sums that are read as floats."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synthformer.backends.cpu.compiling import inlined, subroutine
from synthformer.backends.cpu.scalars import larger, smaller
from synthformer.backends.cpu.sharing import Desk, run_product
from synthformer.backends.cpu.tile import PANEL, ROWS

Floats = NDArray[np.float32]

_LINE = 64  # bytes of a cache line


class Weights(NamedTuple):
    panels: NDArray[np.int32]  # (panels, words, PANEL)
    scale: Floats  # (outputs,), like the next two
    total: Floats  # the sum of each output's weights, which a row's offset multiplies
    bias: Floats


class Rows(NamedTuple):
    """Row r is levels[r] * scale[r] + offset[r].

    One scale a frame: a shared scale would make a transcript depend on its batch.
    """

    levels: NDArray[np.uint8]
    scale: Floats
    offset: Floats


class Product(NamedTuple):
    sums: NDArray[np.int32]
    rows: Rows
    weights: Weights


@inlined
def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@subroutine
def aligned_bytes(rows: int, width: int) -> NDArray[np.uint8]:
    """Uninitialised rows of `width` bytes or more, each at the start of a cache line."""
    width = round_up(width, _LINE)
    memory = np.empty(rows * width + _LINE, np.uint8)
    start = -np.int64(memory.ctypes.data) % _LINE
    return memory[start : start + rows * width].reshape(rows, width)


@subroutine
def empty_rows(count: int, width: int) -> Rows:
    levels = aligned_bytes(round_up(count, ROWS), width)
    return Rows(levels, np.empty(count, np.float32), np.empty(count, np.float32))


@subroutine
def quantise_row(values: Floats, rows: Rows, row: int) -> None:
    low = high = np.float32(0)
    for column in range(len(values)):
        low, high = smaller(low, values[column]), larger(high, values[column])
    scale = max((high - low) / np.float32(254), np.float32(1e-30))
    # Zero gets a level of its own. Most activations are near it, so an error there would add up.
    zero = np.ceil(-low / scale)
    inverse, shift = np.float32(1) / scale, zero + np.float32(0.5)
    for column in range(len(values)):
        rows.levels[row, column] = np.int32(values[column] * inverse + shift)
    rows.scale[row], rows.offset[row] = scale, -zero * scale


@subroutine
def quantised_rows(x: Floats) -> Rows:
    rows = empty_rows(len(x), x.shape[1])
    for row in range(len(x)):
        quantise_row(x[row], rows, row)
    return rows


@subroutine
def multiply(rows: Rows, weights: Weights, desk: Desk) -> Product:
    # The extra line keeps rows from falling on the same cache sets.
    sums = aligned_bytes(len(rows.levels), 4 * PANEL * len(weights.panels) + _LINE).view(np.int32)
    run_product(sums, rows.levels, weights.panels, desk)
    return Product(sums, rows, weights)


@inlined
def value_at(product: Product, row: int, column: int) -> np.float32:
    # Unsigned indices spare Numba's check for negative ones, which stops vectorisation.
    r, c = np.uint64(row), np.uint64(column)
    scaled = np.float32(product.sums[r, c]) * product.weights.scale[c] * product.rows.scale[r]
    return scaled + product.weights.total[c] * product.rows.offset[r] + product.weights.bias[c]


@subroutine
def read_product(product: Product, out: Floats) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = value_at(product, row, column)


@subroutine
def add_product(x: Floats, product: Product, step: np.float32) -> None:
    for row in range(len(x)):
        for column in range(x.shape[1]):
            x[row, column] += step * value_at(product, row, column)
