"""Mixers by name."""

from synthformer.errors import OptionError
from synthformer.nn.checks import check_divisible, check_positive
from synthformer.nn.mixers.attention import AttentionScorer
from synthformer.nn.mixers.dense import DenseScorer, FactorizedDenseScorer
from synthformer.nn.mixers.local import LocalMixer, LocalScorer
from synthformer.nn.mixers.mixer import Mixer
from synthformer.nn.mixers.per_position import PerPositionScorer
from synthformer.nn.mixers.random import FactorizedRandomScorer, RandomScorer
from synthformer.nn.mixers.scorer import Scorer

BY_OFFSET = ("attention", "local")
BY_POSITION = ("dense", "random", "fixed", "factorized-dense", "factorized-random", "per-position")
MIXERS = BY_OFFSET + BY_POSITION
FACTORIZED_RANDOM_RANK = 8  # the paper's


def build_mixer(
    name: str,
    dim: int,
    heads: int,
    *,
    causal: bool = False,
    max_length: int | None = None,
    hidden_dim: int | None = None,
    rank: int | None = None,
    window: int = 31,
    summary: bool = False,
) -> Mixer:
    """One of `MIXERS`, or a mixture such as "dense+attention". Each reads the options it needs.

    max_length: the longest input, for all but `attention` and `local`.
    hidden_dim: the hidden width of `local` and the dense scorers; `dim` by default.
    rank: of `factorized-random` (8 by default) and `per-position` (full by default).
    window, summary: the frames that `local` sees, and whether it also sees their utterance's mean.
    """
    parts = _split(name)
    check_divisible(heads, dim=dim)
    check_positive(max_length=max_length, hidden_dim=hidden_dim, rank=rank, window=window)
    if max_length is None and needs_max_length(name):
        raise OptionError(f"mixer {name!r} indexes by position, so it needs max_length.")
    if summary and "local" in parts and len(parts) > 1:
        raise OptionError(f"summary=True is for local alone: {name!r} already sees every frame.")
    hidden_dim = hidden_dim or dim

    def scorer(part: str) -> Scorer:
        if part == "attention":
            return AttentionScorer(dim, heads)
        if part == "local":
            return LocalScorer(dim, heads, window, hidden_dim, summary, causal)
        assert max_length is not None
        return _position_scorer(part, dim, heads, max_length, hidden_dim, rank)

    scorers = {part: scorer(part) for part in parts}
    if len(parts) == 1 and isinstance(only := scorers[parts[0]], LocalScorer):
        return LocalMixer(dim, heads, only, causal)
    return Mixer(dim, heads, scorers, causal)


def needs_max_length(name: str) -> bool:
    """Whether a mixer indexes by absolute position, and so has a longest input."""
    return any(part in BY_POSITION for part in _split(name))


def _split(name: str) -> list[str]:
    parts = [part.strip() for part in name.split("+")]
    for part in parts:
        if part not in MIXERS:
            raise OptionError(
                f"mixer {part!r} is unknown; choose from {', '.join(MIXERS)}, or join them with +."
            )
        if parts.count(part) > 1:
            raise OptionError(f"mixer {name!r} names {part!r} twice.")
    return parts


def _position_scorer(
    name: str, dim: int, heads: int, max_length: int, hidden_dim: int, rank: int | None
) -> Scorer:
    match name:
        case "random" | "fixed":
            return RandomScorer(heads, max_length, learned=name == "random")
        case "factorized-random":
            return FactorizedRandomScorer(heads, max_length, rank or FACTORIZED_RANDOM_RANK)
        case "per-position":
            return PerPositionScorer(dim, heads, max_length, max_length, rank)
    check_divisible(heads, hidden_dim=hidden_dim)
    dense = DenseScorer if name == "dense" else FactorizedDenseScorer
    return dense(dim, heads, max_length, hidden_dim)
