"""The attention branch as one kernel: int8 projections around int16 attention."""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from synthformer.backends.cpu.attention_mixing import Positions, attend, pack_positions
from synthformer.backends.cpu.compiling import kernel
from synthformer.backends.cpu.linear import Int8Linear, as_rows
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.norm import Norm, normalised_rows
from synthformer.backends.cpu.product import Weights, add_product, multiply
from synthformer.backends.cpu.rows import quantised_rows
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.nn import Layout, Mixer, MixingBranch
from synthformer.nn.mixers.attention import AttentionScorer, sinusoids

# The table of positions grows in steps of this many frames.
_REACH_STEP = 128


class FusedAttention(nn.Module):
    def __init__(self, branch: MixingBranch) -> None:
        super().__init__()
        mixer = cast(Mixer, branch.mixer)
        self.scorer = cast(AttentionScorer, mixer.scorers["attention"])
        leaves = self.scorer.query_key, mixer.values, mixer.output
        content, position = self.scorer.content_bias, self.scorer.position_bias
        biases = torch.stack([content, position, torch.zeros_like(content)]).flatten(1)
        self.parts = (
            Norm.of(branch.norm),
            *(cast(Int8Linear, leaf).weights for leaf in leaves),
            biases.detach().numpy(),
        )
        self._positions: Positions | None = None

    @staticmethod
    def suits(mixer: Mixer) -> bool:
        has_even_heads = mixer.dim // mixer.heads % 2 == 0  # int16 operands go in pairs
        return list(mixer.scorers) == ["attention"] and not mixer.causal and has_even_heads

    def forward(self, x: Tensor, layout: Layout, state: None = None) -> Tensor:
        positions = self._positions_for(max(layout.lengths))
        _attention(as_rows(x), np.array(layout.lengths), positions, *self.parts, this_thread.desk)
        return x

    def _positions_for(self, length: int) -> Positions:
        # Threads may race to grow the table. An offset's entry is the same in all of them.
        positions = self._positions
        if positions is None or positions.reach < length:
            reach = length + -length % _REACH_STEP
            table = self.scorer.position(
                sinusoids(torch.arange(reach, -reach, -1), self.scorer.dim)
            )
            self._positions = positions = pack_positions(table, self.scorer.heads)
        return positions


@kernel
def _attention(
    x: Floats,
    lengths: NDArray[np.int64],
    positions: Positions,
    norm: Norm,
    query_key: Weights,
    values: Weights,
    output: Weights,
    biases: Floats,
    desk: Desk,
) -> None:
    normalised = normalised_rows(x, norm)
    queries_and_keys = multiply(normalised, query_key, desk)
    projected_values = multiply(normalised, values, desk)
    mixed = np.empty(x.shape, np.float32)
    start = 0
    for length in lengths:
        own = mixed[start : start + length]
        attend(queries_and_keys, projected_values, start, biases, positions, own)
        start += length
    add_product(x, multiply(quantised_rows(mixed), output, desk), np.float32(1))
