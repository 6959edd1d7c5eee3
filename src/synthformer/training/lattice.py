"""Sum the probabilities of all paths through transducer lattices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

# The log of zero. It is finite, so that the difference of two is a number.
IMPOSSIBLE = -1e30

Move = tuple[int, int]  # frames and tokens (0 or 1) that one emission advances by


@dataclass(frozen=True)
class Lattices:
    """A batch of grids, each of frames × (tokens + 1) cells, listed with no padding."""

    frame_counts: Tensor  # (batch,)
    token_counts: Tensor

    @cached_property
    def cells(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's utterance, its frame, and the number of tokens emitted before it."""
        sizes = self.frame_counts * (self.token_counts + 1)
        utterance = torch.repeat_interleave(sizes)
        index = torch.arange(len(utterance), device=sizes.device)
        index -= (sizes.cumsum(0) - sizes)[utterance]
        width = self.token_counts[utterance] + 1
        return utterance, index // width, index % width

    def log_likelihoods(self, moves: Sequence[Move], scores: Tensor) -> Tensor:
        """(cells, moves) log probabilities to each utterance's log-sum over its paths.

        A path starts at the first cell, and leaves the last frame by a blank after the last token.
        """
        utterance, frame, emitted = self.cells
        frames, tokens = torch.tensor(moves, device=scores.device).unbind(1)
        lands_outside = frames >= (self.frame_counts[utterance] - frame)[:, None]
        scores = scores.masked_fill(lands_outside & tokens.bool(), IMPOSSIBLE)

        # Cells of equal frame + tokens form a diagonal, and every move leads to a later one.
        ends = self.frame_counts + self.token_counts
        batch, width = len(ends), int(self.token_counts.max()) + 2  # room for a token too many
        diagonals = int(ends.max()) + 1 + max(map(sum, moves))
        first_places = torch.arange(batch, device=scores.device) * width
        by_diagonal = scores.new_full((diagonals, len(moves), batch * width), IMPOSSIBLE)
        by_diagonal[frame + emitted, :, first_places[utterance] + emitted] = scores
        exits = scores.new_full((diagonals, batch * width), IMPOSSIBLE)
        exits[ends, first_places + self.token_counts] = 0
        strides = (frames + tokens) * batch * width + tokens
        return _PathSums.apply(by_diagonal, exits, strides, int(ends.max()))[first_places]


class _PathSums(torch.autograd.Function):
    """For each place of the first diagonal, the log-sum over its paths to an exit.

    `scores` is (diagonals, moves, places) and `exits` (diagonals, places). Move m leads
    `strides[m]` further in the flattened `exits`. Only the first `count` diagonals have moves.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, exits: Tensor, strides: Tensor, count: int) -> Tensor:
        places = exits.shape[1]
        landings = (strides[:, None] + torch.arange(places, device=strides.device)).flatten()
        sums, by_move = exits.clone(), scores.clone()
        for diagonal in reversed(range(count)):
            onward = sums.view(-1)[diagonal * places :].index_select(0, landings)
            terms = by_move[diagonal].add_(onward.view(-1, places))
            sums[diagonal].clamp_(min=terms.logsumexp(0))
        ctx.save_for_backward(by_move.sub_(sums[:, None]).exp_(), landings)
        ctx.count = count
        return sums[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """The gradient flows along the paths, and each cell shares it out among its moves."""
        shares, landings = ctx.saved_tensors
        diagonals, _, places = shares.shape
        arriving, by_move = grad.new_zeros(diagonals, places), torch.zeros_like(shares)
        arriving[0] = grad
        for diagonal in range(ctx.count):
            leaving = torch.mul(shares[diagonal], arriving[diagonal], out=by_move[diagonal])
            arriving.view(-1)[diagonal * places :].index_add_(0, landings, leaving.view(-1))
        return by_move, None, None, None
