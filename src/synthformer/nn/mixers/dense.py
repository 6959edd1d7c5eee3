"""The dense Synthesizers (Tay et al., 2020): each frame predicts its own row of logits."""

import math

import torch
from torch import Tensor, nn

from synthformer.nn.linear import Linear
from synthformer.nn.mixers.scorer import Features, Scorer, leading, random_weight, split_heads


class DenseScorer(Scorer):
    """S[i] = W₂ relu(W₁ xᵢ + b₁) + b₂. Each head has its own slice of the hidden layer."""

    def __init__(self, dim: int, heads: int, max_length: int, hidden_dim: int) -> None:
        super().__init__()
        self.max_length = max_length
        self.hidden = Linear(dim, hidden_dim)
        self.columns = HeadLinear(heads, hidden_dim // heads, max_length)

    def forward(self, x: Tensor, longest: int, past: int) -> Features:
        return Features(self.hidden(x).relu())

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        return self.columns(features.queries, past + time)


class FactorizedDenseScorer(Scorer):
    """S[i, j] = Aᵢ[j // b] · Bᵢ[j % b]: two predictions of about √max_length numbers each."""

    def __init__(self, dim: int, heads: int, max_length: int, hidden_dim: int) -> None:
        super().__init__()
        self.max_length = max_length
        self.period = math.isqrt(max_length - 1) + 1
        self.hidden = Linear(dim, hidden_dim)
        self.coarse = HeadLinear(heads, hidden_dim // heads, -(-max_length // self.period))
        self.fine = HeadLinear(heads, hidden_dim // heads, self.period)

    def forward(self, x: Tensor, longest: int, past: int) -> Features:
        return Features(self.hidden(x).relu())

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        coarse, fine = self.coarse(features.queries), self.fine(features.queries)
        return leading((coarse[..., None] * fine[..., None, :]).flatten(3), 3, past + time)


class HeadLinear(nn.Module):
    """A separate linear map for each head, from (batch, time, heads · inputs)."""

    def __init__(self, heads: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = random_weight(heads, outputs, inputs, std=inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(heads, outputs))

    def forward(self, x: Tensor, outputs: int | None = None) -> Tensor:
        """(batch, heads, time, outputs): all the outputs, or only the first few."""
        count = self.bias.shape[1] if outputs is None else outputs
        weight, bias = leading(self.weight, 1, count), leading(self.bias, 1, count)
        product = split_heads(x, len(weight)) @ weight.mT
        return product + bias[:, None].to(product.dtype)
