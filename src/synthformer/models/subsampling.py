"""Strided convolutions that turn 10 ms features into the encoder's longer frames."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from synthformer.nn import Linear
from synthformer.nn.eager import is_eager_cpu

CHUNK_VALUES = 2**21  # of the first convolution's output


class SeparableStage(nn.Module):
    """Halve time and frequency channel by channel, then mix the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, 3, stride=2, padding=1, groups=channels)
        self.pointwise = Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and self.training:
            x = _HalvingDepthwise.apply(x, self.depthwise.weight, self.depthwise.bias)
        else:
            x = self.depthwise(x)
        return self.pointwise(x.movedim(1, -1)).movedim(-1, 1)


class _HalvingDepthwise(torch.autograd.Function):
    """A stage's depthwise step. Its gradients, taken tap by tap, are faster than oneDNN's."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return nn.functional.conv2d(x, weight, bias, stride=2, padding=1, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        x, grad = x.movedim(1, -1), grad.movedim(1, -1).contiguous()
        taps = weight[:, 0].movedim(0, -1).to(grad.dtype).contiguous()
        x_grad, weight_grad = grad.new_zeros(x.shape), torch.empty_like(weight)
        for row, column in itertools.product(range(3), repeat=2):
            # Output i reads input 2i + tap − 1, so the first output's first tap reads padding.
            inputs = np.s_[:, abs(row - 1) :: 2, abs(column - 1) :: 2]
            own = grad[:, int(row == 0) :, int(column == 0) :]
            shared = tuple(map(slice, map(min, own.shape, x[inputs].shape)))
            x_grad[inputs][shared].addcmul_(own[shared], taps[row, column])
            weight_grad[:, 0, row, column] = (own[shared] * x[inputs][shared]).sum((0, 1, 2))
        return x_grad.movedim(-1, 1), weight_grad, grad.sum((0, 1, 2))


class Subsampling(nn.Module):
    """FastConformer's front end. An utterance of n features gives ceil(n / factor) frames."""

    def __init__(self, mel_bins: int, channels: int, factor: int, dim: int) -> None:
        super().__init__()
        self.factor = factor
        self.first = nn.Conv2d(1, channels, 3, stride=2, padding=1)
        self.stages = nn.ModuleList(
            SeparableStage(channels) for _ in range(factor.bit_length() - 2)
        )
        self.projection = Linear(-(-mel_bins // factor) * channels, dim)
        # PyTorch's defaults shrink the sound at each layer until the biases drown it.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                follows_relu = layer is self.projection or getattr(layer, "groups", 1) > 1
                nn.init.kaiming_uniform_(layer.weight, a=0 if follows_relu else 1)
                nn.init.zeros_(layer.bias)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        """Utterances of (time, mel_bins) to (1, frames, dim), packed end to end."""
        x, real = join_with_gaps(features, self.factor)
        # Found on the host: selecting by a mask on a GPU would wait for the count.
        kept = real[:: self.factor].nonzero()[:, 0].to(x.device)
        convolve = self._convolve_in_chunks if is_eager_cpu(x) else self._convolve
        frames = convolve(x, real.to(x.device)).index_select(0, kept)
        return self.projection(frames.flatten(1))[None]

    def _convolve(self, x: Tensor, real: Tensor) -> Tensor:
        """(rows, mel_bins) to (frames, frequencies, channels)."""
        x = x[None, :, :, None].movedim(-1, 1)  # these strides keep the channels last
        for stage in (self.first, *self.stages):
            real = real[::2]
            x = (stage(x.contiguous(memory_format=torch.channels_last)) * real[:, None]).relu_()
        return x.squeeze(0).movedim(0, -1)

    def _convolve_in_chunks(self, x: Tensor, real: Tensor) -> Tensor:
        """The same, in chunks that stay in the cache. A frame looks back less than one frame."""
        values_a_frame = self.factor * x.shape[1] * self.first.out_channels // 4
        rows = max(CHUNK_VALUES // values_a_frame, 1) * self.factor
        chunks = [self._convolve(x[:rows], real[:rows])]
        for start in range(rows, len(x), rows):
            span = slice(start - self.factor, start + rows)
            chunks.append(self._convolve(x[span], real[span])[1:])
        return torch.cat(chunks)


def join_with_gaps(features: Sequence[Tensor], factor: int) -> tuple[Tensor, Tensor]:
    """Join utterances with a whole frame of zeros after each, and say which rows are real.

    The gap stands in for a convolution's padding, so no utterance sees its neighbour.
    """
    zeros = features[0].new_zeros(2 * factor, features[0].shape[1])
    parts = [part for rows in features for part in (rows, zeros[: -len(rows) % factor + factor])]
    real = np.repeat([True, False] * len(features), [len(part) for part in parts])
    return torch.cat(parts), torch.from_numpy(real)
