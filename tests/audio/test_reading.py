import io
import os
import random
import re
import socket
import struct
import threading
import tracemalloc
import wave
from contextlib import suppress

import av
import numpy as np
import pytest
from media import add_audio, encode, likeness, sweep, write_audio, write_video

from synthformer import AudioError, Clip
from synthformer.audio.reading import estimate_duration, open_audio, read_audio

FORMATS = [
    ("a.wav", 22050),
    ("a.flac", 8000),
    ("a.mp3", 44100),
    ("a.m4a", 16000),
    ("a.opus", 48000),
    ("a.webm", 48000),
]


def read(audio, **options):
    with open_audio(audio, **options) as reader:
        return np.concatenate(list(reader), axis=1), reader.warnings


def seconds(samples):
    return samples.shape[-1] / 16000


@pytest.fixture(scope="module", params=FORMATS, ids=lambda each: each[0])
def recording(request, tmp_path_factory):
    """Twelve seconds of the sweep."""
    name, rate = request.param
    options = {"movflags": "frag_keyframe", "frag_duration": "500000"} if "m4a" in name else None
    path = tmp_path_factory.mktemp("media") / name
    return write_audio(path, sweep(12, rate), rate, options=options)


@pytest.mark.parametrize(("name", "rate"), FORMATS)
def test_each_format_gives_the_signal_on_time(tmp_path, name, rate):
    path = write_audio(tmp_path / name, sweep(6, rate), rate)
    samples, warnings = read(path)
    assert (samples.dtype, len(samples), warnings) == (np.float32, 1, [])
    assert seconds(samples) == pytest.approx(6, abs=0.07)
    assert estimate_duration(path) == pytest.approx(6, abs=0.1)
    assert likeness(samples[0], sweep(6)) > 0.99


def test_pcm_is_exactly_what_the_standard_library_reads(tmp_path):
    path = write_audio(tmp_path / "a.wav", sweep(6))
    with wave.open(str(path)) as file:
        expected = np.frombuffer(file.readframes(10**6), "<i2") / 32768
    np.testing.assert_array_equal(read_audio(path), expected)


def test_a_clip_is_a_slice_of_the_whole(recording):
    whole, generator = read_audio(recording), random.Random(0)
    for offset in [0, 0.01, 11.49, *(generator.uniform(0, 11) for _ in range(8))]:
        start = round(offset * 16000)
        clip = read_audio(Clip(recording, offset, 0.5))
        np.testing.assert_allclose(clip, whole[start : start + 8000], atol=0.01)
    np.testing.assert_allclose(read_audio(Clip(recording, 9)), whole[9 * 16000 :], atol=0.01)


def test_a_clip_reads_little_of_a_long_file(tmp_path):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(content := super().read(size))
            return content

    content = write_audio(tmp_path / "a.wav", sweep(200)).read_bytes()
    file = Counting(content)
    assert len(read_audio(Clip(file, 150, 1))) == 16000
    assert file.count < len(content) / 10


def test_a_clip_past_the_end_is_refused_or_warned_of(recording):
    with pytest.raises(AudioError, match="ends before the offset, 20 s"):
        read_audio(Clip(recording, 20, 1))
    with pytest.raises(AudioError, match="not a clip"):
        read_audio(Clip(recording, -1, 1))
    assert "before the clip does at 0:00:15.0" in read(Clip(recording, 10, 5))[1][0]


def test_memory_does_not_grow_with_length(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.zeros(8000 * 600), 8000)
    tracemalloc.start()
    with open_audio(path) as reader:
        total = sum(block.shape[1] for block in reader)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 600 * 16000
    assert peak < 4 * total / 10


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.mp3", "list.m3u8"])
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, playlist, name):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.ts", sweep(2))
    (tmp_path / name).write_text(playlist)
    with pytest.raises(AudioError, match="not audio or video"):
        read_audio(name)


def test_a_playlist_opens_no_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{address}\n#EXT-X-ENDLIST\n"
        (tmp_path / "list.m3u8").write_text(playlist)
        for audio in (tmp_path / "list.m3u8", address):
            with pytest.raises(AudioError):
                read_audio(audio)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["meeting:1.wav", "pipe:0", "a%03d.wav", "é 会议.wav", "a.mp3"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "a.wav", sweep(1)).rename(name)
    assert likeness(read_audio(name), sweep(1)) > 0.999


def test_damage_in_the_middle_loses_only_itself(tmp_path):
    content = bytearray(write_audio(tmp_path / "a.flac", sweep(12)).read_bytes())
    middle = len(content) // 2
    content[middle : middle + 3000] = bytes(3000)
    samples, warnings = read(io.BytesIO(content))
    np.testing.assert_allclose(samples[0, -64000:], sweep(12)[-64000:], atol=1e-4)
    lost = np.flatnonzero(np.abs(samples[0] - sweep(12)) > 0.01) / 16000
    assert warnings == [
        f"The audio is damaged or absent from 0:00:{lost[0]:04.1f} to 0:00:{lost[-1]:04.1f}."
    ]


@pytest.mark.parametrize("name", ["a.mp3", "a.ac3"])
@pytest.mark.parametrize("junk", [bytes, random.Random(0).randbytes])
def test_damage_keeps_its_length_where_there_are_no_timestamps(tmp_path, name, junk):
    path = write_audio(tmp_path / name, np.random.default_rng(0).normal(0, 0.1, 12 * 44100), 44100)
    content = bytearray(path.read_bytes())
    middle, second = len(content) // 2, len(content) // 12
    content[middle : middle + 2 * second] = junk(2 * second)
    samples, (warning,) = read(io.BytesIO(content))
    assert seconds(samples) == pytest.approx(seconds(read_audio(path)), abs=0.2)
    start, end = map(float, re.search(r"from 0:00:(\S+) to 0:00:(\S+)\.", warning).groups())
    assert (start, end) == pytest.approx((6, 8), abs=0.3)


def test_a_tag_between_joined_mp3s_is_not_taken_for_lost_audio(tmp_path):
    content = write_audio(tmp_path / "a.mp3", sweep(3, 44100), 44100).read_bytes()
    cover = b"ID3\4\0\0\0\4\0\0" + random.Random(0).randbytes(4 << 14)
    samples, warnings = read(io.BytesIO(content + b"TAG" + bytes(125) + cover + content))
    assert (seconds(samples), warnings) == (pytest.approx(6, abs=0.25), [])


def test_a_truncated_file_gives_its_start_and_says_where_it_ends(recording):
    content = recording.read_bytes()
    samples, warnings = read(io.BytesIO(content[: len(content) * 2 // 3 + 1]))
    assert 5 < seconds(samples) < 10
    np.testing.assert_array_equal(samples[0, :64000], read_audio(recording)[:64000])
    assert f"at 0:00:{seconds(samples):04.1f}" in warnings[0]


def test_random_damage_gives_finite_samples_or_a_clear_error(recording, capfd):
    generator, content = random.Random(1), recording.read_bytes()[:30_000]
    readable = 0
    for _ in range(25):
        broken = bytearray(content[: generator.choice([20, 500, 30_000])])
        for _ in range(6):
            place = int(len(broken) * generator.random() ** generator.choice([1, 1, 4]))
            broken[place] = generator.randrange(256)
        with suppress(AudioError):
            assert np.isfinite(read_audio(io.BytesIO(broken))).all()
            readable += 1
    assert readable
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".mp3", ".aac", ".opus"])
@pytest.mark.parametrize("order", [1, -1])
def test_joined_files_of_different_formats_are_both_read(tmp_path, suffix, order):
    mono = write_audio(tmp_path / f"a{suffix}", sweep(3), 16000)
    stereo = write_audio(tmp_path / f"b{suffix}", [sweep(3, 48000)] * 2, 48000)
    samples, _ = read(io.BytesIO(b"".join(path.read_bytes() for path in [mono, stereo][::order])))
    assert seconds(samples) == pytest.approx(6, abs=0.25)
    assert samples[0, -32000:-8000].std() == pytest.approx(sweep(1).std(), rel=0.1)


def test_a_clock_that_restarts_loses_nothing(tmp_path):
    content = write_audio(tmp_path / "a.ts", sweep(3)).read_bytes()
    assert seconds(read_audio(io.BytesIO(2 * content))) == pytest.approx(6, abs=0.15)


def test_audio_that_starts_after_the_video_is_on_the_videos_clock(tmp_path):
    samples, warnings = read(write_video(tmp_path / "a.mkv", sweep(2), seconds=9, audio_delay=3))
    np.testing.assert_allclose(samples[0], np.pad(sweep(2), (48000, 0)), atol=1e-4)
    assert warnings == []


def test_a_gap_keeps_its_length(tmp_path):
    path = write_audio(tmp_path / "a.mka", sweep(4), codec="flac", gap=(2, 7))
    samples, warnings = read(path)
    assert seconds(samples) == pytest.approx(11, abs=0.002)
    assert not samples[0, 3 * 16000 : 8 * 16000].any()
    assert len(warnings) == 1
    np.testing.assert_allclose(read_audio(Clip(path, 10, 1))[:8000], sweep(0.5, start=3), atol=0.01)


def test_a_gap_of_weeks_is_closed_up_and_not_filled(tmp_path):
    path = write_audio(tmp_path / "a.mka", sweep(4), codec="flac", gap=(2, 2_000_000))
    assert seconds(read_audio(path)) == pytest.approx(4)


def test_a_stream_that_starts_at_ten_minutes_starts_at_zero(tmp_path):
    path = write_audio(tmp_path / "a.ts", sweep(3), delay=600)
    assert seconds(read_audio(path)) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("kind", [("a.wav", "pcm_s16le"), ("a.wv", "wavpack")])  # packed, planar
@pytest.mark.parametrize("channels", [2, 3, 6, 8])
def test_no_channel_is_dropped(tmp_path, channels, kind):
    rows = np.stack([sweep(0.5, start=3 * channel) for channel in range(channels)])
    path = write_audio(tmp_path / kind[0], rows, codec=kind[1])
    np.testing.assert_allclose(read_audio(path), rows.mean(0), atol=0.01)
    np.testing.assert_allclose(read(path, split=True)[0], rows, atol=0.01)


def test_opposed_stereo_does_not_cancel(tmp_path):
    path = write_audio(tmp_path / "a.wav", [sweep(12), -sweep(12)])
    assert abs(likeness(read_audio(path), sweep(12))) > 0.999


def test_tags_that_are_not_utf8_are_ignored(tmp_path):
    with av.open(tmp_path / "a.flac", "w") as container:
        container.metadata["title"] = "cafX"
        encode(container, add_audio(container, sweep(1), 16000, "flac"), sweep(1))
    content = (tmp_path / "a.flac").read_bytes().replace(b"cafX", b"caf\xe9")
    assert seconds(read_audio(io.BytesIO(content))) == 1


def test_the_default_track_is_chosen_and_not_the_first(tmp_path):
    with av.open(tmp_path / "a.mka", "w") as container:
        commentary, main = (add_audio(container, sweep(1), 16000, "flac") for _ in range(2))
        main.disposition = av.stream.Disposition.default
        encode(container, commentary, sweep(1, start=9))
        encode(container, main, sweep(1))
    assert likeness(read_audio(tmp_path / "a.mka"), sweep(1)) > 0.999


@pytest.mark.parametrize("claimed", [0, 32000, 0xFFFFFFFF])
def test_a_wav_is_read_to_its_end_whatever_its_header_claims(tmp_path, claimed):
    content = bytearray(write_audio(tmp_path / "a.wav", sweep(5)).read_bytes())
    struct.pack_into("<I", content, content.index(b"data") + 4, claimed)
    samples, warnings = read(io.BytesIO(content))
    assert (seconds(samples), warnings) == (5, [])


def test_what_follows_a_wavs_audio_is_not_taken_for_sound(tmp_path):
    content = write_audio(tmp_path / "a.wav", sweep(1)).read_bytes()
    content += b"JUNK" + struct.pack("<I", 9000) + b"x" * 9000
    assert seconds(read_audio(io.BytesIO(content))) == 1


def test_a_long_m4a_is_read_through_a_pipe(tmp_path):
    path = write_audio(tmp_path / "a.m4a", sweep(30))
    outlet, inlet = os.pipe()

    def pour():
        with os.fdopen(inlet, "wb") as file:
            file.write(path.read_bytes())

    threading.Thread(target=pour).start()
    with os.fdopen(outlet, "rb") as pipe:
        np.testing.assert_array_equal(read_audio(pipe), read_audio(path))


def test_a_binary_file_is_read_from_its_start_and_left_open(tmp_path):
    file = io.BytesIO()
    file.write(write_audio(tmp_path / "a.wav", sweep(1)).read_bytes())
    assert seconds(read_audio(file)) == 1
    assert not file.closed


def test_nan_does_not_spread(tmp_path):
    samples = sweep(2, 48000)
    samples[48000] = np.nan
    path = write_audio(tmp_path / "a.wav", samples, 48000, "pcm_f32le")
    assert likeness(read_audio(path), sweep(2)) > 0.999


def test_each_unreadable_file_gets_its_cause(tmp_path):
    write_video(tmp_path / "silent.mp4", seconds=1)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.mp3").write_text("Minutes of the meeting\n" * 50)
    (tmp_path / "cut.m4a").write_bytes(
        write_audio(tmp_path / "a.m4a", sweep(3)).read_bytes()[:9000]
    )
    for name, cause in {
        "silent.mp4": "has no audio track",
        "empty.wav": "is empty",
        "notes.mp3": "is not audio or video",
        "cut.m4a": "has no readable index",
        "absent.wav": "does not exist",
        "": "cannot be read",
    }.items():
        with pytest.raises(AudioError, match=f"{name} {cause}"):
            read_audio(tmp_path / name)
        assert estimate_duration(tmp_path / name) is None
    with (tmp_path / "a.m4a").open() as file, pytest.raises(AudioError, match="mode 'rb'"):
        read_audio(file)


@pytest.mark.parametrize("pattern", ["M1F1-*", "addf8-[Am]*", "two_speakers_de.[mow]*"])
def test_real_encodings_of_one_recording_agree(data, pattern):
    def loudness(samples):
        return samples[: len(samples) // 1600 * 1600].reshape(-1, 1600).std(1)

    results = [read(path) for path in sorted((data / "formats").glob(pattern))]
    assert len(results) > 1
    for samples, warnings in results:
        assert warnings == []
        assert seconds(samples) == pytest.approx(seconds(results[0][0]), abs=0.03)
        assert likeness(loudness(samples[0]), loudness(results[0][0][0])) > 0.97


def test_real_files_of_rarer_formats_are_read(data):
    folder = data / "formats"
    for name, length in {
        "addf8-GSM-GW.wav": 3,
        "stereo.sph": 1,
        "synthetic_amrnb.amr": 3,
        "truspech.wav": 8.7,
        "two_speakers_de.3gp": 5,
        "test1_empty.wav": 0,
    }.items():
        assert seconds(read_audio(folder / name)) == length
    with pytest.raises(AudioError, match="codec that FFmpeg cannot decode"):
        read_audio(folder / "voxware.wav")
