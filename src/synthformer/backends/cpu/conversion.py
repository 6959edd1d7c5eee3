"""Turn the plain speech model into the tuned one, by swapping its leaves and then its branches."""

import logging
from collections.abc import Sequence
from importlib.metadata import version
from typing import TypeVar, cast

import torch
from torch import nn

from synthformer.backends.cpu import winograd
from synthformer.backends.cpu.attention import FusedAttention
from synthformer.backends.cpu.cache import WeightCache
from synthformer.backends.cpu.compiling import SOURCE_DIGEST
from synthformer.backends.cpu.convolution import FusedConvolution
from synthformer.backends.cpu.feed_forward import FusedFeedForward
from synthformer.backends.cpu.linear import Int8Linear
from synthformer.backends.cpu.local import FusedLocal
from synthformer.backends.cpu.lstm import FusedLSTM, Int8LSTM
from synthformer.backends.cpu.norm import FusedNorm
from synthformer.backends.cpu.subsampling import FusedSubsampling
from synthformer.backends.cpu.tile import PANEL
from synthformer.checkpoints.folder import WEIGHTS, read_settings
from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.models.heads import TransducerHead
from synthformer.models.speech import SpeechModel
from synthformer.nn import ConformerBlock, FeedForward, Mixer

Module = TypeVar("Module", bound=nn.Module)

_NOTICEABLE_BYTES = 100_000_000

logger = logging.getLogger(__name__)


def load_tuned(checkpoint: SpeechCheckpoint) -> SpeechModel:
    """The float weights are read only if the cache is absent, stale or damaged."""
    model = quantise(checkpoint.skeleton())
    shapes = model.state_dict()
    code = version("synthformer"), SOURCE_DIGEST, PANEL, winograd.PAYS
    recipe = repr((code, read_settings(checkpoint.folder), list(shapes)))
    cache = WeightCache(checkpoint.folder / WEIGHTS, recipe)
    weights = cache.read(shapes)
    if weights is None:
        if sum(tensor.nbytes for tensor in shapes.values()) > _NOTICEABLE_BYTES:
            logger.info("Tuning the model to this processor. Later runs start at once.")
        weights = cache.write(quantise(remove_offsets(checkpoint.load())).state_dict())
    model.load_state_dict(weights, assign=True)
    return fuse(model)


def quantise(model: Module) -> Module:
    for parent in list(model.modules()):
        for name, leaf in parent.named_children():
            if isinstance(leaf, nn.Linear):
                parent.register_module(name, Int8Linear(leaf.weight, leaf.bias))
            elif isinstance(leaf, nn.LSTM):
                parent.register_module(name, Int8LSTM(leaf))
    return model


@torch.no_grad()
def remove_offsets(model: SpeechModel) -> SpeechModel:
    """Training leaves large offsets, which would use up the levels. The probabilities stay."""
    scores = model.head.output
    scores.weight = nn.Parameter(scores.weight - scores.weight.mean(0))
    for branch in model.modules():
        if isinstance(branch, FeedForward):
            norm, expand = branch.norm, branch.expand
            expand.bias = nn.Parameter(expand.bias + expand.weight @ norm.bias)
            norm.bias = nn.Parameter(torch.zeros_like(norm.bias))
    return model


def fuse(model: SpeechModel) -> SpeechModel:
    """Swap the branches that have a kernel, which add in place. The rest keep their int8 leaves."""
    if model.subsampling.stages:
        model.register_module("subsampling", FusedSubsampling(model.subsampling))
    if isinstance(model.head, TransducerHead):
        model.head.register_module("lstm", FusedLSTM(cast(Int8LSTM, model.head.lstm)))
    for block in cast(Sequence[ConformerBlock], model.encoder.blocks):
        block.register_module("feed_forward_in", FusedFeedForward(block.feed_forward_in))
        block.register_module("feed_forward_out", FusedFeedForward(block.feed_forward_out))
        block.register_module("norm", FusedNorm(block.norm))
        mixer = cast(Mixer, block.mixing.mixer)
        if FusedAttention.suits(mixer):
            block.register_module("mixing", FusedAttention(block.mixing))
        elif FusedLocal.suits(mixer):
            block.register_module("mixing", FusedLocal(block.mixing))
        if block.convolution is not None and not block.convolution.causal:
            block.register_module("convolution", FusedConvolution(block.convolution))
    return model
