"""The Local Dense Synthesizer (Xu et al., 2020): logits indexed by offset, in linear time."""

import torch
from torch import Tensor
from torch.nn import functional as F

from synthformer.nn.layout import Layout
from synthformer.nn.linear import Linear
from synthformer.nn.mixers.band import band_product, band_to_matrix
from synthformer.nn.mixers.mixer import Mixer, causal_mask
from synthformer.nn.mixers.scorer import Features, Scorer
from synthformer.nn.mixers.softmax import masked_softmax
from synthformer.nn.state import StreamState, with_context


class LocalScorer(Scorer):
    """S[i, i + w − before] = (W₂ relu(W₁ xᵢ))[w]. With `summary`, one more logit follows."""

    def __init__(
        self, dim: int, heads: int, window: int, hidden_dim: int, summary: bool, causal: bool
    ) -> None:
        super().__init__()
        self.heads = heads
        self.window = window
        self.summary = summary
        self.before = window - 1 if causal else (window - 1) // 2
        self.after = window - 1 - self.before
        self.hidden = Linear(dim, hidden_dim)
        self.slots = Linear(hidden_dim, heads * (window + summary))

    def band(self, x: Tensor) -> Tensor:
        """(batch, time, heads, window + summary) logits."""
        return self.slots(self.hidden(x).relu()).unflatten(2, (self.heads, -1))

    def forward(self, x: Tensor, longest: int, past: int) -> Features:
        return Features(self.band(x))

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        assert features.queries is not None
        return band_to_matrix(features.queries, self.before, past)


class LocalMixer(Mixer):
    """Mixes within the band alone. The summary slot's value is the mean of the visible values."""

    def __init__(self, dim: int, heads: int, scorer: LocalScorer, causal: bool = False) -> None:
        super().__init__(dim, heads, {"local": scorer}, causal)

    @property
    def scorer(self) -> LocalScorer:
        return self.scorers["local"]  # type: ignore[return-value]

    def _mix(self, x: Tensor, values: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        window, by_head = self.scorer.window, (self.heads, self.dim // self.heads)
        weights = self._band_weights(x, layout, state)
        context = self._with_context("values", values, 0, state)
        mixed = band_product(weights[..., :window], context.unflatten(2, by_head))
        if self.scorer.summary:
            summary = self._summary(values, layout, state).unflatten(2, by_head)
            mixed = mixed + weights[..., window:] * summary
        return mixed.flatten(2)

    def _band_weights(self, x: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        labels = layout.labels(x)
        context = self._with_context("labels", labels[..., None], -1, state).squeeze(2)
        frames = torch.arange(x.shape[1], device=x.device)[:, None]
        neighbours = context[:, frames + torch.arange(self.scorer.window, device=x.device)]
        visible = neighbours == labels[..., None]
        if self.scorer.summary:
            visible = F.pad(visible, (0, 1), value=True)
        return masked_softmax(self.scorer.band(x), visible[:, :, None])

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

    def _matrices(self, x: Tensor, layout: Layout) -> Tensor:
        window = self.scorer.window
        weights = self._band_weights(x, layout, None)
        matrices = band_to_matrix(weights[..., :window], self.scorer.before)
        if not self.scorer.summary:
            return matrices
        seen = layout.labels(x)[:, None, None] >= 0
        if self.causal:
            seen = seen & causal_mask(x.shape[1], 0, x.device)
        shares = seen / seen.sum(3, keepdim=True).clamp(min=1)
        return matrices + weights[..., window:].transpose(1, 2) * shares
