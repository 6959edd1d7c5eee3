"""Live transcription: samples go in as they arrive, and words come out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from numpy.typing import ArrayLike

from synthformer.audio.samples import Samples
from synthformer.errors import OptionError
from synthformer.recognition.segments import segments_of
from synthformer.recognition.streaming.gate import Gate, Tick
from synthformer.recognition.streaming.live_input import LiveInput
from synthformer.recognition.words import in_order
from synthformer.transcript import Transcript, Word


@dataclass(frozen=True)
class Update:
    final: tuple[Word, ...]  # new since the last update; they never change
    provisional: tuple[Word, ...]  # the words after those, which replace the last update's
    silent: bool  # there has been no sound for a second, and every word is final


class Listener(Protocol):
    """How one kind of model follows the ticks of a gate."""

    def hear(self, ticks: Iterable[Tick]) -> Iterator[Word]:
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
        count = len(self._words)
        self._hear(self._ticks(self._input.feed(samples)))
        silent = not self._gate.is_open
        guess = self._listener.guess() if self._provisional and not silent else []
        return Update(tuple(self._words[count:]), tuple(self._placed(guess)), silent)

    def finish(self) -> Transcript:
        """The whole transcript: the final words so far, and then the rest."""
        if not self._is_finished:
            self._is_finished = True
            self._hear([*self._ticks(self._input.finish()), *self._gate.finish()])
        return Transcript(tuple(segments_of(self._words)), self.duration)

    def _ticks(self, blocks: Iterable[Samples]) -> Iterator[Tick]:
        return (tick for block in blocks for tick in self._gate.feed(block))

    def _hear(self, ticks: Iterable[Tick]) -> None:
        # Word by word, so that after a Ctrl-C inside `feed`, `finish` still has them all.
        for word in self._placed(self._listener.hear(ticks)):
            self._words.append(word)

    def _placed(self, words: Iterable[Word]) -> Iterator[Word]:
        """Rounded, and each after the one before it: a final word cannot give way to a later."""
        earliest = self._words[-1].end if self._words else 0.0
        for word in words:
            word = replace(word, start=max(word.start, earliest), end=max(word.end, earliest))
            (word,) = in_order([word], self.duration)
            earliest = word.end
            yield word
