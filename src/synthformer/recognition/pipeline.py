"""Read recordings a little ahead of the engine, and gather its results in order."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.pieces import Piece
from synthformer.audio.reading import Audio, open_audio
from synthformer.audio.samples import Samples
from synthformer.errors import AudioError
from synthformer.recognition.segments import segments_of
from synthformer.recognition.words import in_order
from synthformer.transcript import Transcript, Word

Progress = Callable[[float], None]
OnWords = Callable[[list[Word]], None]
Submit = Callable[[Piece], Future[list[Word]]]


class Cutting(Protocol):
    def feed(self, samples: Samples) -> list[Piece]: ...

    def finish(self) -> list[Piece]: ...


@dataclass(frozen=True)
class _Submitted:
    words: Future[list[Word]]
    channel: int
    samples: int


@dataclass(frozen=True)
class _Read:
    """A stretch is done once the pieces before this mark are."""

    seconds: float


@dataclass(frozen=True)
class _Ended:
    duration: float
    warnings: tuple[str, ...]


_Event = _Submitted | _Read | _Ended | AudioError


def transcribe_in_order(
    audios: Iterable[Audio],
    sample_rate: float | None,
    split: bool,
    cutter: type[Cutting],
    submit: Submit,
    lookahead_samples: int,
    progress: Progress | None,
    on_words: OnWords | None,
) -> Generator[Transcript | AudioError, None, None]:
    events = (
        event for audio in audios for event in _read(audio, sample_rate, split, cutter, submit)
    )
    channels: dict[int, list[Word]] = defaultdict(list)
    with closing(events), closing(_delayed(events, lookahead_samples)) as delayed:
        for event in delayed:
            if isinstance(event, _Submitted):
                channels[event.channel] += event.words.result()
                if on_words:
                    on_words(event.words.result())
            elif isinstance(event, _Read):
                if progress:
                    progress(event.seconds)
            else:
                yield _transcript(channels, event, split) if isinstance(event, _Ended) else event
                channels.clear()


def _read(
    audio: Audio, sample_rate: float | None, split: bool, new_cutter: type[Cutting], submit: Submit
) -> Iterator[_Event]:
    cutters: dict[int, Cutting] = defaultdict(new_cutter)
    length = marked = 0
    try:
        with open_audio(audio, sample_rate=sample_rate, split=split) as reader:
            for block in reader:
                for channel, samples in enumerate(block):
                    for piece in cutters[channel].feed(samples):
                        yield _Submitted(submit(piece), channel, len(piece.samples))
                length += block.shape[1]
                if length - marked > 20 * SAMPLE_RATE:
                    yield _Read((length - marked) / SAMPLE_RATE)
                    marked = length
    except AudioError as error:
        yield error
        return
    for channel, cutter in cutters.items():
        for piece in cutter.finish():
            yield _Submitted(submit(piece), channel, len(piece.samples))
    yield _Read((length - marked) / SAMPLE_RATE)
    yield _Ended(length / SAMPLE_RATE, tuple(reader.warnings))


def _delayed(events: Iterator[_Event], lookahead_samples: int) -> Generator[_Event, None, None]:
    """The same events, each held until its work is done or enough newer work is under way."""
    held: deque[_Event] = deque()
    under_way = 0
    try:
        for event in events:
            held.append(event)
            under_way += event.samples if isinstance(event, _Submitted) else 0
            while held and (under_way > lookahead_samples or _is_done(held[0])):
                under_way -= held[0].samples if isinstance(held[0], _Submitted) else 0
                yield held[0]
                held.popleft()
        yield from held
    finally:
        for event in held:
            if isinstance(event, _Submitted):
                event.words.cancel()


def _is_done(event: _Event) -> bool:
    return not isinstance(event, _Submitted) or event.words.done()


def _transcript(channels: dict[int, list[Word]], end: _Ended, split: bool) -> Transcript:
    segments = [
        segment
        for channel, words in channels.items()
        for segment in segments_of(
            in_order(words, end.duration), f"channel {channel + 1}" if split else None
        )
    ]
    segments.sort(key=lambda segment: segment.start)
    return Transcript(tuple(segments), end.duration, end.warnings)
