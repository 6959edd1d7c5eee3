"""Beam search, frame by frame: one loop for CTC, and one for RNN-T and TDT."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile

import torch
from torch import Tensor

from synthformer.decoding.carry import Carry
from synthformer.decoding.hypotheses import Beam, Choices, Hypothesis, Scored, best_of
from synthformer.decoding.rescoring import Rescorer
from synthformer.decoding.token import Token, repeated
from synthformer.decoding.transducer import (
    as_indices,
    first_prediction,
    next_predictions,
    next_time,
)
from synthformer.models.heads import CTCHead, TransducerHead


@torch.inference_mode()
def decode_beam(
    head: CTCHead | TransducerHead,
    frames: Tensor,
    lengths: Sequence[int],
    carries: Sequence[Carry] | None,
    beam: Beam,
    rescorer: Rescorer | None = None,
) -> list[list[Token]]:
    """As `decode_greedy`, but later frames may replace the tokens past each carry's `settled`."""
    carries = carries or [Carry() for _ in lengths]
    if isinstance(head, CTCHead):
        _search_ctc(head, frames, lengths, carries, beam)
    else:
        _search_transducer(head, frames, lengths, carries, beam)
    for carry in carries:
        ranked = beam.finish(carry.hypotheses)
        carry.tokens = list((rescorer.best(ranked) if rescorer else ranked[0]).tokens)
        columns = zip(*(hypothesis.text for hypothesis in carry.hypotheses), strict=False)
        carry.settled = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    return [carry.advance(length) for carry, length in zip(carries, lengths, strict=True)]


def _search_ctc(
    head: CTCHead, frames: Tensor, lengths: Sequence[int], carries: Sequence[Carry], beam: Beam
) -> None:
    for carry, logits in zip(carries, head(frames).split(list(lengths)), strict=True):
        for choices in beam.choices(logits):
            carry.hypotheses = beam.prune(
                [new for old in carry.hypotheses for new in _ctc_step(beam, old, choices)]
            )


def _ctc_step(beam: Beam, old: Hypothesis, choices: Choices) -> Iterator[Hypothesis]:
    time = old.time + 1
    for token, score, reward, match in beam.branches(old, choices):
        text, tokens, held = old.text, old.tokens, None if token == beam.blank else token
        if token == old.held:
            tokens = (*tokens[:-1], repeated(tokens[-1], math.exp(score)))
        elif held is not None:
            new = Token(token, old.time, time, math.exp(score))
            text, tokens = text + chr(token), (*tokens, new)
        yield Hypothesis(old.score + score + reward, text, time, match, held, tokens)


def _search_transducer(
    head: TransducerHead,
    frames: Tensor,
    lengths: Sequence[int],
    carries: Sequence[Carry],
    beam: Beam,
) -> None:
    projected, device = head.frame_projection(frames), frames.device
    offsets = dict(zip(carries, accumulate(lengths, initial=0), strict=False))
    first = first_prediction(head, device)
    for carry in carries:
        carry.predictions = carry.predictions or {"": first}

    while times := _earliest_times(carries, lengths):
        # Hypotheses that have jumped ahead wait, so that all are compared on much the same sound.
        due = [(c, old) for c, time in times.items() for old in c.hypotheses if old.time == time]
        pools = {c: [old for old in c.hypotheses if old.time > time] for c, time in times.items()}
        _predict_new_texts(head, due)
        places = as_indices([offsets[c] + old.time - c.frames for c, old in due], device)
        predictions = torch.stack([carry.predictions[old.text] for carry, old in due], 1)
        logits = head.join(projected.index_select(0, places), predictions[0])
        choices = beam.choices(logits[:, : head.blank + 1])
        durations = _durations(head, logits, beam.width)
        for row, (carry, old) in enumerate(due):
            pools[carry] += _transducer_step(beam, old, choices[row], durations[row])
        for carry, pool in pools.items():
            carry.hypotheses, known = beam.prune(pool), carry.predictions
            needed = (h.text if h.text in known else h.text[:-1] for h in carry.hypotheses)
            carry.predictions = {text: known[text] for text in needed}


def _earliest_times(carries: Sequence[Carry], lengths: Sequence[int]) -> dict[Carry, int]:
    """For the utterances that still have frames to read."""
    times = (min(hypothesis.time for hypothesis in carry.hypotheses) for carry in carries)
    rows = zip(carries, times, lengths, strict=True)
    return {carry: time for carry, time, length in rows if time < carry.frames + length}


def _predict_new_texts(head: TransducerHead, due: list[tuple[Carry, Hypothesis]]) -> None:
    """The predictor reads a text's last token only once the text has survived to its next step."""
    new = dict.fromkeys((c, old.text) for c, old in due if old.text not in c.predictions)
    if new:
        before = torch.stack([carry.predictions[text[:-1]] for carry, text in new], 1)
        after = next_predictions(head, before, [ord(text[-1]) for _, text in new])
        for (carry, text), prediction in zip(new, after.unbind(1), strict=True):
            carry.predictions[text] = prediction


def _durations(head: TransducerHead, logits: Tensor, count: int) -> list[Scored]:
    if not head.durations:
        return [[(0, 0.0)]] * len(logits)
    rows = best_of(logits[:, head.blank + 1 :].float().log_softmax(-1), count)
    return [[(head.durations[column], score) for column, score in row] for row in rows]


def _transducer_step(
    beam: Beam, old: Hypothesis, choices: Choices, durations: Scored
) -> Iterator[Hypothesis]:
    for token, score, reward, match in beam.branches(old, choices):
        for duration, duration_score in durations:
            text, tokens = old.text, old.tokens
            if token != beam.blank:
                new = Token(token, old.time, old.time + max(duration, 1), math.exp(score))
                text, tokens = text + chr(token), (*tokens, new)
            time = next_time(old.time, duration, token == beam.blank, tokens)
            total = old.score + score + duration_score + reward
            yield Hypothesis(total, text, time, match, None, tokens)
