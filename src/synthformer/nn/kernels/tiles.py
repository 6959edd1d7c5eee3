"""Tiles of a (frames, width) matrix, as the kernels read and write them."""

# Triton reads annotations as its own types, so kernels carry only `tl.constexpr`.
# mypy: allow-untyped-defs

import triton
import triton.language as tl


@triton.jit
def block_indices(axis: tl.constexpr, SIZE: tl.constexpr):
    """The indices that this program covers along one axis of the grid."""
    return tl.program_id(axis).to(tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def load_labels(labels, rows, frames):
    """Each row's utterance: −1 on padding, and past either end."""
    return tl.load(labels + rows, (rows >= 0) & (rows < frames), other=-1)


@triton.jit
def load_tile(matrix, stride, rows, wanted, columns, width):
    """Zeros in the rows that are not wanted, and in the columns from `width` on."""
    mask = wanted[:, None] & (columns < width)[None, :]
    return tl.load(matrix + rows[:, None] * stride + columns[None, :], mask, other=0.0)


@triton.jit
def store_tile(matrix, stride, rows, wanted, columns, width, tile):
    mask = wanted[:, None] & (columns < width)[None, :]
    tl.store(matrix + rows[:, None] * stride + columns[None, :], tile, mask)


@triton.jit
def load_row(matrix, row, columns, width):
    values = tl.load(matrix + row * width + columns, columns < width, other=0.0)
    return values.to(tl.float32)[None, :]


@triton.jit
def store_sum(partial_sums, row, row_count, columns, width, tile):
    """A tile's column sums, to one row of this program's own (row_count, width) matrix.

    The caller adds the programs' matrices: atomic additions would not be reproducible.
    """
    start = (tl.program_id(0).to(tl.int64) * row_count + row) * width
    tl.store(partial_sums + start + columns, tl.sum(tile, 0), columns < width)
