"""The convolution branch as one kernel, with BatchNorm folded into the depthwise taps."""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from synthformer.backends.cpu.compiling import kernel
from synthformer.backends.cpu.linear import Int8Linear, as_rows
from synthformer.backends.cpu.memory import Floats, aligned_floats
from synthformer.backends.cpu.norm import Norm, normalised_rows
from synthformer.backends.cpu.product import Weights, add_product, multiply, value_at
from synthformer.backends.cpu.rows import empty_rows, quantise_row
from synthformer.backends.cpu.scalars import gate
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.nn import ConvolutionModule, Layout
from synthformer.nn.batch_norm import MaskedBatchNorm


class FusedConvolution(nn.Module):
    @torch.no_grad()
    def __init__(self, branch: ConvolutionModule) -> None:
        super().__init__()
        norm, depthwise = branch.bn, branch.dw_conv
        assert isinstance(norm, MaskedBatchNorm) and depthwise.bias is not None
        gain, bias = norm.scale_and_shift(depthwise.bias, norm.running_mean, norm.running_var)
        taps = (depthwise.weight[:, 0].T * gain).contiguous()
        expand, project = cast(Int8Linear, branch.pw_conv1), cast(Int8Linear, branch.pw_conv2)
        self.parts = (
            *(Norm.of(branch.norm), expand.weights),
            *(taps.numpy(), bias.numpy(), branch.before, project.weights),
        )

    def forward(self, x: Tensor, layout: Layout, state: None = None) -> Tensor:
        _convolution(as_rows(x), np.array(layout.lengths), *self.parts, this_thread.desk)
        return x


@kernel
def _convolution(
    x: Floats,
    lengths: NDArray[np.int64],
    norm: Norm,
    expand: Weights,
    taps: Floats,
    bias: Floats,
    before: int,
    project: Weights,
    desk: Desk,
) -> None:
    count, dim = x.shape
    expanded = multiply(normalised_rows(x, norm), expand, desk)
    gated = np.empty((count, dim), np.float32)
    for row in range(count):
        for column in range(dim):
            value, by = value_at(expanded, row, column), value_at(expanded, row, dim + column)
            gated[row, column] = gate(value, by)

    hidden, values = empty_rows(count, dim), aligned_floats(dim)
    start = 0
    for length in lengths:
        for row in range(start, start + length):
            for column in range(dim):
                values[column] = bias[column]
            first = row - before
            for source in range(max(first, start), min(first + len(taps), start + length)):
                for column in range(dim):
                    values[column] += taps[source - first, column] * gated[source, column]
            for column in range(dim):
                values[column] = gate(values[column], values[column])
            quantise_row(values, hidden, row)
        start += length
    add_product(x, multiply(hidden, project, desk), np.float32(1))
