"""The mixer interface, and mixing by full matrices of logits."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from synthformer.errors import OptionError
from synthformer.nn.checks import check_divisible, check_length
from synthformer.nn.layout import Layout, PackedLayout
from synthformer.nn.linear import Linear
from synthformer.nn.mixers.scorer import Features, Scorer, join_heads, split_heads
from synthformer.nn.mixers.softmax import masked_softmax
from synthformer.nn.sequence import SequenceLayer
from synthformer.nn.state import StreamState


class Group(NamedTuple):
    """Utterances that are mixed together, one a row."""

    features: list[Features]  # of each scorer
    time: int
    past: int  # the frames that a stream has seen already
    mask: Tensor | None  # (batch, past + time)


class Mixer(SequenceLayer):
    """y = output(softmax(S) · values(x)), a head at a time. The scorers supply S.

    Several scorers make a mixture: each head learns a convex sum of their logits.
    """

    def __init__(
        self, dim: int, heads: int, scorers: Mapping[str, Scorer], causal: bool = False
    ) -> None:
        super().__init__(dim, causal)
        check_divisible(heads, dim=dim)
        self.heads = heads
        limits = [scorer.max_length for scorer in scorers.values() if scorer.max_length]
        self.max_length = min(limits, default=None)
        self.scorers = nn.ModuleDict(scorers)
        self.mixture = nn.Parameter(torch.zeros(len(scorers), heads)) if len(scorers) > 1 else None
        self.values = Linear(dim, dim)
        self.output = Linear(dim, dim)

    def _transform(self, x: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        return self.output(self._mix(x, self.values(x), layout, state))

    def weights(self, x: Tensor, mask: Layout | Tensor | None = None) -> Tensor:
        """(batch, heads, time, time): the share of frame j's value in frame i's output."""
        layout = Layout.of(x, mask, self.dim)
        if isinstance(layout, PackedLayout):
            if len(layout.lengths) > 1:
                raise OptionError(
                    "weights needs one utterance a row, and the layout packs several."
                )
            layout = Layout()
        weights = self._matrices(layout.clear(x), layout).expand(len(x), -1, -1, -1)
        return weights if layout.mask is None else weights * layout.mask[:, None, :, None]

    def _matrices(self, x: Tensor, layout: Layout) -> Tensor:
        return self._group_weights(next(self._groups(x, layout, None)))

    def _mix(self, x: Tensor, values: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        groups = list(self._groups(x, layout, state))
        if state is not None:
            values = state.extend(self, "values", values)
        return layout.from_groups(list(map(self._mix_group, groups, layout.to_groups(values))))

    def _mix_group(self, group: Group, values: Tensor) -> Tensor:
        return weigh(self._group_weights(group), values)

    def _groups(self, x: Tensor, layout: Layout, state: StreamState | None) -> Iterator[Group]:
        past = 0 if state is None else state.length(self, "values")
        if self.max_length is not None:
            check_length("x", past + layout.longest(x), "max_length", self.max_length)
        features = [_group_features(s, x, layout, past, state) for s in self.scorers.values()]
        masks = self._key_masks(x, layout, past, state)
        for time, mask, *own in zip(layout.group_widths(x), masks, *features, strict=True):
            yield Group(own, time, past, mask)

    def _group_weights(self, group: Group) -> Tensor:
        pairs = zip(self.scorers.values(), group.features, strict=True)
        parts = [scorer.logits(own, group.time, group.past) for scorer, own in pairs]  # type: ignore[operator]
        if self.mixture is not None:
            shares = self.mixture.softmax(0)[:, :, None, None]
            parts = [shares[index].to(part.dtype) * part for index, part in enumerate(parts)]
        return self._softmax(sum(parts[1:], parts[0]), group.mask)

    def _softmax(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        """In a causal mixer, the last row of `logits` belongs to the frame of its last column."""
        visible = None if mask is None else mask[:, None, None]
        if self.causal:
            rows, columns = logits.shape[-2:]
            earlier = causal_mask(rows, columns - rows, logits.device)
            visible = earlier if visible is None else visible & earlier
        return masked_softmax(logits, visible)

    def _key_masks(
        self, x: Tensor, layout: Layout, past: int, state: StreamState | None
    ) -> list[Tensor | None]:
        if state is None:
            # A causal mask already hides trailing padding, so a batch can share one softmax.
            hidden = self.causal and layout.padding_trails()
            return [None if hidden else mask for mask in layout.group_masks]
        if layout.mask is None and state.get(self, "mask") is None:
            return [None]
        if state.get(self, "mask") is None:
            state.put(self, "mask", x.new_ones(len(x), past, dtype=torch.bool))
        return [state.extend(self, "mask", layout.labels(x) >= 0)]


def _group_features(
    scorer: nn.Module, x: Tensor, layout: Layout, past: int, state: StreamState | None
) -> list[Features]:
    """A scorer's features, computed for all frames at once and then dealt to the groups."""
    queries, keys, shared = scorer(x, layout.longest(x), past)
    if state is not None and keys is not None:
        keys = state.extend(scorer, "keys", keys)
    absent = [None] * len(layout.group_masks)
    grouped = [absent if part is None else layout.to_groups(part) for part in (queries, keys)]
    return [
        Features(own_queries, own_keys, shared)
        for own_queries, own_keys in zip(*grouped, strict=True)
    ]


def causal_mask(time: int, past: int, device: torch.device) -> Tensor:
    columns = torch.arange(past + time, device=device)
    return columns <= columns[past:, None]


def weigh(weights: Tensor, values: Tensor) -> Tensor:
    """([batch,] heads, rows, columns) weights times (batch, columns, heads · width) values."""
    heads = split_heads(values, weights.shape[-3])
    if weights.dim() == 3:  # One product a head serves the whole batch.
        return join_heads(torch.einsum("hij,bhjd->bhid", weights, heads))
    return join_heads(weights @ heads)
