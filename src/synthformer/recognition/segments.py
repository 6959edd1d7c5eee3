"""Group timed words into sentences."""

from collections.abc import Iterator, Sequence

from synthformer.transcript import Segment, Word

_SENTENCE_ENDS = tuple(".?!…;。？！")
_TITLES = frozenset(["Mr.", "Mrs.", "Ms.", "Dr.", "Prof.", "St.", "Sr.", "Sra.", "Mme."])
_PAUSE_SECONDS = 1.0
_LONGEST_SEGMENT_SECONDS = 20.0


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
