"""One head of relative-position attention over one utterance, in int16 products.

Queries go a tile of rows at a time, so no time × time matrix is ever held.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from synthformer.backends.cpu.compiling import inlined, subroutine
from synthformer.backends.cpu.product import Floats, Product, aligned_bytes, round_up, value_at
from synthformer.backends.cpu.scalars import exp, larger
from synthformer.backends.cpu.tile import PANEL, ROWS, short_tile

Shorts = NDArray[np.int16]
Words = NDArray[np.int32]

_FULL_SCALE = np.float32(32767)
_STRIDE = 64  # softmax rows are padded to this, so that their loops have no scalar tail


class Positions(NamedTuple):
    """Projected positions, for the offsets reach, reach − 1, ..."""

    panels: Words  # (heads, panels, words, PANEL)
    scale: Floats  # (heads, offsets)
    reach: int


def pack_positions(table: Tensor, heads: int) -> Positions:
    """`table` is (2 · reach, dim). Its ends are padded for the rows and keys that tiles add."""
    reach = len(table) // 2
    table = table.unflatten(1, (heads, -1)).transpose(0, 1)
    table = F.pad(table, (0, table.shape[2] % 2, _STRIDE, 2 * _STRIDE))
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
    queries_and_keys: Product,
    values: Product,
    start: int,
    length: int,
    head: int,
    biases: Floats,
    positions: Positions,
    mixed: Floats,
) -> None:
    """Fill this head's columns of `mixed`, from row `start` on."""
    width, padded = biases.shape[2], round_up(length, _STRIDE)
    column, words, limit = head * width, (width + 1) // 2, _dot_range(width)
    zero = np.zeros(width, np.float32)
    by_content, content_scale = _shorts(
        queries_and_keys, start, length, column, biases[head, 0], limit
    )
    by_position, position_scale = _shorts(
        queries_and_keys, start, length, column, biases[head, 1], limit
    )
    keys, key_scale = _shorts(queries_and_keys, start, length, mixed.shape[1] + column, zero, limit)
    levels, value_scale = _shorts(values, start, length, column, zero, _FULL_SCALE)
    key_panels, value_panels = (
        _transposed_panels(keys, length, words),
        _panels(levels, length, width),
    )
    content_scale *= key_scale / np.sqrt(np.float32(width))
    position_scale /= np.sqrt(np.float32(width))

    content = aligned_bytes(ROWS, 4 * padded).view(np.int32)
    relative = aligned_bytes(ROWS, 4 * (padded + 3 * PANEL)).view(np.int32)
    weights = aligned_bytes(ROWS, 2 * padded).view(np.int16)
    sums = aligned_bytes(ROWS, 4 * round_up(width, PANEL)).view(np.int32)
    logits = aligned_bytes(1, 4 * padded).view(np.float32)[0]
    for first in range(0, length, ROWS):
        # Row i meets key j at entry origin − i + j of the table.
        origin = _STRIDE + positions.reach
        low, high = (origin - first - ROWS + 1) // PANEL, (origin - first + length - 1) // PANEL
        _multiply(content, by_content[first:], key_panels)
        _multiply(relative, by_position[first:], positions.panels[head, low : high + 1])
        for row in range(min(ROWS, length - first)):
            entry = origin - first - row
            shifted, scales = relative[row, entry - low * PANEL :], positions.scale[head, entry:]
            for key in range(padded):
                logit = np.float32(content[row, key]) * content_scale
                logit += np.float32(shifted[key]) * scales[key] * position_scale
                logits[key] = logit if np.int32(key) < np.int32(length) else np.float32(-1e30)
            _softmax(logits, weights[row])
        _multiply(sums, weights, value_panels)
        for row in range(min(ROWS, length - first)):
            target = mixed[start + first + row, column:]
            for channel in range(width):
                target[channel] = np.float32(sums[row, channel]) * (value_scale / _FULL_SCALE)


@subroutine
def _shorts(
    product: Product, start: int, length: int, column: int, bias: Floats, limit: np.float32
) -> tuple[Shorts, np.float32]:
    """A head's columns of an utterance, plus `bias`, as levels up to `limit`, and their scale."""
    width = len(bias)
    values, peaks = np.empty((length, width), np.float32), np.zeros(width, np.float32)
    for row in range(length):
        for channel in range(width):
            value = value_at(product, start + row, column + channel) + bias[channel]
            values[row, channel], peaks[channel] = value, larger(peaks[channel], abs(value))
    peak = np.float32(1e-20)
    for channel in range(width):
        peak = larger(peak, peaks[channel])
    levels = aligned_bytes(round_up(length, ROWS), 2 * round_up(width, PANEL)).view(np.int16)
    for row in range(length):
        for channel in range(width):
            levels[row, channel] = np.int32(np.rint(values[row, channel] * (limit / peak)))
        if width % 2:
            levels[row, width] = 0
    return levels, peak / limit


@subroutine
def _transposed_panels(levels: Shorts, length: int, words: int) -> Words:
    """Panels whose columns are the rows of `levels`."""
    panels = _empty_panels(length, words)
    pairs = levels.view(np.int32)
    for panel in range(len(panels)):
        for row in range(min(PANEL, length - panel * PANEL)):
            for word in range(words):
                panels[panel, word, row] = pairs[np.uint64(panel * PANEL + row), word]
    return panels


@subroutine
def _panels(levels: Shorts, length: int, width: int) -> Words:
    """Panels with the columns of `levels`. A word holds two rows; a missing one meets weight 0."""
    panels = _empty_panels(width, (length + 1) // 2)
    halves = levels.view(np.uint16)
    for panel in range(len(panels)):
        for word in range(panels.shape[1]):
            for lane in range(PANEL):
                row, column = np.uint64(2 * word), np.uint64(panel * PANEL + lane)
                low, high = halves[row, column], halves[row + np.uint64(1), column]
                panels[panel, word, lane] = np.int32(low) | np.int32(high) << 16
    return panels


@inlined
def _empty_panels(columns: int, words: int) -> Words:
    count = -(-columns // PANEL)
    return aligned_bytes(count, 4 * PANEL * words).view(np.int32).reshape(count, words, PANEL)


@inlined
def _multiply(sums: Words, left: Shorts, panels: Words) -> None:
    for index in range(len(panels)):
        target = np.int64(sums.ctypes.data) + 4 * PANEL * index
        panel = np.int64(panels.ctypes.data) + panels.strides[0] * index
        source = np.int64(left.ctypes.data)
        short_tile(
            target, sums.strides[0], source, left.strides[0], panel, panels.shape[1], panel, 0
        )


@inlined
def _softmax(logits: Floats, weights: Shorts) -> None:
    """Weights that sum to `_FULL_SCALE`."""
    peak, total = np.float32(-1e30), np.float32(0)
    for key in range(len(logits)):
        peak = larger(peak, logits[key])
    for key in range(len(logits)):
        logits[key] = exp(logits[key] - peak)
        total += logits[key]
    for key in range(len(logits)):
        weights[key] = np.int32(logits[key] * (_FULL_SCALE / total) + np.float32(0.5))
