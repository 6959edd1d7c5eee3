"""Depthwise convolution along time, with channels last."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from synthformer.nn.eager import is_eager

BLOCK = 64  # frames a row, in the convolution that gives the taps' gradient
TOY_PRODUCTS = 2**16  # below this, calling oneDNN costs more than the arithmetic
MIN_PRODUCTS = 2**19  # below this, a backward pass in Python costs more than it saves


def depthwise(x: Tensor, taps: Tensor, bias: Tensor, padding: int) -> Tensor:
    """y[t] = Σ_k taps[:, 0, k] · x[t + k − padding] + bias, with zeros beyond both ends."""
    if not x.is_cpu:
        return _convolve(x, taps, bias, padding)
    convolve: Callable[..., Tensor] = _convolve
    if is_eager(x, taps):
        products = x.numel() * taps.shape[2]
        if products >= MIN_PRODUCTS and torch.is_grad_enabled():
            convolve = _Depthwise.apply
        elif products < TOY_PRODUCTS:
            convolve = _sum_windows
    # Never bfloat16: with long taps, oneDNN hangs on some counts of channels and threads.
    wide = torch.promote_types(x.dtype, torch.float32)
    with _full_precision():
        return convolve(x.to(wide), taps.to(wide), bias.to(wide), padding).to(x.dtype)


def _sum_windows(x: Tensor, taps: Tensor, bias: Tensor, padding: int) -> Tensor:
    windows = F.pad(x, (0, 0, padding, padding)).unfold(1, taps.shape[2], 1)
    return (windows * taps[:, 0]).sum(3) + bias


def _full_precision() -> AbstractContextManager[Any]:
    if torch.is_autocast_enabled("cpu"):
        return torch.autocast("cpu", enabled=False)
    return nullcontext()


def _convolve(x: Tensor, taps: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    # As a channels-last image, (batch, time, channels) needs no copy.
    image = x[:, None].permute(0, 3, 1, 2)
    kernel = taps.flatten(1)[:, None, None]  # flattened, its gradient gets the strides DDP expects
    result = F.conv2d(image, kernel, bias, padding=(0, padding), groups=len(taps))
    return result.squeeze(2).transpose(1, 2)


def _taps_gradient(x: Tensor, grad: Tensor, padding: int) -> Tensor:
    """Σ_t grad[t] · x[t + k − padding]: x convolved with grad, both folded into rows."""
    _, time, channels = grad.shape
    kernel_size = x.shape[1] + 2 * padding - time + 1
    block = min(BLOCK, time)
    spare, span = -time % block, block + kernel_size - 1
    rows = F.pad(x, (0, 0, padding, padding + spare)).unfold(1, span, block).mT
    image = rows.reshape(1, -1, span, channels).permute(0, 3, 1, 2)
    kernel = F.pad(grad, (0, 0, 0, spare)).reshape(-1, channels).T.contiguous()
    result = F.conv2d(image, kernel.view(channels, 1, -1, block), groups=channels)
    return result.reshape(channels, 1, kernel_size)


class _Depthwise(torch.autograd.Function):
    """oneDNN has no fast gradient for long taps, so both gradients are forward convolutions."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, bias: Tensor, padding: int) -> Tensor:
        ctx.save_for_backward(x, taps)
        ctx.padding = padding
        return _convolve(x, taps, bias, padding).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, taps = ctx.saved_tensors
        wants_x, wants_taps, wants_bias, _ = ctx.needs_input_grad
        rest = taps.shape[2] - 1 - ctx.padding
        with _full_precision():
            grad_x = _convolve(grad, taps.flip(2), None, rest) if wants_x else None
            grad_taps = _taps_gradient(x, grad, ctx.padding) if wants_taps else None
        return grad_x, grad_taps, grad.sum((0, 1)) if wants_bias else None, None
