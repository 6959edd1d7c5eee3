"""The rows of a JSON Lines manifest or a CSV or TSV table, under standard column names."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synthformer.errors import DataError
from synthformer.text.plain import read_text

# Where a table has several of these, the earliest wins.
_NAMES = {
    "audio_filepath": (
        *("audio_filepath", "audio_file_path", "audio_path", "audio_file", "audio_filename"),
        *("wav_filename", "wav_path", "filepath", "file_path", "path", "audio", "wav"),
        *("file_name", "filename", "file"),
    ),
    "text": ("text", "transcript", "transcription", "sentence", "reference"),
    "language": ("language", "lang", "locale"),
}
_SEPARATORS = "\t,;|"
_MOST_LINES_ABOVE_HEADER = 20


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    fields: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    separator: str | None = None


def read_rows(path: Path) -> Iterator[Row]:
    text = read_text(path)
    if not text.strip():
        raise DataError(f"{path} is empty.")
    if re.match(r'\s*\[\s*\{\s*"', text):
        raise DataError(f"{path} is a JSON array: a manifest has one JSON object a line.")
    if path.suffix.lower() == ".jsonl" or re.match(r"(\s*(#|//).*\n)*\s*\{", text):
        return _manifest_rows(text)
    return _table_rows(text, path)


def _manifest_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), start=1):
        line = line.strip().removeprefix("\ufeff")  # joined files each keep their mark
        if not line or line.startswith(("#", "//")):
            continue
        try:
            record = json.loads(line.removesuffix(","), strict=False)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too large")
            yield Row(number, problem=f"this is not a JSON object ({cause}).")
            continue
        if isinstance(record, dict):
            yield Row(number, dict(zip(_standard_names(record), record.values(), strict=True)))
        else:
            yield Row(number, problem="this is not a JSON object.")


def _table_rows(text: str, path: Path) -> Iterator[Row]:
    lines = io.StringIO(text).readlines()
    header_index, separator, names = _find_header(lines, path)
    for number, cells in _records(lines, header_index + 1, separator):
        if cells is None:
            cause = f"or a cell is over {csv.field_size_limit()} characters"
            yield Row(number, problem=f"a quotation mark is misplaced or never closed, {cause}.")
        elif any(cells[len(names) :]):
            problem = f"there are more cells than columns: quote any text that holds {separator!r}."
            yield Row(number, problem=problem)
        elif any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
            yield Row(number, dict(zip(names, cells, strict=False)), separator=separator)


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The first line that names the audio column, with the separator that shows it."""
    for index, line in enumerate(lines[:_MOST_LINES_ABOVE_HEADER]):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            _, cells = next(_records([line], 0, separator))
            names = _standard_names(cells or [])
            while names and not names[-1]:
                names.pop()
            if "audio_filepath" in names:
                for name in ("audio_filepath", "text", "offset", "duration"):
                    if names.count(name) > 1:
                        raise DataError(f"{path}, line {index + 1}: two columns are named {name}.")
                return index, separator, names
    raise DataError(
        f"{path} is neither a manifest nor a table whose header names audio_filepath and text."
    )


def _records(
    lines: list[str], start: int, separator: str
) -> Iterator[tuple[int, list[str] | None]]:
    """Each record's first line and its cells, or None where its quoting is broken."""
    while start < len(lines):
        rest = (lines[i].rstrip(" \n") + "\n" for i in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells: list[str] | None = next(reader)
        except csv.Error:
            cells = None
        length = reader.line_num if cells is not None else 1
        # Most programs write TSV with no quoting, so a sentence may open a quotation and leave it.
        if separator == "\t" and (cells is None or any("\t" in c and "\n" in c for c in cells)):
            cells, length = lines[start].split("\t"), 1
        yield start + 1, cells and [cell.strip() for cell in cells]
        start += length


def _standard_names(names: Iterable[str]) -> list[str]:
    """For example, "Audio Filepath" is audio_filepath, and "Sentence" is text."""
    plain = [
        re.sub(r"[\s_-]+", "_", name.strip().lower())
        .removesuffix("_(s)")
        .removesuffix("_(seconds)")
        for name in names
    ]
    for standard, aliases in _NAMES.items():
        if found := next((alias for alias in aliases if alias in plain), None):
            plain[plain.index(found)] = standard
    return plain
