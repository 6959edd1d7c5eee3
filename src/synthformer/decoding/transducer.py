"""How every search of a transducer feeds its predictor and moves through the frames."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from synthformer.decoding.token import Token
from synthformer.models.heads import TransducerHead

MAX_TOKENS_A_FRAME = 10


def first_prediction(head: TransducerHead, device: torch.device) -> Tensor:
    """The prediction for the empty text.

    A prediction is (1 + 2 · layers, dim): the predictor's output, then its hidden and its cell
    states. As one tensor, it takes one call to gather or store.
    """
    outputs, state = head.predict(as_indices([head.blank], device)[:, None])
    return torch.cat([outputs.transpose(0, 1), *state])[:, 0]


def next_predictions(head: TransducerHead, predictions: Tensor, tokens: list[int]) -> Tensor:
    """Predictions side by side, as (1 + 2 · layers, texts, dim), each after one more token."""
    hidden, cell = predictions[1:].chunk(2)
    outputs, state = head.predict(as_indices(tokens, predictions.device)[:, None], (hidden, cell))
    return torch.cat([outputs.transpose(0, 1), *state])


def next_time(time: int, duration: int, is_blank: bool, tokens: Sequence[Token]) -> int:
    """The frame to read after a step that left `tokens`. RNN-T's durations are all 0."""
    stuck = len(tokens) >= MAX_TOKENS_A_FRAME and tokens[-MAX_TOKENS_A_FRAME].start == time
    return time + (duration or int(is_blank or stuck))


def as_indices(numbers: list[int], device: torch.device) -> Tensor:
    # Several times quicker than torch.tensor, or than indexing with the list.
    return torch.from_numpy(np.array(numbers, np.int64)).to(device)
