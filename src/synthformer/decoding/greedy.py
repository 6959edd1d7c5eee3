"""The most likely token at each step: one loop for CTC, and one for RNN-T and TDT."""

from collections.abc import Sequence
from itertools import accumulate, islice

import torch
from torch import Tensor

from synthformer.decoding.carry import Carry
from synthformer.decoding.token import Token, repeated
from synthformer.decoding.transducer import (
    as_indices,
    first_prediction,
    next_predictions,
    next_time,
)
from synthformer.models.heads import CTCHead, TransducerHead


@torch.inference_mode()
def decode_greedy(
    head: CTCHead | TransducerHead,
    frames: Tensor,
    lengths: Sequence[int],
    carries: Sequence[Carry] | None = None,
    barred: Tensor | None = None,
) -> list[list[Token]]:
    """Each utterance's tokens, from (frames, dim) packed end to end.

    With `carries`, the frames continue those of earlier calls, and so do the tokens. `barred` has
    a flag for each token and the blank.
    """
    carries = carries or [Carry() for _ in lengths]
    if isinstance(head, CTCHead):
        _decode_ctc(head, frames, lengths, carries, barred)
    else:
        _decode_transducer(head, frames, lengths, carries, barred)
    for carry in carries:
        carry.settled = len(carry.tokens)
    return [carry.advance(length) for carry, length in zip(carries, lengths, strict=True)]


def _decode_ctc(
    head: CTCHead,
    frames: Tensor,
    lengths: Sequence[int],
    carries: Sequence[Carry],
    barred: Tensor | None,
) -> None:
    steps = zip(*_best_tokens(head(frames), barred), strict=True)
    for carry, length in zip(carries, lengths, strict=True):
        tokens = carry.tokens
        for time, (token, probability) in enumerate(islice(steps, length), carry.frames):
            if token == head.blank:
                continue
            if tokens and tokens[-1].id == token and tokens[-1].stop == time:
                tokens[-1] = repeated(tokens[-1], probability)
            else:
                tokens.append(Token(token, time, time + 1, probability))


def _decode_transducer(
    head: TransducerHead,
    frames: Tensor,
    lengths: Sequence[int],
    carries: Sequence[Carry],
    barred: Tensor | None,
) -> None:
    projected, device = head.frame_projection(frames), frames.device
    first = first_prediction(head, device)
    predictions = torch.stack([first if c.prediction is None else c.prediction for c in carries], 1)
    offsets = list(accumulate(lengths, initial=0))
    active = list(zip(carries, offsets, lengths, strict=False))

    while True:
        going = [row for row, (c, _, length) in enumerate(active) if c.time < c.frames + length]
        if len(going) < len(active):
            # Finished rows leave the batch, so that most steps need no gathering.
            for row in set(range(len(active))).difference(going):
                active[row][0].prediction = predictions[:, row].clone()
            active = [active[row] for row in going]
            predictions = predictions.index_select(1, as_indices(going, device))
        if not active:
            return
        places = as_indices([offset + c.time - c.frames for c, offset, _ in active], device)
        logits = head.join(projected.index_select(0, places), predictions[0])
        emitted = _take_steps(head, logits, [carry for carry, _, _ in active], barred)
        if len(emitted) == len(active):
            predictions = next_predictions(head, predictions, list(emitted.values()))
        elif emitted:
            rows = as_indices(list(emitted), device)
            before = predictions.index_select(1, rows)
            predictions.index_copy_(1, rows, next_predictions(head, before, list(emitted.values())))


def _take_steps(
    head: TransducerHead, logits: Tensor, carries: Sequence[Carry], barred: Tensor | None
) -> dict[int, int]:
    """Move each carry on by its best step. Returns the new token of each row that has one."""
    ids, probabilities = _best_tokens(logits[:, : head.blank + 1], barred)
    durations = [0] * len(ids)
    if head.durations:
        durations = [head.durations[i] for i in logits[:, head.blank + 1 :].argmax(-1).tolist()]
    for carry, token, probability, duration in zip(
        carries, ids, probabilities, durations, strict=True
    ):
        if token != head.blank:
            carry.tokens.append(
                Token(token, carry.time, carry.time + max(duration, 1), probability)
            )
        carry.time = next_time(carry.time, duration, token == head.blank, carry.tokens)
    return {row: token for row, token in enumerate(ids) if token != head.blank}


def _best_tokens(logits: Tensor, barred: Tensor | None) -> tuple[list[int], list[float]]:
    probabilities = logits.float().softmax(-1)
    if barred is not None:
        probabilities.masked_fill_(barred, -1)
    best = probabilities.max(-1)
    return best.indices.tolist(), best.values.tolist()
