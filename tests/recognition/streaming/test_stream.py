import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import soxr
from media import warble
from tiny_models import save_tiny_model

import synthformer
from synthformer.audio.reading import read_audio
from synthformer.text.data import read_data
from synthformer.text.error_rates import word_errors

RATE = 16000


def hiss(seconds, level=1e-4):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def talk(*seconds):
    """Sound and silence in turn, for these times."""
    sound = warble(sum(seconds))
    edges = np.cumsum([0, *seconds]) * RATE
    for start, stop in edges[1:][: len(seconds) // 2 * 2].astype(int).reshape(-1, 2):
        sound[start:stop] = 0
    return sound + hiss(len(sound) / RATE)


def split(samples, seed, longest):
    sizes = np.random.default_rng(seed).integers(0, longest, 3 * len(samples) // longest + 9)
    edges = np.cumsum(sizes)
    return np.split(samples, edges[edges < len(samples)])


def run(stream, pieces):
    """The transcript, once it is shown to start with the final words."""
    final = tuple(word for piece in pieces for word in stream.feed(piece).final)
    transcript = stream.finish()
    assert transcript.words[: len(final)] == final
    return transcript


def load(folder, *head, precision="float32", **changes):
    return synthformer.load(save_tiny_model(folder, *head, **changes), precision=precision)


@pytest.fixture(scope="module", params=[False, True], ids=["buffered", "cached"])
def recognizer(request, tmp_path_factory):
    return load(tmp_path_factory.mktemp("model"), "tdt", causal=request.param)


@pytest.fixture
def encoded(recognizer):
    """The seconds of each input to the encoder."""
    seconds = []
    hook = recognizer.backend.model.register_forward_pre_hook(
        lambda _, inputs: seconds.extend(len(features) / 100 for features in inputs[0])
    )
    yield seconds
    hook.remove()


def assert_same(one, other):
    assert one.words and one.duration == other.duration
    assert [(w.word, w.start, w.end) for w in one.words] == [
        (w.word, w.start, w.end) for w in other.words
    ]
    confidences = [word.confidence for word in other.words]
    assert [word.confidence for word in one.words] == pytest.approx(confidences, abs=0.0011)


@pytest.mark.parametrize(
    "changes",
    [
        {"head": "ctc", "subsampling": 4, "mixers": ("local", "attention+local")},
        {"head": "rnnt"},
        {"head": "tdt", "subsampling": 2},
    ],
    ids=lambda changes: changes["head"],
)
@pytest.mark.parametrize("hotwords", [(), ("ab", "kq z")], ids=["plain", "hotwords"])
def test_a_cached_stream_equals_the_offline_result(tmp_path, changes, hotwords):
    recognizer = load(tmp_path, precision="auto", causal=True, **changes)
    samples = talk(0, 0.5, 2, 0.7, 1, 2, 1.5)[:-77]
    offline = recognizer.transcribe(samples, sample_rate=RATE, hotwords=hotwords)
    for seed, longest in enumerate((300, 20_000, 10**6)):
        stream = recognizer.stream(hotwords=hotwords)
        assert_same(run(stream, split(samples, seed, longest)), offline)


def test_a_cached_stream_is_cut_where_the_recording_is_and_encodes_each_frame_once(tmp_path):
    recognizer, samples = load(tmp_path, causal=True), talk(11, 0.5, 32)
    offline, frames = recognizer.transcribe(samples, sample_rate=RATE), []
    recognizer.backend.model.encoder.register_forward_pre_hook(
        lambda _, inputs: frames.append(inputs[0].shape[1])
    )
    assert_same(run(recognizer.stream(), split(samples, 0, 40_000)), offline)
    assert sum(frames) * 0.08 == pytest.approx(43.5, abs=0.3)


def test_a_causal_model_streams_in_int8(tmp_path):
    recognizer, samples = load(tmp_path, "tdt", precision="int8", causal=True), talk(4)
    offline = recognizer.transcribe(samples, sample_rate=RATE)
    streamed = run(recognizer.stream(), split(samples, 0, 9000))
    assert word_errors([offline.text], [streamed.text]).rate < 0.3


def test_words_do_not_depend_on_how_the_samples_are_split(recognizer):
    left = soxr.resample(talk(5, 2, 9), RATE, 44100)
    samples = (np.stack([left, left[::-1] * (left != 0)], axis=1) * 20_000).astype(np.int16)
    whole = run(recognizer.stream(44100, provisional=False), [samples])
    assert whole.duration == 16
    first = np.split(samples[:10], [5, 6, 8])  # (1, 2) and (2, 2) could lie either way round
    assert_same(run(recognizer.stream(44100), first + split(samples[10:], 0, 9000)), whole)


def test_words_are_in_order_and_soon_final(recognizer):
    stream, words, guesses = recognizer.stream(), [], 0
    for piece in talk(9, 0.75, 5, 2).reshape(-1, RATE // 4):
        update = stream.feed(piece)
        words += update.final
        guesses += bool(update.provisional)
        assert all(a.end <= b.start <= b.end for a, b in pairwise([*words, *update.provisional]))
    assert guesses > 30
    assert update.silent and not update.provisional
    assert stream.finish().words == tuple(words)


@pytest.mark.parametrize("level", [0, 1e-4, 0.05])
def test_silence_and_steady_noise_never_reach_the_model(recognizer, encoded, level):
    stream = recognizer.stream()
    assert all(stream.feed(piece).silent for piece in hiss(20, level).reshape(20, -1))
    assert stream.finish() == synthformer.Transcript((), 20)
    assert not encoded


def test_times_count_the_silence_that_was_dropped(recognizer):
    words = run(recognizer.stream(), [talk(0, 7, 2, 9, 2)]).words
    assert {6.5 < word.start < 9.5 for word in words} == {True, False}
    assert all(6.5 < word.start < 9.5 or 17.5 < word.start <= 20 for word in words)


def test_one_large_feed_works_out_provisional_words_once(recognizer, encoded):
    recognizer.stream(provisional=False).feed(talk(16))
    needed = len(encoded)
    assert recognizer.stream().feed(talk(16)).provisional
    assert len(encoded) - needed <= needed + 1


def test_memory_holds_little_more_than_the_words(recognizer):
    stream, sound, held = recognizer.stream(provisional=False), talk(8, 2), []
    tracemalloc.start()
    for _ in range(7):
        stream.feed(sound)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # At any one moment, a worker may not yet have let go of its last pack.
    assert min(held[-2:]) - max(held[1:3]) < sound.nbytes


def test_streams_and_files_share_a_recognizer(recognizer):
    def work(number):
        samples = warble(8)[number * 5000 :]
        if number % 2:
            return recognizer.transcribe(samples, sample_rate=RATE)
        return run(recognizer.stream(), split(samples, number, 30_000))

    with ThreadPoolExecutor(4) as pool:
        for number, together in enumerate(list(pool.map(work, range(4)))):
            assert_same(together, work(number))


def test_the_caller_may_reuse_its_array(recognizer):
    samples, shared = talk(2), np.zeros(400, np.float32)

    def pieces():
        for shared[:] in samples.reshape(-1, 400):
            yield shared

    assert_same(run(recognizer.stream(), pieces()), run(recognizer.stream(), [samples]))


def test_a_stream_keeps_its_recognizer_alive(tmp_path):
    for causal in (False, True):
        stream = load(tmp_path / str(causal), causal=causal).stream()
        gc.collect()
        assert run(stream, [talk(2)]).words


@pytest.mark.parametrize("length", [0, 1, 319, 321, 3840, 3841])
def test_the_shortest_streams_finish(recognizer, length):
    stream = recognizer.stream()
    assert run(stream, [warble(1)[:length]]).duration == length / RATE
    assert stream.finish() == stream.finish()


def test_misuse_is_named(recognizer):
    with pytest.raises(synthformer.OptionError, match="sample_rate=16"):
        recognizer.stream(sample_rate=16)
    stream = recognizer.stream()
    with pytest.raises(synthformer.AudioError, match="frombuffer"):
        stream.feed(bytearray(100))
    stream.feed(np.zeros((100, 2)))
    with pytest.raises(synthformer.AudioError, match="2-channel"):
        stream.feed(np.zeros(100))
    stream.finish()
    with pytest.raises(synthformer.OptionError, match="has finished"):
        stream.feed(np.zeros((100, 2)))


@pytest.mark.real_models
def test_parakeet_streams_the_hard_cases_about_as_well_as_it_transcribes_them(data):
    recognizer = synthformer.load()
    cases = read_data(data / "hard-cases" / "cases.jsonl")
    references, arrays = [case.text for case in cases], [read_audio(case.clip) for case in cases]
    offline = [one.text for one in recognizer.transcribe_many(arrays, sample_rate=RATE)]
    streamed = [run(recognizer.stream(provisional=False), [array]).text for array in arrays]
    assert word_errors(references, streamed).rate < word_errors(references, offline).rate + 0.03
