"""Stream a model that needs to hear ahead, by recognising a sliding buffer again and again."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future

import numpy as np

from synthformer.audio.activity import STEP, STEPS_A_SECOND, Activity, around, as_steps
from synthformer.audio.pieces import Piece
from synthformer.recognition.loops import without_loops
from synthformer.recognition.stream_gate import TICK, Tick
from synthformer.transcript import Word

# All in steps. A word is final at most `_INTERVAL + _HEARD_AFTER` after its end.
_INTERVAL = 8 * TICK
_HEARD_AFTER = 80
_GUESS_INTERVAL = 4 * TICK
_SHORTEST, _LONGEST = 7 * STEPS_A_SECOND, 12 * STEPS_A_SECOND
_PAUSE = 15

# Two passes time the same word less than this far apart.
_DRIFT_SECONDS = 0.35

Submit = Callable[[Piece], Future[list[Word]]]


class SlidingBuffer:
    def __init__(self, submit: Submit, submit_guess: Submit) -> None:
        self._submit, self._submit_guess = submit, submit_guess
        self._samples = np.zeros(0, np.float32)
        self._origins = np.zeros(0, np.int64)
        self._due: int | None = None
        self._last_final: Word | None = None
        self._guess: list[Word] = []
        self._unguessed = 0

    def hear(self, ticks: Iterable[Tick]) -> Iterator[Word]:
        return (word for tick in ticks for word in self._hear(tick))

    def guess(self) -> list[Word]:
        if self._unguessed >= _GUESS_INTERVAL:
            self._unguessed = 0
            words = without_loops(_words_of(self._window(), self._submit_guess))
            # A model may give nothing for a buffer that ends in the middle of a word.
            self._guess = following(self._last_final, words) or self._guess
        return self._guess

    def _hear(self, tick: Tick) -> list[Word]:
        steps = math.ceil(len(tick.samples) / STEP)
        self._samples = np.concatenate([self._samples, tick.samples])
        self._origins = np.concatenate([self._origins, tick.origin + np.arange(steps)])
        self._unguessed += steps
        if self._due is None:
            if not steps:
                return []
            self._due = tick.origin + _INTERVAL + _HEARD_AFTER
        if tick.ends:
            words, self._due = self._finalise(math.inf), None
            return words
        if tick.now < self._due:
            return []
        self._due = tick.now + _INTERVAL
        return self._finalise((tick.now - _HEARD_AFTER) / STEPS_A_SECOND)

    def _finalise(self, until: float) -> list[Word]:
        window = self._window()
        self._samples, self._origins = window.samples, window.origins
        words = following(self._last_final, _words_of(window, self._submit))
        count = next((n for n, word in enumerate(words) if word.end > until), len(words))
        self._guess, self._unguessed = words[count:], 0
        if count:
            self._last_final = words[count - 1]
        return words[:count]

    def _window(self) -> Piece:
        """The buffer from a pause on. Models skip sentences whose start they have not heard."""
        activity, start = Activity.of(self._samples), 0
        if len(self._origins) > _LONGEST:
            pauses = around(activity.level, _PAUSE).mean(-1)[-_LONGEST:-_SHORTEST]
            start = len(self._origins) - _LONGEST + int(pauses.argmin())
        return _part(Piece(self._samples, activity, self._origins), start)


def _part(piece: Piece, start: int, stop: int | None = None) -> Piece:
    activity = Activity(piece.activity.level[start:stop], piece.activity.rise[start:stop])
    samples = piece.samples[start * STEP :][: len(activity.level) * STEP]
    return Piece(samples, activity, piece.origins[start:stop])


def _words_of(window: Piece, submit: Submit) -> list[Word]:
    # A muted microphone gives zeros, which at an end would skew the features' normalisation.
    sounding = np.flatnonzero(as_steps(window.samples).any(1))
    if len(sounding) < 2:
        return []
    return submit(_part(window, sounding[0], sounding[-1] + 1)).result()


def following(last: Word | None, words: Sequence[Word]) -> list[Word]:
    """The words that come after `last`, which an earlier pass gave and may have timed otherwise."""
    if last is None:
        return list(words)
    drifts = [
        (abs(_middle(word) - _middle(last)), place)
        for place, word in enumerate(words)
        if _letters(word) == _letters(last)
    ]
    if drifts and min(drifts)[0] < _DRIFT_SECONDS:
        return list(words[min(drifts)[1] + 1 :])
    return [word for word in words if _middle(word) > last.end]


def _middle(word: Word) -> float:
    return (word.start + word.end) / 2


def _letters(word: Word) -> str:
    return "".join(filter(str.isalnum, word.word.casefold()))
