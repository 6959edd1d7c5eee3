"""Vary what the model hears: pauses between joined utterances, and SpecAugment."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.samples import Samples
from synthformer.training.speech.batches import PAUSE_SECONDS
from synthformer.training.speech.settings import Augmentation

GAIN_DECIBELS = (-6, 6)  # of a joined utterance, against the first
PAUSE_DECIBELS = (-90, -30)  # likewise: from digital silence to a noisy room


def join_with_pauses(utterances: Sequence[Samples], rng: Generator) -> Samples:
    """One recording, about as loud throughout as its first utterance, which is unchanged."""
    first, *others = utterances
    parts = [first]
    noise_level = _level(first) * 10 ** (rng.uniform(*PAUSE_DECIBELS) / 20)
    for utterance in others:
        noise = rng.standard_normal(rng.integers(int(PAUSE_SECONDS * SAMPLE_RATE)), np.float32)
        gain = _level(first) / _level(utterance) * 10 ** (rng.uniform(*GAIN_DECIBELS) / 20)
        parts += [noise * noise_level, utterance * gain]
    return np.concatenate(parts)


def _level(samples: Samples) -> float:
    return float(np.sqrt(np.square(samples).sum() / max(len(samples), 1))) + 1e-6


def mask_spectrogram(
    features: NDArray[np.float32], utterances: int, settings: Augmentation, rng: Generator
) -> None:
    """Set random bands and stretches of (time, mel_bins) to zero, the middle of their range."""
    # Sized by the whole of several joined utterances, one mask would hide entire words.
    longest_stretch = int(settings.time_width * len(features) / utterances)
    for rows, masks, widest in (
        (features.T, settings.frequency_masks, settings.frequency_width),
        (features, settings.time_masks * utterances, longest_stretch),
    ):
        for width_draw, start_draw in rng.random((masks, 2)).tolist():
            width = int(width_draw * (min(widest, len(rows)) + 1))
            start = int(start_draw * (len(rows) - width + 1))
            rows[start : start + width] = 0
