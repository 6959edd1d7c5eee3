"""Attention and the Synthesizers, behind one interface."""

from synthformer.nn.checks import check_divisible
from synthformer.nn.mixers.attention import AttentionScorer
from synthformer.nn.mixers.mixer import Mixer


def build_mixer(name: str, dim: int, heads: int, *, causal: bool = False) -> Mixer:
    check_divisible(heads, dim=dim)
    return Mixer(dim, heads, {name: {"attention": AttentionScorer}[name](dim, heads)}, causal)
