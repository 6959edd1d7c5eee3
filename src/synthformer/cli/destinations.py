"""Where `transcribe` puts its results: a stream, one file, or a file each in a folder."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from synthformer.audio.folders import is_recording
from synthformer.cli import console
from synthformer.cli.ledger import Ledger
from synthformer.cli.recordings import Recording
from synthformer.cli.result_names import choose_names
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

    def __enter__(self) -> "Destination":
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        pass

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

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised and self._path.is_file():
            return  # a part of the results must not replace the whole of an earlier run's
        if self._results:
            _save(self._path, "".join(self._results.get(each, "") for each in self._recordings))
        if self._ledger and all(each in self._results for each in self._recordings):
            self._ledger.path.unlink(missing_ok=True)


class Folder(Destination):
    """A file for each recording. It replaces only that recording's own earlier result."""

    def __init__(
        self, recordings: Sequence[Recording], format: Format, folder: Path, settings: object
    ) -> None:
        by_file: dict[str, Recording] = {}
        for recording in recordings:
            by_file.setdefault(os.path.realpath(recording.name), recording)
        recordings = list(by_file.values())
        super().__init__(recordings, format, several=False)
        _check_writable(folder)
        self._folder = folder
        self._ledger = Ledger(folder / f"{LEDGER_NAME}-{format}", settings)
        self._names = dict(choose_names(recordings, folder, SUFFIXES[format], self._ledger))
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


def choose_destination(
    recordings: Sequence[Recording],
    several: bool,
    output: str | None,
    format: Format | None,
    settings: object,
) -> Destination:
    """`several` says that the command line names more than one file, or a folder."""
    path = None if output is None or output in ("-", "/dev/stdout") else Path(output)
    if output and path and _is_folder(output, several):
        return Folder(recordings, format or "text", path, settings)
    suffix = path.suffix.lower().replace(".jsonl", ".json") if path else ""
    implied = next((name for name, known in SUFFIXES.items() if known == suffix), None)
    format = format or implied or "text"
    if format in ("srt", "vtt") and len(recordings) > 1:
        raise OptionError(f"Each recording needs its own {format} file: add --output FOLDER/.")
    if path is None:
        return Destination(recordings, format, several)
    if is_recording(path) or any(each.is_at(path) for each in recordings):
        raise OptionError(f"--output {path} names a recording, which is never overwritten.")
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise OptionError(f"--output {output!r} cannot be written.")
    return OneFile(recordings, format, several, path, (settings, format))


def _is_folder(output: str, several: bool) -> bool:
    path = Path(output)
    names_a_file = path.exists() or path.suffix[1:].isalpha()
    return path.is_dir() or output.endswith(("/", os.sep)) or (several and not names_a_file)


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
