"""Recognise one piece, and mend what the model dropped or garbled. Clean speech takes one pass."""

from synthformer.audio.pieces import Piece
from synthformer.recognition.doubts import settle_doubts
from synthformer.recognition.edges import tightened
from synthformer.recognition.gaps import fill_gaps
from synthformer.recognition.inventions import are_stray
from synthformer.recognition.stretch import Stretch, ToWords
from synthformer.recognition.tasks import Job
from synthformer.transcript import Word


def recognise(piece: Piece, to_words: ToWords) -> Job[list[Word]]:
    """The piece's words, timed in the recording."""
    first = yield from Stretch(piece, 0, len(piece.origins)).hear(to_words)
    words = yield from fill_gaps(piece, first, to_words)
    if are_stray(words, piece):
        return []
    words = yield from settle_doubts(piece, words, to_words, suspect=len(words) > len(first))
    return _in_recording(piece, [tightened(word, piece.activity) for word in words])


def recognise_once(piece: Piece, to_words: ToWords) -> Job[list[Word]]:
    """The same, with nothing mended."""
    return _in_recording(piece, to_words((yield piece.samples)))


def _in_recording(piece: Piece, words: list[Word]) -> list[Word]:
    return [Word(w.word, *piece.original_times(w.start, w.end), w.confidence) for w in words]
