import gc
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sounds import RATE, SAMPLE, hiss, voice
from tiny_models import HEADS, PIECES, save_tiny_model

import synthformer
from synthformer import AudioError, OptionError
from synthformer.audio.reading import read_audio
from synthformer.decoding.search import Search
from synthformer.decoding.token import Token

CLIPS = [voice(seconds, seed=seed) for seed, seconds in enumerate([3, 0.4, 31, 1.7, 6, 2, 0.9, 4])]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def recognizer(folder):
    return synthformer.load(folder, device="cpu")


@pytest.fixture
def steady_words(monkeypatch):
    """A word every five frames: a random model's words may span a whole piece."""

    def run(search, head, frames, lengths):
        word = PIECES.index("▁a")
        return [[Token(word, t, t + 2, 1.0) for t in range(0, length - 1, 5)] for length in lengths]

    monkeypatch.setattr(Search, "run", run)


def timed_words(transcript):
    return [(word.word, word.start, word.end) for word in transcript.words]


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("head", HEADS)
def test_a_transcript_is_the_same_alone_in_a_batch_and_from_eight_threads(
    head, precision, tmp_path
):
    recognizer = synthformer.load(
        save_tiny_model(tmp_path, head), device="cpu", precision=precision
    )

    def transcribe(clip):
        return timed_words(recognizer.transcribe(clip, sample_rate=RATE))

    alone = list(map(transcribe, CLIPS))
    assert sum(map(bool, alone)) > 4
    batched = recognizer.transcribe_many(CLIPS[::-1], sample_rate=RATE)
    assert list(map(timed_words, batched)) == alone[::-1]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(transcribe, CLIPS)) == alone


def test_bfloat16_runs_every_part_of_a_transducer(tmp_path):
    recognizer = synthformer.load(save_tiny_model(tmp_path, "tdt"), precision="bfloat16")
    assert recognizer.transcribe(CLIPS[0], sample_rate=RATE).words


def test_a_path_a_file_and_samples_give_one_transcript(recognizer):
    expected = recognizer.transcribe(SAMPLE)
    assert expected.words
    assert recognizer.transcribe(io.BytesIO(SAMPLE.read_bytes())) == expected
    assert recognizer.transcribe(read_audio(SAMPLE), sample_rate=RATE) == expected


def test_times_refer_to_the_recording_and_progress_adds_up_to_it(recognizer, steady_words):
    samples = np.concatenate([hiss(100), voice(3), hiss(200), voice(3), hiss(7)])
    steps = []
    transcript = recognizer.transcribe(samples, sample_rate=RATE, progress=steps.append)
    assert {round(word.start, -2) for word in transcript.words} == {100, 300}
    assert all(
        98 < word.start < word.end < 105 or 301 < word.start < word.end < 308
        for word in transcript.words
    )
    assert sum(steps) == pytest.approx(313) and transcript.duration == 313


def test_split_channels_are_speakers_merged_by_time(recognizer, steady_words):
    left = np.concatenate([voice(3), hiss(9), voice(3)])
    right = np.concatenate([hiss(6), voice(3, seed=1), hiss(6)])
    transcript = recognizer.transcribe(np.stack([left, right]), sample_rate=RATE, channels="split")
    for segment in transcript.segments:
        assert segment.speaker == ("channel 2" if 4.5 < segment.start < 10.5 else "channel 1")
    starts = [segment.start for segment in transcript.segments]
    assert starts == sorted(starts)
    assert len({segment.speaker for segment in transcript.segments}) == 2


@pytest.mark.parametrize("size", [0, 1, 300, RATE])
def test_silence_of_any_length_is_an_empty_transcript(recognizer, size):
    transcript = recognizer.transcribe(np.zeros(size, np.float32), sample_rate=RATE)
    assert (transcript.text, transcript.duration) == ("", size / RATE)


def test_a_bad_input_costs_the_others_nothing(recognizer, tmp_path):
    first, bad, last = recognizer.transcribe_each([SAMPLE, tmp_path / "absent.wav", SAMPLE])
    assert isinstance(bad, AudioError)
    assert first == last == recognizer.transcribe(SAMPLE)
    with pytest.raises(AudioError, match="absent"):
        recognizer.transcribe_many([SAMPLE, tmp_path / "absent.wav"])


def test_inputs_are_read_only_a_little_ahead(recognizer):
    numbers = iter(range(1_000_000))
    results = recognizer.transcribe_each((CLIPS[4] for _ in numbers), sample_rate=RATE)
    assert next(results).words
    results.close()
    assert next(numbers) < 50 * recognizer.backend.workers


def test_the_callers_thread_settings_are_left_alone(folder):
    original = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        synthformer.load(folder, precision="int8").transcribe(SAMPLE)
        assert torch.get_num_threads() == 3
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(original)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_workers_respect_affinity(folder):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert synthformer.load(folder, precision="int8", threads=64).backend.workers == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_workers_end_with_their_recognizer(folder):
    before = set(threading.enumerate())
    recognizer = synthformer.load(folder)
    workers = set(threading.enumerate()) - before
    recognizer.transcribe(SAMPLE)
    del recognizer
    gc.collect()
    for worker in workers:
        worker.join(10)
    assert workers and not any(worker.is_alive() for worker in workers)


@pytest.mark.parametrize("option", [{"precision": "int4"}, {"threads": 0}, {"device": "abacus"}])
def test_a_bad_option_is_named(folder, option):
    with pytest.raises(OptionError, match=next(iter(option))):
        synthformer.load(folder, **option)
