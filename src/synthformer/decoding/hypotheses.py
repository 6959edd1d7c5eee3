"""What a beam search holds, how it branches, and what it keeps: the same for every head."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from torch import Tensor

from synthformer.decoding.hotwords import LARGEST_REWARD, HotWords, Match
from synthformer.decoding.token import Token

MARGIN = 5.0  # nats behind the leader, past which only a hot word's reward brings a text back
RIVALS = 4  # unfinished hot words, kept beside the beam
FORCED_TOKENS = 16  # runners-up of each step, from which a hot word may be spelled

Scored = list[tuple[int, float]]  # tokens with their log-probabilities, best first


class Hypothesis(NamedTuple):
    score: float = 0.0  # the log-probability of its alignments, plus its rewards
    text: str = ""  # a character for each token id: quick to extend, and hashed once
    time: int = 0  # the frame that it reads next
    match: Match = Match()
    held: int | None = None  # the token that CTC may repeat without writing it again
    tokens: tuple[Token, ...] = ()


class Choices(NamedTuple):
    """The tokens worth trying at one step."""

    free: Scored
    others: Scored  # less likely or barred: only a hot word can call for them
    heard: bool  # the likeliest of all is not the blank


@dataclass(frozen=True)
class Beam:
    """With a width of 1 it follows the greedy path, and leaves it only for a whole hot word."""

    width: int
    blank: int
    barred: Tensor | None = None
    hotwords: HotWords | None = None

    def choices(self, logits: Tensor) -> list[Choices]:
        """For each row of (steps, tokens and the blank)."""
        scores = logits.float().log_softmax(-1)
        if self.hotwords:
            likeliest = best_of(scores, self.width + FORCED_TOKENS, max(MARGIN, LARGEST_REWARD))
        else:
            likeliest = best_of(scores, self.width)
        free = [row[: self.width] for row in likeliest]
        if self.barred is not None:
            free = best_of(scores.masked_fill_(self.barred, -math.inf), self.width)
        return [
            Choices(own, [pair for pair in row if pair not in own], row[0][0] != self.blank)
            for own, row in zip(free, likeliest, strict=True)
        ]

    def branches(
        self, hypothesis: Hypothesis, choices: Choices
    ) -> Iterator[tuple[int, float, float, Match]]:
        """Each token that may come next, with its log-probability, its reward and its match."""
        match, hotwords, heard = hypothesis.match, self.hotwords, choices.heard
        for token, score in choices.free:
            if hotwords is None or token in (self.blank, hypothesis.held):
                yield token, score, 0.0, match
            elif followed := hotwords.follow(match, token, False, heard):
                yield token, score, followed[1], followed[0]
        if hotwords is None or not (heard or match.promise):
            return
        for token, score in choices.others:
            if token in (self.blank, hypothesis.held):
                if match.promise:
                    yield token, score, 0.0, Match(match.prefixes, match.promise, True)
            elif followed := hotwords.follow(match, token, True, heard):
                yield token, score, 0.0, followed[0]

    def prune(self, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        if len(hypotheses) == 1:
            return hypotheses
        kept: list[Hypothesis] = []
        rivals: list[Hypothesis] = []
        for hypothesis in _merged(hypotheses, attrgetter("text", "time", "match", "held")):
            fits = len(kept) < self.width and not hypothesis.match.owing
            if fits and (not kept or hypothesis.score > kept[0].score - MARGIN):
                kept.append(hypothesis)
            elif hypothesis.match.promise:
                rivals.append(hypothesis)
        rivals = [rival for rival in rivals if _hope(rival) > kept[0].score]
        return kept + sorted(rivals, key=_hope, reverse=True)[:RIVALS]

    def finish(self, hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
        """One hypothesis a text, best first, were the utterance to end here."""
        ended = []
        for hypothesis in hypotheses:
            reward = self.hotwords.earned(hypothesis.match.prefixes) if self.hotwords else 0.0
            if reward or not hypothesis.match.owing:
                ended.append(hypothesis._replace(score=hypothesis.score + reward))
        return _merged(ended, attrgetter("text"))


def best_of(scores: Tensor, count: int, margin: float | None = None) -> list[Scored]:
    """Each row's best `count` columns, without those too far behind the first."""
    best = scores.topk(min(count, scores.shape[1]))
    rows = []
    for columns, values in zip(best.indices.tolist(), best.values.tolist(), strict=True):
        floor = values[0] - (margin or MARGIN)
        rows.append([pair for pair in zip(columns, values, strict=True) if pair[1] > floor])
    return rows


def _hope(hypothesis: Hypothesis) -> float:
    return hypothesis.score + hypothesis.match.promise


def _merged(hypotheses: list[Hypothesis], key: attrgetter) -> list[Hypothesis]:
    """Best first. Those with one key add up their probabilities, and take the best one's times."""
    merged: dict[object, Hypothesis] = {}
    for hypothesis in sorted(hypotheses, key=attrgetter("score"), reverse=True):
        own = key(hypothesis)
        if better := merged.get(own):
            score = better.score + math.log1p(math.exp(hypothesis.score - better.score))
            hypothesis = Hypothesis(score, *better[1:])
        merged[own] = hypothesis
    return sorted(merged.values(), key=attrgetter("score"), reverse=True)
