"""The recordings that a command line names: files, folders and standard input."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from synthformer.audio.folders import find_recordings
from synthformer.errors import AudioError, OptionError


@dataclass(frozen=True)
class Recording:
    name: str  # as the user wrote it, or under the folder that they wrote
    place: Path  # where its result belongs within an output folder

    @property
    def audio(self) -> str | IO[bytes]:
        return sys.stdin.buffer if self.name == "-" else self.name

    @property
    def is_file(self) -> bool:
        """False for a pipe, which can be read only once and differs each time."""
        return self.name != "-" and Path(self.name).is_file()

    def is_at(self, path: Path) -> bool:
        try:
            status = os.stat(sys.stdin.fileno() if self.name == "-" else self.name)  # noqa: PTH116
            return os.path.samestat(status, path.stat())
        except OSError:
            return False


def gather(arguments: Sequence[str], on_error: Callable[[str], None]) -> list[Recording]:
    if arguments.count("-") > 1:
        raise OptionError("Standard input (-) can be read only once.")
    recordings: list[Recording] = []
    for argument in arguments:
        try:
            recordings += _expand(argument)
        except AudioError as error:
            on_error(str(error))
    return recordings


def _expand(argument: str) -> Iterator[Recording]:
    path = Path(argument)
    if argument == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise AudioError("Nothing is piped to standard input (-).")
        yield Recording(argument, Path("stdin"))
    elif not os.path.exists(argument):  # noqa: PTH110 (Path takes "" for ".", and may raise)
        hint = ": download it first" if "://" in argument else ""
        raise AudioError(f"{argument or repr(argument)} does not exist{hint}.")
    elif not path.is_dir():
        yield Recording(argument, Path(path.name))
    elif found := find_recordings(path):
        yield from (Recording(str(file), file.relative_to(path)) for file in found)
    else:
        raise AudioError(f"{argument} holds no audio or video files.")
