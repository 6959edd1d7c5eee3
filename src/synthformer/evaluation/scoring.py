"""Transcribe a labelled data set and count the errors."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from synthformer.decoding.alphabets import language_code
from synthformer.errors import DataError, SynthformerError
from synthformer.text.data import Utterance
from synthformer.text.error_rates import Comparison, Errors, compare, guess_language
from synthformer.transcript import Transcript

if TYPE_CHECKING:
    from synthformer.recognition.recognizer import Recognizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Scored:
    utterance: Utterance
    hypothesis: str
    comparison: Comparison


@dataclass(frozen=True)
class Evaluation:
    results: tuple[Scored, ...]
    audio_seconds: float
    seconds: float  # from files to transcripts, without loading the model or scoring

    @property
    def words(self) -> Errors:
        return sum((result.comparison.words for result in self.results), Errors())

    @property
    def characters(self) -> Errors:
        return sum((result.comparison.characters for result in self.results), Errors())

    @property
    def speed(self) -> float:
        """Seconds of audio a second."""
        return self.audio_seconds / self.seconds

    @property
    def words_by_language(self) -> dict[str, Errors]:
        """For the rows that name their language."""
        errors: dict[str, Errors] = {}
        for result in self.results:
            if language := result.utterance.language:
                errors[language] = errors.get(language, Errors()) + result.comparison.words
        return dict(sorted(errors.items()))

    def worst(self, count: int) -> list[Scored]:
        """The utterances that add the most errors."""
        wrong = [result for result in self.results if result.comparison.words.total]
        wrong.sort(
            key=lambda result: (-result.comparison.words.total, result.comparison.words.length)
        )
        return wrong[:count]


def evaluate(
    recognizer: "Recognizer",
    utterances: Sequence[Utterance],
    *,
    on_bad_row: Callable[[str], None] | None = None,
    **options: Any,
) -> Evaluation:
    """`options` are those of `Recognizer.transcribe`.

    Unreadable audio raises a `DataError`, or is described to `on_bad_row` and left out.
    """
    started = time.perf_counter()
    heard: list[tuple[Utterance, Transcript]] = []
    results = recognizer.transcribe_each([each.clip for each in utterances], **options)
    with closing(results):
        for utterance, result in zip(utterances, results, strict=True):
            if not isinstance(result, SynthformerError):
                heard.append((utterance, result))
                for warning in result.warnings:
                    logger.warning("%s: %s", utterance.place, warning)
            elif on_bad_row is None:
                raise DataError(f"{utterance.place}: {result}")
            else:
                on_bad_row(f"{utterance.place}: {result}")
    seconds = time.perf_counter() - started
    if not heard:
        raise DataError("No utterance could be read, so there is nothing to score.")
    unnamed = (each.text or "" for each in utterances if each.language is None)
    hint = options.get("language")
    language = language_code(hint) if hint else guess_language(unnamed)
    scored = tuple(
        Scored(each, result.text, compare(each.text or "", result.text, each.language or language))
        for each, result in heard
    )
    return Evaluation(scored, sum(result.duration for _, result in heard), seconds)
