"""Banded matrices, stored by offset: entry w of row i belongs to column i + w − before."""

import torch
from torch import Tensor
from torch.nn import functional as F

BLOCK = 32  # rows a matrix product


def band_product(weights: Tensor, values: Tensor) -> Tensor:
    """y[i] = Σ_w weights[i, w] · values[i + w], a head at a time.

    `weights` is (batch, time, heads, window); `values` is (batch, time + window − 1, heads, width).
    """
    _, time, _, window = weights.shape
    if torch.compiler.is_compiling():  # A compiler fuses this sum, and needs no whole blocks.
        terms = [weights[..., w, None] * values.narrow(1, w, time) for w in range(window)]
        return sum(terms[1:], terms[0])
    block = min(BLOCK, time)
    spare, span = -time % block, block + window - 1
    # Rows of span + 1 numbers, read back as rows of span, each start one column later.
    rows = F.pad(weights.transpose(1, 2), (0, block, 0, spare)).unflatten(2, (-1, block))
    matrices = rows.flatten(3)[..., : block * span].unflatten(3, (block, span))
    spans = F.pad(values.transpose(1, 2), (0, 0, 0, spare)).unfold(2, span, block)
    return (matrices @ spans.mT).flatten(2, 3)[:, :, :time].transpose(1, 2)


def band_to_matrix(band: Tensor, before: int, past: int = 0) -> Tensor:
    """(batch, time, heads, window) to (batch, heads, time, past + time), zero off the band."""
    batch, time, heads, window = band.shape
    columns = torch.arange(past + time, device=band.device)
    slots = (columns - columns[past:, None] + before).clamp(-1, window) + 1
    return F.pad(band.transpose(1, 2), (1, 1)).gather(3, slots.expand(batch, heads, -1, -1))
