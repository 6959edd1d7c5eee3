"""Dot-product attention with Transformer-XL's relative positions, as in the Conformer."""

from typing import cast

import torch
from torch import Tensor, nn

from synthformer.nn.eager import is_eager, is_eager_cpu
from synthformer.nn.linear import Linear
from synthformer.nn.mixers.mixer import Group, Mixer
from synthformer.nn.mixers.scorer import Features, Scorer, join_heads, split_heads

BLOCK_LOGITS = 2**20  # so that they stay in the CPU's cache
FEWEST_BLOCK_ROWS = 64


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
        return relative_logits(*self.operands(features, time, past))

    def operands(self, features: Features, time: int, past: int) -> list[Tensor]:
        """The arguments of `relative_logits`."""
        queries, keys, table = features
        assert queries is not None and keys is not None and table is not None
        queries = split_heads(queries, self.heads)
        scale = queries.shape[3] ** -0.5
        # The table was made for the batch's longest utterance, which reaches further both ways.
        offsets = past + 2 * time - 1
        table = table.narrow(0, (table.shape[0] - offsets) // 2, offsets)
        return [
            (queries + self.content_bias[:, None].to(queries.dtype)) * scale,
            (queries + self.position_bias[:, None].to(queries.dtype)) * scale,
            split_heads(keys, self.heads),
            split_heads(table[None], self.heads)[0],
        ]


class AttentionMixer(Mixer):
    """On the CPU, mixes a block of rows at a time, with only the keys and offsets that it sees."""

    def __init__(self, dim: int, heads: int, scorer: AttentionScorer, causal: bool = False) -> None:
        super().__init__(dim, heads, {"attention": scorer}, causal)

    def _mix_group(self, group: Group, values: Tensor) -> Tensor:
        if is_eager_cpu(values):
            logits = len(values) * self.heads * group.time * (group.past + group.time)
            blocks = min(-(-logits // BLOCK_LOGITS), group.time // FEWEST_BLOCK_ROWS)
            if blocks > 1:
                return self._mix_in_blocks(group, values, blocks)
        return super()._mix_group(group, values)

    def _mix_in_blocks(self, group: Group, values: Tensor, blocks: int) -> Tensor:
        (features,), time, past, mask = group
        scorer = cast(AttentionScorer, self.scorers["attention"])
        by_content, by_position, keys, table = scorer.operands(features, time, past)
        keys, values = keys.contiguous(), split_heads(values, self.heads).contiguous()
        mixed, end = [], 0
        # Chunks, not slices: each slice's gradient would be as large as the whole.
        for queries in zip(by_content.chunk(blocks, 2), by_position.chunk(blocks, 2), strict=True):
            rows = queries[0].shape[2]
            end += rows
            seen = past + (end if self.causal else time)
            offsets = table.narrow(1, time - end, rows + seen - 1)
            block = relative_logits(*queries, keys[:, :, :seen], offsets)
            weights = self._softmax(block, None if mask is None else mask[:, :seen])
            mixed.append(weights @ values[:, :, :seen])
        return join_heads(torch.cat(mixed, dim=2))


def relative_logits(by_content: Tensor, by_position: Tensor, keys: Tensor, table: Tensor) -> Tensor:
    """`table` is (heads, falling offsets, width), and the others (batch, heads, frames, width)."""
    by_offset = torch.einsum("bhid,hod->bhio", by_position, table)
    return by_content @ keys.mT + offsets_to_columns(by_offset)


def sinusoids(offsets: Tensor, dim: int) -> Tensor:
    """(offsets, dim): sines and cosines, interleaved, at wavelengths from 2π to 10000 · 2π."""
    rates = 10000.0 ** (torch.arange(0, dim, 2, device=offsets.device) / -dim)
    angles = offsets[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :dim]


def offsets_to_columns(by_offset: Tensor) -> Tensor:
    """Shift row i left by time − 1 − i, so that falling offsets become rising key positions."""
    batch, heads, time, offsets = by_offset.shape
    if is_eager(by_offset):
        rows = by_offset if by_offset.stride(3) == 1 else by_offset.contiguous()
        strides = (*rows.stride()[:2], rows.stride(2) - 1, 1)
        shape = (batch, heads, time, offsets - time + 1)
        return rows.as_strided(shape, strides, rows.storage_offset() + time - 1)
    rows = torch.arange(time, device=by_offset.device)[:, None]
    columns = torch.arange(time - 1, offsets, device=by_offset.device)
    return by_offset.gather(3, (columns - rows).expand(batch, heads, -1, -1))
