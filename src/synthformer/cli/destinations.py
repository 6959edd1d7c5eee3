"""Where `transcribe` puts its results: a stream, one file, or a file each in a folder."""

import os
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from synthformer.audio.folders import MEDIA_SUFFIX
from synthformer.cli import console
from synthformer.cli.ledger import Ledger
from synthformer.cli.recordings import Recording
from synthformer.errors import OptionError
from synthformer.files import atomic_write
from synthformer.text.formats import SUFFIXES, Format, render
from synthformer.transcript import Transcript

LEDGER_NAME = ".synthformer-ledger"


class Destination:
    """Takes the transcripts of `pending`, in order. This one prints them."""

    def __init__(self, recordings: Sequence[Recording], format: Format, several: bool) -> None:
        self.pending = list(recordings)
        self.already_done = 0
        self._format, self._several = format, several

    def write(self, recording: Recording, transcript: Transcript) -> None:
        print(self._render(recording, transcript), end="", flush=True)

    def close(self) -> None:
        """Called however the run ends."""

    def _render(self, recording: Recording, transcript: Transcript) -> str:
        content = render(transcript, self._format, recording.name)
        if self._format == "text" and self._several:
            return f"{console.printable(recording.name)}\t{' '.join(content.split())}\n"
        return content


class OneFile(Destination):
    """All results in one file. Until the last is in, a ledger beside it holds the others."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        format: Format,
        several: bool,
        path: Path,
        settings: object,
    ) -> None:
        super().__init__(recordings, format, several)
        self._recordings, self._path = recordings, path
        self._results: dict[Recording, str] = {}
        self._ledger = None
        if path.exists() and not path.is_file():  # a device or a pipe
            return
        _check_writable(path.resolve().parent)
        if len(recordings) > 1:
            self._ledger = Ledger(path.with_name(f".{path.name}{LEDGER_NAME}"), settings)
            for recording in filter(self._ledger.is_current, recordings):
                self._results[recording] = self._ledger.get(recording) or ""
            self.pending = [each for each in recordings if each not in self._results]
            self.already_done = len(recordings) - len(self.pending)

    def write(self, recording: Recording, transcript: Transcript) -> None:
        self._results[recording] = self._render(recording, transcript)
        if self._ledger:
            self._ledger.path.touch(0o600)  # it holds the text, and the output may be private
            self._ledger.put(recording, self._results[recording])

    def close(self) -> None:
        if self._results:
            _save(self._path, "".join(self._results.get(each, "") for each in self._recordings))
        if self._ledger and all(each in self._results for each in self._recordings):
            self._ledger.path.unlink(missing_ok=True)


class Folder(Destination):
    """A file for each recording. It replaces only that recording's own earlier result."""

    def __init__(
        self, recordings: Sequence[Recording], format: Format, folder: Path, settings: object
    ) -> None:
        unique = {os.path.realpath(each.name): each for each in reversed(recordings)}
        recordings = [
            each
            for each in dict.fromkeys(recordings)
            if unique[os.path.realpath(each.name)] == each
        ]
        super().__init__(recordings, format, several=False)
        _check_writable(folder)
        self._folder = folder
        self._ledger = Ledger(folder / f"{LEDGER_NAME}-{format}", settings)
        self._names = dict(self._choose_names(recordings))
        self.pending = [each for each in recordings if not self._is_done(each)]
        self.already_done = len(recordings) - len(self.pending)

    def write(self, recording: Recording, transcript: Transcript) -> None:
        name = self._names[recording]
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # The name is claimed first: after a crash, the file must not pass for someone else's.
        self._ledger.put(recording, name, finished=False)
        _save(path, self._render(recording, transcript))
        self._ledger.put(recording, name)
        if path.stem != recording.place.stem:
            console.note(f"{recording.name} shares a name, so its result is {path}.")

    def _is_done(self, recording: Recording) -> bool:
        current = self._ledger.is_current(recording)
        return current and os.path.lexists(self._folder / self._names[recording])

    def _choose_names(self, recordings: Sequence[Recording]) -> Iterator[tuple[Recording, str]]:
        suffix = SUFFIXES[self._format]
        wishes = {each: [stem + suffix for stem in _stems(each)] for each in recordings}
        wanted = Counter(key for names in wishes.values() for key in set(map(_folded, names)))
        taken = set(map(_folded, self._ledger.values()))
        numbers: Counter[str] = Counter()

        def is_free(name: str, rivals: int) -> bool:
            unclaimed = wanted[_folded(name)] == rivals and _folded(name) not in taken
            return unclaimed and not os.path.lexists(self._folder / name)

        for recording, names in wishes.items():
            name = self._ledger.get(recording)
            if not (name and name.endswith(suffix) and _stays_inside(name)):
                name = next((name for name in names if is_free(name, rivals=1)), None)
                stem = names[0].removesuffix(suffix)
                while name is None:
                    numbers[stem] += 1
                    numbered = f"{stem}-{numbers[stem]}{suffix}"
                    name = numbered if is_free(numbered, rivals=0) else None
            taken.add(_folded(name))
            yield recording, name


def choose_destination(
    recordings: Sequence[Recording],
    several: bool,
    output: str | None,
    format: Format | None,
    settings: object,
) -> Destination:
    """`several` says that the command line names more than one file, or a folder."""
    path = None if output in (None, "-", "/dev/stdout") else Path(output or "")
    suffix = path.suffix.lower().replace(".jsonl", ".json") if path else ""
    implied = next((name for name, known in SUFFIXES.items() if known == suffix), None)
    if path and output and _is_folder(path, output, several and not implied):
        return Folder(recordings, format or "text", path, settings)
    format = format or implied or "text"
    if format in ("srt", "vtt") and len(recordings) > 1:
        raise OptionError(
            f"Each recording needs its own {format} file: add --output with a folder."
        )
    if path is None:
        return Destination(recordings, format, several)
    if MEDIA_SUFFIX.fullmatch(path.suffix) or any(each.is_at(path) for each in recordings):
        raise OptionError(f"--output {path} names a recording, which is never overwritten.")
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise OptionError(f"--output {output!r} cannot be written.")
    return OneFile(recordings, format, several, path, (settings, format))


def _is_folder(path: Path, written: str, by_default: bool) -> bool:
    return path.is_dir() or written.endswith(("/", os.sep)) or (by_default and not path.exists())


def _stems(recording: Recording) -> list[str]:
    """For monday/talk.mp3, in order of preference: talk, talk.mp3 and monday-talk."""
    place = recording.place
    stems = [place.stem, place.name]
    if recording.is_file:
        stems.append(f"{Path(recording.name).absolute().parent.name}-{place.stem}")
    return [str(place.parent / stem) for stem in stems]


def _folded(name: str) -> str:
    """Names that some file systems take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except FileExistsError as error:
        raise OptionError(f"--output: {error.filename} is a file, not a folder.") from None
    except OSError as error:
        raise OptionError(f"--output: {folder} cannot be written: {error.strerror}.") from None


def _save(path: Path, content: str) -> None:
    encoded = content.encode(errors="backslashreplace")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(encoded)
            return
        with atomic_write(path.resolve()) as draft:
            draft.write_bytes(encoded)
    except OSError as error:
        raise OptionError(f"{path} cannot be written: {error.strerror}.") from None
