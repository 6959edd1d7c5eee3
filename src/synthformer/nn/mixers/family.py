"""Mixers by name."""

from synthformer.errors import OptionError
from synthformer.nn.checks import check_divisible, check_not_negative, check_positive
from synthformer.nn.mixers.attention import AttentionMixer, AttentionScorer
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
    pools: int = 0,
) -> Mixer:
    """One of `MIXERS`, or a mixture such as "dense+attention". Each reads the options it needs.

    max_length: the longest input, for all but `attention` and `local`.
    hidden_dim: the hidden width of `local` and the dense scorers; `dim` by default.
    rank: of `factorized-random` (8 by default) and `per-position` (full by default).
    window, summary: the frames that `local` sees, and whether it also sees their utterance's mean.
    pools: how many more means `local` sees, each with weights that the frames predict.
    """
    parts = mixture_parts(name)
    check_divisible(heads, dim=dim)
    check_positive(max_length=max_length, hidden_dim=hidden_dim, rank=rank, window=window)
    if max_length is None and any(part in BY_POSITION for part in parts):
        raise OptionError(f"mixer {name!r} indexes by position, so it needs max_length.")
    if "local" in parts:
        _check_wider_slots(parts, causal, summary, pools)
    hidden_dim = hidden_dim or dim

    def scorer(part: str) -> Scorer:
        if part == "attention":
            return AttentionScorer(dim, heads)
        if part == "local":
            return LocalScorer(dim, heads, window, hidden_dim, causal, summary, pools)
        assert max_length is not None
        return _position_scorer(part, dim, heads, max_length, hidden_dim, rank)

    scorers = {part: scorer(part) for part in parts}
    match list(scorers.values()):
        case [AttentionScorer() as only]:
            return AttentionMixer(dim, heads, only, causal)
        case [LocalScorer() as only]:
            return LocalMixer(dim, heads, only, causal)
    return Mixer(dim, heads, scorers, causal)


def mixture_parts(name: str) -> list[str]:
    parts = [part.strip() for part in name.split("+")]
    for part in parts:
        if part not in MIXERS:
            raise OptionError(
                f"mixer {part!r} is unknown; choose from {', '.join(MIXERS)}, or join them with +."
            )
        if parts.count(part) > 1:
            raise OptionError(f"mixer {name!r} names {part!r} twice.")
    return parts


def _check_wider_slots(parts: list[str], causal: bool, summary: bool, pools: int) -> None:
    check_not_negative(pools=pools)
    if pools and causal:
        raise OptionError(f"pools={pools} would see the future: a causal mixer takes summary=True.")
    if (summary or pools) and len(parts) > 1:
        option = "summary=True" if summary else f"pools={pools}"
        raise OptionError(f"{option} is for local alone: a mixture already sees every frame.")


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
