import logging

import numpy as np
import pytest
import torch
from media import warble, write_audio

from synthformer.audio.clip import Clip
from synthformer.training.distillation import packs
from synthformer.training.distillation.packs import PACK_FEATURES, read_packs


def loudest(samples):
    """A stand-in for features, which tells the recordings below apart."""
    return samples.abs().max().expand(len(samples) // 160, 1)


def recordings(folder, seconds, gains):
    clips = [Clip(folder / f"{number}.wav") for number in range(len(gains))]
    for clip, gain in zip(clips, gains, strict=True):
        write_audio(clip.path, gain * warble(seconds) / np.abs(warble(seconds)).max())
    return clips


@pytest.mark.parametrize("subsampling", [2, 4, 8])
def test_every_pack_but_the_last_has_one_number_of_frames(tmp_path, subsampling):
    read = read_packs(recordings(tmp_path, 7, [0.5] * 8), loudest, subsampling, seed=0)
    *full, _ = [pack for pack in read if not pack.held_out]
    frames = {sum(-(-len(own) // subsampling) for own in pack.features) for pack in full}
    assert frames == {PACK_FEATURES // subsampling}


def test_held_out_audio_is_never_fitted_on_at_any_speed(tmp_path):
    gains = 0.9 * 0.8 ** np.arange(18)
    heard = {True: [], False: []}
    for pack in read_packs(recordings(tmp_path, 2, gains), loudest, 8, seed=1):
        heard[pack.held_out] += [
            np.abs(np.log(gains / own[0].item())).argmin() for own in pack.features
        ]
    assert len(heard[True]) == 2
    assert set(heard[False]) == set(range(18)) - set(heard[True])


@pytest.mark.parametrize("seconds", [6, 7.5])
def test_long_recordings_take_turns_and_are_read_to_the_end(tmp_path, monkeypatch, caplog, seconds):
    monkeypatch.setattr(packs, "STRETCH_SECONDS", 3.0)
    first, second = recordings(tmp_path, seconds, [0.8, 0.1])
    stretches = list(packs._stretches([first, Clip(second.path, 1, 4)], warns=True))
    lengths = [len(stretch) / 16000 for stretch in stretches]
    assert lengths == [3, 3, 3, 1, 1.5][: 4 + (seconds > 6)]
    assert [stretch.max() > 0.11 for stretch in stretches[:4]] == [True, False, True, False]
    assert not caplog.records


def test_an_unreadable_file_is_named_once_and_the_rest_is_used(tmp_path, caplog):
    (tmp_path / "bad.wav").write_text("not audio")
    clips = [*recordings(tmp_path, 2, [0.5, 0.5]), Clip(tmp_path / "bad.wav")]
    with caplog.at_level(logging.WARNING):
        read = list(read_packs(clips, loudest, 8, seed=0))
    assert [pack.held_out for pack in read] == [True, False]
    assert ["bad.wav" in record.getMessage() for record in caplog.records] == [True]


def test_the_seed_alone_decides_the_packs(tmp_path):
    clips = recordings(tmp_path, 5, [0.2, 0.4, 0.8])

    def read(seed):
        return torch.cat([own for p in read_packs(clips, loudest, 8, seed) for own in p.features])

    assert torch.equal(read(0), read(0))
    assert not torch.equal(read(0), read(1))
