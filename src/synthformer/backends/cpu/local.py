"""The `local` branch as one kernel, whose time and memory are linear in the length."""

from typing import cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from synthformer.backends.cpu.compiling import inlined, kernel, subroutine
from synthformer.backends.cpu.linear import Int8Linear, as_rows
from synthformer.backends.cpu.memory import Floats, aligned_floats, round_up
from synthformer.backends.cpu.norm import Norm, normalised_rows
from synthformer.backends.cpu.product import Weights, add_product, multiply, value_at
from synthformer.backends.cpu.rows import Rows, empty_rows, quantise_row, quantised_rows
from synthformer.backends.cpu.scalars import larger
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.backends.cpu.softmax import HIDDEN, STRIDE, exponentiate
from synthformer.nn import Layout, MixingBranch
from synthformer.nn.mixers.local import LocalMixer

_BLOCK = 64  # frames that stay in the nearest cache while every pool reads them


class FusedLocal(nn.Module):
    def __init__(self, branch: MixingBranch) -> None:
        super().__init__()
        mixer = cast(LocalMixer, branch.mixer)
        scorer = mixer.scorer
        # Without pools the kernel never reads `pooling`, and one signature is one compilation.
        pooling = scorer.pooling or scorer.slots
        leaves = scorer.hidden, scorer.slots, pooling, mixer.values, mixer.output
        self.parts = (
            Norm.of(branch.norm),
            *(cast(Int8Linear, leaf).weights for leaf in leaves),
            *(mixer.heads, scorer.window, scorer.before, scorer.pools),
        )

    @staticmethod
    def suits(mixer: nn.Module) -> bool:
        return isinstance(mixer, LocalMixer) and not (mixer.causal or mixer.scorer.summary)

    def forward(self, x: Tensor, layout: Layout, state: None = None) -> Tensor:
        _local(as_rows(x), np.array(layout.lengths), *self.parts, this_thread.desk)
        return x


@kernel
def _local(
    x: Floats,
    lengths: NDArray[np.int64],
    norm: Norm,
    hidden: Weights,
    slots: Weights,
    pooling: Weights,
    values: Weights,
    output: Weights,
    heads: int,
    window: int,
    before: int,
    pools: int,
    desk: Desk,
) -> None:
    normalised = normalised_rows(x, norm)
    rectified = _rectified_rows(multiply(normalised, hidden, desk), len(x), hidden.outputs)
    slot_logits = multiply(rectified, slots, desk)
    pool_logits = multiply(rectified, pooling, desk) if pools else slot_logits
    projected_values = multiply(normalised, values, desk)
    mixed, width = np.empty(x.shape, np.float32), x.shape[1] // heads
    start = 0
    for length in lengths:
        own, target = np.empty((length, width), np.float32), mixed[start:]
        for head in range(heads):
            for row in range(length):
                for channel in range(width):
                    own[row, channel] = value_at(
                        projected_values, start + row, head * width + channel
                    )
            means = _pool(own, pool_logits, start, head, pools)
            _mix(own, means, slot_logits, start, head, window, before, target)
        start += length
    add_product(x, multiply(quantised_rows(mixed), output, desk), np.float32(1))


@subroutine
def _rectified_rows(product: Floats, count: int, width: int) -> Rows:
    rows, values = empty_rows(count, width), aligned_floats(width)
    for row in range(count):
        for column in range(width):
            values[column] = larger(value_at(product, row, column), np.float32(0))
        quantise_row(values, rows, row)
    return rows


@subroutine
def _pool(values: Floats, logits: Floats, start: int, head: int, pools: int) -> Floats:
    """(pools, width): the weighted means of one head's `values`, which are one utterance's."""
    length = len(values)
    shares = np.full((pools, round_up(length, STRIDE)), HIDDEN, np.float32)
    for row in range(length):
        for pool in range(pools):
            shares[pool, row] = value_at(logits, start + row, head * pools + pool)
    for pool in range(pools):
        _softmax(shares[pool])
    means = np.zeros((pools, values.shape[1]), np.float32)
    for first in range(0, length, _BLOCK):
        for pool in range(pools):
            _add_rows(means[pool], shares[pool], first, values, first, min(_BLOCK, length - first))
    return means


@subroutine
def _mix(
    values: Floats,
    means: Floats,
    logits: Floats,
    start: int,
    head: int,
    window: int,
    before: int,
    mixed: Floats,
) -> None:
    """Fill this head's columns of `mixed` from each frame's window and the pools' `means`."""
    length, width = values.shape
    slots = window + len(means)
    weights = np.empty(round_up(slots, STRIDE), np.float32)
    sums = np.empty(width, np.float32)
    for row in range(length):
        low, high = max(before - row, 0), min(length + before - row, window)  # the slots inside
        for slot in range(slots):
            weights[slot] = value_at(logits, start + row, head * slots + slot)
        weights[:low] = weights[high:window] = weights[slots:] = HIDDEN
        _softmax(weights)
        sums[:] = 0
        _add_rows(sums, weights, low, values, row + low - before, high - low)
        _add_rows(sums, weights, window, means, 0, len(means))
        for channel in range(width):
            mixed[row, np.uint64(head * width + channel)] = sums[channel]


@inlined
def _add_rows(
    sums: Floats, weights: Floats, first_weight: int, rows: Floats, first_row: int, count: int
) -> None:
    """Add `count` weighted rows to `sums`, four at a time to spare loads and stores."""
    for done in range(0, count - 3, 4):
        w, r = first_weight + done, first_row + done
        a, b, c, d = weights[w], weights[w + 1], weights[w + 2], weights[w + 3]
        for i in range(len(sums)):
            sums[i] += a * rows[r, i] + b * rows[r + 1, i] + c * rows[r + 2, i] + d * rows[r + 3, i]
    for done in range(count - count % 4, count):
        a, r = weights[first_weight + done], first_row + done
        for i in range(len(sums)):
            sums[i] += a * rows[r, i]


@inlined
def _softmax(logits: Floats) -> None:
    total = exponentiate(logits)
    for slot in range(len(logits)):
        logits[slot] *= np.float32(1) / total
