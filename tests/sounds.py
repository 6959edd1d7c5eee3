"""Synthetic sounds at 16 kHz."""

from pathlib import Path

import numpy as np

RATE = 16_000
SAMPLE = Path(__file__).parents[1] / "examples" / "sample.flac"


def voice(seconds, gain=0.1, seed=0):
    """Four syllables a second, with a gliding pitch."""
    time = np.arange(round(seconds * RATE)) / RATE
    pitch = 140 + 40 * np.sin(2 * np.pi * 1.3 * time + seed)
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    tone = sum(np.sin(k * phase) / k for k in range(1, 14))
    return (gain * tone * (0.02 + np.sin(4 * np.pi * time) ** 4)).astype(np.float32)


def hiss(seconds, gain=1e-4, seed=0):
    return np.random.default_rng(seed).normal(0, gain, round(seconds * RATE)).astype(np.float32)


def surf(seconds):
    swell = 1.1 + np.sin(np.arange(round(seconds * RATE), dtype=np.float32) / 2000)
    return hiss(seconds, 0.05) * swell


def tune(seconds):
    time = np.arange(round(seconds * RATE)) / RATE
    phase = 2 * np.pi * 220 * 2 ** (time // 0.5 * 5 % 12 / 12) * time
    tone = sum(np.sin(k * phase) / k for k in range(1, 8))
    return (0.1 * tone * np.exp(-6 * (time % 0.5))).astype(np.float32)
