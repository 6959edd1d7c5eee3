"""The mixer interface, and mixing by full matrices of logits."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from synthformer.nn.checks import check_divisible, check_length
from synthformer.nn.layout import Layout
from synthformer.nn.linear import Linear
from synthformer.nn.mixers.scorer import Features, Scorer, join_heads, split_heads
from synthformer.nn.mixers.softmax import masked_softmax
from synthformer.nn.state import StreamState


class Mixer(nn.Module):
    """y = output(softmax(S) · values(x)), a head at a time. The scorers supply S.

    Several scorers make a mixture: each head learns a convex sum of their logits.
    """

    def __init__(
        self, dim: int, heads: int, scorers: Mapping[str, Scorer], causal: bool = False
    ) -> None:
        super().__init__()
        check_divisible(heads, dim=dim)
        self.dim = dim
        self.heads = heads
        self.causal = causal
        limits = [scorer.max_length for scorer in scorers.values() if scorer.max_length]
        self.max_length = min(limits, default=None)
        self.scorers = nn.ModuleDict(scorers)
        self.mixture = nn.Parameter(torch.zeros(len(scorers), heads)) if len(scorers) > 1 else None
        self.values = Linear(dim, dim)
        self.output = Linear(dim, dim)

    def forward(
        self, x: Tensor, mask: Layout | Tensor | None = None, state: StreamState | None = None
    ) -> Tensor:
        layout = Layout.of(x, mask, self.dim)
        layout.check_stream(state, self.causal)
        x = layout.clear(x)
        return layout.clear(self.output(self._mix(x, self.values(x), layout, state)))

    def _mix(self, x: Tensor, values: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        past = 0 if state is None else state.length(self, "values")
        weights = self._group_weights(x, layout, past, state)
        groups = layout.to_groups(values if state is None else state.extend(self, "values", values))
        return layout.from_groups(
            [
                join_heads(matrix @ split_heads(group, self.heads))
                for matrix, group in zip(weights, groups, strict=True)
            ]
        )

    def _group_weights(
        self, x: Tensor, layout: Layout, past: int, state: StreamState | None
    ) -> Iterator[Tensor]:
        if self.max_length is not None:
            check_length("x", past + layout.longest(x), "max_length", self.max_length)
        features = [self._features(s, x, layout, past, state) for s in self.scorers.values()]
        for index, (group, mask) in enumerate(
            zip(layout.to_groups(x[..., :1]), layout.group_masks, strict=True)
        ):
            time = group.shape[1]
            parts = [
                s.logits(f[index], time, past)
                for s, f in zip(self.scorers.values(), features, strict=True)
            ]
            visible = None if mask is None else mask[:, None, None]
            if self.causal:
                earlier = torch.ones(time, past + time, dtype=torch.bool, device=x.device).tril(
                    past
                )
                visible = earlier if visible is None else visible & earlier
            yield masked_softmax(parts[0], visible)

    def _features(
        self, scorer: Scorer, x: Tensor, layout: Layout, past: int, state: StreamState | None
    ) -> list[Features]:
        queries, keys, shared = scorer(x, layout.longest(x), past)
        if state is not None and keys is not None:
            keys = state.extend(scorer, "keys", keys)
        absent = [None] * len(layout.group_masks)
        grouped = [absent if part is None else layout.to_groups(part) for part in (queries, keys)]
        return [Features(*pair, shared) for pair in zip(*grouped, strict=True)]
