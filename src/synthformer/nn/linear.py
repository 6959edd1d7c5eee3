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
ONEDNN_MIN_PRODUCTS = 2**21


class Linear(nn.Linear):
    """`torch.nn.Linear`, with the same parameters and result, and a faster float32 on the CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if _suits_onednn(x, self.weight):
            return _OneDNNLinear.apply(x, self.weight, self.bias)
        return F.linear(x, self.weight, self.bias)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        ONEDNN_HELPS
        and is_eager_cpu(x, weight)
        and x.dtype == weight.dtype == torch.float32
        and x.shape[-1] == weight.shape[1]
        and x.numel() >= ONEDNN_MIN_ROWS * x.shape[-1]
        and x.numel() * len(weight) >= ONEDNN_MIN_PRODUCTS
        and not torch.is_autocast_enabled("cpu")
        and torch.backends.mkldnn.enabled
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x · weightᵀ + bias."""
    if torch.is_grad_enabled():  # A gradient of a gradient, which oneDNN's operator lacks.
        return F.linear(x, weight, bias)
    if not weight.mT.is_contiguous():
        weight = weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias).detach()  # As a view, it could not be changed in place.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        outputs, inputs = weight.shape
        grad_rows, rows = grad.reshape(-1, outputs).contiguous(), x.reshape(-1, inputs)
        grad_weight = None
        if wants_weight:  # The first factor is copied to transpose it, so take the narrower.
            grad_weight = (
                _product(grad_rows.T, rows.T)
                if outputs <= inputs
                else _product(rows.T, grad_rows.T).T
            )
        grad_x = _product(grad_rows, weight.T).view(x.shape) if wants_x else None
        return grad_x, grad_weight, grad_rows.sum(0) if wants_bias else None
