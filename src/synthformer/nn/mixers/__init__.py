"""Attention and the Synthesizers, behind one interface."""

from synthformer.nn.mixers.family import MIXERS, build_mixer
from synthformer.nn.mixers.mixer import Mixer
from synthformer.nn.mixers.scorer import Features, Scorer

__all__ = ["MIXERS", "Features", "Mixer", "Scorer", "build_mixer"]
