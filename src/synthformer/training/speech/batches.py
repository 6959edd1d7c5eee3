"""Batches of equal duration, each of which can be named from its number alone."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from synthformer.training.speech.settings import Augmentation

PAUSE_SECONDS = 0.5  # the silence that an utterance may bring with it


@dataclass(frozen=True)
class Piece:
    """Utterances that the model hears in one go, and the seed of their augmentation."""

    utterances: tuple[int, ...]
    seed: int


class BatchPlan:
    """Each epoch is a new shuffle, cut into the same number of batches.

    The model packs utterances end to end, so there is no padding to save by sorting them.
    """

    def __init__(
        self, seconds: Sequence[float], batch_seconds: float, augmentation: Augmentation, seed: int
    ) -> None:
        self.seconds = np.asarray(seconds) + PAUSE_SECONDS
        self.augmentation, self.seed = augmentation, seed
        self.batches_per_epoch = min(math.ceil(self.seconds.sum() / batch_seconds), len(seconds))
        self._epoch: tuple[int, list[NDArray[np.int64]]] = (-1, [])

    def pieces(self, batch_number: int) -> list[Piece]:
        """Longest first, so that dealing them out gives the processes like shares."""
        epoch, index = divmod(batch_number, self.batches_per_epoch)
        if self._epoch[0] != epoch:
            self._epoch = epoch, self._cut(epoch)
        rng = random.Random(f"{self.seed}/{batch_number}")
        share = self.augmentation.join_share * (batch_number >= self.augmentation.join_after)
        runs = self._join(self._epoch[1][index].tolist(), share, rng)
        runs.sort(key=lambda run: -self.seconds[run].sum())
        return [Piece(tuple(run), rng.getrandbits(64)) for run in runs]

    def _cut(self, epoch: int) -> list[NDArray[np.int64]]:
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.seconds))
        ends = self.seconds[order].cumsum()
        ranks = np.arange(1, self.batches_per_epoch)
        cuts = np.searchsorted(ends, ends[-1] * ranks / self.batches_per_epoch, "right")
        # An utterance longer than a batch must not leave the next batch empty.
        spare = np.maximum.accumulate(cuts - ranks).clip(0, len(order) - self.batches_per_epoch)
        return np.split(order, spare + ranks)

    def _join(self, utterances: list[int], share: float, rng: random.Random) -> list[list[int]]:
        """Recognition hears many sentences at once, so a corpus of short ones must show some."""
        alone: list[list[int]] = []
        runs: list[list[int]] = []
        room = 0.0
        for utterance in utterances:
            if rng.random() >= share:
                alone.append([utterance])
                continue
            if self.seconds[utterance] > room:
                runs.append([])
                room = rng.uniform(0, self.augmentation.join_seconds)
            runs[-1].append(utterance)
            room -= self.seconds[utterance]
        return alone + runs
