"""Retries, with a scripted model whose "tokens" are already words."""

import numpy as np
import pytest
from sounds import RATE, hiss, surf, tune, voice

from synthformer import Word
from synthformer.audio.pieces import Cutter
from synthformer.audio.treatments import LEAD_SECONDS
from synthformer.recognition.inventions import without_loops
from synthformer.recognition.recovery import recognise


def said(text, start, confidence=0.99, pace=0.5):
    return [
        Word(word, start + pace * index, start + pace * (index + 1), confidence)
        for index, word in enumerate(text.split())
    ]


def run(parts, *answers):
    """The words, and the seconds of each request. Past the script, the model hears nothing."""
    cutter = Cutter()
    (piece,) = cutter.feed(np.concatenate(parts)) + cutter.finish()
    job, answers, requests = recognise(piece, list), list(answers), []
    try:
        samples = next(job)
        while True:
            requests.append(len(samples) / RATE)
            samples = job.send(answers.pop(0) if answers else [])
    except StopIteration as end:
        return end.value, requests


def text_of(words):
    return " ".join(word.word for word in words)


THREE_PHRASES = [voice(2), hiss(0.6), voice(2), hiss(0.6), voice(2)]
OUTER = said("a b c d", 0), said("i j k l", 5.2)


def test_clean_speech_takes_one_pass():
    words, requests = run(THREE_PHRASES, OUTER[0] + said("e f g h", 2.6) + OUTER[1])
    assert (text_of(words), requests) == ("a b c d e f g h i j k l", [7.2])


def test_a_skipped_phrase_is_heard_alone_and_put_in_its_place():
    retry = said("e f g h", LEAD_SECONDS + 0.4)
    words, requests = run(THREE_PHRASES, OUTER[0] + OUTER[1], retry)
    assert text_of(words) == "a b c d e f g h i j k l"
    assert words[4].start == pytest.approx(2.6, abs=0.25)
    assert len(requests) == 2 and requests[1] < 4


def test_a_second_treatment_follows_an_empty_retry():
    words, requests = run([voice(2)], [], [], said("a b c d", LEAD_SECONDS))
    assert (text_of(words), len(requests)) == ("a b c d", 3)


def test_a_retry_that_only_guesses_adds_nothing():
    guess = said("uh no", 1, confidence=0.3)
    words, _ = run(THREE_PHRASES, OUTER[0] + OUTER[1], guess, guess)
    assert text_of(words) == "a b c d i j k l"


@pytest.mark.parametrize("sound", [tune(8), surf(8)])
def test_music_and_noise_are_not_retried(sound):
    assert run([sound]) == ([], [pytest.approx(8, abs=0.1)])


@pytest.mark.parametrize(
    ("retry", "middle"),
    [
        (said("right words come here", 0.3), "right words come here"),
        (said("other words come here", 0.3, confidence=0.6), "wrong words went there"),
        (said("lost", 0.3), "wrong words went there"),
    ],
)
def test_a_doubtful_phrase_yields_only_to_a_surer_and_whole_one(retry, middle):
    first = OUTER[0] + said("wrong words went there", 2.6, confidence=0.5) + OUTER[1]
    assert text_of(run(THREE_PHRASES, first, retry)[0]) == f"a b c d {middle} i j k l"


def test_unsure_grunts_go_only_where_there_is_no_voice():
    grunts, song = said("Uh, uh", 0, confidence=0.6), said("la la", 0, confidence=0.6)
    assert run([surf(3)], grunts)[0] == []
    assert text_of(run([voice(1.2)], grunts)[0]) == "Uh, uh"
    assert text_of(run([tune(3)], song)[0]) == text_of(song)


def test_a_word_does_not_spill_into_the_pauses_around_it():
    (word,), _ = run([hiss(0.5), voice(0.5), hiss(0.6)], said("one", 0.1, pace=1.4))
    assert (word.start, word.end) == pytest.approx((0.5, 1.0), abs=0.07)


def test_a_loop_goes_and_true_repetition_stays():
    repeated = said("no " * 12, 0, pace=0.16)
    assert without_loops(repeated) == repeated
    loop = said("a little bit of " * 9, 2, pace=0.01)
    assert text_of(without_loops(repeated + loop)) == "no " * 12 + "a"
