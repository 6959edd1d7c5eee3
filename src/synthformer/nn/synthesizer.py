"""The per-position Synthesizer as a layer over separate values, and the token model built on it."""

from typing import Any

import torch
from torch import Tensor, nn

from synthformer.errors import OptionError
from synthformer.nn.checks import check_divisible, check_frames, check_length, check_positive
from synthformer.nn.linear import Linear
from synthformer.nn.mixers.mixer import weigh
from synthformer.nn.mixers.per_position import PerPositionScorer
from synthformer.nn.mixers.scorer import leading, random_weight
from synthformer.nn.mixers.softmax import masked_softmax

NOISE_WIDTH = 2  # dimensions at each end of an embedding


class SynthesizerLayer(nn.Module):
    """Each of up to `max_length` positions has its own network, which weighs up to `max_values`.

    With `rank`, a position predicts that many numbers, and one matrix a head expands them.
    """

    def __init__(
        self,
        max_length: int,
        max_values: int,
        dim: int,
        value_dim: int,
        heads: int,
        rank: int | None = None,
    ) -> None:
        super().__init__()
        check_positive(max_length=max_length, max_values=max_values, rank=rank)
        check_divisible(heads, dim=dim, value_dim=value_dim)
        self.max_length = max_length
        self.max_values = max_values
        self.dim = dim
        self.value_dim = value_dim
        self.heads = heads
        width = value_dim // heads
        self.scorer = PerPositionScorer(dim, heads, max_length, max_values, rank)
        self.value_weight = random_weight(heads, width, width, std=width**-0.5)
        self.output = Linear(value_dim, value_dim)

    def forward(self, x: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
        """(batch, n, dim) and (batch, m, value_dim) to (batch, n, value_dim).

        `mask` is (n, m) or (batch, n, m), True or non-zero where a position sees a value.
        One made for the longest inputs also serves shorter ones.
        """
        check_frames("x", x, self.dim)
        check_frames("values", values, self.value_dim)
        if values.shape[0] != x.shape[0]:
            raise OptionError(f"values has a batch of {len(values)}, and x has {len(x)}.")
        visible = self._visible(x, values.shape[1], mask)
        if visible is not None:
            values = torch.where(visible.any(1)[..., None], values, 0)
        mixed = weigh(self.weights(x, values.shape[1], visible), values)
        by_head = mixed.unflatten(2, self.value_weight.shape[:2])
        return self.output(torch.einsum("bnhf,hgf->bnhg", by_head, self.value_weight).flatten(2))

    def weights(self, x: Tensor, value_count: int, mask: Tensor | None = None) -> Tensor:
        """(batch, heads, n, value_count). A position that sees nothing has a row of zeros."""
        visible = self._visible(x, value_count, mask)
        if visible is None:
            return masked_softmax(self.scorer.rows(x, value_count), None)
        sighted = visible.any(2, keepdim=True)
        logits = self.scorer.rows(torch.where(sighted, x, 0), value_count)
        return masked_softmax(logits, visible[:, None]) * sighted[:, None]

    def _visible(self, x: Tensor, value_count: int, mask: Tensor | None) -> Tensor | None:
        """The mask as (batch or 1, n, m) booleans, once the sizes are known to fit."""
        check_length("x", x.shape[1], "max_length", self.max_length)
        check_length("values", value_count, "max_values", self.max_values)
        if mask is None:
            return None
        batch, length = x.shape[:2]
        sizes = (length, value_count), (self.max_length, self.max_values)
        # Comparing sizes would pin an exported length.
        if not torch.compiler.is_compiling() and (
            mask.dim() not in (2, 3)
            or mask.shape[-2:] not in sizes
            or (mask.dim() == 3 and mask.shape[0] not in (batch, 1))
        ):
            raise OptionError(
                f"mask has shape {tuple(mask.shape)}; "
                f"expected ({length}, {value_count}) or ({batch}, {length}, {value_count})."
            )
        visible = mask.bool() if mask.dim() == 3 else mask.bool()[None]
        return leading(leading(visible, 1, length), 2, value_count)


class Synthesizer(nn.Module):
    """Token ids to hidden states: an embedding, then x += layer(LayerNorm(x)) for each layer.

    With `noise`, the first two and last two dimensions of each embedding are drawn from U(0, 1)
    in training, and are ½ in `eval()`.
    """

    mask: Tensor | None

    def __init__(
        self,
        max_length: int,
        dim: int,
        heads: int,
        tokens: int,
        layers: int,
        mask: Tensor | None = None,
        rank: int | None = None,
        *,
        noise: bool = True,
    ) -> None:
        super().__init__()
        check_positive(dim=dim, tokens=tokens, layers=layers)
        if noise and dim <= 2 * NOISE_WIDTH:
            raise OptionError(f"dim={dim} would be all noise: widen it, or pass noise=False.")
        if mask is not None and (mask.dim() > 3 or mask.shape[-2:] != (max_length, max_length)):
            raise OptionError(
                f"mask has shape {tuple(mask.shape)}; expected ({max_length}, {max_length})."
            )
        self.max_length = max_length
        self.noise = noise
        self.embedding = nn.Embedding(tokens, dim)
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(layers))
        self.layers = nn.ModuleList(
            SynthesizerLayer(max_length, max_length, dim, dim, heads, rank) for _ in range(layers)
        )
        self.register_buffer("mask", None if mask is None else mask != 0)
        self.register_load_state_dict_pre_hook(_adopt_saved_mask)

    def forward(self, token_ids: Tensor) -> Tensor:
        if token_ids.dim() != 2 or token_ids.is_floating_point():
            raise OptionError(
                f"token_ids is {token_ids.dtype} of shape {tuple(token_ids.shape)}; "
                "expected integers of shape (batch, time)."
            )
        check_length("token_ids", token_ids.shape[1], "max_length", self.max_length)
        x = self.embedding(token_ids)
        if self.noise:
            ends = x.new_full((*x.shape[:2], 2 * NOISE_WIDTH), 0.5)
            first, last = (torch.rand_like(ends) if self.training else ends).chunk(2, dim=2)
            x = torch.cat([first, x[..., NOISE_WIDTH:-NOISE_WIDTH], last], dim=2)
        for norm, layer in zip(self.norms, self.layers, strict=True):
            normed = norm(x)
            x = x + layer(normed, normed, self.mask)
        return x


def _adopt_saved_mask(model: Synthesizer, weights: dict[str, Any], prefix: str, *_: Any) -> None:
    """Make room for a saved mask in a model that was built without one."""
    if model.mask is None and (saved := weights.get(f"{prefix}mask")) is not None:
        model.mask = torch.empty_like(saved, device=model.embedding.weight.device)
