"""Cut a recording of any length at its pauses, and shorten its long silences.

The models skip sentences that follow a long silence, or that lie deep in a long input.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from synthformer.audio.activity import (
    STEP,
    STEPS_A_SECOND,
    Activity,
    Flags,
    as_steps,
    running_mean,
    runs,
)
from synthformer.audio.samples import Samples

# All in steps.
_LONGEST_WHOLE = 25 * STEPS_A_SECOND
_EARLIEST_CUT, _LATEST_CUT = 10 * STEPS_A_SECOND, 20 * STEPS_A_SECOND
LONG_SILENCE = STEPS_A_SECOND
SILENCE_KEPT = 15  # on each side of sound
_PAUSE = 15
_HELD = 60 * STEPS_A_SECOND
_UNSETTLED = 2 * STEPS_A_SECOND  # the newest steps, which later sound may still claim


@dataclass(frozen=True)
class Piece:
    samples: Samples
    activity: Activity
    origins: NDArray[np.int64]  # for each step, its number in the recording

    def part(self, start: int, stop: int | None = None) -> "Piece":
        """From one step to another."""
        steps = slice(start, stop)
        samples = self.samples[start * STEP : None if stop is None else stop * STEP]
        return Piece(samples, self.activity.at(steps), self.origins[steps])

    def trimmed(self) -> "Piece | None":
        """Without digital silence at its ends, which would skew the features' normalisation."""
        sounding = np.flatnonzero(as_steps(self.samples).any(1))
        return self.part(sounding[0], sounding[-1] + 1) if len(sounding) > 1 else None

    def quietest_pause(self, earliest: int, latest: int) -> int:
        """The step at which a cut is least likely to fall within a word."""
        return earliest + int(running_mean(self.activity.level, _PAUSE)[earliest:latest].argmin())

    def original_times(self, start: float, end: float) -> tuple[float, float]:
        """Seconds in the piece to seconds in the recording. No word spans a removed silence."""
        middle = min(int((start + end) / 2 * STEPS_A_SECOND), len(self.origins) - 1)
        shifts = self.origins - np.arange(len(self.origins))
        shift = shifts[middle]
        first, stop = np.searchsorted(shifts, [shift, shift + 1])
        steps = np.clip([start * STEPS_A_SECOND, end * STEPS_A_SECOND], first, stop) + shift
        return float(steps[0]) / STEPS_A_SECOND, float(steps[1]) / STEPS_A_SECOND


class Cutter:
    """Takes one channel in blocks of any size. The pieces do not depend on those sizes."""

    def __init__(self) -> None:
        self._held = [np.zeros(0, np.float32)]
        self._held_size = 0
        self._carried_origins = np.zeros(0, np.int64)
        self._next_origin = 0

    def feed(self, samples: Samples) -> list[Piece]:
        pieces = []
        while len(samples):
            taken, samples = np.split(samples, [_HELD * STEP - self._held_size])
            self._held.append(taken)
            self._held_size += len(taken)
            if self._held_size == _HELD * STEP:
                pieces += self._cut(final=False)
        return pieces

    def finish(self) -> list[Piece]:
        return self._cut(final=True) if self._held_size else []

    def _cut(self, final: bool) -> list[Piece]:
        pieces, rest = [], self._held_without_silences(final)
        while len(rest.origins) > _LONGEST_WHOLE:
            cut = rest.quietest_pause(_EARLIEST_CUT, _LATEST_CUT)
            pieces.append(rest.part(0, cut))
            rest = rest.part(cut)
        if final:
            pieces.append(rest)
            rest = rest.part(0, 0)
        self._held, self._held_size = [rest.samples], len(rest.samples)
        self._carried_origins = rest.origins
        trimmed = (piece.trimmed() for piece in pieces if piece.activity.active.any())
        return [piece for piece in trimmed if piece]

    def _held_without_silences(self, final: bool) -> Piece:
        steps = as_steps(np.concatenate(self._held))
        fresh = self._next_origin + np.arange(len(steps) - len(self._carried_origins))
        self._next_origin += len(fresh)
        origins = np.concatenate([self._carried_origins, fresh])
        activity = Activity.of(steps.ravel())
        keep = _worth_keeping(activity.active)
        keep[-_UNSETTLED:] |= not final
        kept = np.flatnonzero(keep)
        padding = steps.size - self._held_size if keep[-1] else 0
        samples = steps[kept].ravel()[: len(kept) * STEP - padding]
        return Piece(samples, activity.at(kept), origins[kept])


def _worth_keeping(active: Flags) -> Flags:
    keep = np.ones_like(active)
    for start, stop in runs(~active):
        if stop - start > LONG_SILENCE:
            first = start + SILENCE_KEPT if start > 0 else start
            last = stop - SILENCE_KEPT if stop < len(keep) else stop
            keep[first:last] = False
    return keep
