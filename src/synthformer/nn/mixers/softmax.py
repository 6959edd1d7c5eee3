"""The one masked softmax."""

import torch
from torch import Tensor


def masked_softmax(logits: Tensor, visible: Tensor | None) -> Tensor:
    """Softmax over the visible columns. A row that sees nothing is all zeros, not NaN."""
    if visible is None:
        return logits.softmax(-1)
    weights = torch.where(visible, logits, torch.finfo(logits.dtype).min).softmax(-1)
    return weights * visible.any(-1, keepdim=True)
