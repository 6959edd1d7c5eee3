"""The way in: a model's name or folder to a recognizer."""

from os import PathLike

from synthformer.backends.backend import build_backend
from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.recognition.recognizer import Recognizer

DEFAULT_MODEL = "nvidia/parakeet-tdt-0.6b-v3"


def load(
    model: str | PathLike[str] = DEFAULT_MODEL,
    *,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Load a Hugging Face model by name, downloading it once, or a model folder.

    `device` is "auto", "cpu" or a torch device such as "cuda:1". `precision` is "auto", "int8",
    "float32" or "bfloat16". `threads` is at most, and by default, the cores that we may use.
    """
    checkpoint = SpeechCheckpoint.open(model)
    return Recognizer(build_backend(checkpoint, device, precision, threads), checkpoint.tokenizer)
