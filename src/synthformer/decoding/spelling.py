"""Reduce phrases and word pieces to the same plain letters, so that they can be matched."""

import logging
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

logger = logging.getLogger(__name__)


@lru_cache(maxsize=4)
def spell_pieces(pieces: tuple[str, ...]) -> tuple[list[list[str]], set[str]]:
    """Each piece as runs of letters, spaces and apostrophes, and the characters of them all."""
    texts = [_letters(piece) for piece in pieces]
    return [re.findall(r"[ ']|[^ ']+", text) for text in texts], set(" ".join(texts))


def _letters(text: str) -> str:
    """Lower case, with a space for each mark that parts words."""
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    return "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)


def spell_phrases(phrases: Iterable[str], alphabet: set[str]) -> set[str]:
    """The phrases as the model could spell them."""
    spellings, impossible = set(), []
    for phrase in phrases:
        text = " ".join(_letters(phrase).split())
        text = "".join(c if c in alphabet else _plain(c) for c in text).strip("' ")
        if text and alphabet.issuperset(text):
            spellings.add(text)
        elif phrase.strip():
            impossible.append(phrase)
    if impossible:
        logger.warning(
            "%d of the hot words, such as %r, are left out: the model lacks their characters.",
            len(impossible),
            impossible[0],
        )
    return spellings


def _plain(character: str) -> str:
    """What stands in for a character that the model lacks."""
    if character in "'ς":  # Parakeet v3 has no final sigma, and writes its words without
        return ""
    decomposed = unicodedata.normalize("NFD", character.casefold())
    return "".join(c for c in decomposed if not unicodedata.combining(c))
