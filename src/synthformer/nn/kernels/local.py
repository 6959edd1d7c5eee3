"""The `local` mixer's mask, softmax and weighted sum, in one kernel each way.

A program takes a block of frames for one head, and lays their band out as small dense tiles for
the tensor cores. Weights are never stored: each is exp(logit − its row's log-sum-exp).
"""

# Triton reads annotations as its own types, so kernels carry only `tl.constexpr`.
# mypy: allow-untyped-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from synthformer.nn.kernels import frame_labels
from synthformer.nn.kernels.tiles import block_indices, load_labels, load_tile, store_tile
from synthformer.nn.layout import Layout

FRAMES = 32  # a side of a tile


def mix_band(
    logits: Tensor, values: Tensor, layout: Layout, window: int, before: int
) -> tuple[Tensor, Tensor]:
    """The window's weighted sum, and the weights of the slots after the window.

    `logits` is (batch, time, heads, slots), and `values` is (batch, time, heads, width).
    """
    labels = frame_labels(layout, values)
    mixed, log_total = _MixBand.apply(
        logits.contiguous(), values.contiguous(), labels, window, before
    )
    return mixed, (logits[..., window:] - log_total[..., None]).exp().to(mixed.dtype)


class _MixBand(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, values: Tensor, labels: Tensor, window: int, before: int
    ) -> Any:
        mixed = torch.empty_like(values)
        log_total = logits.new_empty(logits.shape[:3], dtype=torch.float32)
        ctx.band = window, before
        _launch(_forward, ctx.band, logits, values, labels, log_total, mixed)
        ctx.save_for_backward(logits, values, labels, log_total, mixed)
        return mixed, log_total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_mixed: Tensor, grad_log_total: Tensor) -> Any:
        saved = ctx.saved_tensors
        grads = torch.empty_like(saved[0]), torch.empty_like(saved[1])
        incoming = grad_mixed.contiguous(), grad_log_total.contiguous()
        _launch(_backward, ctx.band, *saved, *incoming, *grads)
        return *grads, None, None, None


def _launch(
    kernel: Any, band: tuple[int, int], logits: Tensor, values: Tensor, *rest: Tensor
) -> None:
    batch, time, heads, width = values.shape
    sizes = {"HEADS": heads, "SLOTS": logits.shape[3], "WIDTH": width, "FRAMES": FRAMES}
    padded_width = max(triton.next_power_of_2(width), 16)  # the least that tl.dot takes
    with torch.cuda.device_of(values):
        kernel[triton.cdiv(batch * time, FRAMES), heads](
            logits, values, *rest, batch * time,
            WINDOW=band[0], BEFORE=band[1], PADDED_WIDTH=padded_width, **sizes,
        )  # fmt: skip


@triton.jit
def _weights(
    logits, labels, rows, sources, log_total, frames,
    STRIDE: tl.constexpr, WINDOW: tl.constexpr, BEFORE: tl.constexpr,
):  # fmt: skip
    """The weight that each row gives each source, where it is stored, and whether it is."""
    slots = sources[None, :] - rows[:, None] + BEFORE
    stored = (slots >= 0) & (slots < WINDOW) & ((rows >= 0) & (rows < frames))[:, None]
    own = load_labels(labels, rows, frames)[:, None]
    seen = stored & (own >= 0) & (load_labels(labels, sources, frames)[None, :] == own)
    places = rows[:, None] * STRIDE + slots
    tile = tl.load(logits + places, seen, other=float("-inf")).to(tl.float32)
    return tl.exp(tile - log_total[:, None]), places, stored


@triton.jit
def _log_total(
    logits, labels, rows, frames, STRIDE: tl.constexpr, SLOTS: tl.constexpr,
    WINDOW: tl.constexpr, BEFORE: tl.constexpr, FRAMES: tl.constexpr,
):  # fmt: skip
    """Each row's log-sum-exp. A padded row sees its own slot, so that none is empty."""
    own = load_labels(labels, rows, frames)[:, None]
    peak = tl.full((FRAMES,), -1e30, tl.float32)
    total = tl.zeros((FRAMES,), tl.float32)
    for first in range(0, SLOTS, FRAMES):
        slots = first + tl.arange(0, FRAMES)
        alike = load_labels(labels, rows[:, None] + slots[None, :] - BEFORE, frames) == own
        seen = (alike | (slots >= WINDOW)[None, :]) & (slots < SLOTS)[None, :]
        tile = load_tile(logits, STRIDE, rows, rows < frames, slots, SLOTS).to(tl.float32)
        tile = tl.where(seen, tile, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(tile, 1))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(tile - new_peak[:, None]), 1)
        peak = new_peak
    return peak + tl.log(total)


@triton.jit
def _load_frames(matrix, rows, frames, HEADS: tl.constexpr, WIDTH: tl.constexpr, columns):
    """This program's head of a (frames, heads, width) tensor."""
    inside = (rows >= 0) & (rows < frames)
    return load_tile(matrix + tl.program_id(1) * WIDTH, HEADS * WIDTH, rows, inside, columns, WIDTH)


@triton.jit
def _forward(
    logits, values, labels, log_totals, mixed, frames,
    HEADS: tl.constexpr, SLOTS: tl.constexpr, WIDTH: tl.constexpr, PADDED_WIDTH: tl.constexpr,
    WINDOW: tl.constexpr, BEFORE: tl.constexpr, FRAMES: tl.constexpr,
):  # fmt: skip
    rows, head, columns = block_indices(0, FRAMES), tl.program_id(1), tl.arange(0, PADDED_WIDTH)
    logits += head * SLOTS
    log_total = _log_total(
        logits, labels, rows, frames, HEADS * SLOTS, SLOTS, WINDOW, BEFORE, FRAMES
    )
    tl.store(log_totals + rows * HEADS + head, log_total, rows < frames)
    total = tl.zeros((FRAMES, PADDED_WIDTH), tl.float32)
    for shift in range(0, FRAMES + WINDOW - 1, FRAMES):
        sources = rows + shift - BEFORE
        weights = _weights(
            logits, labels, rows, sources, log_total, frames, HEADS * SLOTS, WINDOW, BEFORE
        )[0]
        tile = _load_frames(values, sources, frames, HEADS, WIDTH, columns)
        total = tl.dot(weights.to(tile.dtype), tile, total, input_precision="ieee")
    store_tile(mixed + head * WIDTH, HEADS * WIDTH, rows, rows < frames, columns, WIDTH, total)


@triton.jit
def _backward(
    logits, values, labels, log_totals, mixed,
    grad_mixed, grad_log_totals, grad_logits, grad_values, frames,
    HEADS: tl.constexpr, SLOTS: tl.constexpr, WIDTH: tl.constexpr, PADDED_WIDTH: tl.constexpr,
    WINDOW: tl.constexpr, BEFORE: tl.constexpr, FRAMES: tl.constexpr,
):  # fmt: skip
    rows, head, columns = block_indices(0, FRAMES), tl.program_id(1), tl.arange(0, PADDED_WIDTH)
    logits += head * SLOTS
    grad_logits += head * SLOTS
    inside = rows < frames
    log_total = tl.load(log_totals + rows * HEADS + head, inside, other=0.0)
    grad = _load_frames(grad_mixed, rows, frames, HEADS, WIDTH, columns)
    output = _load_frames(mixed, rows, frames, HEADS, WIDTH, columns)
    # A logit's gradient is its weight times (grad · its value + this).
    common = tl.load(grad_log_totals + rows * HEADS + head, inside, other=0.0)
    common -= tl.sum(grad.to(tl.float32) * output.to(tl.float32), 1)
    total = tl.zeros((FRAMES, PADDED_WIDTH), tl.float32)
    for shift in range(0, FRAMES + WINDOW - 1, FRAMES):
        # These frames as readers, for their logits.
        sources = rows + shift - BEFORE
        weights, places, stored = _weights(
            logits, labels, rows, sources, log_total, frames, HEADS * SLOTS, WINDOW, BEFORE
        )
        tile = _load_frames(values, sources, frames, HEADS, WIDTH, columns)
        products = tl.dot(grad, tl.trans(tile), input_precision="ieee")
        tl.store(grad_logits + places, weights * (products + common[:, None]), stored)
        # These frames as sources, for their values.
        readers = rows - shift + BEFORE
        real = (readers >= 0) & (readers < frames)
        theirs = tl.load(log_totals + readers * HEADS + head, real, other=0.0)
        weights = _weights(
            logits, labels, readers, rows, theirs, frames, HEADS * SLOTS, WINDOW, BEFORE
        )[0]
        tile = _load_frames(grad_mixed, readers, frames, HEADS, WIDTH, columns)
        total = tl.dot(tl.trans(weights.to(tile.dtype)), tile, total, input_precision="ieee")
    store_tile(grad_values + head * WIDTH, HEADS * WIDTH, rows, inside, columns, WIDTH, total)
    for first in range(WINDOW, SLOTS, FRAMES):
        slots = first + tl.arange(0, FRAMES)
        wider = load_tile(logits, HEADS * SLOTS, rows, inside, slots, SLOTS).to(tl.float32)
        wider = tl.exp(wider - log_total[:, None]) * common[:, None]
        store_tile(grad_logits, HEADS * SLOTS, rows, inside, slots, SLOTS, wider)
