"""An evaluation written out, for people and for programs."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len

from synthformer.evaluation.scoring import Evaluation, Scored

_DIFF_WIDTH = 92
_MOST_DIFF_BLOCKS = 4


def to_record(evaluation: Evaluation, worst: int, skipped: int) -> dict[str, Any]:
    words = evaluation.words
    return {
        "wer": words.rate,
        "cer": evaluation.characters.rate,
        "substitutions": words.substitutions,
        "deletions": words.deletions,
        "insertions": words.insertions,
        "words": words.length,
        "utterances": len(evaluation.results),
        "skipped": skipped,
        "audio_seconds": round(evaluation.audio_seconds, 3),
        "seconds": round(evaluation.seconds, 3),
        "speed": round(evaluation.speed, 2),
        "wer_by_language": {name: each.rate for name, each in evaluation.words_by_language.items()},
        "worst": [_scored_record(result) for result in evaluation.worst(worst)],
    }


def to_lines(evaluation: Evaluation, worst: int, skipped: int) -> Iterator[str]:
    """The worst utterances first, so that the totals stay on the screen."""
    for result in evaluation.worst(worst):
        errors, utterance = result.comparison.words, result.utterance
        wrong = f"{errors.total} wrong of {errors.length}"
        yield f"{utterance.place} ({utterance.clip.path.name}): {wrong}"
        yield from (f"  {line}" for line in aligned_diff(result.comparison.alignment))
        yield ""
    words, languages = evaluation.words, evaluation.words_by_language
    yield (
        f"WER    {words.rate:.2%} of {words.length} words: {words.substitutions} substituted, "
        f"{words.deletions} deleted, {words.insertions} inserted"
    )
    if len(languages) > 1:
        yield from (
            f"  {name:5}{each.rate:.2%} of {each.length}" for name, each in languages.items()
        )
    yield f"CER    {evaluation.characters.rate:.2%}"
    left_out = f" ({skipped} more left out)" if skipped else ""
    yield f"Data   {len(evaluation.results)} utterances{left_out}, {evaluation.audio_seconds:.1f} s"
    yield f"Speed  {evaluation.speed:.1f} seconds of audio a second"


def aligned_diff(alignment: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Reference over hypothesis, with S, D or I under each error. Long matches are left out."""
    blocks = [block for block in _blocks(alignment) if block[2].strip()]
    for said, heard, marks in blocks[:_MOST_DIFF_BLOCKS]:
        yield from (f"REF {said}".rstrip(), f"HYP {heard}".rstrip(), f"    {marks}".rstrip())
    if len(blocks) > _MOST_DIFF_BLOCKS:
        yield "..."


def _blocks(alignment: Sequence[tuple[str, str]]) -> Iterator[list[str]]:
    rows = ["", "", ""]
    for said, heard in alignment:
        width = max(cell_len(said), cell_len(heard))
        if rows[2] and len(rows[2]) + width > _DIFF_WIDTH:
            yield rows
            rows = ["", "", ""]
        mark = "" if said == heard else "S" if said and heard else "D" if said else "I"
        for i, cell in enumerate((said or "*" * width, heard or "*" * width, mark)):
            rows[i] += cell + " " * (width + 1 - cell_len(cell))
    yield rows


def _scored_record(result: Scored) -> dict[str, Any]:
    return {
        "row": result.utterance.place,
        "audio_filepath": str(result.utterance.clip.path),
        "errors": result.comparison.words.total,
        "wer": result.comparison.words.rate,
        "reference": result.utterance.text,
        "hypothesis": result.hypothesis,
    }
