"""Round rows of floats to the seven-bit levels that products take.

Seven bits leave room for the faster sums of `dots`, and `rotation` makes up for the eighth. A row
has its own scale: a shared one would make a transcript depend on its batch.
"""

import numpy as np

from synthformer.backends.cpu import winograd
from synthformer.backends.cpu.compiling import leaf, subroutine
from synthformer.backends.cpu.memory import Floats, Words, aligned_bytes, aligned_floats, round_up
from synthformer.backends.cpu.rotation import rotate
from synthformer.backends.cpu.scalars import larger
from synthformer.backends.cpu.tile import ROWS, SCALE, START, TRAILER

Rows = Words  # each is its levels, four to a word, and then a tile's trailer

ZERO = 64  # the level that stands for zero
_REACH = np.float32(ZERO - 1)


@subroutine
def empty_rows(count: int, width: int) -> Rows:
    count, size = round_up(count, ROWS), round_up(width, 4) + 4 * TRAILER
    spare = -(-winograd.OVERREAD // size)
    return aligned_bytes(count + spare, size).view(np.int32)[:count]


@leaf
def quantise_row(values: Floats, rows: Rows, row: int) -> None:
    """This overwrites `values`."""
    peak = larger(rotate(values), 1e-30)
    inverse, words, quarter = _REACH / peak, rows[row], len(values) // 4

    def level(channel: int) -> np.int32:
        return np.int32(values[np.uint64(channel)] * inverse + np.float32(ZERO + 0.5))

    # Any order of channels will do, since the weights take it too. This one needs no shuffling.
    for word in range(quarter):
        low = level(word) | level(quarter + word) << 8
        words[word] = low | level(2 * quarter + word) << 16 | level(3 * quarter + word) << 24
    words[quarter] = ZERO * 0x01010101
    for channel in range(4 * quarter, len(values)):
        words[quarter] = words[quarter] << 8 | level(channel)

    end = (len(values) + 3) // 4
    words[end + START] = -winograd.row_excess(np.int64(words.ctypes.data), end // 3)
    words[end + SCALE] = np.float32(peak / _REACH).view(np.int32)


@subroutine
def quantised_rows(x: Floats) -> Rows:
    rows, values = empty_rows(len(x), x.shape[1]), aligned_floats(x.shape[1])
    for row in range(len(x)):
        for column in range(len(values)):
            values[column] = x[row, column]
        quantise_row(values, rows, row)
    return rows
