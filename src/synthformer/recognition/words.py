"""Tokens to timed words."""

import math
from collections.abc import Sequence

from synthformer.decoding.token import Token
from synthformer.text.tokenizer import Tokenizer
from synthformer.transcript import Word


def words_of(tokens: Sequence[Token], tokenizer: Tokenizer, frame_seconds: float) -> list[Word]:
    words = []
    for text, places in tokenizer.words([token.id for token in tokens]):
        own = tokens[places.start : places.stop]
        # Punctuation makes no sound, and often comes long after its word.
        spoken = [t for t in own if any(map(str.isalnum, tokenizer.pieces[t.id]))] or own
        confidence = math.prod(token.probability for token in spoken)
        start, stop = spoken[0].start, spoken[-1].stop
        words.append(Word(text, start * frame_seconds, stop * frame_seconds, confidence))
    return words


def in_order(words: Sequence[Word], duration: float) -> list[Word]:
    """Words for a transcript: within the recording, not overlapping, and rounded."""
    tidy: list[Word] = []
    limit = math.floor(duration * 1000) / 1000
    for word in reversed(words):
        end = min(round(word.end, 3), limit)
        limit = min(round(word.start, 3), end)
        tidy.append(Word(word.word, limit, end, round(word.confidence, 3)))
    return tidy[::-1]
