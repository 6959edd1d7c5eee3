"""Subsampling as one kernel. Each stage keeps just the three rows that the next one reads."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from synthformer.backends.cpu.compiling import inlined, kernel, leaf, subroutine
from synthformer.backends.cpu.linear import Int8Linear
from synthformer.backends.cpu.memory import Floats, aligned_floats
from synthformer.backends.cpu.product import Weights, multiply, value_at
from synthformer.backends.cpu.rows import empty_rows, quantise_row
from synthformer.backends.cpu.scalars import larger
from synthformer.backends.cpu.sharing import Desk, private_desk
from synthformer.models.subsampling import SeparableStage, Subsampling


class Filters(NamedTuple):
    taps: Floats  # (3 times, 3 frequencies, channels)
    bias: Floats

    @classmethod
    def of(cls, convolution: nn.Conv2d) -> "Filters":
        assert convolution.bias is not None
        taps = convolution.weight.detach()[:, 0].movedim(0, -1).contiguous()
        return cls(taps.numpy(), convolution.bias.detach().numpy())


class FusedSubsampling(nn.Module):
    def __init__(self, subsampling: Subsampling) -> None:
        super().__init__()
        self.factor, self.projection = subsampling.factor, subsampling.projection
        self.first = Filters.of(subsampling.first)
        self.stages = tuple(
            (Filters.of(stage.depthwise), cast(Int8Linear, stage.pointwise).weights)
            for stage in cast(Sequence[SeparableStage], subsampling.stages)
        )

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        lengths = [-(-len(utterance) // self.factor) for utterance in features]
        bins = -(-features[0].shape[1] // self.factor)
        frames = torch.empty(sum(lengths), bins, len(self.first.bias))
        for utterance, out in zip(features, frames.split(lengths), strict=True):
            # A border of zeros is the first convolution's padding.
            bordered = nn.functional.pad(utterance, (1, 1, 1, 1)).contiguous().numpy()
            _subsample(bordered, self.first, self.stages, out.numpy(), private_desk())
        return self.projection(frames.flatten(1))[None]


@kernel
def _subsample(
    features: Floats,
    first: Filters,
    stages: tuple[tuple[Filters, Weights], ...],
    out: Floats,
    desk: Desk,
) -> None:
    first_length, first_bins = (len(features) - 1) // 2, (features.shape[1] - 1) // 2
    # (level, time modulo 3, frequency with a border of zeros, channel)
    recent = np.zeros((len(stages) + 1, 3, first_bins + 2, len(first.bias)), np.float32)
    for first_time in range(first_length):
        _first_row(features[2 * first_time :], first, recent[0, first_time % 3, 1 : first_bins + 1])
        level, time, length, bins = 0, first_time, first_length, first_bins
        # An odd row completes one of the next level. So does the last, with zeros after it.
        while level < len(stages) and (time % 2 or time == length - 1):
            if time % 2 == 0:
                _clear(recent[level, (time + 1) % 3])
            time, length, bins = time // 2, (length + 1) // 2, (bins + 1) // 2
            target = (
                recent[level + 1, time % 3, 1 : bins + 1] if level + 1 < len(stages) else out[time]
            )
            _stage_row(recent[level], 2 * time, stages[level][0], stages[level][1], target, desk)
            level += 1


@inlined
def _clear(row: Floats) -> None:
    for frequency in range(len(row)):
        for channel in range(row.shape[1]):
            row[frequency, channel] = 0


@leaf
def _first_row(features: Floats, filters: Filters, out: Floats) -> None:
    for frequency in range(len(out)):
        for channel in range(out.shape[1]):
            total = filters.bias[channel]
            for i in range(3):
                for j in range(3):
                    total += filters.taps[i, j, channel] * features[i, np.uint64(2 * frequency + j)]
            out[frequency, channel] = larger(total, 0)


@subroutine
def _stage_row(
    recent: Floats, centre: int, filters: Filters, pointwise: Weights, out: Floats, desk: Desk
) -> None:
    bins, channels = out.shape
    rows, values = empty_rows(bins, channels), aligned_floats(channels)
    before, here, after = recent[(centre + 2) % 3], recent[centre % 3], recent[(centre + 1) % 3]
    for frequency in range(bins):
        for channel in range(channels):
            total = filters.bias[channel]
            for j in range(3):
                source = np.uint64(2 * frequency + j)
                total += filters.taps[0, j, channel] * before[source, channel]
                total += filters.taps[1, j, channel] * here[source, channel]
                total += filters.taps[2, j, channel] * after[source, channel]
            values[channel] = total
        quantise_row(values, rows, frequency)
    mixed = multiply(rows, pointwise, desk)
    for frequency in range(bins):
        for channel in range(channels):
            out[frequency, channel] = larger(value_at(mixed, frequency, channel), 0)
