"""Unlabelled recordings as packs of features: some to fit on, and some set aside."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.clip import Clip
from synthformer.audio.features import WINDOW
from synthformer.audio.pieces import Cutter
from synthformer.audio.reading import open_audio, read_audio
from synthformer.audio.samples import Samples
from synthformer.errors import AudioError

logger = logging.getLogger(__name__)

PACK_FEATURES = 4096  # 41 s. One size for all, since a CPU compiles its products for each shape.
STRETCH_SECONDS = 60.0  # read from one recording before the next has its turn
HELD_OUT_EVERY = 16
MOST_PASSES = 3
SPEEDS = (0.88, 1.12)  # another speed is much like another voice
SHORTEST_SPLIT = 4 * SAMPLE_RATE


@dataclass(frozen=True)
class Pack:
    features: list[Tensor]  # (time, mel_bins) for each utterance
    held_out: bool


def read_packs(
    clips: Sequence[Clip], features_of: Callable[[Tensor], Tensor], subsampling: int, seed: int
) -> Iterator[Pack]:
    """Packs for as long as the caller wants more. The first is held out, and has one piece.

    Short data is read again at other speeds, without the pieces that were held out.
    """
    rng = random.Random(seed)
    clips = rng.sample(clips, len(clips))
    gathered: list[Tensor] = []
    room = PACK_FEATURES
    for is_first_pass in [True] + [False] * (MOST_PASSES - 1):
        for number, piece in enumerate(_pieces(clips, warns=is_first_pass)):
            if number % HELD_OUT_EVERY == 0:
                if is_first_pass:
                    yield Pack([features_of(torch.tensor(piece))], held_out=True)
                continue
            for samples in _vary(piece, rng):
                features = features_of(torch.tensor(samples))
                while len(features):
                    taken, features = features[:room], features[room:]
                    gathered.append(taken)
                    room -= len(taken) + -len(taken) % subsampling
                    if not room:
                        yield Pack(gathered, held_out=False)
                        gathered, room = [], PACK_FEATURES
    if gathered:
        yield Pack(gathered, held_out=False)


def _pieces(clips: Sequence[Clip], warns: bool) -> Iterator[Samples]:
    """What the recognizer would hand the model: sound alone, cut at pauses."""
    for stretch in _stretches(clips, warns):
        cutter = Cutter()
        pieces = [*cutter.feed(stretch), *cutter.finish()]
        yield from (piece.samples for piece in pieces if len(piece.samples) >= 2 * WINDOW)


def _stretches(clips: Sequence[Clip], warns: bool) -> Iterator[Samples]:
    """The recordings take turns, so that a long one cannot crowd out the others."""
    done = 0.0
    while clips:
        unfinished = []
        for clip in clips:
            seconds = min(STRETCH_SECONDS, (clip.duration or np.inf) - done)
            try:
                with open_audio(replace(clip, offset=clip.offset + done, duration=seconds)) as read:
                    blocks = [block[0] for block in read]
            except AudioError as error:
                if warns and not done:  # Later, it means that the last stretch was the end.
                    logger.warning("Left out: %s", error)
                continue
            if blocks:
                yield np.concatenate(blocks)
            is_full = sum(map(len, blocks)) >= STRETCH_SECONDS * SAMPLE_RATE
            if is_full and (clip.duration or np.inf) > done + STRETCH_SECONDS:
                unfinished.append(clip)
        clips, done = unfinished, done + STRETCH_SECONDS


def _vary(piece: Samples, rng: random.Random) -> list[Samples]:
    """The piece at another speed, and half the time in two, so that pools meet all lengths."""
    samples = read_audio(piece, sample_rate=round(SAMPLE_RATE * rng.uniform(*SPEEDS)))
    if len(samples) < SHORTEST_SPLIT or rng.random() < 0.5:
        return [samples]
    return np.split(samples, [int(len(samples) * rng.uniform(0.2, 0.8))])
