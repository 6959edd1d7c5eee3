"""A transcript, in OpenAI's response formats."""

import math
import statistics
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fastapi.responses import JSONResponse, Response

from synthformer.serving.parameters import Parameters
from synthformer.text.formats import to_srt, to_text, to_vtt
from synthformer.transcript import Segment, Transcript, Word

_TEXT_FORMATS = {
    "text": (to_text, "text/plain"),
    "srt": (to_srt, "text/plain"),
    "vtt": (to_vtt, "text/vtt"),
}
_LOWEST_CONFIDENCE = 1e-4  # confidences are rounded, and JSON has no minus infinity


def whole_reply(transcript: Transcript, parameters: Parameters) -> Response:
    damage = {"Synthformer-Warnings": " ".join(transcript.warnings)} if transcript.warnings else {}
    if parameters.response_format in _TEXT_FORMATS:
        render, media_type = _TEXT_FORMATS[parameters.response_format]
        return Response(render(transcript), headers=damage, media_type=media_type)
    reply = transcript_fields(transcript, parameters) | {"usage": usage(transcript.duration)}
    return JSONResponse(reply, headers=damage)


def transcript_fields(transcript: Transcript, parameters: Parameters) -> dict[str, Any]:
    fields: dict[str, Any] = {"text": transcript.text}
    if parameters.response_format == "verbose_json":
        fields |= _verbose_fields(transcript, parameters)
    if "logprobs" in parameters.include:
        fields["logprobs"] = logprobs(transcript.words)
    if "formats" in parameters.include:
        fields["formats"] = {name: write(transcript) for name, (write, _) in _TEXT_FORMATS.items()}
    if transcript.warnings:
        fields["warnings"] = list(transcript.warnings)
    return fields


def usage(seconds: float) -> dict[str, Any]:
    return {"type": "duration", "seconds": math.ceil(seconds)}


def spaced(words: Sequence[Word], is_start: bool) -> list[str]:
    """Each word as it is appended to the text so far."""
    return [word.word if is_start and n == 0 else f" {word.word}" for n, word in enumerate(words)]


def logprobs(words: Sequence[Word], is_start: bool = True) -> list[dict[str, Any]]:
    """Each word stands as one token."""
    return [
        {"token": token, "bytes": list(token.encode()), "logprob": _log_confidence(word)}
        for token, word in zip(spaced(words, is_start), words, strict=True)
    ]


def _verbose_fields(transcript: Transcript, parameters: Parameters) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "task": "transcribe",
        "language": parameters.only_language or "unknown",
        "duration": transcript.duration,
    }
    granularities = parameters.timestamp_granularities or ["segment"]
    if "segment" in granularities:
        fields["segments"] = [_segment(*numbered) for numbered in enumerate(transcript.segments)]
    if "word" in granularities:
        fields["words"] = [asdict(word) for word in transcript.words]
    return fields


def _segment(number: int, segment: Segment) -> dict[str, Any]:
    text = segment.text.encode()
    return {
        "id": number,
        "start": segment.start,
        "end": segment.end,
        "text": f" {segment.text}",  # programs written for Whisper join segments as they are
        "avg_logprob": statistics.fmean(map(_log_confidence, segment.words)),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        # Clients require the rest, which describe Whisper's own decoding.
        "no_speech_prob": 0.0,
        "seek": 0,
        "temperature": 0.0,
        "tokens": [],
    }


def _log_confidence(word: Word) -> float:
    return math.log(max(word.confidence, _LOWEST_CONFIDENCE))
