"""Conformer speech recognition, and the Conformer and Synthesizer layers behind it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from synthformer.errors import AudioError, DataError, ModelError, OptionError, SynthformerError
from synthformer.transcript import Segment, Transcript, Word

if TYPE_CHECKING:
    from synthformer.audio.clip import Clip
    from synthformer.recognition.loading import load
    from synthformer.recognition.recognizer import Recognizer
    from synthformer.training.distillation.api import distill
    from synthformer.training.speech.api import train

# Imported on first use, so that `--help` needs no torch and `synthformer.nn` nothing else.
_MODULE_OF = {
    "Clip": "synthformer.audio.clip",
    "Recognizer": "synthformer.recognition.recognizer",
    "distill": "synthformer.training.distillation.api",
    "load": "synthformer.recognition.loading",
    "train": "synthformer.training.speech.api",
}

__all__ = [
    "AudioError",
    "Clip",
    "DataError",
    "ModelError",
    "OptionError",
    "Recognizer",
    "Segment",
    "SynthformerError",
    "Transcript",
    "Word",
    "distill",
    "load",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'synthformer' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)
