"""The one matrix product of every layer."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.nn.eager import is_eager_cpu

# PyTorch sends float32 products to MKL, which uses AVX-512 only on Intel's processors. oneDNN
# uses it on all, and is over twice as fast on AMD's. Its call costs more than a small product.
ONEDNN_HELPS = torch.backends.mkldnn.is_available() and (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)
ONEDNN_MIN_ROWS = 16
ONEDNN_MIN_PRODUCTS = 2**20
TRAINING_OVERHEAD = 8  # times as many products, to pay for a backward pass in Python


class Linear(nn.Linear):
    """`torch.nn.Linear`, with the same parameters and result, and a faster float32 on the CPU."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the faster library."""
    if not _suits_onednn(x, weight):
        return F.linear(x, weight, bias)
    return (_OneDNNLinear.apply if torch.is_grad_enabled() else _linear)(x, weight, bias)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    min_products = ONEDNN_MIN_PRODUCTS * (TRAINING_OVERHEAD if torch.is_grad_enabled() else 1)
    return (
        ONEDNN_HELPS
        and is_eager_cpu(x, weight)
        and x.dtype == weight.dtype == torch.float32
        and x.shape[-1] == weight.shape[1]
        and x.numel() >= ONEDNN_MIN_ROWS * x.shape[-1]
        and x.numel() * len(weight) >= min_products
        and not torch.is_autocast_enabled("cpu")
        and bool(torch.backends.mkldnn.enabled)
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x · weightᵀ + bias."""
    if torch.is_grad_enabled():  # A gradient of a gradient, which oneDNN's operator lacks.
        return F.linear(x, weight, bias)
    if not weight.mT.is_contiguous():
        weight = weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _rows(x: Tensor) -> Tensor:
    """`x` as a matrix, with rows of zeros up to one of at most sixteen heights an octave.

    oneDNN compiles and keeps a kernel for each shape: with every height, that takes 0.7 GB.
    """
    rows = x.reshape(-1, x.shape[-1])
    spare = -len(rows) % 2 ** max(len(rows).bit_length() - 5, 3)
    return torch.cat([rows, rows.new_zeros(spare, x.shape[-1])]) if spare else rows.contiguous()


def _like(rows: Tensor, x: Tensor) -> Tensor:
    """The real rows, arranged as in `x`."""
    return rows[: x.numel() // x.shape[-1]].view(*x.shape[:-1], -1)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _like(_product(_rows(x), weight, bias), x)


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        # Left as a view, the result could not be changed in place.
        return _linear(x, weight, bias).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        outputs, inputs = weight.shape
        grad_rows = _rows(grad)
        grad_weight = None
        if wants_weight:  # The first factor is copied to transpose it, so take the narrower.
            rows = _rows(x)
            grad_weight = (
                _product(grad_rows.T, rows.T)
                if outputs <= inputs
                else _product(rows.T, grad_rows.T).T
            )
        grad_x = _like(_product(grad_rows, weight.T), x) if wants_x else None
        return grad_x, grad_weight, grad_rows.sum(0) if wants_bias else None
