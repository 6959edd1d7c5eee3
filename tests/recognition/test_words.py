from itertools import pairwise

import numpy as np
import pytest
from tiny_models import tiny_tokenizer

from synthformer import Word
from synthformer.decoding.token import Token
from synthformer.recognition.segments import segments_of
from synthformer.recognition.words import in_order, words_of


def test_a_word_spans_its_spoken_tokens_and_multiplies_their_probabilities():
    tokenizer = tiny_tokenizer()
    tokenizer.pieces[0] = "."
    h, i, x = tokenizer.encode("hi x")
    tokens = [Token(h, 1, 2, 0.5), Token(i, 3, 5, 0.5), Token(0, 40, 41, 0.1), Token(x, 50, 51, 1)]
    assert words_of(tokens, tokenizer, 0.5) == [Word("hi.", 0.5, 2.5, 0.25), Word("x", 25, 25.5, 1)]


@pytest.mark.parametrize("seed", range(5))
def test_no_word_is_lost_overlaps_or_ends_past_the_recording(seed):
    random = np.random.default_rng(seed)
    starts = np.cumsum(random.choice([0, 0.08, 0.3, 0.3, 0.6], 400))
    words = [
        Word(str(i), start, start + random.uniform(0, 0.5), 1) for i, start in enumerate(starts)
    ]
    segments = list(segments_of(in_order(words, duration=starts[-1] - 0.0004)))
    placed = [word for segment in segments for word in segment.words]
    assert [word.word for word in placed] == [word.word for word in words]
    times = [0, *(time for word in placed for time in (word.start, word.end)), starts[-1] - 0.0004]
    assert all(earlier <= later for earlier, later in pairwise(times))
    assert max(segment.end - segment.start for segment in segments) <= 20


def test_segments_are_sentences():
    sentences = ["Mr. J. Smith came at 9 a.m. sharp.", '"Did he?"', "So did I.", "Good"]
    words = [
        Word(word, i / 4, i / 4 + 0.2, 1) for i, word in enumerate(" ".join(sentences).split())
    ]
    assert [segment.text for segment in segments_of(words)] == sentences
