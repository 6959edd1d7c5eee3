"""Open a media file with FFmpeg, so that it reaches nothing else and hides none of its audio."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import av
from av.container import InputContainer

from synthformer.audio.completeness import LARGEST_OGG_PAGE, check_wav, ogg_is_cut_short
from synthformer.errors import AudioError

Source = str | os.PathLike[str] | IO[bytes]

_FIRST_OGG_PAGE = b"OggS\0\2"


class Track:
    """The audio of an open file."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name, self._file = name, file
        if not (size := file.seek(0, os.SEEK_END)):
            raise AudioError(f"{name} is empty.")
        # With no protocol allowed, a playlist cannot open the files or addresses that it lists.
        self._options = {"protocol_whitelist": "none"}
        self.cut_short = False  # for the formats in which FFmpeg passes over a missing end
        file.seek(0)
        self._head = file.read(12)
        if self._head.startswith(b"RIFF") and self._head.endswith(b"WAVE"):
            understated, self.cut_short = check_wav(file, size)
            if understated:
                self._options["ignore_length"] = "1"
            # FFmpeg otherwise spends 20 ms making sure that 16-bit PCM is not something else.
            self._options["max_probe_packets"] = "1"
        elif self._head.startswith(b"OggS"):
            self.cut_short = ogg_is_cut_short(file, size)
        self.container, self.stream = self._open(0)

    def reopen(self, position: int = 0) -> None:
        """Start afresh at a byte of the file."""
        previous = self.container
        self.container, self.stream = self._open(position)
        previous.close()

    def open_next_link(self, position: int) -> bool:
        """Go on to the next of several joined Ogg files: FFmpeg stops if their formats differ."""
        if not self._head.startswith(b"OggS"):
            return False
        self._file.seek(position + 1)
        found = self._file.read(4 * LARGEST_OGG_PAGE).find(_FIRST_OGG_PAGE)
        if found >= 0:
            with suppress(AudioError):
                self.reopen(position + 1 + found)
                return True
        return False

    def _open(self, position: int) -> tuple[InputContainer, av.AudioStream]:
        self._file.seek(0)
        options = self._options | {"skip_initial_bytes": str(position)}
        try:
            container = av.open(self._file, "r", container_options=options)
        except (av.FFmpegError, OSError, ValueError):
            if self._head[4:8] == b"ftyp":
                cause = "has no readable index: the recording or its copy was cut short"
            else:
                cause = "is not audio or video, or its header is damaged"
            raise AudioError(f"{self.name} {cause}.") from None
        try:
            return container, choose_stream(container, self.name)
        except AudioError:
            container.close()
            raise

    @property
    def origin(self) -> float:
        """The timestamp that a player shows as zero."""
        return (self.container.start_time or 0) / av.time_base

    @property
    def estimated_seconds(self) -> float | None:
        duration = self.container.duration
        return duration / av.time_base if duration and duration > 0 else None

    @property
    def promised_seconds(self) -> float | None:
        """How long the header says that the audio is, where it does say."""
        stream, container = self.stream, self.container
        if container.duration_estimation_method != "stream":
            return None
        if stream.duration:
            return float(stream.duration * stream.time_base)
        try:  # Matroska has it in a tag
            hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        except (KeyError, ValueError):
            # The container's length may be that of a longer video.
            end = self.estimated_seconds if len(container.streams) == 1 else None
            return end and end - self.origin
        return 3600 * hours + 60 * minutes + seconds - self.origin


@contextmanager
def open_track(source: Source) -> Iterator[Track]:
    name = _name_of(source)
    with ExitStack() as stack:
        try:
            track = Track(_seekable_file(source, stack), name)
        except FileNotFoundError:
            raise AudioError(f"{name} does not exist.") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise AudioError(f"{name} cannot be read: {cause}.") from None
        stack.callback(lambda: track.container.close())
        yield track


def _name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "The recording"


def _seekable_file(source: Source, stack: ExitStack) -> IO[bytes]:
    # FFmpeg never sees a path, which it might take for a protocol ("meeting:1.wav").
    if isinstance(source, str | os.PathLike):
        source = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    if isinstance(source, io.TextIOBase):
        raise AudioError(f"{_name_of(source)} is open as text: open it with mode 'rb'.")
    if hasattr(source, "seekable") and source.seekable():
        return source
    # An MP4's index often follows its audio, so a pipe is read to its end first.
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(source, spool)
    return spool


def choose_stream(container: InputContainer, name: str) -> av.AudioStream:
    if not container.streams.audio:
        raise AudioError(f"{name} has no audio track.")
    candidates = (container.streams.best("audio"), *container.streams.audio)
    for stream in candidates:
        if isinstance(stream, av.AudioStream) and stream.codec_context is not None:
            for other in container.streams:
                if other.index != stream.index:
                    other.discard = av.stream.Discard.all
            stream.codec_context.thread_count = 1  # the cores belong to the model
            return stream
    raise AudioError(f"{name} holds audio in a codec that FFmpeg cannot decode.")
