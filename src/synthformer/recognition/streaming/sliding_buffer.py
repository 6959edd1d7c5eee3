"""Stream a model that needs to hear ahead, by recognising a sliding buffer again and again."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from synthformer.audio.activity import STEP, STEPS_A_SECOND, Activity
from synthformer.audio.pieces import Piece
from synthformer.recognition.inventions import without_loops
from synthformer.recognition.pipeline import Submit
from synthformer.recognition.streaming.gate import TICK, Tick
from synthformer.recognition.stretch import step_of
from synthformer.transcript import Word

# All in steps. A word is final at most `_INTERVAL + _HEARD_AFTER` after its end.
_INTERVAL = 5 * TICK
_HEARD_AFTER = 116
_SHORTEST, _LONGEST = 11 * STEPS_A_SECOND, 16 * STEPS_A_SECOND
# How far apart two passes may time the same word, by how many words in a row agree.
_DRIFTS = {1: 17, 2: 50}
_MOST_PASSES_AT_ONCE = 16


@dataclass(frozen=True)
class _Pass:
    window: Piece
    words: Future[list[Word]] | None  # None if the window holds only zeros
    until: float  # seconds: the words that end by then are final


class SlidingBuffer:
    """`submit` recognises with retries, and `submit_guess` without."""

    def __init__(self, submit: Submit, submit_guess: Submit) -> None:
        self._submit, self._submit_guess = submit, submit_guess
        self._samples = np.zeros(0, np.float32)
        self._origins = np.zeros(0, np.int64)
        self._due: int | None = None  # the step of the next pass; None in a silence
        self._passes: deque[_Pass] = deque()
        self._last_final: list[Word] = []
        self._guess: list[Word] = []
        self._unguessed = 0  # steps that have come since the last guess

    def hear(self, ticks: Iterable[Tick]) -> Iterator[Word]:
        # No window depends on the words of the last, so a backlog's passes run side by side.
        for tick in ticks:
            self._hear(tick)
            if len(self._passes) == _MOST_PASSES_AT_ONCE:
                yield from self._finish_pass()
        while self._passes:
            yield from self._finish_pass()

    def guess(self) -> list[Word]:
        # Each pass leaves a guess. Only a sound too new to have had a pass needs one of its own.
        if self._unguessed >= _INTERVAL:
            self._unguessed = 0
            window = self._window()
            sound = window.trimmed()
            words = without_loops(self._submit_guess(sound).result()) if sound else []
            # A model may give nothing for a buffer that ends in the middle of a word.
            self._guess = following(self._last_final, words, window) or self._guess
        return self._guess

    def _hear(self, tick: Tick) -> None:
        steps = math.ceil(len(tick.samples) / STEP)
        self._samples = np.concatenate([self._samples, tick.samples])
        self._origins = np.concatenate([self._origins, tick.origin + np.arange(steps)])
        self._unguessed += steps
        if self._due is None:
            if not steps:
                return
            self._due = tick.origin + _INTERVAL + _HEARD_AFTER
        if tick.ends:
            self._start_pass(until=math.inf)
            self._due = None
        elif tick.now >= self._due:
            self._start_pass(until=(tick.now - _HEARD_AFTER) / STEPS_A_SECOND)
            self._due = tick.now + _INTERVAL

    def _start_pass(self, until: float) -> None:
        window = self._window()
        self._samples, self._origins, self._unguessed = window.samples, window.origins, 0
        sound = window.trimmed()  # a muted microphone gives zeros
        self._passes.append(_Pass(window, self._submit(sound) if sound else None, until))

    def _finish_pass(self) -> list[Word]:
        oldest = self._passes.popleft()
        heard = oldest.words.result() if oldest.words else []
        words = following(self._last_final, heard, oldest.window)
        count = next((n for n, word in enumerate(words) if word.end > oldest.until), len(words))
        self._guess = words[count:]
        self._last_final = [*self._last_final, *words[:count]][-max(_DRIFTS) :]
        return words[:count]

    def _window(self) -> Piece:
        """The buffer from a pause on. Models skip sentences whose start they have not heard."""
        whole = Piece(self._samples, Activity.of(self._samples), self._origins)
        if (length := len(self._origins)) <= _LONGEST:
            return whole
        return whole.part(whole.quietest_pause(length - _LONGEST, length - _SHORTEST))


def following(final: Sequence[Word], words: list[Word], window: Piece) -> list[Word]:
    """The window's words after the last `final` ones, which an earlier pass timed otherwise."""
    if not final or step_of(final[-1].end) <= window.origins[0]:
        return words
    # In the window, not the stream: a word may drift across a silence that was dropped.
    last, *middles = np.searchsorted(
        window.origins, [step_of(_middle(word)) for word in (final[-1], *words)]
    )
    spellings, wanted = [*map(_letters, words)], [*map(_letters, final)]
    matches = [
        (abs(middle - last), stop)
        for stop, middle in enumerate(middles, start=1)
        for count, drift in _DRIFTS.items()
        if spellings[:stop][-count:] == wanted[-count:] and abs(middle - last) <= drift
    ]
    if matches:
        return words[min(matches)[1] :]
    return [word for word in words if _middle(word) > final[-1].end]


def _middle(word: Word) -> float:
    return (word.start + word.end) / 2


def _letters(word: Word) -> str:
    return "".join(filter(str.isalnum, word.word.casefold()))
