"""Triton kernels for training on CUDA. Only their own modules import Triton.

They have been checked under Triton's interpreter and never on a GPU, so they are opt-in.
"""

import os
from importlib.util import find_spec

import torch
from torch import Tensor

from synthformer.errors import OptionError
from synthformer.nn.eager import is_eager
from synthformer.nn.layout import Layout

SWITCH = "SYNTHFORMER_TRITON"


def wanted(*tensors: Tensor) -> bool:
    """Whether the user asked for the kernels, and they can run on these tensors."""
    if not is_eager(*tensors) or os.environ.get(SWITCH) != "1":
        return False
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if not all((t.is_cuda or interpreted) and t.dtype != torch.float64 for t in tensors):
        return False
    if find_spec("triton") is None:
        raise OptionError(f"{SWITCH}=1 needs Triton: install it, or unset the variable.")
    return True


def frame_labels(layout: Layout, x: Tensor) -> Tensor:
    """(batch · time,): a number for each frame's utterance, and −1 on padding."""
    labels = layout.labels(x)
    rows = torch.arange(len(x), device=x.device)[:, None]
    return torch.where(labels < 0, -1, labels + rows).flatten().int()
