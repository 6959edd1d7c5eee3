"""Cut a transcript into subtitles that a viewer has time and room to read."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from synthformer.transcript import Segment, Transcript, Word

LINE_WIDTH = 42
LONGEST_SECONDS = 7.0
SHORTEST_SECONDS = 1.0

_CHARACTERS_A_SECOND = 17  # a comfortable reading speed
_GLIMPSE_SECONDS = 0.7  # what a cue gets even when the next is due
_LINGER_SECONDS = 0.3
_LONGEST_PAUSE_SECONDS = 1.5  # any longer, and a cue would show words well before they are said
_MOST_DELAY_SECONDS = 1.5  # of a cue that waits for another speaker's to be read
_CLAUSE_ENDS = tuple(",;:.?!…–—")


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]

    @property
    def reading_seconds(self) -> float:
        return max(SHORTEST_SECONDS, sum(map(len, self.lines)) / _CHARACTERS_A_SECOND)


def make_cues(transcript: Transcript) -> list[Cue]:
    """Every word once, in cues of at most two lines that never overlap."""
    by_speaker: dict[str | None, list[Segment]] = {}
    for segment in transcript.segments:
        by_speaker.setdefault(segment.speaker, []).append(segment)
    cues: list[Cue] = []
    for speaker, segments in by_speaker.items():
        label = "" if speaker is None else " ".join(speaker.split())[: LINE_WIDTH // 2] + ": "
        cues += _speaker_cues(segments, label)
    cues.sort(key=lambda cue: cue.start)
    return list(_scheduled(cues, transcript.duration))


def _speaker_cues(segments: Sequence[Segment], label: str) -> Iterator[Cue]:
    words: list[Word] = []
    sentence_ends = set()
    for segment in segments:
        for word in segment.words:
            words += _fitted(word, LINE_WIDTH - len(label))
        sentence_ends.add(len(words))
    start = 0
    for stop in _best_cuts(words, sentence_ends, len(label)):
        texts = [word.word for word in words[start:stop]]
        lines = _wrapped([label + texts[0], *texts[1:]])
        yield Cue(words[start].start, words[stop - 1].end, lines)
        start = stop


def _fitted(word: Word, width: int) -> list[Word]:
    """A word too long for a line is cut into pieces, which share its time."""
    parts = word.word.split()
    pieces = [part[i : i + width] for part in parts for i in range(0, len(part), width)]
    if pieces == [word.word]:
        return [word]
    step = (word.end - word.start) / max(len(pieces), 1)
    return [
        replace(word, word=piece, start=word.start + i * step, end=word.start + (i + 1) * step)
        for i, piece in enumerate(pieces)
    ]


def _best_cuts(words: Sequence[Word], sentence_ends: set[int], indent: int) -> list[int]:
    """Where each cue stops: the cheapest way through, by dynamic programming."""
    edges = [0, *accumulate(len(word.word) + 1 for word in words)]

    def line_stop(start: int, width: int) -> int:
        return bisect_right(edges, edges[start] + width + 1) - 1

    costs = [0.0] + [math.inf] * len(words)
    origins = [0] * len(costs)
    for start, first in enumerate(words):
        cost = costs[start] + 1  # for each cue, so that fewer are better
        two_lines_stop = line_stop(line_stop(start, LINE_WIDTH - indent), LINE_WIDTH)
        for stop in range(start + 1, two_lines_stop + 1):
            last = words[stop - 1]
            if stop > start + 1 and last.end - first.start > LONGEST_SECONDS:
                break
            pause = words[stop].start - last.end if stop < len(words) else math.inf
            ends_sentence = stop in sentence_ends
            total = cost + (0 if ends_sentence else _cut_cost(last, pause))
            # A cue that would flash by is worse than two sentences in one; even sizes read best.
            total += 12 * max(0.0, SHORTEST_SECONDS - (last.end - first.start + max(pause, 0)))
            total += ((edges[stop] - edges[start]) / (2 * LINE_WIDTH)) ** 2
            if total < costs[stop]:
                costs[stop], origins[stop] = total, start
            if pause > _LONGEST_PAUSE_SECONDS:
                break
            cost += 1.5 * ends_sentence  # for going on into another sentence
    stops = [len(words)]
    while stops[-1]:
        stops.append(origins[stops[-1]])
    return stops[-2::-1]


def _cut_cost(word: Word, pause: float) -> float:
    """Within a sentence, cut at punctuation or a breath, and not after "of" or "the"."""
    if word.word.endswith(_CLAUSE_ENDS):
        return 0.5
    return (3 if len(word.word) > 3 else 4) - 2 * min(max(pause, 0), 1)


def _wrapped(texts: list[str]) -> tuple[str, ...]:
    """One line if it fits, or else two of like length, parted at punctuation where possible."""
    if len(line := " ".join(texts)) <= LINE_WIDTH:
        return (line,)
    pairs = ((" ".join(texts[:i]), " ".join(texts[i:])) for i in range(1, len(texts)))
    return min(
        (pair for pair in pairs if max(map(len, pair)) <= LINE_WIDTH),
        key=lambda pair: abs(len(pair[0]) - len(pair[1])) - 20 * pair[0].endswith(_CLAUSE_ENDS),
    )


def _scheduled(cues: Sequence[Cue], duration: float) -> Iterator[Cue]:
    """Keep each cue up long enough to read, and take it down before the next."""
    end = 0.0
    for index, cue in enumerate(cues):
        start = max(cue.start, end)
        wanted = max(cue.end + _LINGER_SECONDS, start + cue.reading_seconds)
        if index + 1 < len(cues):
            # Where speakers overlap, the later one waits a moment for the earlier to be read.
            following = cues[index + 1].start
            needed = min(cue.reading_seconds, cue.end - cue.start)
            limit = max(following, min(start + needed, following + _MOST_DELAY_SECONDS))
            limit = max(limit, start + _GLIMPSE_SECONDS)
        else:
            limit = duration if duration > start + 0.1 else start + _GLIMPSE_SECONDS
        end = min(wanted, limit, start + LONGEST_SECONDS)
        yield Cue(start, end, cue.lines)
