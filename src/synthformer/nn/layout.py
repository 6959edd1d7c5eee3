"""Where each utterance lies in a batch: in padded rows, or packed end to end."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from synthformer.errors import OptionError
from synthformer.nn.checks import check_frames
from synthformer.nn.eager import is_eager_cpu
from synthformer.nn.state import StreamState

# One more group costs about as much, in calls, as this many padded logits a head.
GROUP_COST_ON_CPU, GROUP_COST_ON_GPU = 10_000, 1_000_000

T = TypeVar("T")


class _Cached(Generic[T]):
    """`functools.cached_property` without the lock it has in 3.11, which stops `torch.compile`."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = f"_cached_{compute.__name__}"

    def __get__(self, layout: Any, owner: type | None = None) -> T:
        if not hasattr(layout, self._name):
            setattr(layout, self._name, self._compute(layout))
        return getattr(layout, self._name)


class Layout:
    """Build one with `padded` or `packed`, and share it between layers: it caches its indices."""

    def __init__(self, mask: Tensor | None = None) -> None:
        self.mask = mask  # (batch, time), True on real frames; None if all are real

    @staticmethod
    def padded(mask: Tensor | None) -> "Layout":
        """One utterance a row. `mask` is (batch, time), True or non-zero on real frames."""
        if mask is not None and mask.dim() != 2:
            raise OptionError(f"mask has shape {tuple(mask.shape)}; expected (batch, time).")
        return Layout(None if mask is None else mask.bool())

    @staticmethod
    def packed(lengths: Iterable[int], device: torch.device | str | None = None) -> "Layout":
        """Utterances end to end, in a tensor of shape (1, sum(lengths), channels)."""
        return PackedLayout(tuple(int(length) for length in lengths), device)

    @staticmethod
    def of(x: Tensor, layout: "Layout | Tensor | None", dim: int) -> "Layout":
        """A layer's `layout` argument, which may be a plain mask or None, checked against `x`."""
        check_frames("x", x, dim)
        layout = layout if isinstance(layout, Layout) else Layout.padded(layout)
        layout.check(x)
        return layout

    @property
    def lengths(self) -> tuple[int, ...]:
        if self.mask is None:
            raise OptionError("A layout without a mask has no lengths.")
        return tuple(self.mask.sum(1).tolist())

    def check(self, x: Tensor) -> None:
        if self.mask is not None and self.mask.shape != x.shape[:2]:
            raise OptionError(
                f"mask has shape {tuple(self.mask.shape)}; expected {tuple(x.shape[:2])}, as x."
            )

    def check_stream(self, state: StreamState | None, causal: bool) -> None:
        if state is not None and not causal:
            raise OptionError("state needs a layer that was built with causal=True.")

    def clear(self, x: Tensor) -> Tensor:
        """Zero the padding, whatever it holds."""
        return x if self.mask is None else torch.where(self.mask[..., None], x, 0)

    def between(self, start: int, stop: int) -> "Layout":
        """The layout of `x[:, start:stop]`."""
        return Layout(None if self.mask is None else self.mask[:, start:stop])

    def longest(self, x: Tensor) -> int:
        return x.shape[1]

    def labels(self, x: Tensor) -> Tensor:
        """(batch, time): equal within an utterance, unequal between two in a row, −1 on padding."""
        if self.mask is None:
            return x.new_zeros(x.shape[:2], dtype=torch.long)
        return self.mask.long() - 1

    def padding_trails(self) -> bool:
        """Whether no real frame follows padding, if that is known without waiting for a device."""
        if self.mask is None:
            return True
        return is_eager_cpu(self.mask) and not (self.mask[:, 1:] > self.mask[:, :-1]).any()

    def group_widths(self, x: Tensor) -> list[int]:
        return [x.shape[1]]

    @property
    def group_masks(self) -> list[Tensor | None]:
        return [self.mask]

    def to_groups(self, x: Tensor) -> list[Tensor]:
        """Batches with one utterance a row, padded as `group_masks` says."""
        return [x]

    def from_groups(self, groups: Sequence[Tensor]) -> Tensor:
        return groups[0]

    def spread(self, x: Tensor, gap: int) -> Tensor:
        """`x` with at least `gap` frames of zeros between utterances that share a row."""
        return self.clear(x)

    def unspread(self, x: Tensor, gap: int) -> Tensor:
        return x


class PackedLayout(Layout):
    def __init__(self, lengths: tuple[int, ...], device: torch.device | str | None) -> None:
        super().__init__()
        if not lengths or min(lengths) < 0:
            raise OptionError(f"lengths={lengths} must hold one or more counts of frames.")
        self._lengths = lengths
        self._total = sum(lengths)
        self._device = device

    @property
    def lengths(self) -> tuple[int, ...]:
        return self._lengths

    def check(self, x: Tensor) -> None:
        if x.shape[:2] != (1, self._total):
            raise OptionError(
                f"x has shape {tuple(x.shape)}; its layout needs (1, {self._total}, channels)."
            )

    def check_stream(self, state: StreamState | None, causal: bool) -> None:
        if state is not None:
            raise OptionError("state needs one stream a row, and the layout is packed.")

    def between(self, start: int, stop: int) -> Layout:
        lengths = self.bounds.clamp(start, stop).diff()
        return Layout.packed(lengths[lengths > 0].tolist(), self._device)

    def longest(self, x: Tensor) -> int:
        return max(self.lengths)

    def labels(self, x: Tensor) -> Tensor:
        return self.owners[None]

    def group_widths(self, x: Tensor) -> list[int]:
        return [self.lengths[group[0]] for group in self._groups]

    @_Cached
    def bounds(self) -> Tensor:
        """(utterances + 1,): utterance u is frames bounds[u] to bounds[u + 1]."""
        return torch.tensor((0, *self.lengths), device=self._device).cumsum(0)

    @_Cached
    def owners(self) -> Tensor:
        """(time,): the utterance of each frame."""
        return torch.bucketize(self._frames, self.bounds[1:], right=True)

    @_Cached
    def _frames(self) -> Tensor:
        return torch.arange(self._total, device=self._device)

    @_Cached
    def _groups(self) -> list[list[int]]:
        """Utterances of like length, longest first, so that a group wastes little on padding."""
        groups: list[list[int]] = []
        on_cpu = torch.device(self._device or "cpu").type == "cpu"
        waste, cost = 0, GROUP_COST_ON_CPU if on_cpu else GROUP_COST_ON_GPU
        for utterance in sorted(range(len(self.lengths)), key=lambda u: -self.lengths[u]):
            length = self.lengths[utterance]
            if groups and not length:
                break
            if groups:
                waste += self.lengths[groups[-1][0]] ** 2 - length**2
            if not groups or waste > cost:
                groups.append([])
                waste = 0
            groups[-1].append(utterance)
        return groups

    @_Cached
    def _grouping(self) -> tuple[Tensor, Tensor, list[Tensor | None]]:
        """The frame in each slot of the groups, the slot of each frame, and the groups' masks."""
        sources, masks = [], []
        first_slots = [0] * len(self.lengths)
        slots = 0
        for group in self._groups:
            width = self.lengths[group[0]]
            members = torch.tensor(group, device=self._device)[:, None]
            frames = self.bounds[members] + self._frames[:width]
            ends = self.bounds[members + 1]
            # Padding repeats the utterance's own last frame, so no other can leak into it.
            sources.append(frames.minimum(ends - 1).flatten())
            masks.append(None if self.lengths[group[-1]] == width else frames < ends)
            for utterance in group:
                first_slots[utterance] = slots
                slots += width
        shifts = torch.tensor(first_slots, device=self._device) - self.bounds[:-1]
        return torch.cat(sources), self._frames + shifts[self.owners], masks

    @property
    def group_masks(self) -> list[Tensor | None]:
        return self._grouping[2]

    def to_groups(self, x: Tensor) -> list[Tensor]:
        if len(self.lengths) == 1:
            return [x]
        shapes = [(len(group), self.lengths[group[0]]) for group in self._groups]
        slots = x.squeeze(0).index_select(0, self._grouping[0])
        parts = slots.split([rows * width for rows, width in shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]

    def from_groups(self, groups: Sequence[Tensor]) -> Tensor:
        if len(self.lengths) == 1:
            return groups[0]
        slots = torch.cat([group.flatten(0, 1) for group in groups])
        return slots.index_select(0, self._grouping[1])[None]

    def spread(self, x: Tensor, gap: int) -> Tensor:
        spread = x.new_zeros(self._total + gap * (len(self.lengths) - 1), x.shape[2])
        return spread.index_copy_(0, self._frames + gap * self.owners, x.squeeze(0))[None]

    def unspread(self, x: Tensor, gap: int) -> Tensor:
        return x.squeeze(0).index_select(0, self._frames + gap * self.owners)[None]
