"""Strided convolutions that turn 10 ms features into the encoder's longer frames."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from synthformer.nn import Linear


class SeparableStage(nn.Module):
    """Halve time and frequency channel by channel, then mix the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, 3, stride=2, padding=1, groups=channels)
        self.pointwise = Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(x).movedim(1, -1)).movedim(-1, 1)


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
        x, real = x[None, None], real.to(x.device)
        for stage in (self.first, *self.stages):
            real = real[::2]
            x = (stage(x.contiguous(memory_format=torch.channels_last)) * real[:, None]).relu_()
        frames = x[0].movedim(0, -1)[kept]  # (frames, frequencies, channels)
        return self.projection(frames.flatten(1))[None]


def join_with_gaps(features: Sequence[Tensor], factor: int) -> tuple[Tensor, Tensor]:
    """Join utterances with a whole frame of zeros after each, and say which rows are real.

    The gap stands in for a convolution's padding, so no utterance sees its neighbour.
    """
    zeros = features[0].new_zeros(2 * factor, features[0].shape[1])
    parts = [part for rows in features for part in (rows, zeros[: -len(rows) % factor + factor])]
    real = np.repeat([True, False] * len(features), [len(part) for part in parts])
    return torch.cat(parts), torch.from_numpy(real)
