"""Short digests, by which a run knows its data and its starting model again."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import xxhash


def digest(values: Iterable[object]) -> str:
    """Of bytes, or of plain values: strings, numbers and tuples of them."""
    state = xxhash.xxh3_64()
    for value in values:
        state.update(value if isinstance(value, bytes) else ascii(value).encode())
    return state.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()  # type: ignore[arg-type]
