"""Drop the long silences of live audio, judging only by what has already arrived."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from synthformer.audio.activity import STEP, Activity
from synthformer.audio.pieces import LONG_SILENCE, SILENCE_KEPT
from synthformer.audio.samples import Samples
from synthformer.recognition.streaming.live_input import Regrouper

# All in steps.
TICK = 12  # a whole number of encoder frames, at every subsampling
_JUDGED = LONG_SILENCE + TICK  # a later, lower floor can show that these held a sound
_REMEMBERED = _JUDGED + LONG_SILENCE  # each step judged has its noise floor, and the pause before
_UNSMOOTHED = 2  # steady noise strays further in the newest steps, which lack neighbours


@dataclass(frozen=True)
class Tick:
    """What the gate lets through at one moment. Times are steps from the start of the stream."""

    samples: Samples  # none in a pause, whose samples follow if it proves short
    origin: int  # of the samples
    now: int
    quiet: int  # the time since the last sound
    ends: bool  # a long silence, or the end of the stream, has ended the sound


class Gate:
    """Decides on a fixed grid, so its ticks do not depend on the sizes of the blocks."""

    def __init__(self) -> None:
        self.is_open = False
        self._blocks = Regrouper(TICK * STEP)
        self._recent = np.zeros(0, np.float32)
        self._now = 0
        self._passed = 0  # up to this step, audio has been let through or dropped
        self._sound_stop = 0  # the step after the last sound

    def feed(self, samples: Samples) -> Iterator[Tick]:
        for block in self._blocks.feed(samples):
            yield from self._tick(block, is_last=False)

    def finish(self) -> Iterator[Tick]:
        rest = next(self._blocks.finish(), self._recent[:0])
        if self._now or len(rest):
            yield from self._tick(rest, is_last=True)

    def _tick(self, samples: Samples, is_last: bool) -> Iterator[Tick]:
        first = max(self._now - _REMEMBERED, 0)
        self._recent = np.concatenate([self._recent[-_REMEMBERED * STEP :], samples])
        active = Activity.of(self._recent).active
        self._now = first + len(active)

        sounds = first + np.flatnonzero(active if is_last else active[:-_UNSMOOTHED])
        sounds = sounds[sounds >= max(self._sound_stop, self._now - _JUDGED)].tolist()
        if sounds:
            if not self.is_open and sounds[0] - self._sound_stop > LONG_SILENCE:
                self._passed = max(self._passed, sounds[0] - SILENCE_KEPT)
            self.is_open, self._sound_stop = True, sounds[-1] + 1
        if not self.is_open:
            # A listener whose last pass was interrupted still has words to give at the end.
            if is_last:
                yield Tick(samples[:0], self._now, self._now, self._now - self._sound_stop, True)
            return
        quiet = self._now - self._sound_stop
        self.is_open = quiet <= LONG_SILENCE and not is_last
        stop = self._now if is_last else min(self._sound_stop + SILENCE_KEPT, self._now)
        origin, self._passed = self._passed, max(stop, self._passed)
        passing = self._recent[(origin - first) * STEP : (self._passed - first) * STEP]
        yield Tick(passing, origin, self._now, quiet, not self.is_open)
