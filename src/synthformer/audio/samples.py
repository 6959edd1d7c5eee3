"""Samples of any type, rate and channel count, brought to float32 at 16 kHz."""

from numbers import Real
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from synthformer.audio import SAMPLE_RATE
from synthformer.errors import AudioError, OptionError

Samples = NDArray[np.float32]

LOWEST_RATE, HIGHEST_RATE = 1_000, 3_072_000
MOST_CHANNELS = 64
# Larger values are damage, and their power would overflow float32.
_LARGEST_SAMPLE = 1e10


class Resampler:
    """Brings consecutive pieces of one signal to 16 kHz, as if they had come in one piece."""

    def __init__(self, sample_rate: float, channels: int = 1) -> None:
        """The output has `channels` rows. Pieces with another count are mixed into the first."""
        check_sample_rate(sample_rate)
        self.sample_rate = sample_rate
        self._channels = channels
        self._signs = np.ones(0, np.float32)
        self._stream = None
        if sample_rate != SAMPLE_RATE:
            self._stream = soxr.ResampleStream(sample_rate, SAMPLE_RATE, channels)

    def feed(self, samples: Any) -> Samples:
        """Whatever `as_channels` takes, to (channels, n). The filter holds back a short tail."""
        return self.feed_channels(as_channels(samples))

    def feed_channels(self, samples: NDArray[Any]) -> Samples:
        """The same, for an array known to be (channels, n) however short it is."""
        block = to_float(samples)
        if len(block) != self._channels:
            mixed = self._mix(block)
            silent_rows = ((0, self._channels - 1), (0, 0))
            block = np.pad(mixed, silent_rows) if self._channels > 1 else mixed
        return self._resample(block, last=False)

    def finish(self) -> Samples:
        """The tail that the filter held back."""
        return self._resample(np.zeros((self._channels, 0), np.float32), last=True)

    def _resample(self, block: Samples, last: bool) -> Samples:
        if self._stream is not None:
            block = self._stream.resample_chunk(block.T, last=last).T
        return np.ascontiguousarray(block)

    def _mix(self, block: Samples) -> Samples:
        """The mean of the channels, with any that oppose the loudest turned over first."""
        if len(self._signs) != len(block):
            self._signs = np.ones(len(block), np.float32)
        if block.size:
            # Every seventh sample is enough to tell a polarity.
            probe = block[:, ::7].astype(np.float64, order="C")
            probe -= probe.mean(1, keepdims=True)
            power = np.einsum("cn,cn->c", probe, probe)
            loudest = power.argmax()
            agreement = np.einsum("cn,n->c", probe, probe[loudest])
            # Unrelated channels keep their sign: a change would click.
            related = np.abs(agreement) > 0.5 * np.sqrt(power * power[loudest])
            self._signs[related] = np.sign(agreement[related]) * self._signs[loudest]
        weights = self._signs / len(block)
        mixed = block[:1] * weights[0]
        for channel, weight in zip(block[1:], weights[1:], strict=True):
            mixed += channel * weight
        return mixed


def check_sample_rate(sample_rate: object) -> None:
    if sample_rate is None:
        raise OptionError("Samples need their rate: pass sample_rate=, such as 16000.")
    if not (isinstance(sample_rate, Real) and LOWEST_RATE <= float(sample_rate) <= HIGHEST_RATE):
        raise OptionError(
            f"sample_rate={sample_rate!r} is not a rate in Hz from {LOWEST_RATE} to {HIGHEST_RATE}."
        )


def as_channels(samples: Any) -> NDArray[Any]:
    """An array, tensor or list of (n,), (channels, n) or (n, channels), seen as (channels, n)."""
    if hasattr(samples, "detach"):
        samples = samples.detach().cpu()
        samples = (samples.float() if samples.is_floating_point() else samples).numpy()
    try:
        array = np.asarray(samples)
    except ValueError:
        raise AudioError("The rows of the samples differ in length.") from None
    if array.ndim == 0 or array.dtype.kind not in "fiu":
        raise AudioError(
            f"Audio is a path, a binary file or an array of numbers, not {type(samples).__name__}."
        )
    if array.ndim == 1 or array.size == 0:
        return array.reshape(1, -1)
    if array.ndim > 2 or min(array.shape) > MOST_CHANNELS:
        raise AudioError(
            f"Samples of shape {array.shape} are not one recording: "
            "give (n,), (channels, n) or (n, channels)."
        )
    return array if array.shape[0] <= array.shape[1] else array.T


def to_float(samples: NDArray[Any]) -> Samples:
    """Integers are scaled to ±1, and NaN becomes silence. Clean float32 is not copied."""
    if samples.dtype.kind == "f":
        if samples.size and not max(float(samples.max()), -float(samples.min())) < _LARGEST_SAMPLE:
            samples = np.where(np.abs(samples) < np.float64(_LARGEST_SAMPLE), samples, 0)
        return samples.astype(np.float32, copy=False)
    # No source has 64 bits: these are 16-bit values that passed through Python's integers.
    bits = 16 if samples.itemsize == 8 else 8 * samples.itemsize
    scaled = np.multiply(samples, 2.0 ** (1 - bits), dtype=np.float32, order="C")
    return scaled - 1 if samples.dtype.kind == "u" else scaled
