"""A record of finished work, so that an interrupted run can go on."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from synthformer.cli.recordings import Recording

_FORMAT_VERSION = 1


class Ledger:
    """A value for each recording, in a file that only grows: a crash costs one line at most."""

    def __init__(self, path: Path, settings: object) -> None:
        self.path = path
        self._settings = settings
        self._entries: dict[str, tuple[str, str | None]] = {}
        self._stamps: dict[Recording, str] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, TypeError):
                version, source, value, stamp = json.loads(line)
                if version == _FORMAT_VERSION and isinstance(value, str):
                    self._entries[source] = value, stamp

    def values(self) -> list[str]:
        return [value for value, _ in self._entries.values()]

    def get(self, recording: Recording) -> str | None:
        return self._entry(recording)[0]

    def is_current(self, recording: Recording) -> bool:
        """Whether it was finished with these settings, and has not changed since."""
        if not recording.is_file:
            return False
        # Stamped before it is read, so that a file still being recorded is done again next time.
        state = repr((file_stamp(Path(recording.name)), self._settings))
        self._stamps[recording] = hashlib.sha256(state.encode()).hexdigest()[:16]
        return self._entry(recording)[1] == self._stamps[recording]

    def put(self, recording: Recording, value: str, *, finished: bool = True) -> None:
        if recording in self._stamps:
            source, stamp = self._source(recording), self._stamps[recording] if finished else None
            self._entries[source] = value, stamp
            with self.path.open("a") as file:
                file.write("\n" + json.dumps([_FORMAT_VERSION, source, value, stamp]))

    def _entry(self, recording: Recording) -> tuple[str | None, str | None]:
        return self._entries.get(self._source(recording), (None, None))

    def _source(self, recording: Recording) -> str:
        """Relative, so that recordings and results can move together."""
        path = Path(recording.name).resolve()
        with suppress(ValueError):  # on another Windows drive
            return os.path.relpath(path, self.path.parent.resolve())
        return str(path)


def file_stamp(path: Path) -> list[tuple[int, int]]:
    """Sizes and times that change when a file does, or any file directly in a folder."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
