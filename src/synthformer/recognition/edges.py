"""Draw a word's times in to its sound. Next to a pause, the model's own spill into the silence."""

import numpy as np

from synthformer.audio.activity import STEPS_A_SECOND, Activity
from synthformer.recognition.stretch import step_of
from synthformer.transcript import Word

_NEARBY_STEPS = 25
_QUIET_DB = 25  # below the loudest step nearby
_SHORTEST_SECONDS = 0.08


def tightened(word: Word, activity: Activity) -> Word:
    first, stop = step_of(word.start), step_of(word.end)
    if stop <= first or word.end - word.start <= _SHORTEST_SECONDS:
        return word
    before = activity.level[max(first - _NEARBY_STEPS, 0) : first + 1]
    after = activity.level[stop - 1 : stop + _NEARBY_STEPS]
    own = activity.level[first:stop]
    loud = np.flatnonzero(own > max(before.max(), own.max(), after.max()) - _QUIET_DB)
    if len(loud):
        start = float(first + loud[0]) / STEPS_A_SECOND
        end = float(first + loud[-1] + 1) / STEPS_A_SECOND
    else:
        # The whole word lies in the pause: keep the edge that is nearer to the speech.
        start = end = word.start if before.max() > after.max() else word.end
    start = max(min(start, word.end - _SHORTEST_SECONDS), word.start)
    end = min(max(end, start + _SHORTEST_SECONDS), word.end)
    return Word(word.word, start, end, word.confidence)
