"""Dot-product attention with Transformer-XL's relative positions, as in the Conformer."""

import torch
from torch import Tensor, nn

from synthformer.nn.eager import is_eager
from synthformer.nn.linear import Linear
from synthformer.nn.mixers.scorer import Features, Scorer, split_heads


class AttentionScorer(Scorer):
    """S[i, j] = ((qᵢ + u) · kⱼ + (qᵢ + v) · P[i − j]) / √width."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.dim = dim
        self.heads = heads
        self.query_key = Linear(dim, 2 * dim)
        self.position = Linear(dim, dim)
        self.content_bias = nn.Parameter(torch.zeros(heads, dim // heads))
        self.position_bias = nn.Parameter(torch.zeros(heads, dim // heads))

    def forward(self, x: Tensor, longest: int, past: int) -> Features:
        queries, keys = self.query_key(x).chunk(2, dim=2)
        offsets = torch.arange(past + longest - 1, -longest, -1, device=x.device)
        return Features(queries, keys, self.position(sinusoids(offsets, self.dim).to(x.dtype)))

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        queries, keys, table = features
        assert queries is not None and keys is not None and table is not None
        queries = split_heads(queries, self.heads)
        scale = queries.shape[3] ** -0.5
        offsets = past + 2 * time - 1
        table = table.narrow(0, (table.shape[0] - offsets) // 2, offsets)
        by_content = (queries + self.content_bias[:, None].to(queries.dtype)) * scale
        by_position = (queries + self.position_bias[:, None].to(queries.dtype)) * scale
        by_offset = by_position @ split_heads(table[None], self.heads).mT
        return by_content @ split_heads(keys, self.heads).mT + offsets_to_columns(by_offset)


def sinusoids(offsets: Tensor, dim: int) -> Tensor:
    """(offsets, dim): sines and cosines, interleaved, at wavelengths from 2π to 10000 · 2π."""
    rates = 10000.0 ** (torch.arange(0, dim, 2, device=offsets.device) / -dim)
    angles = offsets[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :dim]


def offsets_to_columns(by_offset: Tensor) -> Tensor:
    """Shift row i left by time − 1 − i, so that falling offsets become rising key positions."""
    batch, heads, time, offsets = by_offset.shape
    if is_eager(by_offset):
        strides = (heads * time * offsets, time * offsets, offsets - 1, 1)
        rows = by_offset.contiguous()
        shape = (batch, heads, time, offsets - time + 1)
        return rows.as_strided(shape, strides, rows.storage_offset() + time - 1)
    rows = torch.arange(time, device=by_offset.device)[:, None]
    columns = torch.arange(time - 1, offsets, device=by_offset.device)
    return by_offset.gather(3, (columns - rows).expand(batch, heads, -1, -1))
