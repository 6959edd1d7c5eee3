"""Tell a speaking voice from breath, noise and music, to judge whether a retry is worth it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.activity import STEP, STEPS_A_SECOND, Flags, running_mean, runs
from synthformer.audio.samples import Samples

_WINDOW = 1024  # 64 ms, which resolves the harmonics of a low voice
_BINS = slice(4, 160)  # 60 to 2,500 Hz
_PITCH_LAGS = slice(SAMPLE_RATE // 450, SAMPLE_RATE // 65)
_PERIODIC = 0.37
_VOWEL_STEPS, _LEAST_IN_VOWELS = 5, 0.15
_NOTE_STEPS = 6
_SAME_NOTE = 0.5
# Shares of the active steps. Speech measures 0.2 to 0.9 on the first, and under 0.7 on the second.
_LEAST_VOICED, _MOST_HELD = 0.15, 0.7


def voiced_steps(samples: Samples, active: Flags) -> int:
    """How many of the active steps hold a voice; none, if they sound like noise or music."""
    pitched, held = (flags & active for flags in _pitch(samples))
    voiced, sounding = int((pitched & ~held).sum()), active.sum()
    is_voice = voiced > _LEAST_VOICED * sounding and held.sum() < _MOST_HELD * sounding
    # Clicks can seem pitched, but seldom for as long as a vowel.
    in_vowels = sum(stop - start for start, stop in runs(pitched) if stop - start >= _VOWEL_STEPS)
    has_vowels = in_vowels > _LEAST_IN_VOWELS * pitched.sum()
    return voiced if is_voice and (has_vowels or len(active) < STEPS_A_SECOND) else 0


def _pitch(samples: Samples) -> tuple[Flags, Flags]:
    """For each step: whether it has a pitch, and whether that sound is held as a note is."""
    padded = np.pad(samples, (_WINDOW // 2, _WINDOW // 2 - 1))
    frames = sliding_window_view(padded, _WINDOW)[::STEP] * np.hanning(_WINDOW).astype(np.float32)
    magnitude = np.abs(np.fft.rfft(frames)[:, _BINS]) + 1e-9

    # Without its envelope, a spectrum keeps only the ripple of its harmonics.
    ripple = magnitude / running_mean(magnitude, 25) - 1
    ripple /= np.linalg.norm(ripple, axis=1, keepdims=True) + 1e-9
    combs = np.arange(_WINDOW)[_BINS, None] * np.arange(_WINDOW)[_PITCH_LAGS] / _WINDOW
    combs = np.cos(2 * np.pi * combs, dtype=np.float32) * np.float32(2 / len(combs)) ** 0.5
    pitched = np.einsum("sb,bl->sl", ripple, combs).max(1) > _PERIODIC

    # A voice glides, so its harmonics are elsewhere a tenth of a second later.
    likeness = (ripple * np.roll(ripple, _NOTE_STEPS, axis=0)).sum(1)
    return pitched, np.maximum(likeness, np.roll(likeness, -_NOTE_STEPS)) > _SAME_NOTE
