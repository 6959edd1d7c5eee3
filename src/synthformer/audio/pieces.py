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
        steps = as_steps(np.concatenate(self._held))
        activity, spare = Activity.of(steps.ravel()), steps.size - self._held_size
        fresh = np.arange(len(steps) - len(self._carried_origins)) + self._next_origin
        origins = np.concatenate([self._carried_origins, fresh])
        self._next_origin += len(fresh)

        keep = _worth_keeping(activity.active)
        keep[-_UNSETTLED:] |= not final
        kept, groups = np.flatnonzero(keep), []
        while len(kept) > _LONGEST_WHOLE:
            group, kept = np.split(kept, [_best_cut(activity.level[kept])])
            groups.append(group)
        if final:
            groups.append(kept)
            kept = kept[:0]
        self._held, self._held_size = [steps[kept].ravel()], len(kept) * STEP
        self._carried_origins = origins[kept]

        pieces = []
        sounding = np.any(steps, axis=1)
        for group in groups:
            # Digital silence at an end would skew the features' normalisation.
            inner = np.flatnonzero(sounding[group])
            if activity.active[group].any() and len(inner) > 1:
                group = group[inner[0] : inner[-1] + 1]
                padding = spare if group[-1] == len(steps) - 1 else 0
                own_samples = steps[group].ravel()[: len(group) * STEP - padding]
                own_activity = Activity(activity.level[group], activity.rise[group])
                pieces.append(Piece(own_samples, own_activity, origins[group]))
        return pieces


def _worth_keeping(active: Flags) -> Flags:
    keep = np.ones_like(active)
    for start, stop in runs(~active):
        if stop - start > LONG_SILENCE:
            keep[start + SILENCE_KEPT * (start > 0) : stop - SILENCE_KEPT * (stop < len(keep))] = (
                False
            )
    return keep


def _best_cut(level: NDArray[np.float32]) -> int:
    pauses = running_mean(level, _PAUSE)
    return _EARLIEST_CUT + int(pauses[_EARLIEST_CUT:_LATEST_CUT].argmin())
