"""How likely a language model finds texts, of any length."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from synthformer.errors import DataError
from synthformer.models.language import LINE_BREAK, LanguageModel, encode

BATCH_BYTES = 2048  # activations stay in the processor's cache
POOLED_BATCHES = 16
UNSCORED = -100

OnBytes = Callable[[int], None]  # told how many more bytes are done


@dataclass(frozen=True)
class TextScore:
    bits_per_byte: float
    byte_perplexity: float
    # Words lie between spaces. None where there is none, or so few that the number overflows.
    word_perplexity: float | None
    bytes: int
    words: int


class _Window(NamedTuple):
    content: bytes
    first: int  # predictions before this one belong to the previous window


def score(model: LanguageModel, text: str, on_progress: OnBytes | None = None) -> TextScore:
    """Score every byte of a running text."""
    data = encode(text)
    if not data:
        raise DataError("The text is empty, so there is nothing to score.")
    nats = -byte_log_probabilities(model, [data], on_progress)[0]
    words = sum(1 for _ in re.finditer(r"\S+", text))
    word_perplexity = math.exp(nats / words) if nats < 700 * words else None
    per_byte = nats / len(data)
    return TextScore(per_byte / math.log(2), math.exp(per_byte), word_perplexity, len(data), words)


def log_probabilities(model: LanguageModel, texts: Sequence[str]) -> list[float]:
    """The natural log-probability of each text as a whole line, its end included."""
    return byte_log_probabilities(model, [encode(text) + LINE_BREAK for text in texts])


def byte_log_probabilities(
    model: LanguageModel, texts: Sequence[bytes], on_progress: OnBytes | None = None
) -> list[float]:
    totals = [0.0] * len(texts)
    batch_size = max(1, BATCH_BYTES // model.config.context)
    upcoming = ((n, window) for n, text in enumerate(texts) for window in _windows(model, text))
    while pool := list(islice(upcoming, POOLED_BATCHES * batch_size)):
        # A beam's texts start alike, so they share windows. Like lengths need little padding.
        distinct = sorted({window for _, window in pool}, key=lambda w: (len(w.content), w))
        scores: dict[_Window, float] = {}
        for start in range(0, len(distinct), batch_size):
            batch = distinct[start : start + batch_size]
            scores.update(zip(batch, _score_windows(model, batch), strict=True))
        for number, window in pool:
            totals[number] += scores[window]
        if on_progress:
            on_progress(sum(len(window.content) - 1 - window.first for _, window in pool))
    return totals


def _windows(model: LanguageModel, text: bytes) -> Iterator[_Window]:
    data, position = LINE_BREAK + text, 0
    while position < len(text):
        start = model.window_start(position)
        end = start + model.config.context
        yield _Window(data[start : end + 1], position - start)
        position = end


@torch.inference_mode()
def _score_windows(model: LanguageModel, windows: Sequence[_Window]) -> list[float]:
    # The model is causal, so padding on the right needs no mask.
    inputs = np.zeros((len(windows), max(len(w.content) for w in windows) - 1), np.int64)
    targets = np.full_like(inputs, UNSCORED)
    for row, window in enumerate(windows):
        content = np.frombuffer(window.content, np.uint8)
        inputs[row, : len(content) - 1] = content[:-1]
        targets[row, window.first : len(content) - 1] = content[window.first + 1 :]
    device = model.tokens.weight.device
    logits = model(torch.from_numpy(inputs).to(device)).float().flatten(0, 1)
    expected = torch.from_numpy(targets).to(device).flatten()
    losses = F.cross_entropy(logits, expected, ignore_index=UNSCORED, reduction="none")
    return losses.view(len(windows), -1).sum(1).neg().tolist()
