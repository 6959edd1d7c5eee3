"""Check a call's decoding options, and turn them into a search."""

from functools import lru_cache

import torch

from synthformer.backends.backend import Backend
from synthformer.decoding.alphabets import foreign_pieces, language_code
from synthformer.decoding.search import Search
from synthformer.text.tokenizer import Tokenizer


def build_search(backend: Backend, tokenizer: Tokenizer, language: str | None) -> Search:
    """Calls with the same options get the same search, so their utterances share batches."""
    code = language_code(language) if language else None
    return _search(tokenizer, backend.model.config.blank, backend.device, code)


@lru_cache(maxsize=32)
def _search(tokenizer: Tokenizer, blank: int, device: torch.device, code: str | None) -> Search:
    barred = None
    if code:
        barred = torch.zeros(blank + 1, dtype=torch.bool, device=device)
        barred[foreign_pieces(tokenizer.pieces[:blank], code)] = True
    return Search(barred)
