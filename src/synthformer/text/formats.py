"""A transcript as plain text, JSON, SubRip or WebVTT."""

import html
import json
from collections.abc import Iterator
from typing import Literal

from synthformer.text.cues import Cue, make_cues
from synthformer.transcript import Transcript

Format = Literal["text", "json", "srt", "vtt"]
SUFFIXES: dict[Format, str] = {"text": ".txt", "json": ".json", "srt": ".srt", "vtt": ".vtt"}

_PARAGRAPH_PAUSE_SECONDS = 2.0
# SubRip has no escapes, and players obey <i>, {\an8} and \N. Full-width signs are only text.
_SRT_MARKUP = str.maketrans("<>{}\\", "＜＞｛｝＼")


def render(transcript: Transcript, format: Format, audio_filepath: str) -> str:
    """The whole content of an output file."""
    if format == "json":
        record = {"audio_filepath": audio_filepath, **transcript.to_dict()}
        return json.dumps(record, ensure_ascii=False) + "\n"
    return {"text": to_text, "srt": to_srt, "vtt": to_vtt}[format](transcript)


def to_text(transcript: Transcript) -> str:
    """A line for each speaker's turn, or for each stretch between long pauses."""
    return "\n".join(_paragraphs(transcript)) + "\n"


def to_srt(transcript: Transcript) -> str:
    return "".join(
        f"{number}\n{_times(cue, ',')}\n{_text(cue).translate(_SRT_MARKUP)}\n\n"
        for number, cue in enumerate(make_cues(transcript), start=1)
    )


def to_vtt(transcript: Transcript) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_times(cue, '.')}\n{html.escape(_text(cue), quote=False)}\n\n"
        for cue in make_cues(transcript)
    )


def _paragraphs(transcript: Transcript) -> Iterator[str]:
    parts: list[str] = []
    speaker, end = None, 0.0
    for segment in transcript.segments:
        if parts and (segment.speaker != speaker or segment.start - end > _PARAGRAPH_PAUSE_SECONDS):
            yield " ".join(parts)
            parts = []
        if not parts and segment.speaker is not None:
            parts.append(f"{segment.speaker}:")
        parts.append(segment.text)
        speaker, end = segment.speaker, segment.end
    if parts:
        yield " ".join(parts)


def _text(cue: Cue) -> str:
    return "\n".join(cue.lines)


def _times(cue: Cue, point: str) -> str:
    def timestamp(time: float) -> str:
        seconds, milliseconds = divmod(round(1000 * time), 1000)
        minutes, seconds = divmod(seconds, 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{point}{milliseconds:03}"

    return f"{timestamp(cue.start)} --> {timestamp(cue.end)}"
