"""Listen again wherever a piece holds a voice that gave no words.

Parakeet TDT silently skips speech after a change of voice, loudness or language, or at a hard
cut. Alone, and with gentler edges, the same stretch is nearly always recognised.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from synthformer.audio.pieces import Piece
from synthformer.audio.treatments import echoed, softened
from synthformer.audio.voicing import voiced_steps
from synthformer.recognition.stretch import Stretch, ToWords, confidence_of, step_of
from synthformer.recognition.tasks import Job
from synthformer.transcript import Word

# A word's sound may reach this many steps outside its times.
_REACH_BEFORE, _REACH_AFTER = 10, 15
# The least voice that is worth a retry.
_VOICED_STEPS_BESIDE_WORDS, _VOICED_STEPS_ALONE = 8, 3
# A voice this far below the rest is more often a murmur in the background than a quiet speaker.
_FAINT_DB = 15
# The mean confidence from which a retry's words are kept.
_TRUSTED_ALONE, _TRUSTED_BESIDE_WORDS, _TRUSTED_FAINT = 0.4, 0.6, 0.75
# Retries stop once they have decoded this many times the piece's own length.
_BUDGET = 2


def fill_gaps(piece: Piece, words: list[Word], to_words: ToWords) -> Job[list[Word]]:
    level = piece.activity.level
    waiting = deque(_voiced_gaps(Stretch(piece, 0, len(level)), words))
    budget = _BUDGET * len(level)
    while waiting and budget > 0:
        gap = waiting.popleft()
        below = np.percentile(level, 95) - np.percentile(level[gap.start : gap.stop], 95)
        if below > _FAINT_DB:
            treatments, trusted = [softened], _TRUSTED_FAINT
        else:
            treatments = [softened, echoed]
            trusted = _TRUSTED_BESIDE_WORDS if words else _TRUSTED_ALONE
        for treat in treatments:
            budget -= gap.stop - gap.start
            found = yield from gap.hear(to_words, treat)
            if confidence_of(found) >= trusted:
                words = sorted(words + found, key=lambda word: word.start)
                waiting += _voiced_gaps(gap, found)
                break
    return words


def _voiced_gaps(within: Stretch, words: Sequence[Word]) -> Iterator[Stretch]:
    piece = within.piece
    active, level = piece.activity.active, piece.activity.level
    starts = [within.start, *(step_of(word.end) for word in words)]
    stops = [*(step_of(word.start) for word in words), within.stop]
    least = _VOICED_STEPS_BESIDE_WORDS if words else _VOICED_STEPS_ALONE
    for index, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        first = start + _REACH_AFTER * (index > 0)
        last = stop - _REACH_BEFORE * (index < len(words))
        if last - first < least or active[first:last].sum() < least:
            continue
        if voiced_steps(Stretch(piece, first, last).samples, active[first:last]) >= least:
            # Cut where it is quietest, so that no part of a neighbouring word is heard again.
            start += int(level[start : first + 1].argmin())
            stop = last + int(level[last:stop].argmin()) if last < stop else stop
            yield Stretch(piece, start, stop)
