"""Each fused branch against the plain one that it replaces."""

import copy

import pytest
import torch
from tiny_models import tiny_model

from synthformer.backends.cpu.conversion import fuse, quantise, remove_offsets
from synthformer.nn import Layout

SHAPES = {
    "usual": {},
    "odd widths, even kernel": {"dim": 42, "heads": 3, "feed_forward_dim": 77, "kernel_size": 32},
    "wide heads": {"dim": 160, "heads": 1, "mel_bins": 128},
}
LENGTHS = [(1,), (5, 64, 1, 65, 2), (129, 300)]


@pytest.fixture(scope="module", params=SHAPES)
def models(request):
    plain = tiny_model("tdt", predictor_layers=2, **SHAPES[request.param])
    with torch.inference_mode():
        yield plain, fuse(quantise(copy.deepcopy(plain)))


def assert_near(ours, reference, tolerance=0.05):
    """In every frame, so that a fault at an utterance's edge cannot hide in an average."""
    assert ours.shape == reference.shape
    assert ((ours - reference).norm(dim=-1) / reference.norm(dim=-1)).max() < tolerance


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("name", ["feed_forward_in", "mixing", "convolution", "norm"])
def test_a_fused_branch_adds_what_the_plain_one_adds(models, name, lengths):
    plain, fused = (getattr(model.encoder.blocks[0], name) for model in models)
    assert type(fused).__name__.startswith("Fused")
    torch.manual_seed(0)
    x = torch.randn(1, sum(lengths), models[0].config.dim)
    layout = [] if name in ("feed_forward_in", "norm") else [Layout.packed(lengths)]
    assert_near(fused(x.clone(), *layout) - x, plain(x, *layout) - x, 0.07)


def test_fused_subsampling_equals_the_plain_one_at_every_remainder(models):
    torch.manual_seed(0)
    features = [torch.randn(length, models[0].config.mel_bins) for length in [*range(2, 19), 333]]
    assert_near(*(model.subsampling(features) for model in reversed(models)))


def test_the_int8_predictor_follows_the_plain_one(models):
    torch.manual_seed(0)
    tokens = torch.randint(models[0].config.blank, (3, 9))
    expected, _ = models[0].head.predict(tokens)
    first, state = models[1].head.predict(tokens[:, :4])
    assert_near(torch.cat([first, models[1].head.predict(tokens[:, 4:], state)[0]], 1), expected)


def test_large_offsets_in_the_weights_cost_no_precision():
    plain = tiny_model("ctc", dim=64)
    x, branch = torch.randn(1, 20, 64), plain.encoder.blocks[0].feed_forward_in
    with torch.inference_mode():
        plain.head.output.weight += 10 * torch.randn(64)
        offset = 50 * torch.randn(64)
        branch.norm.bias += offset
        branch.expand.bias -= branch.expand.weight @ offset
        fused = fuse(quantise(remove_offsets(copy.deepcopy(plain))))
        assert_near(fused.encoder.blocks[0].feed_forward_in(x.clone()) - x, branch(x) - x)
        assert_near(fused.head(x).log_softmax(2), plain.head(x).log_softmax(2))


def test_an_utterance_has_the_same_bits_alone_and_in_any_pack(models):
    fused = models[1]
    torch.manual_seed(0)
    features = [torch.randn(length, fused.config.mel_bins) for length in (90, 2, 411, 3300, 37)]
    alone = [fused([utterance])[0] for utterance in features]
    assert torch.equal(fused(features)[0], torch.cat(alone, 1))
    # By now the longest has grown the table of positions.
    assert torch.equal(fused(features[:3][::-1])[0], torch.cat(alone[:3][::-1], 1))
