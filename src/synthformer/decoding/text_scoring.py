"""How likely a language model finds texts, of any length."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch.nn import functional as F

from synthformer.errors import DataError
from synthformer.models.language import LINE_BREAK, LanguageModel, encode

BATCH_BYTES = 2048  # activations stay in the processor's cache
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


@dataclass(frozen=True, slots=True)
class _Window:
    text: int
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


@torch.inference_mode()
def byte_log_probabilities(
    model: LanguageModel, texts: Sequence[bytes], on_progress: OnBytes | None = None
) -> list[float]:
    device = model.tokens.weight.device
    totals = [0.0] * len(texts)
    windows = _windows(model, texts)
    while batch := list(islice(windows, max(1, BATCH_BYTES // model.config.context))):
        # The model is causal, so padding on the right needs no mask.
        inputs = np.zeros((len(batch), max(len(w.content) for w in batch) - 1), np.int64)
        targets = np.full_like(inputs, UNSCORED)
        for row, window in enumerate(batch):
            content = np.frombuffer(window.content, np.uint8)
            inputs[row, : len(content) - 1] = content[:-1]
            targets[row, window.first : len(content) - 1] = content[window.first + 1 :]
        logits = model(torch.from_numpy(inputs).to(device)).float().flatten(0, 1)
        expected = torch.from_numpy(targets).to(device).flatten()
        losses = F.cross_entropy(logits, expected, ignore_index=UNSCORED, reduction="none")
        for window, loss in zip(batch, losses.view(len(batch), -1).sum(1).tolist(), strict=True):
            totals[window.text] -= loss
        if on_progress:
            on_progress(int((targets != UNSCORED).sum()))
    return totals


def _windows(model: LanguageModel, texts: Sequence[bytes]) -> Iterator[_Window]:
    for index in sorted(range(len(texts)), key=lambda index: len(texts[index])):
        data = LINE_BREAK + texts[index]
        position = 0
        while position < len(data) - 1:
            start = model.window_start(position)
            end = start + model.config.context
            yield _Window(index, data[start : end + 1], position - start)
            position = end
