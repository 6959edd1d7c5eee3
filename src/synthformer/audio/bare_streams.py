"""Notice lost audio in MP3 and other streams that have no timestamps, by counting their bytes."""

import re

import av

# FFmpeg makes up timestamps for these. They skip damage, and go wrong if the sample rate changes.
BARE_FORMATS = ("aac", "ac3", "eac3", "loas", "mp3")

_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)


class ByteClock:
    def __init__(self, bit_rate: int | None) -> None:
        self._declared_bytes_a_second = (bit_rate or 0) / 8
        self._bytes = self._packets = self._largest = 0
        self._end = 0  # of the last good packet or tag

    def is_tag(self, packet: av.Packet) -> bool:
        """Whether a packet that gave no audio is part of a tag, as between two joined files."""
        start, content = packet.pos or 0, bytes(packet)
        if header := _ID3_HEADER.search(content):
            size = sum(byte << 7 * place for place, byte in enumerate(reversed(header[1])))
            self._end = start + max(header.end() + size, len(content))
        elif content.startswith((b"TAG", b"APETAGEX")):
            self._end = max(self._end, start + len(content))
        return start < self._end

    def seconds_lost_before(self, packet: av.Packet, frame: av.AudioFrame) -> float:
        """Called for each packet that decodes. Exact at a constant bit rate."""
        start, size, lost = packet.pos or self._end, packet.size, 0.0
        end = start + size
        if start != self._end or size > self._largest:
            size = len(bytes(packet).lstrip(b"\0"))  # the MP3 decoder steps over zeros in silence
            skipped = end - size - self._end
            if skipped > size and self._packets:
                seconds = self._packets * frame.samples / frame.sample_rate
                lost = skipped / max(self._bytes / seconds, self._declared_bytes_a_second)
            self._largest, end = max(self._largest, size), max(self._end, end)
        self._end = end
        self._bytes += size
        self._packets += 1
        return lost
