import numpy as np
import pytest
import torch
from media import likeness, sweep

from synthformer import AudioError, OptionError
from synthformer.audio.reading import open_audio, read_audio
from synthformer.audio.samples import Resampler

TONE = sweep(1)
PCM = np.round(TONE * 32768).astype(np.int16)


@pytest.mark.parametrize(
    "samples",
    [
        TONE.astype(np.float64),
        TONE.astype(np.float16),
        TONE.tolist(),
        PCM,
        PCM.astype(">i2"),
        PCM.tolist(),
        PCM.astype(np.int32) << 16,
        (np.round(TONE * 128) + 128).astype(np.uint8),
        torch.tensor(TONE, requires_grad=True),
        torch.tensor(TONE).bfloat16(),
        torch.tensor(PCM),
        TONE[None],
        TONE[:, None],
        np.stack([TONE, TONE]),
        np.stack([PCM, PCM], 1),
    ],
)
def test_every_kind_of_array_gives_the_same_samples(samples):
    result = read_audio(samples, sample_rate=16000)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, TONE, atol=5e-3)


def test_clean_samples_at_the_model_rate_are_not_copied():
    assert np.shares_memory(read_audio(TONE, sample_rate=16000), TONE)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 96000.0])
def test_resampling_gives_the_formula_at_16_khz(rate):
    result = read_audio(sweep(1, rate), sample_rate=rate)
    assert len(result) == 16000
    np.testing.assert_allclose(result[400:-400], TONE[400:-400], atol=1e-4)


def test_tones_above_8_khz_do_not_fold_back():
    whistle = np.sin(2 * np.pi * 9000 * np.arange(48000) / 48000)
    assert np.abs(read_audio(whistle, sample_rate=48000)[400:-400]).max() < 1e-4


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_pieces_of_any_size_resample_as_the_whole(rate):
    samples = sweep(2, rate)
    cuts = np.sort(np.random.default_rng(rate).integers(0, len(samples), 40))
    resampler = Resampler(rate)
    pieces = [resampler.feed(piece) for piece in np.split(samples, [0, 1, *cuts])]
    joined = np.concatenate([*pieces, resampler.finish()], axis=1)[0]
    np.testing.assert_allclose(joined, read_audio(samples, sample_rate=rate), atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e38])
def test_a_broken_sample_is_silenced_and_the_callers_array_is_kept(value):
    samples = sweep(1, 48000)
    samples[24000] = value
    before = samples.copy()
    assert likeness(read_audio(samples, sample_rate=48000), TONE) > 0.999
    np.testing.assert_array_equal(samples, before)


def test_opposed_channels_add_up_and_unrelated_ones_are_averaged():
    other = sweep(1, start=5)
    opposed = read_audio(np.stack([TONE, -0.5 * TONE]), sample_rate=16000)
    np.testing.assert_allclose(opposed, 0.75 * TONE, atol=1e-6)
    unrelated = read_audio(np.stack([TONE, other]), sample_rate=16000)
    np.testing.assert_allclose(unrelated, (TONE + other) / 2, atol=1e-6)


def test_split_keeps_each_channel():
    stereo = np.stack([sweep(50), sweep(50, start=1)])
    with open_audio(stereo.T, sample_rate=16000, split=True) as reader:
        assert reader.duration == 50
        np.testing.assert_array_equal(np.concatenate(list(reader), axis=1), stereo)


@pytest.mark.parametrize("rate", [None, 0, -1, 16, float("nan"), "16000"])
def test_a_missing_or_senseless_rate_is_refused(rate):
    with pytest.raises(OptionError, match="sample_rate"):
        read_audio(TONE, sample_rate=rate)


@pytest.mark.parametrize(
    "samples",
    [None, 3, b"RIFF", ["a.wav"], [[1], [1, 2]], np.zeros((2, 3, 4)), np.zeros((80, 100)), [1j]],
)
def test_what_is_not_audio_is_refused(samples):
    with pytest.raises(AudioError):
        read_audio(samples, sample_rate=16000)
