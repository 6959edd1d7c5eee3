"""Follow a text, piece by piece, through a list of phrases, and reward those that it spells.

Phrases are matched on their letters, so it makes no difference how the model capitalises a word
or splits it into pieces. A step costs a binary search, however long the list.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from synthformer.decoding.spelling import spell_phrases, spell_pieces
from synthformer.text.tokenizer import WORD_START

# Rewards are in nats, like the log-probabilities that they are added to.
REWARD_A_LETTER = 1.3
LARGEST_REWARD = 9.0
HEAD_START = 5.0  # a phrase's first pieces must last until its letters add up
SHORT_LIST = 100  # in a longer one, each phrase is less likely to be said


class Match(NamedTuple):
    """The phrases that a text is in the middle of."""

    prefixes: tuple[str, ...] = ("",)  # longest first; the empty one stands before a word
    promise: float = 0.0  # the reward to hope for, which is 0 outside any phrase
    owing: bool = False  # it overruled the model, so it must finish one of these phrases


class HotWords:
    def __init__(self, phrases: Iterable[str], pieces: Sequence[str]) -> None:
        self._parts, alphabet = spell_pieces(tuple(pieces))
        self._word_start = pieces.index(WORD_START) if WORD_START in pieces else None
        self._phrases = sorted(spell_phrases(phrases, alphabet))
        self._crowding = math.log(max(len(self._phrases) / SHORT_LIST, 1))
        self.follow = lru_cache(maxsize=1 << 15)(self._follow)

    def reward(self, phrase: str) -> float:
        return self._worth(REWARD_A_LETTER * len(phrase))

    def earned(self, prefixes: Sequence[str]) -> float:
        """The reward for ending the word here."""
        return sum(self.reward(text) for text in prefixes if self._first_from(text) == text)

    def _follow(
        self, match: Match, token: int, forced: bool, heard: bool
    ) -> tuple[Match, float] | None:
        """The match after `token` and the reward that it earns, or None if the text is given up.

        A token is `forced` if only a phrase speaks for it. A phrase's words may begin only where
        the model `heard` some token, so they can replace words but never fill a silence.
        """
        prefixes, owing, reward = match.prefixes, match.owing, 0.0
        for part in self._parts[token]:
            if part in (" ", "'") and not forced and (earned := self.earned(prefixes)):
                reward, owing = reward + earned, False
            longer = _extended(prefixes, part, heard, owing)
            prefixes = tuple(filter(self._begins_a_phrase, longer))

        owing |= forced
        # A word whose first letter is rare begins with a piece that has none.
        is_under_way = any(prefixes) or (forced and token == self._word_start and bool(prefixes))
        if owing and not (is_under_way and self._parts[token]):
            return None
        promise = HEAD_START + REWARD_A_LETTER * len(prefixes[0]) if is_under_way else 0.0
        return Match(prefixes, self._worth(promise), owing), reward

    def _worth(self, nats: float) -> float:
        return max(min(nats, LARGEST_REWARD) - self._crowding, 0.0)

    def _begins_a_phrase(self, text: str) -> bool:
        return (self._first_from(text) or "").startswith(text)

    def _first_from(self, text: str) -> str | None:
        place = bisect_left(self._phrases, text)
        return self._phrases[place] if place < len(self._phrases) else None


def _extended(prefixes: Sequence[str], part: str, heard: bool, owing: bool) -> list[str]:
    if part == " ":
        longer = [text.rstrip() + " " for text in prefixes if text]
        return longer if owing else [*longer, ""]
    within_a_word = [text for text in prefixes if text and not text.endswith(" ")]
    longer = [text + part for text in (prefixes if heard else within_a_word)]
    is_opening_quote = part == "'" and "" in prefixes
    return [*longer, ""] if is_opening_quote else longer
