"""The layers as they are usually written, for the benchmarks to compare with."""

import runpy
from pathlib import Path

from torch import Tensor, nn
from torch.nn import functional as F


class PlainConvolution(nn.Module):
    """The Conformer's convolution module from `Conv1d` layers, with channels first."""

    def __init__(self, dim: int, kernel_size: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.pw_conv1 = nn.Conv1d(dim, 2 * dim, 1)
        self.dw_conv = nn.Conv1d(dim, dim, kernel_size, padding="same", groups=dim)
        self.bn = nn.BatchNorm1d(dim)
        self.pw_conv2 = nn.Conv1d(dim, dim, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        gated = F.glu(self.pw_conv1(self.norm(x).mT), dim=1)
        return self.dropout(self.pw_conv2(F.silu(self.bn(self.dw_conv(gated))))).mT


class PlainAttention(nn.Module):
    """Self-attention with no position term, straight through PyTorch's fused kernel."""

    def __init__(self, dim: int, heads: int, linear: type[nn.Linear] = nn.Linear) -> None:
        super().__init__()
        self.heads = heads
        self.inputs = linear(dim, 3 * dim)
        self.output = linear(dim, dim)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.inputs(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.output(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def convolution_peer(reference: Path | None) -> type[nn.Module]:
    """The `ConvolutionModule` of a Python file, or else the plain one."""
    return runpy.run_path(str(reference))["ConvolutionModule"] if reference else PlainConvolution
