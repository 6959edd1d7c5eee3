"""Decode a track's packets to frames, past any that are damaged."""

from collections.abc import Callable, Iterator
from typing import Any

import av
from numpy.typing import NDArray

from synthformer.audio.bare_streams import BARE_FORMATS, ByteClock
from synthformer.audio.containers import Track

_MOST_ERRORS_IN_A_ROW = 100


class Decoder:
    def __init__(
        self, track: Track, on_damage: Callable[[], None], on_next_link: Callable[[], None]
    ) -> None:
        """`on_next_link` is called where one of several joined files ends and the next begins."""
        self._track, self._on_damage, self._on_next_link = track, on_damage, on_next_link
        self.is_bare = track.container.format.name in BARE_FORMATS
        self.lost_seconds = 0.0  # of a bare stream, before the latest frame; the reader resets it

    def frames(self) -> Iterator[av.AudioFrame]:
        """From wherever the container stands."""
        clock = ByteClock(self._track.stream.codec_context.bit_rate) if self.is_bare else None
        for packet in self._packets():
            try:
                frames = self._track.stream.codec_context.decode(packet)
            except av.FFmpegError:
                frames = None
            if clock and packet is not None and packet.size:
                if frames:
                    self.lost_seconds += clock.seconds_lost_before(packet, frames[0])
                elif clock.is_tag(packet):
                    continue
            if frames is None:
                self._on_damage()
            else:
                yield from frames

    def _packets(self) -> Iterator[av.Packet | None]:
        """The track's packets, and last an empty one that flushes the decoder."""
        track, errors, byte = self._track, 0, 0
        while errors < _MOST_ERRORS_IN_A_ROW:
            try:
                for packet in track.container.demux(track.stream):
                    errors, byte = 0, packet.pos or byte
                    yield packet
                return
            except (av.FFmpegError, OSError):
                errors += 1
                if errors == 1 and track.open_next_link(byte):
                    self._on_next_link()
                else:
                    self._on_damage()
        yield None


def samples_of(frame: av.AudioFrame) -> NDArray[Any]:
    """(channels, n), in the frame's own type."""
    samples = frame.to_ndarray()
    return samples if frame.format.is_planar else samples.reshape(frame.samples, -1).T
