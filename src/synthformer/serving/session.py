"""One live transcription session: a client's events in, the server's out."""

from collections.abc import Iterator

from synthformer.serving.errors import invalid
from synthformer.serving.events import ClientEvent, Event, SessionSettings, event, new_id
from synthformer.serving.failures import api_error
from synthformer.serving.service import Service
from synthformer.serving.turns import TURN_DETECTION, Turns

_CLOSE_CODES = {413: 1009, 500: 1011}  # after any other error, the session goes on


class Session:
    """Its methods return steps, each of which may block on the model and gives some events."""

    def __init__(self, service: Service, model: str | None) -> None:
        self._service = service
        self._id = new_id("sess")
        transcription = {"model": model or service.model_name}
        self._settings = SessionSettings().updated(
            {"audio": {"input": {"transcription": transcription}}}
        )
        self._turns = Turns(service.recognizer, self._settings)
        self.close_code: int | None = None

    def begin(self) -> Iterator[list[Event]]:
        yield [self._described("session.created")]

    def handle(self, message: str | bytes) -> Iterator[list[Event]]:
        event_id = None
        try:
            request = ClientEvent.model_validate_json(message)
            event_id = request.event_id
            yield from self._handle(request)
        except Exception as cause:
            error = api_error(cause)
            self.close_code = _CLOSE_CODES.get(error.status)
            yield [event("error", error=error.to_dict() | {"event_id": event_id})]

    def end(self) -> Iterator[list[Event]]:
        """When it is the server that ends a session, the words of the open turn are still due."""
        if self.close_code != _CLOSE_CODES[500]:
            yield self._turns.flush()

    def _handle(self, request: ClientEvent) -> Iterator[list[Event]]:
        match request.type:
            case "input_audio_buffer.append":
                yield from self._append(request.pcm())
            case "input_audio_buffer.commit":
                yield self._turns.commit()
            case "input_audio_buffer.clear":
                yield self._turns.clear()
            case "session.update":
                settings = self._settings.updated(request.required("session"))
                self._service.check_model(settings.hints.model)
                self._turns.configure(settings)
                self._settings = settings
                yield [self._described("session.updated")]
            case other:
                raise invalid(
                    f"This server only transcribes, and has no event {other[:100]!r}. It takes "
                    "session.update and input_audio_buffer.append, .commit and .clear.",
                    "type",
                )

    def _append(self, pcm: bytes) -> Iterator[list[Event]]:
        counted = self._turns.seconds
        for events in self._turns.append(pcm):
            self._service.metrics.audio_seconds.inc(self._turns.seconds - counted)
            counted = self._turns.seconds
            yield events
            self._service.limits.check_duration(counted)

    def _described(self, kind: str) -> Event:
        session = self._settings.model_dump()
        if session["audio"]["input"]["turn_detection"]:
            session["audio"]["input"]["turn_detection"] = TURN_DETECTION
        identity = {"id": self._id, "object": "realtime.transcription_session"}
        return event(kind, session=identity | session)
