"""The convolution branch, with one kernel from the GLU to the Swish."""

# Triton reads annotations as its own types, so kernels carry only `tl.constexpr`.
# mypy: allow-untyped-defs

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from synthformer.backends.cuda.residual import Residual
from synthformer.nn import ConvolutionModule
from synthformer.nn.kernels.tiles import (
    block_indices,
    load_labels,
    load_row,
    load_tile,
    store_tile,
)
from synthformer.nn.layout import PackedLayout

FRAMES, CHANNELS = 32, 64  # a tile


class FusedConvolution(nn.Module):
    def __init__(self, branch: ConvolutionModule) -> None:
        super().__init__()
        assert isinstance(branch.bn, nn.Identity), "BatchNorm is folded into the taps first"
        self.residual = Residual(branch.norm, branch.pw_conv2)
        self.expand = branch.pw_conv1
        self.taps = nn.Buffer(branch.dw_conv.weight[:, 0].T.contiguous())
        self.bias = branch.dw_conv.bias
        self.before = branch.before

    def forward(self, x: Tensor, layout: PackedLayout, state: None = None) -> Tensor:
        return self.residual(x, lambda normed: self._middle(normed, layout))

    def _middle(self, normed: Tensor, layout: PackedLayout) -> Tensor:
        frames, width = normed.shape
        output = torch.empty_like(normed)
        _gate_convolve_swish[triton.cdiv(frames, FRAMES), triton.cdiv(width, CHANNELS)](
            self.expand(normed), self.taps, self.bias, layout.owners, output, frames,
            WIDTH=width, TAPS=len(self.taps), BEFORE=self.before, FRAMES=FRAMES, CHANNELS=CHANNELS,
        )  # fmt: skip
        return output


@triton.jit(do_not_specialize=["frames"])
def _gate_convolve_swish(
    x, taps, bias, owners, output, frames, WIDTH: tl.constexpr,
    TAPS: tl.constexpr, BEFORE: tl.constexpr, FRAMES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    rows, columns = block_indices(0, FRAMES), block_indices(1, CHANNELS)
    own = load_labels(owners, rows, frames)
    total = tl.zeros((FRAMES, CHANNELS), tl.float32) + load_row(bias, 0, columns, WIDTH)
    # Each tap repeats the gate, from the cache. That saves a launch and a trip to memory.
    for tap in range(TAPS):
        sources = rows + tap - BEFORE
        seen = (load_labels(owners, sources, frames) == own) & (own >= 0)
        signal = load_tile(x, 2 * WIDTH, sources, seen, columns, WIDTH).to(tl.float32)
        gate = load_tile(x + WIDTH, 2 * WIDTH, sources, seen, columns, WIDTH).to(tl.float32)
        total += signal * tl.sigmoid(gate) * load_row(taps, tap, columns, WIDTH)
    store_tile(output, WIDTH, rows, rows < frames, columns, WIDTH, total * tl.sigmoid(total))
