"""The most likely token at each step: one loop for CTC, and one for RNN-T and TDT."""

from collections.abc import Sequence
from itertools import accumulate, groupby

import torch
from torch import Tensor

from synthformer.decoding.token import Token
from synthformer.models.heads import CTCHead, TransducerHead

MAX_TOKENS_A_FRAME = 10


@torch.inference_mode()
def decode_greedy(
    head: CTCHead | TransducerHead,
    frames: Tensor,
    lengths: Sequence[int],
    barred: Tensor | None = None,
) -> list[list[Token]]:
    """Each utterance's tokens, from (frames, dim) packed end to end.

    `barred` has a flag for each token and the blank, and those flagged are never chosen.
    """
    if isinstance(head, CTCHead):
        return _decode_ctc(head, frames, lengths, barred)
    return _decode_transducer(head, frames, lengths, barred)


def _decode_ctc(
    head: CTCHead, frames: Tensor, lengths: Sequence[int], barred: Tensor | None
) -> list[list[Token]]:
    ids, probabilities = _best_tokens(head(frames), barred)
    utterances = []
    for offset, length in zip(accumulate(lengths, initial=0), lengths, strict=False):
        tokens, start = [], 0
        for token, run in groupby(ids[offset : offset + length]):
            stop = start + len(list(run))
            if token != head.blank:
                probability = max(probabilities[offset + start : offset + stop])
                tokens.append(Token(token, start, stop, probability))
            start = stop
        utterances.append(tokens)
    return utterances


def _decode_transducer(
    head: TransducerHead, frames: Tensor, lengths: Sequence[int], barred: Tensor | None
) -> list[list[Token]]:
    projected = head.frame_projection(frames)
    offsets = list(accumulate(lengths, initial=0))
    first = torch.full((len(lengths), 1), head.blank, device=frames.device)
    predictions, (hidden, cell) = head.predict(first)
    utterances: list[list[Token]] = [[] for _ in lengths]
    times = [0] * len(lengths)

    while active := [row for row, length in enumerate(lengths) if times[row] < length]:
        current = projected[[offsets[row] + times[row] for row in active]]
        steps = _best_steps(head, head.join(current, predictions[active, 0]), barred)
        emitting = []
        for row, (token, probability, duration) in zip(active, steps, strict=True):
            time, tokens = times[row], utterances[row]
            if token != head.blank:
                stop = min(time + max(duration, 1), lengths[row])
                tokens.append(Token(token, time, stop, probability))
                emitting.append(row)
            stuck = len(tokens) >= MAX_TOKENS_A_FRAME and tokens[-MAX_TOKENS_A_FRAME].start == time
            times[row] += duration or int(token == head.blank or stuck)
        if emitting:
            last = torch.tensor(
                [[utterances[row][-1].id] for row in emitting], device=frames.device
            )
            rows = torch.tensor(emitting, device=frames.device)
            state = hidden[:, rows], cell[:, rows]
            predictions[rows], (hidden[:, rows], cell[:, rows]) = head.predict(last, state)
    return utterances


def _best_steps(
    head: TransducerHead, logits: Tensor, barred: Tensor | None
) -> list[tuple[int, float, int]]:
    """Each row's token, its probability, and the frames to move on by (none, for RNN-T)."""
    ids, probabilities = _best_tokens(logits[:, : head.blank + 1], barred)
    durations = [0] * len(logits)
    if head.durations:
        durations = [head.durations[i] for i in logits[:, head.blank + 1 :].argmax(-1).tolist()]
    return list(zip(ids, probabilities, durations, strict=True))


def _best_tokens(logits: Tensor, barred: Tensor | None) -> tuple[list[int], list[float]]:
    probabilities = logits.float().softmax(-1)
    if barred is not None:
        probabilities.masked_fill_(barred, -1)
    best = probabilities.max(-1)
    return best.indices.tolist(), best.values.tolist()
