"""Cut a causal model's audio into utterances as it passes.

A recording is cut by the same rule as a stream, which is why the two give the same words.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from synthformer.audio.activity import STEP, STEPS_A_SECOND, Activity
from synthformer.audio.pieces import SILENCE_KEPT, Piece
from synthformer.audio.samples import Samples
from synthformer.recognition.streaming.gate import Gate, Tick
from synthformer.recognition.words import in_order
from synthformer.transcript import Word

# (seconds, steps): the longer an utterance, the shorter the pause that ends it. Its state goes
# with it, so that memory is bounded and the model never runs far past the lengths that it learned.
_ENDING_PAUSES = ((10, SILENCE_KEPT), (20, 3), (30, 0))


class OpenUtterance:
    """Takes ticks until it `has_ended`."""

    def __init__(self) -> None:
        self.samples = np.zeros(0, np.float32)
        self.origin = 0
        self.has_sound = self.has_ended = False

    def add(self, tick: Tick) -> None:
        if not len(self.samples):
            self.origin = tick.origin
        self.samples = np.concatenate([self.samples, tick.samples])
        self.has_sound = tick.now - tick.quiet > self.origin and len(self.samples) >= STEP
        seconds = len(self.samples) / STEP / STEPS_A_SECOND
        self.has_ended = tick.ends or any(
            seconds >= least and tick.quiet >= pause for least, pause in _ENDING_PAUSES
        )

    def timed(self, words: list[Word]) -> list[Word]:
        """Words in the utterance, to words in the stream."""
        start = self.origin / STEPS_A_SECOND
        end = start + math.ceil(len(self.samples) / STEP) / STEPS_A_SECOND
        moved = [replace(w, start=start + w.start, end=min(start + w.end, end)) for w in words]
        return in_order(moved, math.ceil(end))

    def as_piece(self) -> Piece:
        activity = Activity.of(self.samples)
        return Piece(self.samples, activity, self.origin + np.arange(len(activity.level)))


class CausalCutter:
    """Stands in for `Cutter`, and cuts where a stream would."""

    def __init__(self) -> None:
        self._gate = Gate()
        self._utterance = OpenUtterance()

    def feed(self, samples: Samples) -> list[Piece]:
        return self._cut(self._gate.feed(samples))

    def finish(self) -> list[Piece]:
        return self._cut(self._gate.finish())

    def _cut(self, ticks: Iterable[Tick]) -> list[Piece]:
        pieces = []
        for tick in ticks:
            self._utterance.add(tick)
            if self._utterance.has_ended:
                if self._utterance.has_sound:
                    pieces.append(self._utterance.as_piece())
                self._utterance = OpenUtterance()
        return pieces
