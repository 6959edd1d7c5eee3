"""The attention branch: flash attention with relative positions, over packed utterances.

A program takes a block of one utterance's queries for one head, and walks over its keys with a
running softmax. No logit leaves the chip.
"""

# Triton reads annotations as its own types, so kernels carry only `tl.constexpr`.
# mypy: allow-untyped-defs

from typing import cast

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.backends.cuda.residual import Residual
from synthformer.nn import Mixer, MixingBranch
from synthformer.nn.kernels.tiles import load_row, load_tile, store_tile
from synthformer.nn.layout import PackedLayout
from synthformer.nn.mixers.attention import AttentionScorer, sinusoids

BLOCK = 16  # frames; with heads of 128 channels, larger blocks spill out of the registers
WIDEST_HEAD = 128  # wider tiles would not fit in shared memory
_REACH_STEP = 512  # the table of positions grows by this many frames


class FusedAttention(nn.Module):
    def __init__(self, branch: MixingBranch) -> None:
        super().__init__()
        mixer = cast(Mixer, branch.mixer)
        scorer = cast(AttentionScorer, mixer.scorers["attention"])
        self.residual = Residual(branch.norm, mixer.output)
        self.heads = mixer.heads
        # Queries, keys and values come from one product.
        self.weight = nn.Buffer(torch.cat([scorer.query_key.weight, mixer.values.weight]))
        self.bias = nn.Buffer(torch.cat([scorer.query_key.bias, mixer.values.bias]))
        self.query_biases = nn.Buffer(torch.cat([scorer.content_bias, scorer.position_bias]))
        self.position = scorer.position
        self._table = self._project_positions(_REACH_STEP)

    @staticmethod
    def suits(mixer: Mixer) -> bool:
        is_plain_attention = list(mixer.scorers) == ["attention"] and not mixer.causal
        return is_plain_attention and mixer.dim <= mixer.heads * WIDEST_HEAD

    def forward(self, x: Tensor, layout: PackedLayout, state: None = None) -> Tensor:
        return self.residual(x, lambda normed: self._middle(normed, layout))

    def _middle(self, normed: Tensor, layout: PackedLayout) -> Tensor:
        longest, table = max(layout.lengths), self._table
        if len(table) < 2 * longest - 1:
            table = self._table = self._project_positions(longest + -longest % _REACH_STEP)
        mixed, width = torch.empty_like(normed), normed.shape[1] // self.heads
        _attend[len(layout.lengths), triton.cdiv(longest, BLOCK), self.heads](
            F.linear(normed, self.weight, self.bias), self.query_biases, table, layout.bounds,
            mixed, len(table), HEADS=self.heads, WIDTH=width, SCALE=width**-0.5, BLOCK=BLOCK,
            PADDED_WIDTH=max(triton.next_power_of_2(width), 16),  # the least that tl.dot takes
        )  # fmt: skip
        return mixed

    def _project_positions(self, reach: int) -> Tensor:
        """A row for each offset of a query from a key, falling from reach − 1 to 1 − reach."""
        offsets = torch.arange(reach - 1, -reach, -1, device=self.weight.device)
        return self.position(sinusoids(offsets, self.weight.shape[1]).to(self.weight.dtype))


@triton.jit
def _products(queries, matrix, stride, rows, count, columns, width):
    """Each query times each of these rows, of the `count` that the matrix has."""
    tile = load_tile(matrix, stride, rows, (rows >= 0) & (rows < count), columns, width)
    return tl.dot(queries, tl.trans(tile), input_precision="ieee")


@triton.jit
def _attend(
    projected, query_biases, table, bounds, mixed, offsets,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, PADDED_WIDTH: tl.constexpr,
    SCALE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    start = tl.load(bounds + tl.program_id(0))
    length = (tl.load(bounds + tl.program_id(0) + 1) - start).to(tl.int32)
    first_query, head = tl.program_id(1) * BLOCK, tl.program_id(2)
    if first_query >= length:
        return
    DIM: tl.constexpr = HEADS * WIDTH
    projected += start * 3 * DIM + head * WIDTH
    mixed += start * DIM + head * WIDTH
    table += head * WIDTH
    steps, columns = tl.arange(0, BLOCK), tl.arange(0, PADDED_WIDTH)
    rows = first_query + steps
    queries = load_tile(projected, 3 * DIM, rows, rows < length, columns, WIDTH)
    for_keys = (queries + load_row(query_biases, head, columns, WIDTH)).to(queries.dtype)
    for_table = (queries + load_row(query_biases, HEADS + head, columns, WIDTH)).to(queries.dtype)

    # Query a and key b of two blocks meet at b − a rows from the diagonal's row of the table.
    # The rows before that one are those that the last block of keys had after its own.
    table_rows = offsets // 2 - first_query + steps
    before = _products(for_table, table, DIM, table_rows - BLOCK, offsets, columns, WIDTH)
    is_after = steps[:, None] + steps[None, :] < BLOCK
    rotation = (steps[None, :] - steps[:, None] + BLOCK) % BLOCK

    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    weighted = tl.zeros((BLOCK, PADDED_WIDTH), tl.float32)
    for first_key in range(0, length, BLOCK):
        keys = first_key + steps
        after = _products(for_table, table, DIM, table_rows + first_key, offsets, columns, WIDTH)
        logits = tl.gather(tl.where(is_after, after, before), rotation, 1)
        before = after
        logits += _products(for_keys, projected + DIM, 3 * DIM, keys, length, columns, WIDTH)
        logits = tl.where((keys < length)[None, :], logits * SCALE, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(logits, 1))
        weights, fade = tl.exp(logits - new_peak[:, None]), tl.exp(peak - new_peak)
        peak, total = new_peak, total * fade + tl.sum(weights, 1)
        values = load_tile(projected + 2 * DIM, 3 * DIM, keys, keys < length, columns, WIDTH)
        weighted *= fade[:, None]
        weighted = tl.dot(weights.to(values.dtype), values, weighted, input_precision="ieee")
    store_tile(mixed, DIM, rows, rows < length, columns, WIDTH, weighted / total[:, None])
