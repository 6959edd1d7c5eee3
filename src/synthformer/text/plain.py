"""Read a text file that a user supplied."""

import json
from pathlib import Path

from synthformer.errors import DataError


def read_text(path: Path) -> str:
    """UTF-8, or the Unicode encoding that a byte-order mark names. Lines end in "\\n"."""
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except FileNotFoundError:
        raise DataError(f"{path} does not exist.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
