"""Make a stretch of speech sound like a whole utterance, at a usual level.

Given audio that starts or stops abruptly, Parakeet's encoder may discard all of it.
"""

import numpy as np

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.samples import Samples

LEAD_SECONDS = 0.3  # how much later the speech starts in a treated stretch
_QUIETEST_PEAK = np.float32(0.05)


def audible(samples: Samples) -> Samples:
    """Very quiet audio turned up, since the features' logarithm has a floor that would bury it."""
    peak = np.abs(samples).max()
    return samples * (_QUIETEST_PEAK / peak) if 0 < peak < _QUIETEST_PEAK else samples


def softened(samples: Samples) -> Samples:
    """Faded in and out, between two stretches of faint noise."""
    return _in_noise(_faded(samples, 0.02, 0.1), tail_seconds=0.4, decibels=-35)


def echoed(samples: Samples) -> Samples:
    """As if in a room, where no sound stops dead. It blurs a little, but it rarely fails."""
    taps = SAMPLE_RATE // 2
    response = np.random.default_rng(0).normal(size=taps) * np.logspace(0, -3, taps)
    response *= 0.4 / np.linalg.norm(response)
    response[0] = 1
    size = len(samples) + taps
    fast_size = 1 << size.bit_length()
    faded = _faded(samples, 0.02, 0.02)
    spectrum = np.fft.rfft(faded, fast_size) * np.fft.rfft(response, fast_size)
    return _in_noise(np.fft.irfft(spectrum)[:size].astype(np.float32), tail_seconds=0, decibels=-45)


def _faded(samples: Samples, in_seconds: float, out_seconds: float) -> Samples:
    seconds = np.arange(len(samples), dtype=np.float32) / SAMPLE_RATE
    return samples * np.minimum(seconds / in_seconds, seconds[::-1] / out_seconds).clip(max=1)


def _in_noise(samples: Samples, tail_seconds: float, decibels: float) -> Samples:
    padded = np.pad(samples, (int(LEAD_SECONDS * SAMPLE_RATE), int(tail_seconds * SAMPLE_RATE)))
    # Seeded, so that a recording always gives the same transcript.
    noise = np.random.default_rng(0).normal(0, samples.std() * 10 ** (decibels / 20), len(padded))
    return (padded + noise).astype(np.float32)
