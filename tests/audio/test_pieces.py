from itertools import pairwise

import numpy as np
import pytest
from sounds import RATE, hiss, voice

from synthformer.audio.activity import STEP
from synthformer.audio.pieces import Cutter


def cut(*blocks):
    cutter = Cutter()
    return [piece for block in blocks for piece in cutter.feed(block)] + cutter.finish()


def conversation(seed):
    """Turns of any loudness between silences of any length, and which samples are speech."""
    random = np.random.default_rng(seed)
    parts = []
    for _ in range(12):
        parts.append(voice(random.uniform(0.3, 25), gain=10 ** random.uniform(-3, 0)))
        parts.append(hiss(random.choice([0.3, 2, 40]), gain=random.choice([0, 1e-5])))
    is_speech = [np.full(len(part), index % 2 == 0) for index, part in enumerate(parts)]
    return np.concatenate(parts), np.concatenate(is_speech)


@pytest.mark.parametrize("seed", range(4))
def test_every_spoken_sample_is_in_one_short_piece_that_knows_its_place(seed):
    samples, is_speech = conversation(seed)
    uses = np.zeros(len(samples), int)
    for piece in cut(samples):
        places = (piece.origins[:, None] * STEP + np.arange(STEP)).ravel()[: len(piece.samples)]
        assert np.array_equal(samples[places], piece.samples)
        assert len(places) <= 25 * RATE
        uses[places] += 1
    assert uses.max() == 1
    assert uses[is_speech].all()
    assert uses[~is_speech].sum() < 12 * 2 * RATE


def test_pieces_do_not_depend_on_the_sizes_of_the_blocks():
    samples, _ = conversation(0)
    blocks = np.split(samples, np.sort(np.random.default_rng(0).integers(len(samples), size=90)))
    for whole, split in zip(cut(samples), cut(*blocks), strict=True):
        assert np.array_equal(whole.samples, split.samples)


def test_a_clean_utterance_is_left_as_it_is():
    samples = np.concatenate([hiss(0.5), voice(7.013), hiss(0.6)])
    (piece,) = cut(samples)
    assert np.array_equal(piece.samples, samples)


def test_long_speech_is_cut_at_its_pauses():
    samples = np.concatenate([voice(6), hiss(0.5)] * 12)
    pieces = cut(samples)
    assert len(pieces) > 3
    for _, piece in pairwise(pieces):
        assert piece.origins[0] * STEP / RATE % 6.5 >= 5.95


@pytest.mark.parametrize("gain", [1e-4, 0.3])
def test_silence_hiss_and_hum_give_no_pieces(gain):
    hum = gain * np.sin(np.arange(90 * RATE) * (2 * np.pi * 120 / RATE)).astype(np.float32)
    for sound in (hiss(90, 0), hiss(90, gain), hum + hiss(90, gain / 100)):
        assert cut(sound) == []


def test_a_voice_as_weak_as_the_noise_around_it_is_kept():
    speech = voice(5)
    samples = hiss(25, speech.std())
    samples[10 * RATE : 15 * RATE] += speech
    (piece,) = cut(samples)
    assert set(range(500, 750)) <= set(piece.origins.tolist())


@pytest.mark.parametrize("size", [0, 1, 159, 320, 321, 700])
def test_a_few_samples_give_no_piece_too_short_for_the_model(size):
    assert all(len(piece.samples) >= STEP for piece in cut(voice(1)[2000 : 2000 + size]))


def test_a_word_is_timed_on_one_side_of_a_removed_silence():
    (piece,) = cut(np.concatenate([voice(2), hiss(30), voice(2)]))
    join = (np.diff(piece.origins).argmax() + 1) * STEP / RATE
    assert piece.original_times(0.5, 1.0) == (0.5, 1.0)
    start, end = piece.original_times(join - 0.1, join + 0.6)
    assert 30.5 < start < end < 32.5
