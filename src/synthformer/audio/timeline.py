"""Decode a track past any damage, and lay its audio out in time as a player would."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from synthformer.audio.containers import Track
from synthformer.audio.samples import HIGHEST_RATE, LOWEST_RATE

RUN_SECONDS = 5
# Timestamps wander by less than this without any audio being absent.
_JITTER_SECONDS = 0.1
# A few bytes can claim a gap of years, so a file gets only this much silence filled in.
_MOST_SILENCE_SECONDS = 6 * 3600
# Lossy decoders need a run-up after a seek before their output is exact.
_PREROLL_SECONDS = 0.5
_MOST_ERRORS_IN_A_ROW = 100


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
                self._note_damage(self.position, self.position)
                continue
            if frame.pts is not None:
                lag = frame.pts * self._tick - self._origin - self.position
                if abs(lag) > _JITTER_SECONDS:
                    yield from self._jump(lag, frame)
                frame.pts = None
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
            samples = frame.to_ndarray()
            if not frame.format.is_planar:
                samples = samples.reshape(frame.samples, -1).T
            yield Run(samples, frame.sample_rate, self.position - frame.samples / frame.sample_rate)

    def _jump(self, lag: float, frame: av.AudioFrame) -> Iterator[Run]:
        """Fill a gap with silence. Where the clock restarts or runs wild, just carry on."""
        length = self._track.estimated_seconds or math.inf
        if not 0 < lag <= self._silence_left or self.position + lag > length + 1:
            self._origin += lag
            return
        yield from self._drain()
        self._silence_left -= lag
        if self.heard:
            self._note_damage(self.position, self.position + lag)
        rate = frame.sample_rate
        missing = round(lag * rate)
        while missing and self.position < self._stop:
            count = min(missing, RUN_SECONDS * rate)
            yield Run(np.zeros((frame.layout.nb_channels, count), np.float32), rate, self.position)
            missing -= count
            self.position += count / rate

    def _frames_from_start(self) -> Iterator[av.AudioFrame]:
        frames = self._frames()
        first = next(frames, None)
        if first is None:
            return frames
        if first.pts is None:
            return chain([first], frames)
        first_time = first.pts * self._tick
        if abs(first_time - self._origin) <= _JITTER_SECONDS:
            self._origin = first_time
        target = self._origin + self._start - _PREROLL_SECONDS
        if target <= first_time + _PREROLL_SECONDS:
            return chain([first], frames)
        return self._seek(target, first_time) or chain([first], frames)

    def _seek(self, target: float, first_time: float) -> Iterator[av.AudioFrame] | None:
        """Frames from `target` or before, or None where the format cannot seek."""
        # Some formats land late. They are asked for ever earlier times, and at last the start.
        retreat = 0.0
        while True:
            time = max(target - retreat, first_time)
            try:
                self._track.container.seek(int(time / self._tick), stream=self._track.stream)
            except (av.FFmpegError, OSError, OverflowError):
                return None
            frames = self._frames()
            frame = next(frames, None)
            if frame is not None and frame.pts is not None:
                landed = frame.pts * self._tick
                if landed <= target + _JITTER_SECONDS or time == first_time:
                    self.position = landed - self._origin
                    return chain([frame], frames)
            if time == first_time:
                return chain([frame] if frame else [], frames)
            retreat = 4 * retreat + 1

    def _frames(self) -> Iterator[av.AudioFrame]:
        decode = self._track.stream.codec_context.decode
        for packet in self._packets():
            try:
                yield from decode(packet)
            except av.FFmpegError:
                self._note_damage(self.position, self.position)

    def _packets(self) -> Iterator[av.Packet | None]:
        """The track's packets, and last an empty one that flushes the decoder."""
        errors = 0
        while errors < _MOST_ERRORS_IN_A_ROW:
            try:
                for packet in self._track.container.demux(self._track.stream):
                    errors = 0
                    if packet.is_corrupt:
                        self._note_damage(self.position, self.position)
                    yield packet
                return
            except (av.FFmpegError, OSError):
                errors += 1
                self._note_damage(self.position, self.position)
        yield None

    def _note_damage(self, start: float, end: float) -> None:
        if end < self._start:
            return
        if self.damage and start - self.damage[-1][1] < 1:
            start = self.damage.pop()[0]
        self.damage.append((start, end))
