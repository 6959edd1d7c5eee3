"""Live transcription: samples go in as they arrive, and words come out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

from numpy.typing import ArrayLike

from synthformer.audio.samples import Samples
from synthformer.errors import OptionError
from synthformer.recognition.stream_gate import Gate, Tick
from synthformer.recognition.stream_input import LiveInput
from synthformer.recognition.words import in_order, segments_of
from synthformer.transcript import Transcript, Word


@dataclass(frozen=True)
class Update:
    final: tuple[Word, ...]  # new since the last update; they never change
    provisional: tuple[Word, ...]  # the words after those, which replace the last update's
    silent: bool  # there has been no sound for a second, and every word is final


class Listener(Protocol):
    """How one kind of model follows the ticks of a gate."""

    def hear(self, ticks: Iterable[Tick]) -> list[Word]:
        """The words that these ticks make final."""

    def guess(self) -> list[Word]:
        """The words that seem to follow the final ones."""


class Stream:
    """Get one from `Recognizer.stream`, and use it from one thread at a time."""

    def __init__(self, listener: Listener, sample_rate: float, provisional: bool) -> None:
        self._input = LiveInput(sample_rate)
        self._gate = Gate()
        self._listener = listener
        self._provisional = provisional
        self._words: list[Word] = []
        self._is_finished = False

    @property
    def duration(self) -> float:
        """The seconds fed so far."""
        return self._input.duration

    def feed(self, samples: ArrayLike) -> Update:
        """Take the next samples, of any number. The final words do not depend on that number."""
        if self._is_finished:
            raise OptionError("This stream has finished: open another with recognizer.stream().")
        final = self._placed(self._listener.hear(self._ticks(self._input.feed(samples))))
        self._words += final
        silent = not self._gate.is_open
        guess = self._placed(self._listener.guess()) if self._provisional and not silent else []
        return Update(tuple(final), tuple(guess), silent)

    def finish(self) -> Transcript:
        """The whole transcript: the final words so far, and then the rest."""
        if not self._is_finished:
            self._is_finished = True
            ticks = [*self._ticks(self._input.finish()), *self._gate.finish()]
            self._words += self._placed(self._listener.hear(ticks))
        return Transcript(tuple(segments_of(self._words)), self.duration)

    def _ticks(self, blocks: Iterable[Samples]) -> Iterable[Tick]:
        return (tick for block in blocks for tick in self._gate.feed(block))

    def _placed(self, words: list[Word]) -> list[Word]:
        """Rounded, and each after the one before it: a final word cannot give way to a later."""
        placed: list[Word] = []
        earliest = self._words[-1].end if self._words else 0.0
        for word in words:
            word = replace(word, start=max(word.start, earliest), end=max(word.end, earliest))
            placed += in_order([word], self.duration)
            earliest = placed[-1].end
        return placed
