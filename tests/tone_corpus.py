"""A language of three words, each a tone, which a very small model learns in seconds."""

import json
import random

import numpy as np
from media import write_audio

RATE = 16000
PITCHES = {"low": 300, "mid": 1100, "high": 3000}
SMALL = {
    "model": {"layers": 1, "dim": 32, "heads": 2, "kernel_size": 5, "subsampling_channels": 4}
    | {"predictor_dim": 16, "subsampling": 8},
    "data": {"batch_seconds": 8},
    "optimization": {"learning_rate": 0.02, "validations": 1},
}


def say(words, seed=0):
    time = np.arange(RATE // 5) / RATE
    silence = np.zeros(RATE // 8)
    tones = [0.3 * np.sin(2 * np.pi * PITCHES[word] * time) for word in words]
    samples = np.concatenate([silence, *(part for tone in tones for part in (tone, silence))])
    return (samples + np.random.default_rng(seed).normal(0, 0.003, len(samples))).astype("float32")


def write_corpus(folder, count=24, style=str):
    """A manifest of clips from one file. `style` rewrites each text."""
    rng, rows, recordings, offset = random.Random(0), [], [], 0
    for number in range(count):
        words = rng.sample(list(PITCHES), rng.randint(1, 3))
        recordings.append(say(words, number))
        clip = {"offset": offset / RATE, "duration": len(recordings[-1]) / RATE}
        rows.append({"audio_filepath": "tones.wav", **clip, "text": style(" ".join(words))})
        offset += len(recordings[-1])
    write_audio(folder / "tones.wav", np.concatenate(recordings))
    return write_manifest(folder / "train.jsonl", rows)


def write_manifest(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def small(**tables):
    """The settings of a very small model, with changes by table."""
    return {name: SMALL.get(name, {}) | tables.get(name, {}) for name in SMALL | tables}


def write_toml(path, tables):
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    path.write_text("\n".join(lines))
    return path
