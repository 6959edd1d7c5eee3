"""The layers of the Conformer and Synthesizer papers. Tensors are (batch, time, channels)."""

from synthformer.nn.conformer import ConformerBlock, ConformerEncoder, MixingBranch
from synthformer.nn.convolution import ConvolutionModule
from synthformer.nn.dropout import Dropout
from synthformer.nn.feed_forward import FeedForward
from synthformer.nn.layout import Layout
from synthformer.nn.linear import Linear
from synthformer.nn.mixers import Mixer, build_mixer
from synthformer.nn.state import StreamState

__all__ = [
    "ConformerBlock",
    "ConformerEncoder",
    "ConvolutionModule",
    "Dropout",
    "FeedForward",
    "Layout",
    "Linear",
    "Mixer",
    "MixingBranch",
    "StreamState",
    "build_mixer",
]
