"""Convert NVIDIA's Parakeet checkpoints, as transformers stores them, to our model."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from synthformer.errors import ModelError
from synthformer.models.config import HeadKind, SpeechConfig
from synthformer.models.speech import SpeechModel

_HEADS: dict[str, HeadKind] = {
    "parakeet_ctc": "ctc",
    "parakeet_rnnt": "rnnt",
    "parakeet_tdt": "tdt",
}

# transformers can build encoders with other values than these, and we cannot.
_FIXED_SETTINGS = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}

# Parts of their names, and ours. They are replaced in this order.
_RENAMES = {
    "encoder.subsampling.layers.0.": "subsampling.first.",
    "encoder.subsampling.layers.2.": "subsampling.stages.0.depthwise.",
    "encoder.subsampling.layers.3.": "subsampling.stages.0.pointwise.",
    "encoder.subsampling.layers.5.": "subsampling.stages.1.depthwise.",
    "encoder.subsampling.layers.6.": "subsampling.stages.1.pointwise.",
    "encoder.subsampling.linear.": "subsampling.projection.",
    "encoder.layers.": "encoder.blocks.",
    ".norm_feed_forward1.": ".feed_forward_in.norm.",
    ".norm_feed_forward2.": ".feed_forward_out.norm.",
    ".feed_forward1.": ".feed_forward_in.",
    ".feed_forward2.": ".feed_forward_out.",
    ".linear1.": ".expand.",
    ".linear2.": ".project.",
    ".norm_self_att.": ".mixing.norm.",
    ".self_attn.v_proj.": ".mixing.mixer.values.",
    ".self_attn.o_proj.": ".mixing.mixer.output.",
    ".self_attn.": ".mixing.mixer.scorers.attention.",
    ".relative_k_proj.": ".position.",
    ".bias_u": ".content_bias",
    ".bias_v": ".position_bias",
    ".norm_conv.": ".convolution.norm.",
    ".conv.pointwise_conv": ".convolution.pw_conv",
    ".conv.depthwise_conv.": ".convolution.dw_conv.",
    ".conv.norm.": ".convolution.bn.",
    ".norm_out.": ".norm.",
    "ctc_head.": "head.output.",
    "encoder_projector.": "head.frame_projection.",
    "decoder.decoder_projector.": "head.prediction_projection.",
    "decoder.": "head.",
    "joint.head.": "head.output.",
}


def convert_config(settings: Mapping[str, Any], name: str) -> SpeechConfig:
    head = _HEADS.get(settings["model_type"])
    if head is None:
        raise ModelError(
            f"{name} is a {settings['model_type']} model. Synthformer runs Parakeet checkpoints"
            " (CTC, RNN-T and TDT) and models that it trained."
        )
    encoder = settings["encoder_config"]
    for key, supported in _FIXED_SETTINGS.items():
        if encoder.get(key, supported) != supported:
            raise ModelError(f"{name} has {key}={encoder[key]}; only {supported} is supported.")
    if head != "ctc" and settings.get("hidden_act", "relu") != "relu":
        raise ModelError(f"{name} has hidden_act={settings['hidden_act']}; only relu is supported.")
    return SpeechConfig(
        vocabulary_size=settings["vocab_size"] - 1,
        dim=encoder["hidden_size"],
        heads=encoder["num_attention_heads"],
        mixers=("attention",) * encoder["num_hidden_layers"],
        feed_forward_dim=encoder["intermediate_size"],
        head=head,
        kernel_size=encoder["conv_kernel_size"],
        mel_bins=encoder["num_mel_bins"],
        subsampling=encoder["subsampling_factor"],
        subsampling_channels=encoder["subsampling_conv_channels"],
        predictor_dim=settings.get("decoder_hidden_size", 640),
        predictor_layers=settings.get("num_decoder_layers", 1),
        durations=tuple(settings["durations"]) if head == "tdt" else (),
    )


def convert_weights(
    theirs: Mapping[str, Tensor], settings: Mapping[str, Any], model: SpeechModel
) -> dict[str, Tensor]:
    """Weights for `model`, which supplies only names and shapes."""
    config, encoder = model.config, settings["encoder_config"]
    weights = {_rename(name): tensor for name, tensor in theirs.items()}

    for name in [name for name in weights if ".q_proj." in name]:
        halves = weights.pop(name), weights.pop(name.replace(".q_proj.", ".k_proj."))
        weights[name.replace(".q_proj.", ".query_key.")] = torch.cat(halves)

    # They flatten (channel, frequency), and we (frequency, channel). Their input scale folds in.
    scale = math.sqrt(config.dim) if encoder.get("scale_input", True) else 1.0
    columns = weights["subsampling.projection.weight"].unflatten(
        1, (config.subsampling_channels, -1)
    )
    weights["subsampling.projection.weight"] = columns.transpose(1, 2).flatten(1) * scale
    weights["subsampling.projection.bias"] = weights["subsampling.projection.bias"] * scale

    for name, expected in model.state_dict().items():
        if name in weights and expected.dim() == 2:
            weights[name] = weights[name].flatten(1)  # a 1×1 convolution is a Linear
        elif name not in weights and name.startswith("encoder.") and name.endswith(".bias"):
            weights[name] = torch.zeros(expected.shape)  # some checkpoints have no biases
    return weights


def _rename(name: str) -> str:
    for theirs, ours in _RENAMES.items():
        name = name.replace(theirs, ours)
    return name
