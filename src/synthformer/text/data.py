"""Speech data sets: a manifest, a table, a LibriSpeech folder or a folder of recordings."""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synthformer.audio.clip import Clip
from synthformer.errors import DataError
from synthformer.text.plain import read_text
from synthformer.text.tables import Row, read_rows

_LIBRISPEECH_SUFFIXES = (".flac", ".wav", ".opus", ".ogg", ".mp3")


@dataclass(frozen=True, slots=True)
class Utterance:
    clip: Clip
    text: str | None  # None only where the data may be unlabelled
    place: str  # "train.jsonl, line 212", for messages
    fields: Mapping[str, Any] = field(default_factory=dict)  # the whole row, by column

    @property
    def language(self) -> str | None:
        """The row's language without its region: "en" for "en-GB"."""
        code = re.search(r"[^\W_]+", str(self.fields.get("language") or ""))
        return code[0].lower() if code else None


def read_data(
    path: Path, *, labelled: bool = True, on_bad_row: Callable[[str], None] | None = None
) -> list[Utterance]:
    """Every row, checked without opening its audio.

    A bad row raises a `DataError`, or is described to `on_bad_row` and left out.
    """
    utterances, problems = [], []
    for source, row in _rows(path, labelled):
        place = f"{source}, line {row.line}" if row.line else str(source)
        try:
            utterances.append(_utterance(row, source.parent, place, labelled))
        except DataError as error:
            problems.append(f"{place}: {error}")
    if problems and (on_bad_row is None or not utterances):
        more = f" There are {len(problems)} bad rows in all." if len(problems) > 1 else ""
        raise DataError(problems[0] + more)
    if not utterances:
        raise DataError(f"{path} holds no utterances.")
    if on_bad_row is not None:
        for problem in problems:
            on_bad_row(problem)
    return utterances


def _rows(path: Path, labelled: bool) -> Iterator[tuple[Path, Row]]:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        yield from ((path, row) for row in read_rows(path))
    elif not labelled:
        from synthformer.audio.folders import find_recordings  # brings in FFmpeg

        for recording in find_recordings(path):
            yield recording, Row(0, {"audio_filepath": recording.name})
    elif chapters := sorted(
        Path(parent, name)
        for parent, _, names in os.walk(path, followlinks=True)
        for name in names
        if name.endswith(".trans.txt") and not name.startswith(".")
    ):
        for chapter in chapters:
            yield from ((chapter, row) for row in _librispeech_rows(chapter))
    else:
        raise DataError(
            f"{path} is not a LibriSpeech folder (it holds no *.trans.txt): "
            "give a manifest or a table instead."
        )


def _librispeech_rows(chapter: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(chapter).split("\n"), start=1):
        if words := line.split():
            names = [words[0] + suffix for suffix in _LIBRISPEECH_SUFFIXES]
            name = next((name for name in names if _exists(chapter.parent / name)), names[0])
            # The corpus's capitals are a convention, and no model should learn to write them.
            text, speaker = " ".join(words[1:]).lower(), words[0].split("-")[0]
            yield Row(number, {"audio_filepath": name, "text": text, "speaker": speaker})


def _utterance(row: Row, folder: Path, place: str, labelled: bool) -> Utterance:
    if row.problem:
        raise DataError(row.problem)
    path = _audio_path(row.fields.get("audio_filepath"), folder)
    offset, duration = _seconds(row, "offset"), _seconds(row, "duration")
    if duration == 0:
        raise DataError("the duration is 0: leave it out to take the whole file.")
    text = row.fields.get("text")
    if type(text) in (str, int, float):
        text = " ".join(unicodedata.normalize("NFC", str(text)).split())
        if re.search(r"[\x00\ud800-\udfff]", text):
            raise DataError("the text holds a NUL or half of a Unicode character.")
    elif labelled:
        raise DataError("there is no text." if text is None else "the text is not a string.")
    else:
        text = None
    return Utterance(Clip(path, offset or 0.0, duration), text, place, row.fields)


def _audio_path(name: object, folder: Path) -> Path:
    if not isinstance(name, str) or not name.strip():
        raise DataError("there is no audio_filepath.")
    if _exists(path := folder / name):
        return path
    # Written by hand or on Windows, or Common Voice's layout, which keeps its audio in clips/.
    tidy = os.path.expanduser(name.strip().replace("\\", "/"))  # noqa: PTH111 (never raises)
    for path in (folder / tidy, folder / "clips" / tidy):
        if _exists(path):
            return path
    hint = "" if Path(tidy).is_absolute() else " (paths are relative to the file that lists them)"
    raise DataError(f"{name} does not exist{hint}.")


def _exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on a name that is too long)


def _seconds(row: Row, column: str) -> float | None:
    value = row.fields.get(column)
    if value is None or value == "":
        return None
    written = str(value)
    # Only a spreadsheet that separates by semicolons is sure to mean a decimal comma.
    if row.separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", written):
        raise DataError(f"the {column} {written} is ambiguous: write seconds with a decimal point.")
    # A mark before three digits and a different mark, or a space there, only groups thousands.
    plain = re.sub(r",(?=\d{3}\.)|\.(?=\d{3},)|\s(?=\d{3})", "", written)
    try:
        seconds = float(plain.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise DataError(f"the {column} {written!r} is not a number of seconds, 0 or more.")
    return seconds
