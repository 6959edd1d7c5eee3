"""Live samples to conversation items: one for each turn, with its words as they become final."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from synthformer.audio.activity import STEPS_A_SECOND
from synthformer.audio.pieces import LONG_SILENCE, SILENCE_KEPT
from synthformer.recognition.recognizer import Recognizer
from synthformer.recognition.streaming.gate import TICK
from synthformer.recognition.streaming.stream import Stream
from synthformer.serving.errors import ApiError, invalid
from synthformer.serving.events import LOGPROBS, PROVISIONAL, Event, SessionSettings, event, new_id
from synthformer.serving.replies import logprobs, spaced, usage
from synthformer.transcript import Word

# The stream's own rule for silence ends turns, whatever a client asks for.
TURN_DETECTION = {
    "type": "server_vad",
    "prefix_padding_ms": 1000 * SILENCE_KEPT // STEPS_A_SECOND,
    "silence_duration_ms": 1000 * LONG_SILENCE // STEPS_A_SECOND,
}

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_TICK_SECONDS = TICK / STEPS_A_SECOND
_PREFIX_SECONDS = SILENCE_KEPT / STEPS_A_SECOND


@dataclass
class _Item:
    start: float
    id: str = field(default_factory=lambda: new_id("item"))
    words: list[Word] = field(default_factory=list)
    provisional: str = ""
    is_speech: bool = False  # whether the client was told that speech started


class Turns:
    """Its methods block on the model."""

    def __init__(self, recognizer: Recognizer, settings: SessionSettings) -> None:
        self._recognizer = recognizer
        self.seconds = 0.0
        self._odd_byte = b""
        self._previous_id: str | None = None
        self._item = _Item(0.0)
        self._next_settings = self._settings = settings
        self._restart()

    def configure(self, settings: SessionSettings) -> None:
        """New hints wait for the end of a turn that has begun."""
        if self._has_sound and settings.rate != self._settings.rate:
            message = "The rate cannot change during a turn: commit or clear the audio first."
            raise invalid(message, "audio.input.format.rate")
        self._open_stream(settings)  # to refuse a bad language now
        self._next_settings = settings
        if not self._has_sound:
            self._restart()

    def append(self, pcm: bytes) -> Iterator[list[Event]]:
        """Events for each short slice. A long one could hide a pause, and cannot be stopped."""
        pcm = self._odd_byte + pcm
        samples = np.frombuffer(pcm, "<i2", len(pcm) // 2)
        self._odd_byte = pcm[samples.nbytes :]
        step = int(self._settings.rate * _TICK_SECONDS)
        for start in range(0, len(samples), step):
            yield self._feed(samples[start : start + step])

    def commit(self) -> list[Event]:
        if self.seconds == self._item.start:
            message = "The audio buffer is empty: append audio before committing it."
            raise ApiError(400, message, code="input_audio_buffer_commit_empty")
        events = self._close_item(self._stream.finish().words[self._final_count :])
        self._restart()
        return events

    def flush(self) -> list[Event]:
        return self.commit() if self._has_sound else []

    def clear(self) -> list[Event]:
        self._item = _Item(self.seconds)
        self._restart()
        return [event("input_audio_buffer.cleared")]

    @property
    def _detects_turns(self) -> bool:
        return self._next_settings.audio.input.turn_detection is not None

    def _open_stream(self, settings: SessionSettings) -> Stream:
        return self._recognizer.stream(
            sample_rate=settings.rate,
            provisional=settings.includes(PROVISIONAL),
            **settings.hints.recognizer_options(),
        )

    def _restart(self) -> None:
        self._settings = self._next_settings
        self._stream = self._open_stream(self._settings)
        self._final_count, self._has_sound = 0, False

    def _feed(self, samples: np.ndarray) -> list[Event]:
        update, item, events = self._stream.feed(samples), self._item, []
        self.seconds += len(samples) / self._settings.rate
        self._final_count += len(update.final)
        self._has_sound |= not update.silent or bool(update.final)
        if self._detects_turns and self._has_sound and not item.is_speech:
            item.start = max(item.start, self.seconds - _TICK_SECONDS - _PREFIX_SECONDS)
            item.is_speech = True
            events.append(self._mark("speech_started", audio_start_ms=round(1000 * item.start)))
        events += self._delta(update.final) + self._guess(update.provisional)
        if self._detects_turns and self._has_sound and update.silent:
            events.append(self._mark("speech_stopped", audio_end_ms=round(1000 * self.seconds)))
            events += self._close_item(())
            if self._next_settings != self._settings:
                self._restart()
        return events

    def _close_item(self, last_words: Sequence[Word]) -> list[Event]:
        item, previous = self._item, {"previous_item_id": self._previous_id}
        committed = self._mark("committed", **previous)
        delta = self._delta(last_words)
        text = " ".join(word.word for word in item.words)
        completed = self._transcription(
            "completed", item.words, True, transcript=text, usage=usage(self.seconds - item.start)
        )
        self._previous_id, self._item, self._has_sound = item.id, _Item(self.seconds), False
        return [
            committed,
            event("conversation.item.added", item=_message(item.id, None), **previous),
            *delta,
            completed,
            event("conversation.item.done", item=_message(item.id, text), **previous),
        ]

    def _delta(self, words: Sequence[Word]) -> list[Event]:
        is_start = not self._item.words
        self._item.words += words
        text = "".join(spaced(words, is_start))
        return [self._transcription("delta", words, is_start, delta=text)] if words else []

    def _guess(self, words: Sequence[Word]) -> list[Event]:
        text = "".join(spaced(words, not self._item.words))
        if text == self._item.provisional:
            return []
        self._item.provisional = text
        return [self._transcription("provisional", words, not self._item.words, text=text)]

    def _mark(self, kind: str, **fields: object) -> Event:
        return event(f"input_audio_buffer.{kind}", item_id=self._item.id, **fields)

    def _transcription(
        self, kind: str, words: Sequence[Word], is_start: bool, **fields: object
    ) -> Event:
        if self._next_settings.includes(LOGPROBS):
            fields["logprobs"] = logprobs(words, is_start)
        return event(f"{_TRANSCRIPTION}.{kind}", item_id=self._item.id, content_index=0, **fields)


def _message(item_id: str, transcript: str | None) -> Event:
    return {
        "id": item_id,
        "object": "realtime.item",
        "type": "message",
        "role": "user",
        "status": "completed",
        "content": [{"type": "input_audio", "transcript": transcript}],
    }
