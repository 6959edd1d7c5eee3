"""Bring live samples onto a fixed grid, so that nothing later can tell how they were split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.samples import Resampler, Samples, as_channels, to_float
from synthformer.errors import AudioError

_BLOCK_SECONDS = 0.08


class Regrouper:
    """Blocks of any length along their last axis, to blocks of `size`."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._parts: list[Samples] = []
        self._length = 0

    def feed(self, samples: NDArray[Any]) -> Iterator[Samples]:
        while samples.shape[-1]:
            room = self._size - self._length
            # A copy, since a microphone's driver writes into the same array again.
            self._parts.append(to_float(samples[..., :room]).copy())
            self._length += self._parts[-1].shape[-1]
            samples = samples[..., room:]
            if self._length == self._size:
                yield from self.finish()

    def finish(self) -> Iterator[Samples]:
        """The last, short block, if there is one."""
        parts, self._parts, self._length = self._parts, [], 0
        if parts:
            yield np.concatenate(parts, axis=-1)


class LiveInput:
    """Samples of any type, rate and channel count, to one channel at 16 kHz."""

    def __init__(self, sample_rate: float) -> None:
        self._resampler = Resampler(sample_rate)
        self._blocks = Regrouper(round(sample_rate * _BLOCK_SECONDS))
        self._length = 0
        self._channels = self._channel_axis = 0

    @property
    def duration(self) -> float:
        return round(self._length * SAMPLE_RATE / self._resampler.sample_rate) / SAMPLE_RATE

    def feed(self, samples: ArrayLike) -> Iterator[Samples]:
        rows = self._as_rows(samples)
        self._length += rows.shape[1]
        return (self._resampler.feed_channels(block)[0] for block in self._blocks.feed(rows))

    def finish(self) -> Iterator[Samples]:
        yield from (self._resampler.feed_channels(block)[0] for block in self._blocks.finish())
        yield self._resampler.finish()[0]

    def _as_rows(self, samples: Any) -> NDArray[Any]:
        if isinstance(samples, bytes | bytearray | memoryview):
            raise AudioError("Bytes do not say what they hold: pass np.frombuffer(data, np.int16).")
        rows = as_channels(samples)
        if not rows.size:
            return rows
        shape = np.shape(samples)
        is_turned = rows.shape != shape and len(shape) == 2
        if not self._channels:
            self._channels, self._channel_axis = len(rows), int(is_turned)
        # Only the first piece can show which way round a piece of one or two samples lies.
        if len(shape) == 2 and is_turned != self._channel_axis:
            rows = rows.T if shape[self._channel_axis] == self._channels else rows
        if len(rows) != self._channels:
            raise AudioError(
                f"Samples of shape {tuple(shape)} cannot follow {self._channels}-channel ones."
            )
        return rows
