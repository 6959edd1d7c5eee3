"""Words that a model makes up: loops when it stops listening, and grunts in noise."""

from collections.abc import Sequence

from synthformer.audio.activity import STEPS_A_SECOND
from synthformer.audio.pieces import Piece
from synthformer.audio.voicing import voiced_steps
from synthformer.transcript import Word

# Nobody says this many words in so short a time. True repetition, at a speaking pace, stays.
_CROWD, _CROWD_SECONDS = 6, 0.3
_SHORTEST_WORD_SECONDS = 0.1
# Whispers and songs have no speaking voice either, but they give more words, or surer ones.
_MOST_STRAY_WORDS, _SUREST_STRAY_WORD = 3, 0.8


def without_loops(words: Sequence[Word]) -> list[Word]:
    crowded = set()
    for first in range(len(words) - _CROWD + 1):
        if words[first + _CROWD - 1].start - words[first].start < _CROWD_SECONDS:
            crowded.update(range(first + 1, first + _CROWD))
    return [
        word
        for index, word in enumerate(words)
        if index not in crowded or word.start - words[index - 1].start > _SHORTEST_WORD_SECONDS
    ]


def are_stray(words: Sequence[Word], piece: Piece) -> bool:
    """Whether these are a few unsure words in a piece, of a second or more, that has no voice."""
    return (
        0 < len(words) <= _MOST_STRAY_WORDS
        and all(word.confidence < _SUREST_STRAY_WORD for word in words)
        and len(piece.origins) >= STEPS_A_SECOND
        and not voiced_steps(piece.samples, piece.activity.active)
    )
