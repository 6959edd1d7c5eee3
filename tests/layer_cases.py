"""The layers that the contract tests run over, and inputs for them."""

import os

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from synthformer.nn import MIXERS, ConformerEncoder, ConvolutionModule, build_mixer

DIM, HEADS, MAX_LENGTH = 12, 2, 160
MIXER_CASES = {name: (name, {}) for name in MIXERS} | {
    "local-even": ("local", {"window": 4}),
    "local-summary": ("local", {"window": 5, "summary": True}),
    "local-pools": ("local", {"window": 5, "summary": True, "pools": 2}),
    "per-position-rank": ("per-position", {"rank": 3}),
    "dense+attention": ("dense+attention", {}),
    "local+attention": ("local+attention", {"window": 5}),
    "random+fixed": ("random+fixed", {}),
}
OTHER_CASES = {
    "convolution": lambda causal: ConvolutionModule(DIM, dropout=0, causal=causal),
    "convolution-odd": lambda causal: ConvolutionModule(DIM, 5, 0, norm="layer", causal=causal),
    "encoder": lambda causal: ConformerEncoder(
        DIM, 2, HEADS, mixers=["attention", "local"], dropout=0, causal=causal, window=5
    ),
}
every_mixer = pytest.mark.parametrize("case", MIXER_CASES)
every_layer = pytest.mark.parametrize("case", [*MIXER_CASES, *OTHER_CASES])
both_directions = pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
needs_triton = pytest.mark.skipif(
    not torch.cuda.is_available() and os.environ.get("TRITON_INTERPRET") != "1",
    reason="needs a GPU or TRITON_INTERPRET=1",
)


def build(case, causal=False):
    torch.manual_seed(0)
    if case in OTHER_CASES:
        return disturb(OTHER_CASES[case](causal))
    name, options = MIXER_CASES[case]
    if causal and "pools" in options:
        pytest.skip("pools have no causal form")
    return disturb(build_mixer(name, DIM, HEADS, causal=causal, max_length=MAX_LENGTH, **options))


@torch.no_grad()
def disturb(module):
    """Move every weight off its starting value: zeros and ones would hide mistakes."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor += 0.2 * (torch.rand_like if "running_var" in name else torch.randn_like)(tensor)
    return module


def utterances(lengths, dtype=torch.float32):
    return [torch.randn(length, DIM, dtype=dtype) for length in lengths]


def pad(rows, value=float("nan")):
    lengths = torch.tensor([len(row) for row in rows])
    mask = torch.arange(lengths.max()) < lengths[:, None]
    return pad_sequence(rows, batch_first=True, padding_value=value), mask
