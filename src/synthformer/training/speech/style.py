"""Write transcripts as a pretrained model writes, so that fine-tuning leaves its style alone."""

import re
import unicodedata
from difflib import SequenceMatcher

from synthformer.text.tokenizer import Tokenizer

# Marks that end a word, unlike those of "3.5" or "don't".
_MARKS = re.compile(r"[.,?!;:]+(?=[\"'”»)]*(?:\s|$))")
_EDGES = re.compile(r"^\W+|\W+$")
_SENTENCE_START = re.compile(r"(^|[.?!] )(\w)")
_PLAIN_QUOTES = str.maketrans("’‘ʼ“”", "'''\"\"")


class Spelling:
    """The characters that a vocabulary can write."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.characters = set("".join(tokenizer.pieces)) | {" "}
        self.has_upper = any(map(str.isupper, self.characters))
        self.has_lower = any(map(str.islower, self.characters))
        self.punctuates = self.has_upper and self.has_lower and "." in self.characters

    def fit(self, text: str) -> str:
        """Drop the case and the punctuation that the vocabulary lacks. Nothing spoken is lost."""
        text = unicodedata.normalize("NFC", text)
        if self.has_upper != self.has_lower:
            text = text.upper() if self.has_upper else text.lower()
        return " ".join("".join(map(self._fit_character, text)).split())

    def _fit_character(self, character: str) -> str:
        for candidate in (character, character.swapcase(), character.translate(_PLAIN_QUOTES)):
            if candidate in self.characters:
                return candidate
        is_mark = unicodedata.category(character).startswith("P") and character not in "%&#@§"
        return " " if is_mark else character


def is_plain(text: str) -> bool:
    """Whether a transcript lacks punctuation, or is all in one case."""
    return not _MARKS.search(text) or text.isupper() or text.islower()


def restyle(text: str, heard: str) -> str:
    """The words of `text`, with the capitals and punctuation it lacks taken from `heard`."""
    lacks_case, lacks_marks = text.isupper() or text.islower(), not _MARKS.search(text)
    words, guesses = (text.lower() if lacks_case else text).split(), heard.split()
    matcher = SequenceMatcher(None, _bare(words), _bare(guesses), autojunk=False)
    marks = {} if guesses else {len(words) - 1: "."}
    for change, start, stop, guess_start, guess_stop in matcher.get_opcodes():
        pairs = [(stop - 1, guess_stop - 1)] if stop and guess_stop > guess_start else []
        if change == "equal":
            pairs = list(zip(range(start, stop), range(guess_start, guess_stop), strict=True))
        for index, guess in pairs:
            if change == "equal" and lacks_case and (bare := _EDGES.sub("", words[index])):
                words[index] = words[index].replace(bare, _EDGES.sub("", guesses[guess]), 1)
            if mark := _MARKS.search(guesses[guess]):
                marks[index] = mark[0]
    if lacks_marks:
        words = [word + marks.get(index, "") for index, word in enumerate(words)]
    return _SENTENCE_START.sub(lambda match: match[1] + match[2].upper(), " ".join(words))


def _bare(words: list[str]) -> list[str]:
    return [_EDGES.sub("", word).lower() for word in words]
