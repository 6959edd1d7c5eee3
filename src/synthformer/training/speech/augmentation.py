"""Vary what the model hears: pauses between joined utterances, and SpecAugment."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.samples import Samples
from synthformer.training.speech.batches import PAUSE_SECONDS
from synthformer.training.speech.settings import Augmentation

PAUSE_DECIBELS = (-90, -30)  # against the speech: from digital silence to a noisy room


def join_with_pauses(utterances: Sequence[Samples], rng: Generator) -> Samples:
    parts = [utterances[0]]
    level = float(10 ** (rng.uniform(*PAUSE_DECIBELS) / 20))
    for utterance in utterances[1:]:
        noise = rng.standard_normal(rng.integers(PAUSE_SECONDS * SAMPLE_RATE), np.float32)
        parts += [noise * (level * utterance.std()), utterance]
    return np.concatenate(parts)


def mask_spectrogram(features: NDArray[np.float32], settings: Augmentation, rng: Generator) -> None:
    """Set random bands and stretches of (time, mel_bins) to zero, which is their mean."""
    for rows, masks, widest in (
        (features.T, settings.frequency_masks, settings.frequency_width),
        (features, settings.time_masks, int(settings.time_width * len(features))),
    ):
        for width_draw, start_draw in rng.random((masks, 2)).tolist():
            width = int(width_draw * (min(widest, len(rows)) + 1))
            start = int(start_draw * (len(rows) - width + 1))
            rows[start : start + width] = 0
