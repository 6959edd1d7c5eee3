"""Read a recording as float32 at 16 kHz: a path, a binary file, a clip or an array."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.clip import Clip
from synthformer.audio.containers import Source, Track, open_track
from synthformer.audio.damage import describe_damage
from synthformer.audio.samples import Resampler, Samples, as_channels, check_sample_rate
from synthformer.audio.timeline import RUN_SECONDS, Run, Timeline
from synthformer.errors import AudioError

logger = logging.getLogger(__name__)

Audio = Source | Clip | ArrayLike

# The resampler's filter sees less than this on either side of a sample.
_FILTER_SECONDS = 0.05


@dataclass
class Reader:
    """Iterate once for (channels, n) blocks of a few seconds. None of them is empty.

    A block may share memory with the caller's array: do not write to it.
    """

    name: str
    duration: float | None  # an estimate, from the header
    blocks: Iterator[Samples]
    warnings: list[str] = field(default_factory=list)  # complete once the blocks have run out

    def __iter__(self) -> Iterator[Samples]:
        return (block for block in self.blocks if block.size)


@contextmanager
def open_audio(
    audio: Audio, *, sample_rate: float | None = None, split: bool = False
) -> Iterator[Reader]:
    """Read incrementally. Channels are mixed to one unless `split`; only arrays need a rate."""
    if not _is_file(audio):
        yield _array_reader(audio, sample_rate, split)
        return
    source: Any = audio
    offset, duration = 0.0, None
    if isinstance(audio, Clip):
        source, offset, duration = audio.path, audio.offset, audio.duration
        if not (0 <= offset < math.inf and 0 <= (duration or 0) < math.inf):
            raise AudioError(f"{source}: offset={offset} and duration={duration} are not a clip.")
    with open_track(source) as track:
        warnings: list[str] = []
        blocks = _track_blocks(track, offset, duration, split, warnings)
        if duration is None and track.estimated_seconds is not None:
            duration = max(track.estimated_seconds - offset, 0.0)
        yield Reader(track.name, duration, blocks, warnings)


def read_audio(audio: Audio, *, sample_rate: float | None = None) -> Samples:
    """The whole recording, mixed to (n,). Any damage is logged."""
    with open_audio(audio, sample_rate=sample_rate) as reader:
        blocks = [block[0] for block in reader]
    for warning in reader.warnings:
        logger.warning("%s: %s", reader.name, warning)
    if len(blocks) == 1:
        return blocks[0]
    return np.concatenate([np.zeros(0, np.float32), *blocks])


def estimate_duration(audio: Source | Clip) -> float | None:
    """Seconds, without decoding. None where the file does not say, or cannot be read."""
    if isinstance(audio, Clip) and audio.duration is not None:
        return audio.duration
    try:
        with open_audio(audio) as reader:
            return reader.duration
    except AudioError:
        return None


def _is_file(audio: Audio) -> bool:
    return isinstance(audio, str | os.PathLike | Clip) or hasattr(audio, "read")


def _array_reader(audio: Audio, sample_rate: float | None, split: bool) -> Reader:
    samples = as_channels(audio)
    check_sample_rate(sample_rate)
    assert sample_rate is not None
    resampler = Resampler(sample_rate, len(samples) if split else 1)
    return Reader("The samples", samples.shape[1] / sample_rate, _array_blocks(samples, resampler))


def _array_blocks(samples: NDArray[Any], resampler: Resampler) -> Iterator[Samples]:
    # Long enough that an utterance is one block, which then needs no joining.
    step = round(8 * RUN_SECONDS * resampler.sample_rate)
    for start in range(0, samples.shape[1], step):
        yield resampler.feed_channels(samples[:, start : start + step])
    yield resampler.finish()


def _track_blocks(
    track: Track, offset: float, duration: float | None, split: bool, warnings: list[str]
) -> Iterator[Samples]:
    stop = math.inf if duration is None else offset + duration
    timeline = Timeline(track, max(offset - _FILTER_SECONDS, 0.0), stop + _FILTER_SECONDS)
    first = round(offset * SAMPLE_RATE)
    last = None if duration is None else first + round(duration * SAMPLE_RATE)
    for index, block in _resampled(iter(timeline), split):
        yield block[:, max(first - index, 0) : None if last is None else max(last - index, 0)]
    if timeline.damage and not timeline.heard:
        raise AudioError(f"{track.name} holds no audio that can be decoded.")
    if offset and timeline.position <= offset:
        raise AudioError(f"{track.name} ends before the offset, {offset:g} s.")
    warnings.extend(describe_damage(track, timeline, stop))


def _resampled(runs: Iterator[Run], split: bool) -> Iterator[tuple[int, Samples]]:
    """Blocks at 16 kHz, each with the index of its first sample in the whole recording."""
    run = next(runs, None)
    if run is None:
        return
    # After a seek, begin where both rates have a sample, so a clip equals a slice of the whole.
    rate, source_index = run.sample_rate, round(run.start * run.sample_rate)
    skipped = -source_index % (rate // math.gcd(rate, SAMPLE_RATE))
    index = (source_index + skipped) * SAMPLE_RATE // rate
    channels = len(run.samples) if split else 1
    while run is not None:
        resampler = Resampler(run.sample_rate, channels)
        while run is not None and run.sample_rate == resampler.sample_rate:
            block = resampler.feed_channels(run.samples[:, skipped:])
            yield index, block
            index, skipped = index + block.shape[1], 0
            run = next(runs, None)
        tail = resampler.finish()
        yield index, tail
        index += tail.shape[1]
