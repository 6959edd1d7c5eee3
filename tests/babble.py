"""Sounds that pass for speech, and a tiny model that gives each of them different words."""

import numpy as np
import torch
from tiny_models import tiny_model, tiny_tokenizer

from synthformer.checkpoints.speech import save_speech_model


def babble(seconds, rate=16000, seed=0):
    """Four bursts a second, each at a random pitch."""
    time = np.arange(round(seconds * rate)) / rate
    pitches = np.random.default_rng(seed).uniform(200, 3000, int(4 * seconds) + 1)
    tones = np.sin(2 * np.pi * pitches[(4 * time).astype(int)] * time)
    return (0.4 * tones * np.sin(4 * np.pi * time) ** 2).astype(np.float32)


@torch.no_grad()
def save_babble_model(folder):
    """A random model has one favourite token. With its logits centred, the sound decides."""
    model = tiny_model()
    frames, _ = model([model.features(torch.from_numpy(babble(10)))])
    output = model.head.output
    output.bias.copy_(-output.weight @ frames[0].mean(0))
    save_speech_model(folder, model, tiny_tokenizer())
    return folder
