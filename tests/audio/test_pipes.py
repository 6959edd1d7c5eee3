import io

import numpy as np
import pytest
from media import likeness, sweep, write_audio

from synthformer.audio.pipes import read_pipe


def trickle(file, most=333):
    return lambda size: file.read(min(size, most))


def test_bare_samples_may_be_split_between_their_bytes():
    samples = (sweep(1) * 32767).astype("<i2")
    blocks = read_pipe(trickle(io.BytesIO(samples.tobytes() + b"\1")), "pipe")
    assert np.array_equal(np.concatenate([*blocks]), samples / 32768)


def test_a_given_rate_outweighs_samples_that_look_like_an_mp3():
    file = io.BytesIO(b"\xff\xfb" + bytes(15998))
    assert sum(map(len, read_pipe(file.read, "pipe", 8000))) == 16000


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".opus", ".webm", ".aac", ".ts"])
def test_formats_are_decoded_as_they_arrive(tmp_path, suffix):
    sound = np.stack([sweep(12, 48000)] * 2)
    content = write_audio(tmp_path / f"a{suffix}", sound, 48000).read_bytes()
    file, blocks, lags = io.BytesIO(content), [], []
    for block in read_pipe(trickle(file), "pipe"):
        blocks.append(block)
        lags.append(12 * file.tell() / len(content) - sum(map(len, blocks)) / 16000)
    samples, expected = np.concatenate(blocks), sweep(12)
    # Some codecs start with a delay that a bare stream does not declare.
    assert max(likeness(samples[delay:][:8000], expected) for delay in range(400)) > 0.95
    assert len(samples) == pytest.approx(len(expected), abs=1000)
    # An Ogg page holds a second, and FFmpeg studies ten FLAC frames before it gives one.
    assert lags[0] < (1.5 if suffix in (".opus", ".flac") else 0.6)


def test_a_wav_header_need_not_know_its_length(tmp_path):
    content = write_audio(tmp_path / "a.wav", sweep(1)).read_bytes()
    place = content.index(b"data") + 4
    file = io.BytesIO(content[:place] + (100).to_bytes(4, "little") + content[place + 4 :])
    assert sum(map(len, read_pipe(file.read, "pipe"))) == 16000
