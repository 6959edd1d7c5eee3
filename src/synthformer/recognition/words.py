"""Tokens to timed words, and words to sentences."""

import math
from collections.abc import Iterator, Sequence

from synthformer.decoding.token import Token
from synthformer.text.tokenizer import Tokenizer
from synthformer.transcript import Segment, Word

_SENTENCE_ENDS = tuple(".?!…;。？！")
_TITLES = frozenset(["Mr.", "Mrs.", "Ms.", "Dr.", "Prof.", "St.", "Sr.", "Sra.", "Mme."])
_PAUSE_SECONDS = 1.0
_LONGEST_SEGMENT_SECONDS = 20.0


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


def segments_of(words: Sequence[Word], speaker: str | None = None) -> Iterator[Segment]:
    """Break at the ends of sentences and at pauses, which is all that unpunctuated text has."""
    start = 0
    for stop in range(1, len(words) + 1):
        if stop == len(words) or _is_break(words[stop - 1], words[stop]):
            yield from (Segment(tuple(part), speaker) for part in _short_parts(words[start:stop]))
            start = stop


def _is_break(before: Word, after: Word) -> bool:
    text = before.word.rstrip("\"'”’»)")
    is_initial = len(text) == 2 and text[0].isupper() and text != "I." and text[1] == "."
    ends = text.endswith(_SENTENCE_ENDS) and text not in _TITLES and not is_initial
    return (ends and not after.word[0].islower()) or after.start - before.end >= _PAUSE_SECONDS


def _short_parts(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    start = 0
    for stop, word in enumerate(words):
        if word.end - words[start].start > _LONGEST_SEGMENT_SECONDS and stop > start:
            places = range(start + max((stop - start) // 3, 1), stop + 1)
            cut = max(places, key=lambda place: words[place].start - words[place - 1].end)
            yield words[start:cut]
            start = cut
    yield words[start:]
