"""The Local Dense Synthesizer (Xu et al., 2020): logits indexed by offset, in linear time."""

import torch
from torch import Tensor
from torch.nn import functional as F

from synthformer.nn import kernels
from synthformer.nn.eager import is_eager_cpu
from synthformer.nn.layout import Layout
from synthformer.nn.linear import Linear
from synthformer.nn.mixers.band import band_product, band_to_matrix
from synthformer.nn.mixers.mixer import Mixer, causal_mask, weigh
from synthformer.nn.mixers.scorer import Features, Scorer, split_heads
from synthformer.nn.mixers.softmax import masked_softmax
from synthformer.nn.state import StreamState, with_context

PIECE = 2048  # frames


class LocalScorer(Scorer):
    """S[i, i + w − before] = (W₂ relu(W₁ xᵢ))[w]. The summary's slot follows, then the pools'."""

    def __init__(
        self,
        dim: int,
        heads: int,
        window: int,
        hidden_dim: int,
        causal: bool,
        summary: bool = False,
        pools: int = 0,
    ) -> None:
        super().__init__()
        self.heads = heads
        self.window = window
        self.summary = summary
        self.pools = pools
        self.before = window - 1 if causal else (window - 1) // 2
        self.after = window - 1 - self.before
        self.hidden = Linear(dim, hidden_dim)
        self.slots = Linear(hidden_dim, heads * (window + summary + pools))
        self.pooling = Linear(hidden_dim, heads * pools) if pools else None

    def predict(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """(batch, time, heads, slots) logits, and the frames' (batch, time, heads · pools)."""
        hidden = F.relu(self.hidden(x), inplace=not torch.is_grad_enabled())
        pooling = None if self.pooling is None else self.pooling(hidden)
        return self.slots(hidden).unflatten(2, (self.heads, -1)), pooling

    def forward(self, x: Tensor, longest: int, past: int) -> Features:
        return Features(self.predict(x)[0])

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        assert features.queries is not None
        return band_to_matrix(features.queries, self.before, past)


class LocalMixer(Mixer):
    """Mixes within the band alone, and with slots that stand for the wider context.

    The summary is the mean of the visible values. A pool is a mean with predicted weights.
    """

    def __init__(self, dim: int, heads: int, scorer: LocalScorer, causal: bool = False) -> None:
        super().__init__(dim, heads, {"local": scorer}, causal)

    @property
    def scorer(self) -> LocalScorer:
        return self.scorers["local"]  # type: ignore[return-value]

    def _transform(self, x: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        """On the CPU a long input goes in pieces, whose intermediate results stay in the cache."""
        scorer, transform = self.scorer, super()._transform
        size = max(PIECE, scorer.window)
        sees_further = state is not None or scorer.summary or scorer.pools
        if sees_further or not is_eager_cpu(x) or x.shape[1] <= size:
            return transform(x, layout, state)
        # Split, not sliced: each slice's gradient would be as large as the whole.
        parts, nothing = x.split(size, dim=1), x.new_empty(len(x), 0, self.dim)
        outputs = []
        for index, own in enumerate(parts):
            earlier = parts[index - 1][:, size - scorer.before :] if index else nothing
            later = parts[index + 1][:, : scorer.after] if own is not parts[-1] else nothing
            piece, start = torch.cat([earlier, own, later], 1), index * size - earlier.shape[1]
            output = transform(piece, layout.between(start, start + piece.shape[1]), None)
            outputs.append(output.narrow(1, earlier.shape[1], own.shape[1]))
        return torch.cat(outputs, dim=1)

    def _mix(self, x: Tensor, values: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        logits, pooling = self.scorer.predict(x)
        mixed, wider = self._mix_band(logits, values, layout, state)
        if self.scorer.summary:
            summary = self._summary(values, layout, state).unflatten(2, mixed.shape[2:])
            mixed = mixed + wider[..., :1] * summary
        mixed = mixed.flatten(2)
        if pooling is not None:
            mixed = mixed + self._pooled(wider[..., -self.scorer.pools :], pooling, values, layout)
        return mixed

    def _mix_band(
        self, logits: Tensor, values: Tensor, layout: Layout, state: StreamState | None
    ) -> tuple[Tensor, Tensor]:
        """The window's weighted sum by head, and the weights of the slots after the window."""
        window, by_head = self.scorer.window, (self.heads, self.dim // self.heads)
        if state is None and kernels.wanted(logits, values):
            from synthformer.nn.kernels.local import mix_band

            return mix_band(
                logits, values.unflatten(2, by_head), layout, window, self.scorer.before
            )
        weights = self._band_weights(logits, layout, state)
        context = self._with_context("values", values, 0, state).unflatten(2, by_head)
        return band_product(weights[..., :window], context), weights[..., window:]

    def _band_weights(self, logits: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        labels, window = layout.labels(logits), self.scorer.window
        context = self._with_context("labels", labels[..., None], -1, state).squeeze(2)
        frames = torch.arange(logits.shape[1], device=logits.device)[:, None]
        neighbours = context[:, frames + torch.arange(window, device=logits.device)]
        visible = F.pad(neighbours == labels[..., None], (0, logits.shape[3] - window), value=True)
        return masked_softmax(logits, visible[:, :, None])

    def _with_context(self, name: str, x: Tensor, fill: int, state: StreamState | None) -> Tensor:
        return with_context(x, (self.scorer.before, self.scorer.after), state, (self, name), fill)

    def _summary(self, values: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        # A last channel of ones counts the frames. Long sums need more than 16 bits.
        wide = values.to(torch.promote_types(values.dtype, torch.float32))
        means = []
        groups = layout.to_groups(F.pad(wide, (0, 1), value=1.0))
        for group, mask in zip(groups, layout.group_masks, strict=True):
            real = Layout(mask).clear(group)
            sums = real.cumsum(1) if self.causal else real.sum(1, keepdim=True)
            if state is not None:
                earlier = state.get(self, "sums")
                sums = sums if earlier is None else sums + earlier
                state.put(self, "sums", sums[:, -1:])
            mean = (sums[..., :-1] / sums[..., -1:].clamp(min=1)).to(values.dtype)
            means.append(mean.expand(-1, group.shape[1], -1))
        return layout.from_groups(means)

    def _pool_weights(self, pooling: Tensor, mask: Tensor | None) -> Tensor:
        """(batch, heads, pools, time): each frame's share in each pool."""
        visible = None if mask is None else mask[:, None, None]
        return masked_softmax(split_heads(pooling, self.heads).mT, visible)

    def _pooled(self, weights: Tensor, pooling: Tensor, values: Tensor, layout: Layout) -> Tensor:
        groups = zip(
            *map(layout.to_groups, (weights, pooling, values)), layout.group_masks, strict=True
        )
        return layout.from_groups(
            [
                weigh(own.transpose(1, 2), weigh(self._pool_weights(logits, mask), group))
                for own, logits, group, mask in groups
            ]
        )

    def _matrices(self, x: Tensor, layout: Layout) -> Tensor:
        logits, pooling = self.scorer.predict(x)
        weights, window = self._band_weights(logits, layout, None), self.scorer.window
        matrices = band_to_matrix(weights[..., :window], self.scorer.before)
        wider = weights[..., window:].transpose(1, 2)
        if self.scorer.summary:
            seen = layout.labels(x)[:, None, None] >= 0
            if self.causal:
                seen = seen & causal_mask(x.shape[1], 0, x.device)
            matrices = matrices + wider[..., :1] * seen / seen.sum(3, keepdim=True).clamp(min=1)
        if pooling is not None:
            shares = self._pool_weights(pooling, layout.mask)
            matrices = matrices + wider[..., -self.scorer.pools :] @ shares
        return matrices
