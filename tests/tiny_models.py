"""Small random models, for tests that need no download."""

import string

import tokenizers
import torch

from synthformer.checkpoints.speech import save_speech_model
from synthformer.models.config import SpeechConfig
from synthformer.models.speech import SpeechModel
from synthformer.text.tokenizer import WORD_START, Tokenizer

HEADS = ("ctc", "rnnt", "tdt")
PIECES = ["<unk>", *string.ascii_lowercase, *(WORD_START + c for c in string.ascii_lowercase), "▁"]


def tiny_tokenizer():
    """Letters, each also in a form that starts a word."""
    merges = [(WORD_START, letter) for letter in string.ascii_lowercase]
    vocabulary = {piece: number for number, piece in enumerate(PIECES)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    return Tokenizer(tokenizer.to_str())


def stir(model, seed=0):
    """Move weights off their initial values, which would hide a missing bias or scale."""
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5, generator=generator)
        elif name.endswith(".weight") and tensor.dim() > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5, generator=generator)
        elif tensor.is_floating_point():
            tensor += 0.1 * torch.randn(tensor.shape, generator=generator)
    return model.eval()


def tiny_model(head="ctc", seed=0, **changes):
    """A model that turns any sound into nonsense words."""
    settings = {
        "vocabulary_size": len(PIECES),
        "dim": 48,
        "heads": 2,
        "mixers": ("attention", "attention"),
        "feed_forward_dim": 96,
        "head": head,
        "kernel_size": 9,
        "subsampling": 8,
        "subsampling_channels": 16,
        "predictor_dim": 32,
        "durations": (0, 1, 2, 3, 4) if head == "tdt" else (),
    }
    torch.manual_seed(seed)
    model = stir(SpeechModel(SpeechConfig(**settings | changes)), seed)
    if head == "rnnt":
        model.head.output.bias.data[model.config.blank] += 2  # or it never leaves a frame
    return model


def save_tiny_model(folder, head="ctc", **changes):
    save_speech_model(folder, tiny_model(head, **changes), tiny_tokenizer())
    return folder
