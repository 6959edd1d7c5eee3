"""The convolution module's middle, with channels last and utterances told apart by label.

Forward, one kernel masks, convolves and sums the batch statistics, and one applies the norm and
Swish. Backward, one undoes those two, and one undoes the statistics, the taps and the GLU.
"""

# Triton reads annotations as its own types, so kernels carry only `tl.constexpr`.
# mypy: allow-untyped-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from synthformer.nn.batch_norm import MaskedBatchNorm
from synthformer.nn.kernels import frame_labels
from synthformer.nn.kernels.tiles import (
    block_indices,
    load_labels,
    load_row,
    load_tile,
    store_sum,
    store_tile,
)
from synthformer.nn.layout import Layout

FRAMES, CHANNELS = 64, 32  # a tile; a wider one nearly fills the registers


def middle(x: Tensor, layout: Layout, conv: nn.Conv1d, before: int, norm: nn.Module) -> Tensor:
    """Swish(norm(conv(GLU(x)))), for x of shape (batch, time, 2 · channels)."""
    assert conv.bias is not None
    labels, taps = frame_labels(layout, x), conv.weight[:, 0].T.contiguous()
    # The bias joins later: left in, it would cost the variance digits.
    y, sums = _GatedDepthwise.apply(x.flatten(0, 1).contiguous(), taps, labels, before)
    if isinstance(norm, MaskedBatchNorm):
        statistics = _statistics(norm, sums, (labels >= 0).sum(), conv.bias)
        y = _ScaleSwish.apply(y, torch.stack(norm.scale_and_shift(conv.bias, *statistics)))
    else:
        y = F.silu(norm(y + conv.bias))
    return y.unflatten(0, x.shape[:2])


def _statistics(
    norm: MaskedBatchNorm, sums: Tensor, count: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    if not norm.training:
        return norm.running_mean, norm.running_var
    if norm.pool is not None:
        totals = norm.pool(torch.cat([count[None].to(sums.dtype), sums.flatten()]))
        count, sums = totals[0].detach(), totals[1:].view_as(sums)
    mean, mean_square = sums / count.clamp(min=1)
    statistics = mean.float() + bias, (mean_square - mean.square()).clamp(min=0).float()
    norm.track(*statistics, count)
    return statistics


def _launch(kernel: Any, y: Tensor, sum_rows: int, *arguments: Any, **constants: int) -> Tensor:
    """Run a kernel over the tiles of `y`. Returns the (sum_rows, channels) sums that it stores."""
    frames, channels = y.shape
    grid = triton.cdiv(frames, FRAMES), triton.cdiv(channels, CHANNELS)
    sums = y.new_empty(grid[0], sum_rows, channels, dtype=torch.float32)
    with torch.cuda.device_of(y):
        kernel[grid](
            y, *arguments, sums, frames, channels, FRAMES=FRAMES, CHANNELS=CHANNELS, **constants
        )
    return sums


class _GatedDepthwise(torch.autograd.Function):
    """y = depthwise(GLU(x)), zero on padding, with the sums of y and y² by channel."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, labels: Tensor, before: int) -> Any:
        gated = F.glu(x)  # Its own pass: inside the kernel, every tap would repeat the sigmoid.
        y = torch.empty_like(gated)
        ctx.window = {"TAPS": len(taps), "BEFORE": before}
        sums = _launch(_depthwise_forward, y, 2, gated, taps, labels, **ctx.window)
        ctx.save_for_backward(x, y, taps, labels)
        return y, sums.sum(0, dtype=torch.float64)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_y: Tensor, grad_sums: Tensor) -> Any:
        x, y, taps, labels = ctx.saved_tensors
        grad_x = torch.empty_like(x)
        arguments = x, taps, labels, grad_y.contiguous(), grad_sums.float().contiguous(), grad_x
        grad_taps = _launch(_depthwise_backward, y, len(taps), *arguments, **ctx.window)
        return grad_x, grad_taps.sum(0), None, None


class _ScaleSwish(torch.autograd.Function):
    """Swish(y · affine[0] + affine[1])."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, affine: Tensor) -> Tensor:
        output = torch.empty_like(y)
        _launch(_swish_forward, y, 1, affine, output)
        ctx.save_for_backward(y, affine)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        y, affine = ctx.saved_tensors
        grad_y = torch.empty_like(y)
        return grad_y, _launch(_swish_backward, y, 2, affine, grad.contiguous(), grad_y).sum(0)


@triton.jit
def _depthwise_forward(
    y, gated, taps, labels, sums, frames, width,
    FRAMES: tl.constexpr, CHANNELS: tl.constexpr, TAPS: tl.constexpr, BEFORE: tl.constexpr,
):  # fmt: skip
    rows, columns = block_indices(0, FRAMES), block_indices(1, CHANNELS)
    own = load_labels(labels, rows, frames)
    total = tl.zeros((FRAMES, CHANNELS), tl.float32)
    for tap in range(TAPS):
        sources = rows + tap - BEFORE
        seen = (load_labels(labels, sources, frames) == own) & (own >= 0)
        tile = load_tile(gated, width, sources, seen, columns, width).to(tl.float32)
        total += tile * load_row(taps, tap, columns, width)
    store_tile(y, width, rows, rows < frames, columns, width, total)
    store_sum(sums, 0, 2, columns, width, total)
    store_sum(sums, 1, 2, columns, width, total * total)


@triton.jit
def _depthwise_backward(
    y, x, taps, labels, grad_y, grad_sums, grad_x, grad_taps, frames, width,
    FRAMES: tl.constexpr, CHANNELS: tl.constexpr, TAPS: tl.constexpr, BEFORE: tl.constexpr,
):  # fmt: skip
    rows, columns = block_indices(0, FRAMES), block_indices(1, CHANNELS)
    own = load_labels(labels, rows, frames)
    signal = load_tile(x, 2 * width, rows, own >= 0, columns, width).to(tl.float32)
    gate = tl.sigmoid(
        load_tile(x + width, 2 * width, rows, own >= 0, columns, width).to(tl.float32)
    )
    gated = signal * gate
    by_sum = load_row(grad_sums, 0, columns, width)
    by_square = 2 * load_row(grad_sums, 1, columns, width)
    total = tl.zeros((FRAMES, CHANNELS), tl.float32)
    for tap in range(TAPS):
        readers = rows - tap + BEFORE
        seen = (load_labels(labels, readers, frames) == own) & (own >= 0)
        grad = load_tile(grad_y, width, readers, seen, columns, width).to(tl.float32)
        output = load_tile(y, width, readers, seen, columns, width).to(tl.float32)
        grad = tl.where(seen[:, None], grad + by_sum + by_square * output, 0.0)
        total += grad * load_row(taps, tap, columns, width)
        store_sum(grad_taps, tap, TAPS, columns, width, grad * gated)
    inside = rows < frames
    store_tile(grad_x, 2 * width, rows, inside, columns, width, total * gate)
    store_tile(grad_x + width, 2 * width, rows, inside, columns, width, total * gated * (1 - gate))


@triton.jit
def _swish_forward(
    y, affine, output, no_sums, frames, width, FRAMES: tl.constexpr, CHANNELS: tl.constexpr
):
    rows, columns = block_indices(0, FRAMES), block_indices(1, CHANNELS)
    tile = load_tile(y, width, rows, rows < frames, columns, width).to(tl.float32)
    normed = tile * load_row(affine, 0, columns, width) + load_row(affine, 1, columns, width)
    store_tile(output, width, rows, rows < frames, columns, width, normed * tl.sigmoid(normed))


@triton.jit
def _swish_backward(
    y, affine, grad_output, grad_y, grad_affine, frames, width,
    FRAMES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    rows, columns = block_indices(0, FRAMES), block_indices(1, CHANNELS)
    tile = load_tile(y, width, rows, rows < frames, columns, width).to(tl.float32)
    scale = load_row(affine, 0, columns, width)
    normed = tile * scale + load_row(affine, 1, columns, width)
    gate = tl.sigmoid(normed)
    grad = load_tile(grad_output, width, rows, rows < frames, columns, width).to(tl.float32)
    grad *= gate * (1 + normed * (1 - gate))
    store_tile(grad_y, width, rows, rows < frames, columns, width, grad * scale)
    store_sum(grad_affine, 0, 2, columns, width, grad * tile)
    store_sum(grad_affine, 1, 2, columns, width, grad)
