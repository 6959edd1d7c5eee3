"""What recognition returns. Times are seconds from the start of the recording."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Word:
    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, slots=True)
class Segment:
    """A sentence, or the words between two pauses. It is never empty."""

    words: tuple[Word, ...]
    speaker: str | None = None

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    def to_dict(self) -> dict[str, Any]:
        speaker = {} if self.speaker is None else {"speaker": self.speaker}
        words = [asdict(word) for word in self.words]
        return {"start": self.start, "end": self.end, "text": self.text, **speaker, "words": words}


@dataclass(frozen=True, slots=True)
class Transcript:
    segments: tuple[Segment, ...]
    duration: float
    warnings: tuple[str, ...] = ()  # where the recording was damaged

    @property
    def text(self) -> str:
        return " ".join(segment.text for segment in self.segments)

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    def to_dict(self) -> dict[str, Any]:
        warnings = {"warnings": list(self.warnings)} if self.warnings else {}
        segments = [segment.to_dict() for segment in self.segments]
        return {"duration": self.duration, "text": self.text, "segments": segments, **warnings}
