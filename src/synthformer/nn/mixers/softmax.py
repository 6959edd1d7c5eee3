"""The one masked softmax."""

import torch
from torch import Tensor


def masked_softmax(logits: Tensor, visible: Tensor | None) -> Tensor:
    """Softmax over the visible columns. A row that sees nothing is finite: its caller zeroes it."""
    if visible is not None:
        # An addition costs nothing in the backward pass. Half the minimum cannot overflow.
        penalty = logits.new_full(visible.shape, torch.finfo(logits.dtype).min / 2)
        logits = logits + penalty.masked_fill(visible, 0)
    return logits.softmax(-1)
