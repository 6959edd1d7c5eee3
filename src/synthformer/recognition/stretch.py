"""A part of a piece, heard again on its own."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from synthformer.audio.activity import STEP, STEPS_A_SECOND
from synthformer.audio.pieces import Piece
from synthformer.audio.samples import Samples
from synthformer.audio.treatments import LEAD_SECONDS, audible
from synthformer.decoding.token import Token
from synthformer.recognition.inventions import without_loops
from synthformer.recognition.tasks import Job
from synthformer.transcript import Word

ToWords = Callable[[Sequence[Token]], list[Word]]


class Stretch(NamedTuple):
    piece: Piece
    start: int  # in steps
    stop: int

    @property
    def samples(self) -> Samples:
        return self.piece.samples[self.start * STEP : self.stop * STEP]

    def hear(
        self, to_words: ToWords, treat: Callable[[Samples], Samples] | None = None
    ) -> Job[list[Word]]:
        """The words of this stretch alone, timed in the piece."""
        tokens = yield audible(treat(self.samples) if treat else self.samples)
        start, stop = self.start / STEPS_A_SECOND, self.stop / STEPS_A_SECOND
        shift = start - LEAD_SECONDS if treat else start

        def inside(seconds: float) -> float:
            return min(max(seconds + shift, start), stop)

        return [
            Word(word.word, inside(word.start), inside(word.end), word.confidence)
            for word in without_loops(to_words(tokens))
            if word.start + shift < stop  # what comes in the padding is made up
        ]


def step_of(seconds: float) -> int:
    return round(seconds * STEPS_A_SECOND)


def confidence_of(words: Sequence[Word]) -> float:
    return fmean(word.confidence for word in words) if words else 0.0
