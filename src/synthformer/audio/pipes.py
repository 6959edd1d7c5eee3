"""Read audio from a pipe as it arrives: bare 16-bit samples, or a format that names itself."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import groupby

import av
import numpy as np

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.containers import choose_stream
from synthformer.audio.packets import samples_of
from synthformer.audio.samples import Resampler, Samples
from synthformer.errors import AudioError

logger = logging.getLogger(__name__)

Read = Callable[[int], bytes]  # gives what has arrived, up to that size, and nothing at the end

_HEAD_SIZE = 192
_READ_SIZE = 1 << 16
_HEADER = re.compile(
    rb"RIFF|RF64|riff|FORM|OggS|fLaC|\.snd|caff|ID3[\x02-\x04]|FLV\x01|#!AMR|NIST_1A|nut/"
    rb"|\x1aE\xdf\xa3|0&\xb2u"  # Matroska, and Windows Media
)
# MP3, AAC, AC-3 and MPEG-TS have only a short mark, which bare samples can hold by chance.
_SYNC_MARK = re.compile(rb"\xff[\xe2\xe3\xf1-\xf5\xf9-\xfd]|\x0b\x77|G@.{186}G", re.DOTALL)


def read_pipe(read: Read, name: str, sample_rate: int | None = None) -> Iterator[Samples]:
    """Blocks of (n,) at 16 kHz. Bare samples are one channel at `sample_rate`, or else 16 kHz."""
    pipe = _Pipe(read)
    if not pipe.head:
        raise AudioError(f"{name} is empty.")
    if pipe.head[4:8] == b"ftyp":
        raise AudioError(
            f"{name} is an MP4, which cannot be read as it arrives: use synthformer transcribe."
        )
    if _HEADER.match(pipe.head) or (sample_rate is None and _SYNC_MARK.match(pipe.head)):
        return _decoded(pipe, name)
    return _bare(pipe, Resampler(sample_rate or SAMPLE_RATE))


class _Pipe:
    """Shows its first bytes, and still gives them to its reader."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self.head = b""
        while len(self.head) < _HEAD_SIZE and (more := read(_HEAD_SIZE - len(self.head))):
            self.head += more
        self._unread = self.head

    def read(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        return data or self._read(size)


def _bare(pipe: _Pipe, resampler: Resampler) -> Iterator[Samples]:
    half_sample = b""
    while more := pipe.read(_READ_SIZE):
        data = half_sample + more
        half_sample = data[len(data) // 2 * 2 :]
        yield resampler.feed(np.frombuffer(data, "<i2", len(data) // 2))[0]
    yield resampler.finish()[0]


def _decoded(pipe: _Pipe, name: str) -> Iterator[Samples]:
    for rate, frames in groupby(_frames(pipe, name), key=lambda frame: frame.sample_rate):
        resampler = Resampler(rate)
        for frame in frames:
            yield resampler.feed_channels(samples_of(frame))[0]
        yield resampler.finish()[0]


def _frames(pipe: _Pipe, name: str) -> Iterator[av.AudioFrame]:
    # FFmpeg would study seconds of audio first, and trust a length that a recorder cannot know.
    options = {"protocol_whitelist": "none", "analyzeduration": "100000", "max_probe_packets": "1"}
    if pipe.head.startswith(b"RIFF"):
        options["ignore_length"] = "1"
    try:
        with av.open(pipe, "r", container_options=options) as container:
            for packet in container.demux(stream := choose_stream(container, name)):
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:
                    logger.warning("%s: a damaged packet was skipped.", name)
    except av.FFmpegError as error:
        raise AudioError(f"{name} cannot be decoded: {error.strerror}.") from None
