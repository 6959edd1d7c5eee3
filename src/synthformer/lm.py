"""The language model from Python, with the verbs of `synthformer lm`."""

from synthformer.checkpoints.language import load_language_model as load
from synthformer.decoding.text_generation import generate
from synthformer.decoding.text_scoring import TextScore, log_probabilities, score
from synthformer.models.language import LanguageConfig, LanguageModel
from synthformer.training.language import OPTIMIZATION
from synthformer.training.language import train_language_model as train
from synthformer.training.settings import Optimization, RunSettings

__all__ = [
    "OPTIMIZATION",
    "LanguageConfig",
    "LanguageModel",
    "Optimization",
    "RunSettings",
    "TextScore",
    "generate",
    "load",
    "log_probabilities",
    "score",
    "train",
]
