"""Put the plain speech model on a card, and size its packs to the memory that is left."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import nn

from synthformer.errors import OptionError
from synthformer.models.speech import SpeechModel
from synthformer.nn import ConformerBlock, ConvolutionModule, kernels
from synthformer.nn.batch_norm import MaskedBatchNorm

_LONGEST_PIECE_SECONDS = 25
# Keeps Parakeet's largest activation near 2³⁰ elements, within the reach of 32-bit indices.
_LARGEST_PACK_SECONDS = 1280
_SHARE_OF_FREE_MEMORY = 0.5  # the rest is for fragments, workspaces and other programs


def place(model: SpeechModel, device: torch.device, dtype: torch.dtype) -> SpeechModel:
    """Change a float32 model in place, for inference only."""
    model.requires_grad_(False)
    for block in cast(Sequence[ConformerBlock], model.encoder.blocks):
        if block.convolution is not None:
            _fold_batch_norm(block.convolution)
    try:
        model.subsampling.to(device, dtype)
        model.encoder.to(device, dtype)
        # The head stays float32. PyTorch does not lay out a bfloat16 LSTM's weights for cuDNN,
        # and logits of eight bits would make ties and coarse confidences.
        model.head.to(device)
        model.encoder.register_forward_hook(lambda module, inputs, frames: frames.float())
        if kernels.wanted(model.subsampling.first.weight):
            from synthformer.backends.cuda.conversion import fuse

            fuse(model)
    except torch.OutOfMemoryError:
        raise OptionError(
            f"{device} has too little free memory for the model: free some, or use device='cpu'."
        ) from None
    return model


def _fold_batch_norm(module: ConvolutionModule) -> None:
    """Once, and before the statistics are rounded: a bias and its mean may nearly cancel."""
    norm, depthwise = module.bn, module.dw_conv
    if isinstance(norm, MaskedBatchNorm) and depthwise.bias is not None:
        scale, shift = norm.scale_and_shift(depthwise.bias, norm.running_mean, norm.running_var)
        depthwise.weight.data = depthwise.weight * scale[:, None, None]
        depthwise.bias.data = shift
        module.register_module("bn", nn.Identity())


def fitting_frames(model: SpeechModel, device: torch.device) -> int:
    """How many frames a pack may hold. If that is too many, the engine takes fewer."""
    free, _ = torch.cuda.mem_get_info(device)
    fitting = int(_SHARE_OF_FREE_MEMORY * free / _bytes_a_frame(model))
    return max(min(fitting, round(_LARGEST_PACK_SECONDS / model.frame_seconds)), 1)


def _bytes_a_frame(model: SpeechModel) -> int:
    """An estimate: the peaks of the stages added up, though they do not coincide."""
    config = model.config
    first_convolution = config.subsampling * config.mel_bins * config.subsampling_channels // 4
    logits = config.heads * round(_LONGEST_PIECE_SECONDS / model.frame_seconds)
    encoder = 3 * first_convolution + 6 * logits + 2 * config.feed_forward_dim + 8 * config.dim
    head = 2 * config.vocabulary_size if config.head == "ctc" else config.predictor_dim
    return encoder * model.subsampling.first.weight.element_size() + 4 * head
