"""Sum the probabilities of all paths through transducer lattices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

# The log of zero. It is finite because logsumexp has no gradient over minus infinity alone.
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
        # Cells with equal frame + tokens depend only on earlier such diagonals.
        diagonals = self._arrivals(moves, scores).unbind()
        nowhere = torch.full_like(diagonals[0][0], IMPOSSIBLE)  # (batch, tokens + 1)
        alpha = nowhere.clone()
        alpha[:, 0] = 0
        alphas, shifted = [alpha], []
        for arrivals in diagonals[1:]:
            shifted.append(torch.cat([nowhere[:, :1], alphas[-1][:, :-1]], 1))
            sources = [
                (shifted if tokens else alphas)[-frames - tokens]
                if frames + tokens <= len(alphas)
                else nowhere
                for frames, tokens in moves
            ]
            alphas.append((torch.stack(sources) + arrivals).logsumexp(0))
        utterances = torch.arange(len(alpha), device=alpha.device)
        ends = self.frame_counts + self.token_counts
        return torch.stack(alphas)[ends, utterances, self.token_counts]

    def _arrivals(self, moves: Sequence[Move], scores: Tensor) -> Tensor:
        """Scores by where each move lands: (diagonal, move, utterance, tokens)."""
        utterance, frame, emitted = (index[:, None] for index in self.cells)
        frames, tokens = torch.tensor(moves, device=scores.device).unbind(1)
        frame, emitted = frame + frames, emitted + tokens  # (cells, moves)
        inside = (emitted <= self.token_counts[utterance]) & (
            frame + tokens <= self.frame_counts[utterance]  # a token lands on a real frame
        )
        cell, move = inside.nonzero(as_tuple=True)
        diagonals = int((self.frame_counts + self.token_counts).max()) + 1
        shape = diagonals, len(moves), len(self.frame_counts), int(self.token_counts.max()) + 1
        where = (frame + emitted)[cell, move], move, utterance[cell, 0], emitted[cell, move]
        return scores.new_full(shape, IMPOSSIBLE).index_put_(where, scores[cell, move])
