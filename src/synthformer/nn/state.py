"""What causal layers remember between the chunks of one stream."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.errors import OptionError


class StreamState:
    """Pass one of these with every chunk. The layers update it, and never change themselves."""

    def __init__(self) -> None:
        self._past: dict[tuple[nn.Module, str], Tensor] = {}

    def get(self, owner: nn.Module, name: str) -> Tensor | None:
        return self._past.get((owner, name))

    def put(self, owner: nn.Module, name: str, frames: Tensor) -> None:
        self._past[owner, name] = frames

    def length(self, owner: nn.Module, name: str) -> int:
        past = self.get(owner, name)
        return 0 if past is None else past.shape[1]

    def extend(
        self, owner: nn.Module, name: str, frames: Tensor, keep: int | None = None
    ) -> Tensor:
        """The remembered frames followed by `frames`. The last `keep`, or all, are remembered."""
        past = self.get(owner, name)
        if past is not None:
            if len(past) != len(frames):
                raise OptionError(f"state holds a batch of {len(past)}, and x has {len(frames)}.")
            frames = torch.cat([past, frames], dim=1)
        first = 0 if keep is None else max(frames.shape[1] - keep, 0)
        self.put(owner, name, frames[:, first:])
        return frames

    def copy(self) -> "StreamState":
        """A state that continues separately from this one. Tensors are shared, not copied."""
        other = StreamState()
        other._past = dict(self._past)
        return other


def with_context(
    x: Tensor,
    reach: tuple[int, int],
    state: StreamState | None,
    key: tuple[nn.Module, str],
    fill: int = 0,
) -> Tensor:
    """`x` with (before, after) more frames: the stream's last ones, and otherwise `fill`."""
    before, after = reach
    remembered = 0
    if state is not None:
        remembered = state.length(*key)
        x = state.extend(*key, x, keep=before)
    return F.pad(x, (0, 0, before - remembered, after), value=fill)
