"""The per-position Synthesizer: each position and head has its own two-layer network."""

import torch
from torch import Tensor
from torch.nn import functional as F

from synthformer.nn.mixers.scorer import Features, Scorer, leading, random_weight, split_heads


class PerPositionScorer(Scorer):
    """S[i] = W₂[i] GELU(W₁[i] xᵢ) on each head's slice of x; with a rank, that times one matrix."""

    def __init__(
        self, dim: int, heads: int, max_length: int, columns: int, rank: int | None = None
    ) -> None:
        super().__init__()
        self.max_length = max_length
        width = dim // heads
        self.first = random_weight(heads, max_length, width, width, std=width**-0.5)
        self.second = random_weight(heads, max_length, rank or columns, width, std=width**-0.5)
        self.expansion = random_weight(heads, rank, columns, std=rank**-0.5) if rank else None

    def forward(self, x: Tensor, longest: int, past: int) -> Features:
        return Features(x)

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        assert features.queries is not None
        return self.rows(features.queries, past + time, past)

    def rows(self, x: Tensor, columns: int, past: int = 0) -> Tensor:
        """(batch, heads, time, columns), for frames that start at position `past`."""
        first, second = (leading(w, 1, x.shape[1], skip=past) for w in (self.first, self.second))
        hidden = F.gelu(torch.einsum("bhnd,hned->bhne", split_heads(x, len(first)), first))
        if self.expansion is None:
            return torch.einsum("bhne,hnme->bhnm", hidden, leading(second, 2, columns))
        factors = torch.einsum("bhne,hnke->bhnk", hidden, second)
        return factors @ leading(self.expansion, 2, columns)
