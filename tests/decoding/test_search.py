import itertools
import math
import re
from collections import defaultdict

import pytest
import torch
from tiny_heads import random_head
from tiny_models import HEADS

from synthformer.decoding import hypotheses, transducer
from synthformer.decoding.carry import Carry
from synthformer.decoding.hotwords import HotWords
from synthformer.decoding.hypotheses import Beam
from synthformer.decoding.search import Search

PIECES = ["▁a", "b", "▁B", "a", ",", "▁ab"]
PHRASES = ["abba", "Baba", "ab ba", "b"]
BARRED = torch.tensor([piece in ("b", "▁ab") for piece in [*PIECES, ""]])
SEARCHES = {
    "greedy": Search(),
    "barred": Search(BARRED),
    "hot words": Search(hotwords=HotWords(PHRASES, PIECES)),
    "beam": Search(width=4),
    "everything": Search(BARRED, HotWords(PHRASES, PIECES), 3),
}


def ids(tokens):
    return tuple(token.id for token in tokens)


def spelled(tokens):
    return "".join(PIECES[token] for token in tokens).replace("▁", " ").lower()


def step_scores(head, frame, text):
    """The log-probabilities of tokens and of durations, with nothing cached."""
    if not hasattr(head, "join"):
        return head(frame).log_softmax(0).tolist(), {1: 0.0}
    prediction = head.predict(torch.tensor([[head.blank, *text]]))[0][0, -1]
    logits = head.join(head.frame_projection(frame), prediction)
    durations = dict(zip(head.durations, logits[head.blank + 1 :].log_softmax(0), strict=True))
    return logits[: head.blank + 1].log_softmax(0).tolist(), durations or {0: 0.0}


def every_ctc_text(head, frames):
    scores, totals = head(frames).log_softmax(1).tolist(), defaultdict(float)
    for path in itertools.product(range(head.blank + 1), repeat=len(frames)):
        text = tuple(token for token, _ in itertools.groupby(path) if token != head.blank)
        totals[text] += math.exp(sum(row[token] for row, token in zip(scores, path, strict=True)))
    return totals


def every_transducer_text(head, frames, most_a_frame):
    totals, known = defaultdict(float), {}

    def walk(time, text, here, score):
        if time >= len(frames):
            totals[text] += math.exp(score)
            return
        if (time, text) not in known:
            known[time, text] = step_scores(head, frames[time], text)
        tokens, durations = known[time, text]
        for (token, own), (jump, extra) in itertools.product(enumerate(tokens), durations.items()):
            longer = text if token == head.blank else (*text, token)
            jump = jump or int(token == head.blank or here + 1 == most_a_frame)
            walk(time + jump, longer, 0 if jump else here + 1, score + own + float(extra))

    walk(0, (), 0, 0.0)
    return totals


@pytest.fixture
def enumerated(kind, seed, monkeypatch):
    """A head of three tokens, frames, and the probability of every text."""
    monkeypatch.setattr(hypotheses, "MARGIN", math.inf)
    monkeypatch.setattr(transducer, "MAX_TOKENS_A_FRAME", 2)
    head = random_head(kind, 3, seed, sharpness=1)
    frames = torch.randn(5 if kind == "ctc" else 2, 8)
    if kind == "ctc":
        return head, frames, every_ctc_text(head, frames)
    return head, frames, every_transducer_text(head, frames, 2)


def all_scores(search, head, frames):
    carry = Carry()
    (best,) = search.run(head, frames, [len(frames)], [carry])
    ranked = Beam(search.width, head.blank, None, search.hotwords).finish(carry.hypotheses)
    assert ids(best) == ids(ranked[0].tokens)
    return {ids(hypothesis.tokens): hypothesis.score for hypothesis in ranked}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("barred", [None, 1])
def test_a_wide_beam_sums_every_alignment_of_every_text(enumerated, barred):
    head, frames, totals = enumerated
    flags = None if barred is None else torch.arange(4) == barred
    scores = all_scores(Search(flags, width=10_000), head, frames)
    expected = {text: math.log(total) for text, total in totals.items() if barred not in text}
    assert scores == pytest.approx(expected, abs=1e-4)
    assert next(iter(scores)) == max(expected, key=expected.get)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", HEADS)
def test_a_wide_beam_rewards_each_whole_phrase(kind, seed, monkeypatch):
    monkeypatch.setattr(hypotheses, "MARGIN", math.inf)
    monkeypatch.setattr(transducer, "MAX_TOKENS_A_FRAME", 2)
    head = random_head(kind, 3, seed, sharpness=1)
    head.output.bias[head.blank] -= 20  # phrases begin only where the blank is not the best
    frames = torch.randn(5 if kind == "ctc" else 2, 8)
    phrases = ["ab", "a b", "b a", "bb a"]
    hotwords = HotWords(phrases, PIECES)
    plain = all_scores(Search(width=10_000), head, frames)
    expected = {
        text: score
        + sum(
            hotwords.reward(phrase) * len(re.findall(rf"(?=\b{phrase}\b)", spelled(text)))
            for phrase in phrases
        )
        for text, score in plain.items()
    }
    assert expected != plain
    assert all_scores(Search(None, hotwords, 10_000), head, frames) == pytest.approx(expected)


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("barred", [None, BARRED])
def test_greedy_search_takes_the_best_allowed_step_and_reports_its_own_probability(kind, barred):
    head, frames = random_head(kind, len(PIECES), 1), torch.randn(30, 8)
    allowed = [token for token in range(head.blank + 1) if barred is None or not barred[token]]
    expected, time, here, previous = [], 0, 0, None
    while time < len(frames):
        tokens, durations = step_scores(head, frames[time], [token for token, _, _ in expected])
        token, jump = max(allowed, key=tokens.__getitem__), max(durations, key=durations.get)
        if kind == "ctc" and token == previous != head.blank:
            expected[-1][2] = max(expected[-1][2], math.exp(tokens[token]))
        elif token != head.blank:
            expected.append([token, time, math.exp(tokens[token])])
        jump = jump or int(token == head.blank or here == 9)
        time, here, previous = time + jump, 0 if jump else here + 1, token
    (found,) = Search(barred).run(head, frames, [30])
    assert len(found) > 5
    assert [[t.id, t.start] for t in found] == [row[:2] for row in expected]
    assert [t.probability for t in found] == pytest.approx([row[2] for row in expected], abs=1e-4)


def assert_same(found, expected):
    assert [token[:3] for token in found] == [token[:3] for token in expected]
    assert [t.probability for t in found] == pytest.approx([t[3] for t in expected], abs=1e-4)


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("barred", [None, BARRED])
def test_hot_words_that_are_never_finished_leave_the_greedy_path_alone(kind, barred):
    hotwords = HotWords(["abababc", "baabc"], [*PIECES, "c"])  # the head has no "c"
    for seed in range(5):
        head, frames = random_head(kind, len(PIECES), seed), torch.randn(20, 8)
        (found,) = Search(barred, hotwords).run(head, frames, [20])
        assert_same(found, Search(barred).run(head, frames, [20])[0])


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("name", SEARCHES)
def test_alone_packed_and_in_chunks_give_the_same_tokens(kind, name):
    search, head = SEARCHES[name], random_head(kind, len(PIECES), 2)
    lengths = [13, 1, 0, 22]
    frames = torch.randn(sum(lengths), 8)
    packed = search.run(head, frames, lengths)
    assert len(packed[-1]) > 3
    for own, expected in zip(frames.split(lengths), packed, strict=True):
        assert_same(search.run(head, own, [len(own)])[0], expected)
        assert all(0 <= token.start < token.stop <= len(own) for token in expected)
        carry = Carry()
        for chunk in own.split(3):
            (so_far,) = search.run(head, chunk, [len(chunk)], [carry])
            assert ids(so_far[: carry.settled]) == ids(expected[: carry.settled])
        assert_same(so_far, expected)


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("width", [1, 3])
def test_barred_tokens_appear_only_within_whole_hot_words(kind, width):
    barred = torch.tensor([piece == "b" for piece in [*PIECES, ""]])
    search, spelled_with_one = Search(barred, HotWords(["abba", "bab"], PIECES), width), set()
    for seed in range(10):
        head = random_head(kind, len(PIECES), seed)
        (tokens,) = search.run(head, torch.randn(20, 8), [20])
        text = "".join("#" if token.id == 1 else spelled([token.id]) for token in tokens)
        spelled_with_one |= {w.replace("#", "b") for w in re.split("[ ,]", text) if "#" in w}
    assert spelled_with_one
    assert spelled_with_one <= {"abba", "bab"}
