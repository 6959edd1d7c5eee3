"""Check a call's decoding options, and turn them into a search."""

from collections.abc import Iterable
from functools import lru_cache
from numbers import Integral
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from synthformer.backends.backend import Backend
from synthformer.checkpoints.folder import CONFIG, WEIGHTS
from synthformer.checkpoints.hub import fetch
from synthformer.checkpoints.language import load_language_model
from synthformer.decoding import WIDEST_BEAM
from synthformer.decoding.alphabets import foreign_pieces, language_code
from synthformer.decoding.hotwords import HotWords
from synthformer.decoding.rescoring import Rescorer
from synthformer.decoding.search import Search
from synthformer.errors import OptionError
from synthformer.models.language import LanguageModel
from synthformer.text.tokenizer import Tokenizer

RESCORED_BEAM = 8


def build_search(
    backend: Backend,
    tokenizer: Tokenizer,
    language: str | None = None,
    hotwords: Iterable[str] | None = (),
    beam: int = 1,
    lm: str | PathLike[str] | None = None,
) -> Search:
    """Calls with the same options get the same search, so their utterances share batches."""
    if not isinstance(beam, Integral) or not 1 <= beam <= WIDEST_BEAM:
        raise OptionError(f"beam={beam!r} must be a whole number from 1 to {WIDEST_BEAM}.")
    phrases, barred, language_model = _phrases(hotwords), None, None
    if language:
        blank = backend.model.config.blank
        barred = _barred(tokenizer, blank, backend.device, language_code(language))
    if lm is not None:
        folder = fetch(lm, (CONFIG, WEIGHTS)).resolve()
        language_model = _language_model(folder, _last_change(folder), str(backend.device))
        beam = RESCORED_BEAM if beam == 1 else beam
    return _search(tokenizer, barred, phrases, int(beam), language_model)


def _phrases(hotwords: Iterable[str] | None) -> tuple[str, ...]:
    if isinstance(hotwords, str | bytes) or not isinstance(hotwords, Iterable | None):
        raise OptionError(f"hotwords={hotwords!r} must be a list of words or phrases.")
    phrases = () if hotwords is None else tuple(hotwords)
    for phrase in phrases:
        if not isinstance(phrase, str):
            raise OptionError(f"hotwords holds {phrase!r}, which is not a word or phrase.")
    return phrases


def _last_change(folder: Path) -> int:
    weights = folder / WEIGHTS
    return weights.stat().st_mtime_ns if weights.is_file() else 0


@lru_cache(maxsize=2)
def _language_model(folder: Path, last_change: int, device: str) -> LanguageModel:
    """Read once, and again only if it is trained anew."""
    return load_language_model(folder, device)


@lru_cache(maxsize=32)
def _barred(tokenizer: Tokenizer, blank: int, device: torch.device, code: str) -> Tensor:
    flags = torch.zeros(blank + 1, dtype=torch.bool, device=device)
    flags[foreign_pieces(tokenizer.pieces[:blank], code)] = True
    return flags


@lru_cache(maxsize=8)
def _search(
    tokenizer: Tokenizer,
    barred: Tensor | None,
    phrases: tuple[str, ...],
    width: int,
    language_model: LanguageModel | None,
) -> Search:
    hotwords = HotWords(phrases, tokenizer.pieces) if phrases else None
    rescorer = Rescorer(language_model, tokenizer) if language_model else None
    return Search(barred, hotwords, width, rescorer)
