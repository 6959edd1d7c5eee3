"""Where a recording holds something that may be speech, in steps of 20 ms.

Speech rises and falls within a second; silence, hiss and hum do not. The test is local and
has no absolute level, so a quiet voice next to a loud one still passes it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.samples import Samples

STEP = 320  # samples
STEPS_A_SECOND = SAMPLE_RATE // STEP

Flags = NDArray[np.bool_]

_BAND_EDGES_HZ = (100, 400, 700, 1100, 1600, 2300, 3100, 4000)
_LEAST_POWER = 3e-12  # that of noise at about −120 dB
_SMOOTHING_STEPS = 5
_FLOOR_STEPS = 75
# Steady noise strays up to about 8 dB above its own lowest point in `_FLOOR_STEPS`.
_RISE_DB = 9.0


@dataclass(frozen=True)
class Activity:
    level: NDArray[np.float32]  # (steps,), in dB
    rise: NDArray[np.float32]  # (steps,), in dB above the nearby floor, in the band that rises most

    @classmethod
    def of(cls, samples: Samples) -> "Activity":
        window, bands = _window_and_bands()
        # With a norm, NumPy keeps to float32, which is several times faster.
        spectrum = np.fft.rfft(as_steps(samples) * window, norm="ortho")[:, bands[0] : bands[-1]]
        power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, bands[:-1] - bands[0], axis=1)
        power = running_mean(power.T + _LEAST_POWER, _SMOOTHING_STEPS)  # (bands, steps)
        floor = _neighbours(power, _FLOOR_STEPS).min(-2)
        return cls(10 * np.log10(power.sum(0)), 10 * np.log10((power / floor).max(0)))

    def at(self, steps: slice | NDArray[np.int64]) -> "Activity":
        return Activity(self.level[steps], self.rise[steps])

    @property
    def active(self) -> Flags:
        return self.rise > _RISE_DB


def as_steps(samples: Samples) -> Samples:
    """(steps, STEP), with zeros after the last sample."""
    if missing := -len(samples) % STEP:
        samples = np.concatenate([samples, np.zeros(missing, samples.dtype)])
    return samples.reshape(-1, STEP)


def running_mean(values: NDArray, width: int) -> NDArray:
    """Over an odd `width` of the last axis, centred, and mirrored at the ends."""
    return _neighbours(values, width).sum(-2) / width


def _neighbours(values: NDArray, width: int) -> NDArray:
    """(..., width, length): each row is `values` shifted by one more place."""
    margins = [(0, 0)] * (values.ndim - 1) + [(width // 2, width // 2)]
    return sliding_window_view(np.pad(values, margins, mode="reflect"), values.shape[-1], -1)


def runs(flags: Flags) -> list[tuple[int, int]]:
    """The start and stop of each stretch of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


@cache
def _window_and_bands() -> tuple[Samples, NDArray[np.int64]]:
    return np.hanning(STEP).astype(np.float32), np.array(_BAND_EDGES_HZ) // STEPS_A_SECOND
