"""A small random language model."""

import torch

from synthformer.models.language import LanguageConfig, LanguageModel
from synthformer.nn import MIXERS

ALL_MIXERS = (*MIXERS, "dense+attention", "local+random")


def tiny_language_model(mixer="dense", context=8):
    torch.manual_seed(0)
    model = LanguageModel(LanguageConfig(mixer, dim=16, layers=2, heads=2, context=context))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model.eval()
