"""Whether a WAV or an Ogg file holds what it claims to. FFmpeg does not say."""

import struct
from typing import IO

LARGEST_OGG_PAGE = 65_307
# A writer that cannot seek back leaves a size at least this large in a WAV header.
_UNKNOWN_WAV_SIZE = 0x7FFF0000


def check_wav(file: IO[bytes], size: int) -> tuple[bool, bool]:
    """Whether the header understates the audio, and whether it overstates it."""
    file.seek(12)  # past "RIFF", a size and "WAVE"
    while len(header := file.read(8)) == 8:
        kind, length = struct.unpack("<4sI", header)
        end = file.tell() + length
        file.seek(end + length % 2)
        if kind == b"data":
            if end > size:
                return False, length < _UNKNOWN_WAV_SIZE
            return size - end > 256 and not _is_metadata(file.read(8), size - end), False
    return False, False


def _is_metadata(header: bytes, room: int) -> bool:
    """Whether the bytes after a WAV's audio start a chunk or a tag, and not more audio."""
    kind, length = struct.unpack("<4sI", header)
    is_chunk = kind.replace(b" ", b"").replace(b"_", b"").isalnum() and length <= room
    return (is_chunk and kind != b"RIFF") or header.startswith((b"ID3", b"APETAGEX"))


def ogg_is_cut_short(file: IO[bytes], size: int) -> bool:
    """A whole stream ends on a complete page that is marked as its last."""
    file.seek(max(0, size - LARGEST_OGG_PAGE))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    body = 27 + page[26]
    return not page[5] & 4 or len(page) < body + sum(page[27:body])
