"""Recognise one piece, and try again wherever it holds speech that gave no words."""

from collections.abc import Callable, Sequence

from synthformer.audio.pieces import Piece
from synthformer.decoding.token import Token
from synthformer.recognition.engine import Job
from synthformer.transcript import Word

ToWords = Callable[[Sequence[Token]], list[Word]]


def recognise(piece: Piece, to_words: ToWords) -> Job[list[Word]]:
    """The piece's words, timed in the recording."""
    words = to_words((yield piece.samples))
    return [Word(w.word, *piece.original_times(w.start, w.end), w.confidence) for w in words]
