"""The layers of the Conformer and Synthesizer papers. Tensors are (batch, time, channels)."""

from synthformer.nn.conformer import ConformerBlock, ConformerEncoder, MixingBranch
from synthformer.nn.convolution import ConvolutionModule
from synthformer.nn.dropout import Dropout
from synthformer.nn.feed_forward import FeedForward
from synthformer.nn.layout import Layout
from synthformer.nn.linear import Linear
from synthformer.nn.mixers import MIXERS, Features, Mixer, Scorer, build_mixer
from synthformer.nn.state import StreamState
from synthformer.nn.synthesizer import Synthesizer, SynthesizerLayer

__all__ = [
    "MIXERS",
    "ConformerBlock",
    "ConformerEncoder",
    "ConvolutionModule",
    "Dropout",
    "Features",
    "FeedForward",
    "Layout",
    "Linear",
    "Mixer",
    "MixingBranch",
    "Scorer",
    "StreamState",
    "Synthesizer",
    "SynthesizerLayer",
    "build_mixer",
]
