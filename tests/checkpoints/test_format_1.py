"""Folders in format 1. Never write them again: every later release must read them as they are.

The weights are random, and the expected numbers are what the models gave when they were stored.
"""

import shutil
from pathlib import Path

import pytest
import torch

from synthformer import lm
from synthformer.checkpoints.speech import load_speech_model
from synthformer.nn import MIXERS
from synthformer.training.losses import negative_log_likelihoods

FOLDERS = Path(__file__).parent / "format_1"
TEXT = "the cat sat on the mat\n"


def train_language_model(output, on_progress):
    return lm.train(
        TEXT * 50,
        output,
        lm.LanguageConfig("+".join(MIXERS), dim=6, layers=1, heads=2, context=4),
        batch_size=2,
        optimization=lm.Optimization(steps=3, learning_rate=0.1, validations=3),
        settings=lm.RunSettings(device="cpu", precision="float32", checkpoint_seconds=0),
        on_progress=on_progress,
    )


def speech_loss():
    model, tokenizer = load_speech_model(FOLDERS / "speech")
    chirp = (torch.arange(8000.0).double() ** 1.5 / 50).sin().float()
    frames, layout = model([model.features(chirp)])
    targets = [tokenizer.encode("a cat")]
    return negative_log_likelihoods(model.head, frames[0], layout.lengths, targets).item()


def test_a_stored_speech_model_computes_what_it_did():
    assert speech_loss() == pytest.approx(35.9697, rel=1e-4)


def test_a_stored_language_model_computes_what_it_did():
    model = lm.load(FOLDERS / "language")
    assert lm.score(model, TEXT).bits_per_byte == pytest.approx(7.1237, rel=1e-4)


def test_a_stored_run_resumes_after_its_first_step(tmp_path):
    reports = []
    train_language_model(shutil.copytree(FOLDERS / "language", tmp_path / "run"), reports.append)
    assert [report.step for report in reports] == [2, 3]
    assert reports[-1].loss == pytest.approx(4.9777, rel=1e-3)
