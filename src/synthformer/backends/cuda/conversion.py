"""Swap a model's branches for those with Triton kernels. They have never run on a GPU."""

from collections.abc import Sequence
from typing import cast

from synthformer.backends.cuda.attention import FusedAttention
from synthformer.backends.cuda.convolution import FusedConvolution
from synthformer.backends.cuda.feed_forward import FusedFeedForward
from synthformer.models.speech import SpeechModel
from synthformer.nn import ConformerBlock, Mixer


def fuse(model: SpeechModel) -> None:
    """BatchNorm must be folded already. `local` mixers find their own kernel."""
    for block in cast(Sequence[ConformerBlock], model.encoder.blocks):
        block.register_module("feed_forward_in", FusedFeedForward(block.feed_forward_in))
        block.register_module("feed_forward_out", FusedFeedForward(block.feed_forward_out))
        if FusedAttention.suits(cast(Mixer, block.mixing.mixer)):
            block.register_module("mixing", FusedAttention(block.mixing))
        if block.convolution is not None and not block.convolution.causal:
            block.register_module("convolution", FusedConvolution(block.convolution))
