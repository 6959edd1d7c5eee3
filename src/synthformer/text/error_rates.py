"""Word and character error rates, after Whisper's text normalisation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cache

import jiwer
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

# English holds the odd "café". Other languages have such letters in most sentences.
_MOST_FOREIGN_WORDS = 0.005


@dataclass(frozen=True, slots=True)
class Errors:
    """Edits that turn a reference of `length` words, or characters, into a hypothesis."""

    length: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def total(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """A fraction. Against an empty reference, each insertion counts as 1."""
        return self.total / max(self.length, 1)

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True, slots=True)
class Comparison:
    words: Errors
    characters: Errors
    alignment: tuple[tuple[str, str], ...]  # reference and hypothesis words; "" opposite a gap


def normalise(text: str, language: str | None = "en") -> str:
    """Drop case and punctuation. English also gets one spelling of numbers and contractions."""
    english = language in ("en", "eng", "english")
    return " ".join(_normaliser(english)(text.replace("’", "'")).split())


def guess_language(references: Iterable[str]) -> str | None:
    """English, unless the texts' letters show that its rules would harm them."""
    words = [word for text in references for word in text.split()]
    foreign = sum(any(c.isalpha() and not c.isascii() for c in word) for word in words)
    return "en" if foreign <= _MOST_FOREIGN_WORDS * len(words) else None


def compare(reference: str, hypothesis: str, language: str | None = "en") -> Comparison:
    reference, hypothesis = normalise(reference, language), normalise(hypothesis, language)
    words = jiwer.process_words(reference, hypothesis)
    alignment: list[tuple[str, str]] = []
    for chunk in words.alignments[0]:
        said = words.references[0][chunk.ref_start_idx : chunk.ref_end_idx]
        heard = words.hypotheses[0][chunk.hyp_start_idx : chunk.hyp_end_idx]
        alignment += zip(said or [""] * len(heard), heard or [""] * len(said), strict=True)
    characters = jiwer.process_characters(reference, hypothesis)
    return Comparison(_errors(words), _errors(characters), tuple(alignment))


def word_errors(
    references: Sequence[str], hypotheses: Sequence[str], language: str | None = None
) -> Errors:
    """Pooled over utterances: `.rate` is the WER. Without a language, the references decide."""
    language = language or guess_language(references)
    pairs = zip(references, hypotheses, strict=True)
    return sum((compare(*pair, language).words for pair in pairs), Errors())


def _errors(output: jiwer.WordOutput | jiwer.CharacterOutput) -> Errors:
    length = output.hits + output.substitutions + output.deletions
    return Errors(length, output.substitutions, output.deletions, output.insertions)


@cache
def _normaliser(english: bool) -> Callable[[str], str]:
    # Accents and vowel signs tell words apart, so the basic rules must keep them.
    return EnglishTextNormalizer() if english else BasicTextNormalizer(preserve_marks=True)
