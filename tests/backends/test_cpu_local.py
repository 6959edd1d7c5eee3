"""The fused `local` branch against the plain one."""

import copy

import pytest
import torch
from tiny_models import tiny_model

from synthformer.backends.cpu.conversion import fuse, quantise
from synthformer.backends.cpu.local import FusedLocal
from synthformer.nn import Layout, build_mixer

SHAPES = {
    "window alone": {},
    "as distilled": {"local_window": 47, "local_pools": 16, "local_hidden_dim": 32},
    "odd widths, even window": {"dim": 45, "heads": 3, "local_window": 4, "local_pools": 3},
    "over 64 slots": {"local_window": 63, "local_pools": 5, "local_hidden_dim": 41},
}


@pytest.fixture(scope="module", params=SHAPES)
def branches(request):
    plain = tiny_model(mixers=("local",), **SHAPES[request.param])
    with torch.inference_mode():
        models = plain, fuse(quantise(copy.deepcopy(plain)))
        yield [model.encoder.blocks[0].mixing for model in models]


def frames(branch, lengths):
    return torch.randn(1, sum(lengths), branch.mixer.dim, generator=torch.manual_seed(0))


@pytest.mark.parametrize("lengths", [(1,), (5, 64, 1, 65, 2), (129, 300)])
def test_the_fused_branch_adds_what_the_plain_one_adds_in_every_frame(branches, lengths):
    plain, fused = branches
    assert isinstance(fused, FusedLocal)
    x, layout = frames(plain, lengths), Layout.packed(lengths)
    expected = plain(x, layout)
    errors = (fused(x.clone(), layout) - expected).norm(dim=2) / (expected - x).norm(dim=2)
    assert errors.max() < 0.07


def test_an_utterance_has_the_same_bits_alone_and_in_a_pack(branches):
    plain, fused = branches
    lengths = [90, 2, 411, 37]
    x = frames(plain, lengths)
    alone = [fused(own.clone(), Layout.packed([own.shape[1]])) for own in x.split(lengths, 1)]
    assert torch.equal(fused(x, Layout.packed(lengths)), torch.cat(alone, 1))


@pytest.mark.parametrize(
    ("name", "options"),
    [("local", {"causal": True}), ("local", {"summary": True}), ("local+attention", {})],
)
def test_mixers_that_the_kernel_does_not_compute_are_left_alone(name, options):
    assert not FusedLocal.suits(build_mixer(name, 8, 2, **options))
