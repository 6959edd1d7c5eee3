"""Round rows of floats to the seven-bit levels that products take.

Seven bits leave room for the tricks of `dots`, and `rotation` makes up for the eighth. A row has
its own scale: a shared one would make a transcript depend on its batch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from synthformer.backends.cpu import winograd
from synthformer.backends.cpu.compiling import leaf, subroutine
from synthformer.backends.cpu.memory import Floats, Words, aligned_bytes, aligned_floats, round_up
from synthformer.backends.cpu.rotation import rotate
from synthformer.backends.cpu.scalars import larger
from synthformer.backends.cpu.tile import ROWS, SCALE, START, TRAILER

ZERO = 64  # the level that stands for zero
_REACH = np.float32(ZERO - 1)


class Rows(NamedTuple):
    """Two views of one array. Each row is its levels, in whole words, and a tile's trailer."""

    levels: NDArray[np.uint8]
    words: Words


@subroutine
def empty_rows(count: int, width: int) -> Rows:
    count, width = round_up(count, ROWS), round_up(width, 4) + 4 * TRAILER
    spare = -(-winograd.OVERREAD // width)
    levels = aligned_bytes(count + spare, width)[:count]
    return Rows(levels, levels.view(np.int32))


@leaf
def quantise_row(values: Floats, rows: Rows, row: int) -> None:
    """This overwrites `values`."""
    rotate(values)
    peak = np.float32(1e-30)
    for column in range(len(values)):
        peak = larger(peak, abs(values[column]))
    count, inverse = (len(values) + 3) // 4, _REACH / peak
    words = rows.words[row]
    words[count - 1] = ZERO * 0x01010101
    for column in range(len(values)):
        rows.levels[row, column] = np.int32(values[column] * inverse + np.float32(ZERO + 0.5))
    words[count + START] = -winograd.row_excess(np.int64(words.ctypes.data), count // 3)
    words[count + SCALE] = np.float32(peak / _REACH).view(np.int32)


@subroutine
def quantised_rows(x: Floats) -> Rows:
    rows, values = empty_rows(len(x), x.shape[1]), aligned_floats(x.shape[1])
    for row in range(len(x)):
        for column in range(len(values)):
            values[column] = x[row, column]
        quantise_row(values, rows, row)
    return rows
