"""Read the audio of lines when a batch needs it."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from synthformer.audio.clip import Clip
from synthformer.audio.reading import read_audio
from synthformer.audio.samples import Samples
from synthformer.errors import AudioError
from synthformer.training.speech.corpus import Line

logger = logging.getLogger(__name__)

CACHE_BYTES = 2**29  # 2.3 hours
READERS = 4


class SampleReader:
    """Keeps the first clips that fit: under shuffling, no other choice would be hit more often."""

    def __init__(self) -> None:
        self._cache: dict[Clip, Samples] = {}
        self._bytes = 0

    def read(self, lines: Sequence[Line]) -> list[Samples]:
        """Each line's samples, which are empty where its audio turns out to be unreadable."""
        missing = {line.clip: line for line in lines if line.clip not in self._cache}
        with ThreadPoolExecutor(READERS) as pool:
            fresh = dict(zip(missing, pool.map(_read, missing.values()), strict=True))
        for clip, samples in fresh.items():
            if samples.size and self._bytes + samples.nbytes <= CACHE_BYTES:
                self._cache[clip] = samples.copy()  # a view would keep a longer block alive
                self._bytes += samples.nbytes
        return [(fresh if line.clip in fresh else self._cache)[line.clip] for line in lines]


def _read(line: Line) -> Samples:
    try:
        return read_audio(line.clip)
    except AudioError as error:
        # One file that is damaged past its header should not end days of training.
        logger.warning("%s is left out: %s", line.place, error)
        return np.zeros(0, np.float32)
