"""The Conformer block and encoder (Gulati et al., 2020, figure 1), around any mixer."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from synthformer.errors import OptionError
from synthformer.nn.checks import check_positive
from synthformer.nn.convolution import ConvolutionModule, NormKind
from synthformer.nn.dropout import Dropout
from synthformer.nn.feed_forward import FeedForward
from synthformer.nn.layout import Layout
from synthformer.nn.mixers import build_mixer
from synthformer.nn.state import StreamState

MixerChoice = str | Callable[[], nn.Module]


class MixingBranch(nn.Module):
    """x + mixer(LayerNorm(x)). A mixer is any module called as `mixer(x, layout, state)`."""

    def __init__(self, dim: int, mixer: nn.Module, dropout: float = 0.1) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.mixer = mixer
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, mask: Layout | Tensor | None = None, state: StreamState | None = None
    ) -> Tensor:
        return x + self.dropout(self.mixer(self.norm(x), mask, state))


class ConvolutionBranch(ConvolutionModule):
    """The convolution module with its residual."""

    def forward(
        self, x: Tensor, mask: Layout | Tensor | None = None, state: StreamState | None = None
    ) -> Tensor:
        return x + super().forward(x, mask, state)


class ConformerBlock(nn.Module):
    """Half a feed-forward step, mixing, convolution, another half step, and a norm."""

    def __init__(
        self,
        dim: int,
        mixer: nn.Module,
        *,
        feed_forward_dim: int | None = None,
        kernel_size: int = 32,
        convolution: bool = True,
        convolution_norm: NormKind | None = None,
        dropout: float = 0.1,
        causal: bool = False,
    ) -> None:
        super().__init__()
        if causal and not getattr(mixer, "causal", True):
            raise OptionError("causal=True needs a mixer that was built with causal=True.")
        self.dim = dim
        self.feed_forward_in = FeedForward(dim, feed_forward_dim, dropout, step=0.5)
        self.mixing = MixingBranch(dim, mixer, dropout)
        self.convolution = (
            ConvolutionBranch(dim, kernel_size, dropout, norm=convolution_norm, causal=causal)
            if convolution
            else None
        )
        self.feed_forward_out = FeedForward(dim, feed_forward_dim, dropout, step=0.5)
        self.norm = nn.LayerNorm(dim)

    def forward(
        self, x: Tensor, mask: Layout | Tensor | None = None, state: StreamState | None = None
    ) -> Tensor:
        layout = Layout.of(x, mask, self.dim)
        # Each branch adds its own residual, so that a backend can fuse the two.
        x = self.feed_forward_in(layout.clear(x))
        x = self.mixing(x, layout, state)
        if self.convolution is not None:
            x = self.convolution(x, layout, state)
        return self.norm(self.feed_forward_out(x))


class ConformerEncoder(nn.Module):
    """A stack of blocks. `mixers` is a name or a factory, for all layers or one for each.

    `mixer_options` go to `build_mixer` with each name.
    """

    def __init__(
        self,
        dim: int,
        layers: int,
        heads: int,
        *,
        mixers: MixerChoice | Sequence[MixerChoice] = "attention",
        feed_forward_dim: int | None = None,
        kernel_size: int = 32,
        convolution: bool = True,
        convolution_norm: NormKind | None = None,
        dropout: float = 0.1,
        causal: bool = False,
        **mixer_options: Any,
    ) -> None:
        super().__init__()
        check_positive(layers=layers)
        choices = [mixers] * layers if isinstance(mixers, str) or callable(mixers) else mixers
        if len(choices) != layers:
            raise OptionError(f"mixers has {len(choices)} entries, and layers={layers}.")
        self.dim = dim
        self.blocks = nn.ModuleList(
            ConformerBlock(
                dim,
                build_mixer(choice, dim, heads, causal=causal, **mixer_options)
                if isinstance(choice, str)
                else choice(),
                feed_forward_dim=feed_forward_dim,
                kernel_size=kernel_size,
                convolution=convolution,
                convolution_norm=convolution_norm,
                dropout=dropout,
                causal=causal,
            )
            for choice in choices
        )

    def forward(
        self, x: Tensor, mask: Layout | Tensor | None = None, state: StreamState | None = None
    ) -> Tensor:
        layout = Layout.of(x, mask, self.dim)
        for block in self.blocks:
            x = block(x, layout, state)
        return layout.clear(x)
