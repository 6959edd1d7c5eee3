"""A stretch of a recording, as a manifest names it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path
    offset: float = 0.0
    duration: float | None = None  # None runs to the end of the file
