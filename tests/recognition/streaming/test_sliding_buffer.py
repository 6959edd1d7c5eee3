"""The buffer's bookkeeping, around a stand-in for a model that reads words from tones."""

from concurrent.futures import Future
from itertools import count

import numpy as np
import pytest

from synthformer import Word
from synthformer.audio.activity import as_steps, runs
from synthformer.audio.pieces import Piece
from synthformer.recognition.streaming.sliding_buffer import SlidingBuffer, following
from synthformer.recognition.streaming.stream import Stream

RATE = 16000


def speak(seed, words=150):
    """Samples, and the words in them. With three words in all, repeats are common."""
    rng, parts, spoken, now = np.random.default_rng(seed), [], [], 0
    for pitch in rng.choice([500, 1000, 2000], words):
        length, pause = rng.integers(10, 25), rng.choice([4, 4, 4, 4, 8, 20, 45, 120])
        tone = np.sin(2 * np.pi * pitch * np.arange(length * 320) / RATE)
        parts += [tone, np.zeros(pause * 320)]
        spoken.append(Word(str(pitch), now / 50, (now + length) / 50, 1))
        now += length + pause
    return np.concatenate(parts).astype(np.float32) + 1e-5, spoken


def reader(fault=lambda words, piece: words):
    rng = np.random.default_rng(0)

    def submit(piece):
        steps, words, future = as_steps(piece.samples), [], Future()
        for start, stop in runs(steps.max(1) > 0.1):
            pitch = np.abs(np.fft.rfft(steps[start])).argmax() * 50
            drift = rng.uniform(-0.05, 0.05)
            times = piece.original_times(max(start / 50 + drift, 0), stop / 50 + drift)
            words.append(Word(str(pitch), *times, 1))
        future.set_result(fault(words, piece))
        return future

    return submit


def listen(submit, samples):
    """Each word, with the time at which it became final."""
    stream, heard = Stream(SlidingBuffer(submit, submit), RATE, provisional=False), []
    for start in range(0, len(samples), 1600):
        heard += [(w, stream.duration) for w in stream.feed(samples[start : start + 1600]).final]
    return heard + [(word, stream.duration) for word in stream.finish().words[len(heard) :]]


@pytest.mark.parametrize("seed", range(3))
def test_each_word_is_given_once_in_its_place_and_within_four_seconds(seed):
    samples, spoken = speak(seed)
    heard = listen(reader(), samples)
    assert [word.word for word, _ in heard] == [word.word for word in spoken]
    for (word, moment), truth in zip(heard, spoken, strict=True):
        assert word.start == pytest.approx(truth.start, abs=0.06)
        assert moment - truth.end < 3.85


def test_words_that_a_pass_misses_come_from_the_next():
    samples, spoken = speak(0)
    passes, last_step = count(), spoken[-1].end * 50

    def every_third_is_empty(words, piece):
        return words if next(passes) % 3 or piece.origins[-1] >= last_step else []

    heard = listen(reader(every_third_is_empty), samples)
    assert [word.word for word, _ in heard] == [word.word for word in spoken]


def test_an_ending_invented_for_a_cut_word_is_never_final():
    def invent(words, piece):
        end = words[-1].end
        is_cut = piece.samples[-320:].max() > 0.1
        return [*words, Word("invented", end, end, 1)] if is_cut else words

    samples, spoken = speak(1)
    heard = listen(reader(invent), samples)
    assert [word.word for word, _ in heard] == [word.word for word in spoken]


def timed(text):
    """Words of 0.2 s, each written with its start."""
    pairs = (part.split("@") for part in text.split())
    return [Word(word, float(start), float(start) + 0.2, 1) for word, start in pairs]


@pytest.mark.parametrize(
    ("final", "again", "new"),
    [
        ("a@1 b@1.2", "a@1.2 B,@1.4 c@1.6", "c@1.6"),
        ("a@1 b@1.2", "a@1 bee@1.2 c@1.4", "c@1.4"),
        ("no@1 no@1.2", "no@1 no@1.2 no@1.4", "no@1.4"),
        ("a@1 b@1.2", "c@1.6 b@1.8", "c@1.6 b@1.8"),
        ("good@2.3 day@2.5", "good@2.3 day@9.2 bye@9.6", "bye@9.6"),
        ("bye@0.1", "bye@0.6", "bye@0.6"),
    ],
)
def test_a_pass_adds_only_what_follows_the_final_words(final, again, new):
    window = Piece(None, None, np.r_[25:150, 450:500])  # 0.5 to 3 s, and 9 to 10 s
    assert following(timed(final), timed(again), window) == timed(new)


def test_the_model_never_hears_zeros_at_an_end():
    def check(words, piece):
        assert piece.samples[:320].any() and piece.samples[-320:].any()
        return words

    samples, spoken = speak(1, words=30)
    assert len(listen(reader(check), samples - np.float32(1e-5))) == len(spoken)


@pytest.mark.parametrize("interrupted", range(5))
def test_finish_gives_the_words_of_an_interrupted_pass(interrupted):
    passes, seen = count(), []

    def interrupt(words, piece):
        if next(passes) == interrupted:
            seen.append(piece.origins[-1] / 50)
            raise KeyboardInterrupt
        return words

    samples, spoken = speak(2)
    stream = Stream(SlidingBuffer(reader(interrupt), reader()), RATE, provisional=False)
    with pytest.raises(KeyboardInterrupt):
        stream.feed(samples)
    expected = [word.word for word in spoken if word.start < seen[0]]
    assert [word.word for word in stream.finish().words][: len(expected)] == expected


def test_a_backlog_has_several_passes_under_way_but_not_all():
    read, waiting, counts = reader(), set(), []

    class Awaited:
        def __init__(self, piece):
            self.future = read(piece)
            waiting.add(self)

        def result(self):
            counts.append(len(waiting))
            waiting.remove(self)
            return self.future.result()

    samples, spoken = speak(0)
    stream = Stream(SlidingBuffer(Awaited, Awaited), RATE, provisional=False)
    stream.feed(samples)
    assert [word.word for word in stream.finish().words] == [word.word for word in spoken]
    assert 1 < max(counts) < len(counts) / 2
