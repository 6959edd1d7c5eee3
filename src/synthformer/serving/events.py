"""The realtime protocol's events: checks for a client's, and the envelope of ours."""

import binascii
import secrets
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from synthformer.serving.errors import ApiError, invalid
from synthformer.serving.parameters import Hints

Event = dict[str, Any]

LOGPROBS = "item.input_audio_transcription.logprobs"
PROVISIONAL = "item.input_audio_transcription.provisional"  # ours, so it is sent only on request


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


def event(kind: str, **fields: Any) -> Event:
    return {"type": kind, "event_id": new_id("event"), **fields}


class ClientEvent(BaseModel):
    type: str
    event_id: str | None = None
    audio: str | None = None
    session: dict[str, Any] | None = None

    def pcm(self) -> bytes:
        try:
            return binascii.a2b_base64("".join(self.required("audio").split()), strict_mode=True)
        except ValueError:
            raise invalid("audio is not base64.", "audio") from None

    def required(self, name: str) -> Any:
        if (value := getattr(self, name)) is None:
            message = f"{self.type} needs the field {name!r}."
            raise ApiError(400, message, code="missing_required_parameter", param=name)
        return value


class AudioFormat(BaseModel):
    type: Literal["audio/pcm"] = "audio/pcm"
    rate: Annotated[int, Field(ge=8_000, le=192_000)] = 24_000


class TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"


class AudioInput(BaseModel):
    format: AudioFormat = AudioFormat()
    transcription: Hints | None = None
    turn_detection: TurnDetection | None = TurnDetection()


class AudioSettings(BaseModel):
    input: AudioInput = AudioInput()


class SessionSettings(BaseModel):
    type: Literal["transcription"] = "transcription"
    audio: AudioSettings = AudioSettings()
    include: (
        list[
            Literal[
                "item.input_audio_transcription.logprobs",
                "item.input_audio_transcription.provisional",
            ]
        ]
        | None
    ) = None

    @property
    def hints(self) -> Hints:
        return self.audio.input.transcription or Hints()

    @property
    def rate(self) -> int:
        return self.audio.input.format.rate

    def includes(self, name: str) -> bool:
        return name in (self.include or ())

    def updated(self, changes: dict[str, Any]) -> "SessionSettings":
        """Fields that are left out keep their values."""
        given = SessionSettings.model_validate(changes)
        settings = SessionSettings.model_validate(
            _merged(self.model_dump(), given.model_dump(exclude_unset=True))
        )
        if given.hints.languages and not given.hints.language:
            settings.hints.language = None
        # OpenAI's live models have no turn detection, and programs for them count on that.
        is_live = given.hints.model in ("gpt-live-transcribe", "gpt-realtime-whisper")
        if is_live and "turn_detection" not in given.audio.input.model_fields_set:
            settings.audio.input.turn_detection = None
        return settings


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    return new
