"""Listen again to doubtful phrases, each on its own.

The model holds a whole piece to one language, so it spells a phrase in another as nonsense.
"""

from collections.abc import Sequence
from itertools import pairwise

from synthformer.audio.activity import running_mean, runs
from synthformer.audio.pieces import Piece
from synthformer.recognition.stretch import Stretch, ToWords, confidence_of, step_of
from synthformer.recognition.tasks import Job
from synthformer.transcript import Word

# Mean word confidences. Once a retry has helped, the rest of the piece is suspect too.
_DOUBTFUL, _DOUBTFUL_IF_SUSPECT = 0.82, 0.95
_CONVINCING, _LEAST_GAIN = 0.8, 0.05
# Audio that is merely hard is doubtful throughout, and must not be decoded twice over.
_MOST_FAILURES = 2
# A phrase ends at this long a gap between words, or at this long a silence.
_PAUSE_STEPS, _QUIET_STEPS = 25, 12
_REACH_STEPS = 50  # how much of the pause on each side is heard with a phrase
_OVERRUN_STEPS = 5  # a word's time may run this far into the pause after it
_LEAST_LETTERS_KEPT = 0.8  # a retry could seem surer by leaving words out


def settle_doubts(
    piece: Piece, words: list[Word], to_words: ToWords, suspect: bool
) -> Job[list[Word]]:
    """`suspect` says that an earlier retry found words in this piece."""
    phrases = _phrases(piece, words)
    if len(phrases) < 2:
        return words
    stretches = _stretches(piece, phrases)
    failures = 0
    for index in sorted(range(len(phrases)), key=lambda index: confidence_of(phrases[index])):
        phrase, stretch = phrases[index], stretches[index]
        before = confidence_of(phrase)
        if before >= (_DOUBTFUL_IF_SUSPECT if suspect else _DOUBTFUL) or failures == _MOST_FAILURES:
            break
        # A lone word needs its context more than it suffers from it.
        if len(phrase) < 2 or stretch.stop - stretch.start < _PAUSE_STEPS:
            continue
        again = yield from stretch.hear(to_words)
        is_whole = _letters(again) >= _LEAST_LETTERS_KEPT * _letters(phrase)
        if is_whole and confidence_of(again) > max(before + _LEAST_GAIN, _CONVINCING):
            phrases[index], suspect = again, True
        else:
            failures += 1
    return [word for phrase in phrases for word in phrase]


def _phrases(piece: Piece, words: list[Word]) -> list[list[Word]]:
    quiet = [(a + b) // 2 for a, b in runs(~piece.activity.active) if b - a >= _QUIET_STEPS]
    phrases = [words[:1]]
    for before, word in pairwise(words):
        since, until = step_of(before.end), step_of(word.start)
        has_silence = any(since - _OVERRUN_STEPS <= step <= until for step in quiet)
        if has_silence or until - since >= _PAUSE_STEPS:
            phrases.append([])
        phrases[-1].append(word)
    return phrases


def _stretches(piece: Piece, phrases: list[list[Word]]) -> list[Stretch]:
    """Each phrase's audio, out to the quietest point between it and its neighbours."""
    level = running_mean(piece.activity.level, 5)
    cuts = [0]
    for before, after in pairwise(phrases):
        last = min(step_of(after[0].start), len(level) - 1)
        first = min(max(step_of(before[-1].end) - _OVERRUN_STEPS, cuts[-1]), last)
        cuts.append(first + int(level[first : last + 1].argmin()))
    return [
        Stretch(
            piece,
            max(start, step_of(phrase[0].start) - _REACH_STEPS),
            min(stop, step_of(phrase[-1].end) + _REACH_STEPS),
        )
        for phrase, (start, stop) in zip(phrases, pairwise([*cuts, len(level)]), strict=True)
    ]


def _letters(words: Sequence[Word]) -> int:
    return sum(len(word.word) for word in words)
