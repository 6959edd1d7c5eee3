"""Lists of names and jargon, as people type or export them."""

import csv
import re
import unicodedata
from pathlib import Path

from synthformer.errors import DataError
from synthformer.text.plain import read_text

LONGEST_PHRASE = 200

_SEPARATOR = re.compile(r"[;\t|，、]|(?<!\d),|,(?!\d{3})")  # but not the comma of "10,000"
_BULLET = re.compile(r"^([-*•]|\d+[.)])\s+")
_HEADING = re.compile(r"((hot|key)[ _-]?)?words?|phrases?|terms?|names?|weight|boost", re.I)


def read_hotwords(path: Path) -> list[str]:
    """One phrase a line, or several between commas, semicolons or tabs. `#` starts a comment."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        try:
            if phrases := _phrases(line):
                rows.append(phrases)
        except (csv.Error, ValueError) as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    if len(rows) > 1 and all(map(_HEADING.fullmatch, rows[0])):
        del rows[0]
    if not rows:
        raise DataError(f"{path} holds no hot words: write one word or phrase a line.")
    return list(dict.fromkeys(phrase for row in rows for phrase in row))


def _phrases(line: str) -> list[str]:
    line = unicodedata.normalize("NFC", line).replace("’", "'")
    line = re.sub(r"(^|\s)#(\s.*|$)|^\s*#.*|[\ufeff\u200b]", "", line).strip()
    if re.search(r"[\x00-\x08\x0e-\x1f]", line):
        raise ValueError("this is not plain text.")
    cells = next(csv.reader([_SEPARATOR.sub("\t", line)], delimiter="\t", skipinitialspace=True))
    phrases = [_BULLET.sub("", " ".join(cell.split())).strip("“”") for cell in cells]
    if any(len(phrase) > LONGEST_PHRASE for phrase in phrases):
        raise ValueError(f"a phrase is over {LONGEST_PHRASE} characters: write one a line.")
    # A cell with no letter, such as another engine's weight, is nothing that could be said.
    return [phrase for phrase in phrases if any(map(str.isalpha, phrase))]
