"""Find the recordings in a folder."""

import mimetypes
import os
import re
from collections.abc import Iterator
from pathlib import Path

from synthformer.audio.containers import open_track
from synthformer.errors import AudioError

# These are taken even when unreadable, so that a damaged one is reported and not passed over.
_MEDIA_SUFFIX = re.compile(
    r"\.(3g[2p]|aac|ac3|aif[cf]?|amr|ape|asf|au|avi|caf|dss|dts|flac|flv|gsm|m2ts|m4[abv]|mk[av]"
    r"|mov|mp[234g]|mpeg|mts|og[agv]|opus|sph|spx|w64|wav|webm|wm[av]|wv)",
    re.IGNORECASE,
)
# FFmpeg's score for a guess that it would rather check again with more data.
_WEAK_PROBE_SCORE = 25


def find_recordings(folder: Path) -> list[Path]:
    """Audio and video at any depth, with "2" before "10". Hidden files are left out."""
    return sorted(filter(is_recording, _visible_files(folder)), key=_natural_order)


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise AudioError(f"{error.filename} cannot be listed: {error.strerror}.")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link that leads back
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def is_recording(path: Path) -> bool:
    """By its suffix, or else by its content."""
    if _MEDIA_SUFFIX.fullmatch(path.suffix):
        return not path.is_fifo()  # opening one waits for a writer
    kind = mimetypes.guess_type(f"file{path.suffix}")[0] or ""
    if kind.startswith("image/") or not path.is_file():
        return False
    try:
        with open_track(path) as track:
            return track.container.probe_score > _WEAK_PROBE_SCORE
    except AudioError:
        return False


def _natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    def key(name: str) -> list[str | int]:
        pieces = re.split(r"([0-9]+)", name.casefold())
        return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]

    return [key(part) for part in path.parts], path
