"""Relative-position attention over one utterance, in int16 products.

Queries go a tile of rows at a time, so no time × time matrix is ever held.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from synthformer.backends.cpu.compiling import inlined, subroutine
from synthformer.backends.cpu.memory import Floats, Words, aligned_bytes, aligned_floats, round_up
from synthformer.backends.cpu.product import value_at
from synthformer.backends.cpu.scalars import larger
from synthformer.backends.cpu.softmax import HIDDEN, STRIDE, exponentiate
from synthformer.backends.cpu.tile import PANEL, ROWS, short_tile

Shorts = NDArray[np.int16]

_FULL_SCALE = np.float32(32760)  # short of the limit, whatever the rounding


class Positions(NamedTuple):
    """Projected positions, for the offsets reach, reach − 1, ..."""

    panels: Words  # (heads, panels, words, PANEL)
    scale: Floats  # (heads, offsets)
    reach: int


class _Levels(NamedTuple):
    levels: Shorts  # (rows, dim), padded both ways
    scale: Floats  # (heads,)


def pack_positions(table: Tensor, heads: int) -> Positions:
    """`table` is (2 · reach, dim). Its ends are padded for the rows and keys that tiles add."""
    reach = len(table) // 2
    table = table.unflatten(1, (heads, -1)).transpose(0, 1)
    table = F.pad(table, (0, 0, STRIDE, 2 * STRIDE))
    scale = table.abs().amax(2).clamp(min=1e-20) / _dot_range.py_func(table.shape[2])
    words = (table / scale[..., None]).round().to(torch.int16).contiguous().view(torch.int32)
    panels = words.unflatten(1, (-1, PANEL)).transpose(2, 3).contiguous()
    return Positions(panels.numpy(), scale.contiguous().numpy(), reach)


@inlined
def _dot_range(width: int) -> np.float32:
    """The largest level at which a dot product of `width` terms still fits in 32 bits."""
    return np.float32(min(np.sqrt(2.0**31 / width) - 2, 32767.0))


@subroutine
def attend(
    queries_and_keys: Floats,
    values: Floats,
    start: int,
    biases: Floats,
    positions: Positions,
    mixed: Floats,
) -> None:
    """Fill `mixed`, for the utterance at row `start`. `biases` is u, v and zeros, as (3, dim)."""
    (length, dim), heads = mixed.shape, len(positions.panels)
    width, padded = dim // heads, round_up(length, STRIDE)
    rows, limit, first_column = (start, length), _dot_range(width), np.int64(0)
    by_content = _shorts(queries_and_keys, rows, first_column, biases[0], heads, limit)
    by_position = _shorts(queries_and_keys, rows, first_column, biases[1], heads, limit)
    keys = _shorts(queries_and_keys, rows, dim, biases[2], heads, limit)
    value_levels = _shorts(values, rows, first_column, biases[2], heads, _FULL_SCALE)

    key_panels = _empty_panels(length, width // 2)
    value_panels = _empty_panels(width, (length + 1) // 2)
    content = aligned_bytes(ROWS, 4 * padded).view(np.int32)
    relative = aligned_bytes(ROWS, 4 * (padded + 3 * PANEL)).view(np.int32)
    weights = aligned_bytes(ROWS, 2 * padded).view(np.int16)
    sums = aligned_bytes(ROWS, 4 * round_up(width, PANEL)).view(np.int32)
    logits = aligned_floats(padded)
    origin = STRIDE + positions.reach  # row i meets key j at entry origin − i + j of the table
    for head in range(heads):
        column, temperature = head * width, np.float32(1 / np.sqrt(width))
        content_scale = by_content.scale[head] * keys.scale[head] * temperature
        position_scale = by_position.scale[head] * temperature
        value_scale = value_levels.scale[head] / _FULL_SCALE
        _pack_rows(key_panels, keys.levels.view(np.int32), length, column // 2)
        _pack_columns(value_panels, value_levels.levels.view(np.uint16), column)
        table, table_scale = positions.panels[head], positions.scale[head]
        for first in range(0, length, ROWS):
            low, high = (origin - first - ROWS + 1) // PANEL, (origin - first + length - 1) // PANEL
            _multiply(content, by_content.levels, first, column, key_panels)
            _multiply(relative, by_position.levels, first, column, table[low : high + 1])
            for row in range(min(ROWS, length - first)):
                entry = origin - first - row
                for key in range(padded):
                    logit = np.float32(relative[row, np.uint64(entry - low * PANEL + key)])
                    logit *= table_scale[np.uint64(entry + key)] * position_scale
                    logit += np.float32(content[row, key]) * content_scale
                    logits[key] = logit if np.int32(key) < np.int32(length) else HIDDEN
                _softmax(logits, weights, row)
            _multiply(sums, weights, first_column, first_column, value_panels)
            for row in range(min(ROWS, length - first)):
                for channel in range(width):
                    total = np.float32(sums[row, channel]) * value_scale
                    mixed[np.uint64(first + row), np.uint64(column + channel)] = total


@subroutine
def _shorts(
    product: Floats,
    rows: tuple[int, int],
    column: int,
    bias: Floats,
    heads: int,
    limit: np.float32,
) -> _Levels:
    """An utterance's columns from `column` on, plus `bias`, as levels up to `limit`."""
    (start, length), dim = rows, len(bias)
    peaks = np.empty(dim, np.float32)
    for channel in range(dim):
        peaks[channel] = 1e-20
    for row in range(start, start + length):
        for channel in range(dim):
            value = value_at(product, row, column + channel) + bias[channel]
            peaks[channel] = larger(peaks[channel], abs(value))

    scale, inverse, width = np.empty(heads, np.float32), np.empty(dim, np.float32), dim // heads
    for head in range(heads):
        peak = np.float32(0)
        for channel in range(head * width, (head + 1) * width):
            peak = larger(peak, peaks[np.uint64(channel)])
        scale[head] = peak / limit
        for channel in range(head * width, (head + 1) * width):
            inverse[np.uint64(channel)] = limit / peak

    levels = aligned_bytes(round_up(length, ROWS), 2 * (dim + PANEL)).view(np.int16)
    for row in range(length):
        for channel in range(dim):
            value = value_at(product, start + row, column + channel) + bias[channel]
            levels[row, channel] = np.int32(np.rint(value * inverse[channel]))
    return _Levels(levels, scale)


@inlined
def _pack_rows(panels: Words, source: Words, length: int, first_word: int) -> None:
    """Make each row of `source` a column of the panels."""
    for panel in range(len(panels)):
        for lane in range(min(PANEL, length - panel * PANEL)):
            row = np.uint64(panel * PANEL + lane)
            for word in range(panels.shape[1]):
                panels[panel, word, lane] = source[row, np.uint64(first_word + word)]


@inlined
def _pack_columns(panels: Words, source: NDArray[np.uint16], first_column: int) -> None:
    """A word takes a column of two rows. A row past the end meets a weight of zero."""
    for panel in range(len(panels)):
        for word in range(panels.shape[1]):
            for lane in range(PANEL):
                column = np.uint64(first_column + panel * PANEL + lane)
                low, high = (
                    source[np.uint64(2 * word), column],
                    source[np.uint64(2 * word + 1), column],
                )
                panels[panel, word, lane] = np.int32(low) | np.int32(high) << 16


@inlined
def _empty_panels(columns: int, words: int) -> Words:
    count = -(-columns // PANEL)
    return aligned_bytes(count, 4 * PANEL * words).view(np.int32).reshape(count, words, PANEL)


@inlined
def _multiply(sums: Words, left: Shorts, row: int, column: int, panels: Words) -> None:
    source = np.int64(left.ctypes.data) + row * left.strides[0] + 2 * column
    for index in range(len(panels)):
        target = np.int64(sums.ctypes.data) + 4 * PANEL * index
        panel, words = np.int64(panels.ctypes.data) + panels.strides[0] * index, panels.shape[1]
        short_tile(target, sums.strides[0], source, left.strides[0], panel, words, panel, 0)


@inlined
def _softmax(logits: Floats, weights: Shorts, row: int) -> None:
    """Weights that sum to `_FULL_SCALE`."""
    total = exponentiate(logits)
    for key in range(len(logits)):
        weights[row, key] = np.int32(logits[key] * (_FULL_SCALE / total) + np.float32(0.5))
