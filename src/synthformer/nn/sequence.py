"""What every layer that looks along time does with its mask and its stream's state."""

from torch import Tensor, nn

from synthformer.nn.layout import Layout
from synthformer.nn.state import StreamState


class SequenceLayer(nn.Module):
    """Checks the arguments, and keeps padding out of both the input and the output."""

    def __init__(self, dim: int, causal: bool) -> None:
        super().__init__()
        self.dim = dim
        self.causal = causal

    def forward(
        self, x: Tensor, mask: Layout | Tensor | None = None, state: StreamState | None = None
    ) -> Tensor:
        layout = Layout.of(x, mask, self.dim)
        layout.check_stream(state, self.causal)
        if not x.numel():
            return x.clone()
        return layout.clear(self._transform(layout.clear(x), layout, state))

    def _transform(self, x: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        raise NotImplementedError
