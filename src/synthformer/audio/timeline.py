"""Lay a track's audio out in time as a player would, from any point and across any gap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from synthformer.audio.containers import Track
from synthformer.audio.packets import Decoder, samples_of
from synthformer.audio.samples import HIGHEST_RATE, LOWEST_RATE

RUN_SECONDS = 5
# Timestamps wander by less than this without any audio being absent.
_JITTER_SECONDS = 0.1
# A few bytes can claim a gap of years, so a file gets only this much silence filled in.
_MOST_SILENCE_SECONDS = 6 * 3600
# Lossy decoders need a run-up after a seek before their output is exact.
_PREROLL_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Run:
    """Consecutive samples, (channels, n), in the file's own type and rate."""

    samples: NDArray[Any]
    sample_rate: int
    start: float


class Timeline:
    """The runs that cover `start` to `stop`, end to end. The first may begin earlier."""

    def __init__(self, track: Track, start: float = 0.0, stop: float = math.inf) -> None:
        self._track, self._start, self._stop = track, start, stop
        self._origin = track.origin
        self._tick = float(track.stream.time_base)
        self._last_timestamp = (track.estimated_seconds or math.inf) + 1
        self._decoder = Decoder(track, self._note_damage, self._follow_next_link)
        self._silence_left = float(_MOST_SILENCE_SECONDS)
        self._fifo = av.AudioFifo()
        self.position = 0.0  # seconds, at the end of what has been decoded
        self.heard = False  # whether any packet gave audio
        self.damage: list[tuple[float, float]] = []
        self.reached_end = False

    def __iter__(self) -> Iterator[Run]:
        # This loop runs for each packet, some fifty times a second of audio. FFmpeg gathers the
        # frames, and NumPy sees them only a run at a time.
        for frame in self._frames_from_start():
            rate = frame.sample_rate
            if not LOWEST_RATE <= rate <= HIGHEST_RATE:
                self._note_damage()
                continue
            if self._decoder.lost_seconds:
                lost, self._decoder.lost_seconds = self._decoder.lost_seconds, 0.0
                yield from self._fill(min(lost, self._silence_left), frame)
            elif not self._decoder.is_bare and frame.pts is not None:
                lag = frame.pts * self._tick - self._origin - self.position
                if abs(lag) > _JITTER_SECONDS:
                    yield from self._jump(lag, frame)
            frame.pts = None  # or the FIFO insists that timestamps are exact
            try:
                self._fifo.write(frame)
            except ValueError:  # the rate, layout or sample type has changed
                yield from self._drain()
                self._fifo = av.AudioFifo()
                self._fifo.write(frame)
            self.heard = True
            self.position += frame.samples / rate
            if self.position >= self._stop:
                break
            if self._fifo.samples >= RUN_SECONDS * rate:
                yield from self._drain()
        else:
            self.reached_end = True
        yield from self._drain()

    def _drain(self) -> Iterator[Run]:
        if self._fifo.samples and (frame := self._fifo.read()):
            start = self.position - frame.samples / frame.sample_rate
            yield Run(samples_of(frame), frame.sample_rate, start)

    def _jump(self, lag: float, frame: av.AudioFrame) -> Iterator[Run]:
        """Fill a gap with silence. Where the clock restarts or runs wild, just carry on."""
        if not 0 < lag <= self._silence_left or self.position + lag > self._last_timestamp:
            self._origin += lag
        else:
            yield from self._fill(lag, frame)

    def _fill(self, seconds: float, frame: av.AudioFrame) -> Iterator[Run]:
        yield from self._drain()
        self._silence_left -= seconds
        if self.heard:
            self._note_damage(seconds)
        rate = frame.sample_rate
        missing = round(seconds * rate)
        while missing and self.position < self._stop:
            count = min(missing, RUN_SECONDS * rate)
            yield Run(np.zeros((frame.layout.nb_channels, count), np.float32), rate, self.position)
            missing -= count
            self.position += count / rate

    def _frames_from_start(self) -> Iterator[av.AudioFrame]:
        frames = self._decoder.frames()
        first = next(frames, None)
        if first is None:
            return frames
        if first.pts is not None:
            first_time = first.pts * self._tick
            if abs(first_time - self._origin) <= _JITTER_SECONDS:
                self._origin = first_time
            # Past the length in its header, a file is a join of several, which cannot be sought.
            end = self._stop if self._stop < math.inf else self._start + 1
            if first_time - self._origin + 1 < self._start and end < self._last_timestamp:
                return self._seek(first, first_time)
        return chain([first], frames)

    def _seek(self, first: av.AudioFrame, first_time: float) -> Iterator[av.AudioFrame]:
        """Frames from a little before the start. Where seeking fails, from the very beginning."""
        target = self._origin + self._start - _PREROLL_SECONDS
        for retreat in (0, 2, 10):  # some formats land late, or fail close to their end
            try:
                timestamp = int(max(target - retreat, first_time) / self._tick)
                self._track.container.seek(timestamp, stream=self._track.stream)
            except (av.FFmpegError, OSError, OverflowError):
                continue
            frames = self._decoder.frames()
            frame = next(frames, None)
            if frame is None or frame.pts is None or frame.sample_rate != first.sample_rate:
                continue
            if first_time < (landed := frame.pts * self._tick) <= target + _JITTER_SECONDS:
                self.position = first_time - self._origin
                self.position += self._exact_seconds(landed - first_time, first, frame)
                return chain([frame], frames)
        self._track.reopen()
        return self._decoder.frames()

    def _exact_seconds(self, seconds: float, first: av.AudioFrame, frame: av.AudioFrame) -> float:
        """Matroska rounds to the millisecond, but frames of one size still show the sample."""
        if self._tick * frame.sample_rate < 1.5:
            return seconds
        count = round((seconds * frame.sample_rate - first.samples) / max(frame.samples, 1))
        exact = (first.samples + count * frame.samples) / frame.sample_rate
        return exact if abs(exact - seconds) < 1.5 * self._tick else seconds

    def _follow_next_link(self) -> None:
        self._tick = float(self._track.stream.time_base)
        self._origin = self._track.origin - self.position

    def _note_damage(self, seconds: float = 0.0) -> None:
        start, end = self.position, self.position + seconds
        if end < self._start:
            return
        if self.damage and start - self.damage[-1][1] < 1:
            start = self.damage.pop()[0]
        self.damage.append((start, end))
