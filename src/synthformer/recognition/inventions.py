"""Words that a model makes up: loops when it stops listening, and grunts in noise."""

from collections.abc import Sequence

from synthformer.audio.pieces import Piece
from synthformer.audio.voicing import voiced_steps
from synthformer.transcript import Word

# Nobody says this many words in so short a time. True repetition, at a speaking pace, stays.
_CROWD, _CROWD_SECONDS = 6, 0.3
_SHORTEST_WORD_SECONDS = 0.1
# Only these can be stray: whispers and songs have no speaking voice either.
_GRUNTS = frozenset(["ah", "eh", "hm", "hmm", "mm", "mm-hmm", "oh", "okay", "uh", "um", "yeah"])
_SUREST_GRUNT = 0.9


def without_loops(words: Sequence[Word]) -> list[Word]:
    crowded: set[int] = set()
    for first in range(len(words) - _CROWD + 1):
        if words[first + _CROWD - 1].start - words[first].start < _CROWD_SECONDS:
            crowded.update(range(first + 1, first + _CROWD))
    return [
        word
        for index, word in enumerate(words)
        if index not in crowded or word.start - words[index - 1].start > _SHORTEST_WORD_SECONDS
    ]


def are_stray(words: Sequence[Word], piece: Piece) -> bool:
    """Whether these are nothing but unsure grunts, in a piece that has no voice."""
    return (
        {word.word.lower().strip(".,?!") for word in words} <= _GRUNTS
        and 0 < max((word.confidence for word in words), default=0) < _SUREST_GRUNT
        and not voiced_steps(piece.samples, piece.activity.active)
    )
