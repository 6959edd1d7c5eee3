"""The Synthesizer language model. Its tokens are bytes, so no character is ever unknown."""

import unicodedata
from dataclasses import dataclass

from torch import Tensor, nn

from synthformer.errors import OptionError
from synthformer.nn import Dropout, FeedForward, MixingBranch, StreamState, build_mixer
from synthformer.nn.checks import check_divisible, check_length, check_positive, check_share
from synthformer.nn.linear import linear
from synthformer.nn.mixers.family import mixture_parts

BYTE_VALUES = 256
LONGEST_CONTEXT = 4096  # mixing matrices grow with its square
# Every text is read as if it began a line, so the first byte needs no token of its own.
LINE_BREAK = b"\n"


@dataclass(frozen=True)
class LanguageConfig:
    mixer: str = "dense"
    dim: int = 192
    layers: int = 4
    heads: int = 4
    context: int = 64  # bytes
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_positive(layers=self.layers)
        if not 2 <= self.context <= LONGEST_CONTEXT:
            raise OptionError(f"context={self.context} must be from 2 to {LONGEST_CONTEXT}.")
        check_share(dropout=self.dropout)
        check_divisible(self.heads, dim=self.dim)
        mixture_parts(self.mixer)  # refuses an unknown name


class SynthesizerBlock(nn.Module):
    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        mixer = build_mixer(
            config.mixer, config.dim, config.heads, causal=True, max_length=config.context
        )
        self.mixing = MixingBranch(config.dim, mixer, config.dropout)
        self.feed_forward = FeedForward(config.dim, dropout=config.dropout)

    def forward(self, x: Tensor, state: StreamState | None) -> Tensor:
        return self.feed_forward(self.mixing(x, None, state))


class LanguageModel(nn.Module):
    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        self.config = config
        self.tokens = nn.Embedding(BYTE_VALUES, config.dim)
        self.positions = nn.Embedding(config.context, config.dim)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(SynthesizerBlock(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.dim)
        for embedding in (self.tokens, self.positions):
            nn.init.normal_(embedding.weight, std=config.dim**-0.5)

    def forward(self, tokens: Tensor, state: StreamState | None = None) -> Tensor:
        """(batch, time) bytes to (batch, time, 256) logits of each next byte.

        With a `state`, the bytes continue those of earlier calls.
        """
        past = 0 if state is None else state.length(self, "tokens")
        end = past + tokens.shape[1]
        check_length("tokens", end, "context", self.config.context)
        if state is not None:
            state.extend(self, "tokens", tokens)
        x = self.dropout(self.tokens(tokens) + self.positions.weight[past:end])
        for block in self.blocks:
            x = block(x, state)
        return linear(self.norm(x), self.tokens.weight)

    def window_start(self, position: int) -> int:
        """Where the window that predicts the byte after `position` starts, in a long text.

        Windows advance by half the context, so each prediction sees at least the other half.
        """
        context = self.config.context
        stride = context // 2
        return 0 if position < context else ((position - context) // stride + 1) * stride


def encode(text: str) -> bytes:
    """UTF-8, with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", text).encode(errors="replace")
