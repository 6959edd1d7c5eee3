import random

import numpy as np
import pytest
import torch
from tone_corpus import say

from synthformer.audio.features import log_mel, normalise_level
from synthformer.training.speech.augmentation import join_with_pauses, mask_spectrogram
from synthformer.training.speech.batches import PAUSE_SECONDS, BatchPlan
from synthformer.training.speech.settings import Augmentation


def utterances_of(plan, number):
    return [index for piece in plan.pieces(number) for index in piece.utterances]


@pytest.mark.parametrize("seed", range(40))
def test_an_epoch_holds_each_utterance_once_in_batches_of_bounded_duration(seed):
    rng = random.Random(seed)
    seconds = [rng.choice([0.3, 2, 35]) * rng.random() for _ in range(rng.randint(1, 60))]
    limit = rng.choice([0.1, 5, 30, 1000])
    plan = BatchPlan(seconds, limit, Augmentation(join_after=0), seed)
    count = plan.batches_per_epoch
    batches = [utterances_of(plan, number) for number in range(count, 2 * count)]
    assert sorted(index for batch in batches for index in batch) == list(range(len(seconds)))
    for batch in batches:
        assert 0 < sum(seconds[i] + PAUSE_SECONDS for i in batch) <= limit + max(seconds) + 1


def test_a_batch_depends_on_its_number_and_the_seed_alone():
    plans = [BatchPlan([1.0] * 100, 15, Augmentation(join_after=0), seed) for seed in (0, 0, 1)]
    in_order = [plans[0].pieces(number) for number in range(25)]
    assert [plans[1].pieces(number) for number in (23, 3)] == [in_order[23], in_order[3]]
    assert set(utterances_of(plans[0], 3)) != set(utterances_of(plans[0], 13))
    assert set(utterances_of(plans[0], 3)) != set(utterances_of(plans[2], 3))


def test_joining_starts_late_and_keeps_to_its_length():
    plan = BatchPlan([0.5] * 400, 100, Augmentation(join_after=2, join_seconds=6), 0)
    longest = [max(len(piece.utterances) for piece in plan.pieces(n)) for n in range(6)]
    assert longest[:2] == [1, 1]
    assert all(1 < count <= 6 for count in longest[2:])


def test_joined_utterances_are_brought_near_the_level_of_the_first():
    first, quiet = np.full(800, 0.5, np.float32), np.full(900, -0.001, np.float32)
    joined = join_with_pauses([first, np.zeros(0, np.float32), quiet], np.random.default_rng(0))
    assert joined.dtype == np.float32
    assert (joined[:800] == first).all()
    assert ((joined[-900:] > -1) & (joined[-900:] < -0.25)).all()


@pytest.mark.parametrize("utterances", [1, 5])
def test_masks_are_whole_bands_and_stretches_that_reach_but_never_pass_their_width(utterances):
    settings, bands, stretches = Augmentation(frequency_masks=1, time_masks=1), set(), set()
    for seed in range(300):
        features = np.ones((200, 80), np.float32)
        mask_spectrogram(features, utterances, settings, np.random.default_rng(seed))
        assert (features == np.outer(features.any(1), features.any(0))).all()
        bands.add((~features.any(0)).sum())
        stretches.add((~features.any(1)).sum())
    assert (min(bands), max(bands)) == (0, 27)
    assert 8 <= max(stretches) <= 10


def test_level_normalisation_ignores_loudness_but_keeps_the_pitch_of_a_steady_sound():
    def features(word, gain):
        return normalise_level(log_mel(torch.from_numpy(gain * say([word])[2400:4800]), 80))

    torch.testing.assert_close(features("high", 1), features("high", 3), atol=0.1, rtol=0)
    assert features("low", 1).mean(0).argmax() + 20 < features("high", 1).mean(0).argmax()
