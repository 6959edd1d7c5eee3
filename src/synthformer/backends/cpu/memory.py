"""Scratch arrays whose rows begin on cache lines."""

import numpy as np
from numpy.typing import NDArray

from synthformer.backends.cpu.compiling import inlined, subroutine

Floats = NDArray[np.float32]
Words = NDArray[np.int32]

LINE = 64  # bytes


@inlined
def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@subroutine
def aligned_bytes(rows: int, width: int) -> NDArray[np.uint8]:
    """Uninitialised rows of `width` bytes or more."""
    width = round_up(width, LINE)
    memory = np.empty(rows * width + LINE, np.uint8)
    start = -np.int64(memory.ctypes.data) % LINE
    return memory[start : start + rows * width].reshape(rows, width)


@subroutine
def aligned_floats(count: int) -> Floats:
    return aligned_bytes(np.int64(1), 4 * count).view(np.float32)[0, :count]
