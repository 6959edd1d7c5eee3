"""Build long and untidy recordings from labelled utterances. Everything is seeded."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from synthformer.audio.reading import read_audio
from synthformer.text.data import read_data

RATE = 16_000


@dataclass
class Recording:
    samples: np.ndarray
    text: str
    group: str = ""  # a chapter, or a language


def read(manifest: Path) -> list[Recording]:
    return [
        Recording(read_audio(row.clip), row.text, row.language or row.clip.path.parent.name)
        for row in read_data(manifest)
    ]


def join(parts, gaps=None):
    gaps = [0] * len(parts) if gaps is None else gaps
    chunks = [np.pad(p.samples, (0, int(gap * RATE))) for p, gap in zip(parts, gaps, strict=True)]
    return Recording(np.concatenate(chunks), " ".join(part.text for part in parts))


def chapters(utterances):
    return [join(list(parts)) for _, parts in groupby(utterances, lambda u: u.group)]


def changing_voices(utterances, seed=0):
    """Recordings of 25 utterances, with a new speaker and a gain of 0 to −30 dB for each."""
    random = np.random.default_rng(seed)
    parts = [utterances[index] for index in random.permutation(len(utterances))]
    parts = [Recording(_gain(p.samples, random.uniform(-30, 0)), p.text) for p in parts]
    return [join(parts[start : start + 25]) for start in range(0, len(parts), 25)]


def meetings(utterances, count=4, seed=0):
    """Short turns from near and far voices, with echo, overlap and the hiss of a room."""
    random = np.random.default_rng(seed)
    short = [u for u in utterances if len(u.samples) < 5 * RATE]
    for turns in np.array_split(random.permutation(len(short))[: 25 * count], count):
        room, start = np.zeros(150 * RATE, np.float32), 0
        for turn in turns:
            distance = random.uniform(0, 1)
            voice = short[turn].samples / short[turn].samples.std() * 0.05
            voice = _gain(_echo(voice, distance, random), -20 * distance)
            room[start : start + len(voice)] += voice
            end = start + len(voice)
            start += len(short[turn].samples) + int(random.uniform(-0.9, 0.5) * RATE)
        samples = room[:end] + random.normal(0, 5e-4, end).astype(np.float32)
        yield Recording(samples, " ".join(short[turn].text for turn in turns))


def three_languages(clips, count=40, seed=0):
    """Triples of clips, each in another language."""
    random = np.random.default_rng(seed)
    pools = {language: list(parts) for language, parts in groupby(clips, lambda c: c.group)}
    for _ in range(count):
        left = sorted(language for language, pool in pools.items() if pool)
        yield [pools[language].pop() for language in random.choice(left, 3, replace=False)]


def excerpts(utterances, transcripts, count=100, seed=0):
    """Runs of 4 to 12 words, cut mid-sentence at the times in `transcripts`: model-labelled."""
    random = np.random.default_rng(seed)
    long = [(u, t.words) for u, t in zip(utterances, transcripts, strict=True) if len(t.words) > 15]
    for index in random.choice(len(long), count, replace=len(long) < count):
        utterance, words = long[index]
        length = random.integers(4, 13)
        first = random.integers(1, len(words) - length - 1)
        start, stop = (int(words[place].start * RATE) for place in (first, first + length))
        text = " ".join(word.word for word in words[first : first + length])
        yield Recording(utterance.samples[start:stop], text)


def without_speech(seconds=60, seed=0):
    random = np.random.default_rng(seed)
    time = np.arange(seconds * RATE) / RATE
    white = random.normal(0, 0.05, len(time))
    spectrum = np.fft.rfft(white)
    pink = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) / len(spectrum) + 1e-3))
    clicks = np.convolve(random.random(len(time)) < 3 / RATE, white[:300] * 5)[: len(time)]
    sounds = {
        "silence": 0 * time,
        "white noise": white,
        "surf": pink * (1.2 + np.sin(2 * np.pi * 0.7 * time)) / 4,
        "hum": sum(0.1 / k * np.sin(2 * np.pi * 50 * k * time) for k in range(1, 9)),
        "typing": clicks + white / 100,
        "ringing": 0.2 * np.sin(2 * np.pi * 440 * time) * (time % 3 < 1) + white / 100,
        "slow music": _music(time, 0.6, random),
        "fast music": _music(time, 0.22, random) + white * 3 * np.exp(-30 * (time % 0.44)),
    }
    return {name: samples.astype(np.float32) for name, samples in sounds.items()}


def _music(time, beat, random):
    """Three plucked voices on a major scale."""
    sound = 0
    for base, length in ((110, 4 * beat), (220, 2 * beat), (440, beat)):
        notes = random.choice([0, 2, 4, 5, 7, 9, 11], int(time[-1] / length) + 1)
        phase = 2 * np.pi * base * 2 ** (notes[(time / length).astype(int)] / 12) * time
        tone = sum(np.sin(k * phase) / k**1.5 for k in range(1, 7))
        sound = sound + 0.08 * tone * np.exp(-3 * (time % length) / length)
    return sound


def _gain(samples, decibels):
    return (samples * 10 ** (decibels / 20)).astype(np.float32)


def _echo(samples, distance, random):
    """A tail that falls by 60 dB in half a second, as strong as the direct sound when far."""
    response = random.normal(size=RATE // 2) * 10 ** np.linspace(0, -3, RATE // 2)
    response *= distance / np.linalg.norm(response)
    response[0] = 1
    size = len(samples) + len(response)
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)
