import pytest
import torch
from layer_cases import disturb
from torch.nn import functional as F
from torch.testing import assert_close

from synthformer.errors import OptionError
from synthformer.nn import Synthesizer, SynthesizerLayer

N, M, DIM, VALUE_DIM, HEADS = 5, 7, 8, 6, 2
either_rank = pytest.mark.parametrize("rank", [None, 2])


def make_layer(rank=None):
    torch.manual_seed(0)
    return disturb(SynthesizerLayer(N, M, DIM, VALUE_DIM, HEADS, rank))


def by_loops(layer, x, values, mask):
    s, rows = layer.scorer, []
    for i in range(len(x)):
        heads = []
        for h in range(HEADS):
            logits = s.second[h, i] @ F.gelu(s.first[h, i] @ x[i].view(HEADS, -1)[h])
            logits = logits if s.expansion is None else logits @ s.expansion[h]
            seen = [j for j in range(len(values)) if mask[i, j]]
            total = torch.zeros(VALUE_DIM // HEADS)
            for weight, j in zip(logits[seen].softmax(0), seen, strict=True):
                total += weight * (layer.value_weight[h] @ values[j].view(HEADS, -1)[h])
            heads.append(total)
        rows.append(layer.output(torch.cat(heads)))
    return torch.stack(rows)


@either_rank
@pytest.mark.parametrize(("n", "m"), [(N, M), (3, 4), (1, M), (N, 1)])
@pytest.mark.parametrize("mask_kind", ["none", "shared", "by row", "full size"])
@torch.no_grad()
def test_the_layer_equals_its_formula(rank, n, m, mask_kind):
    layer = make_layer(rank)
    # A batch as large as the heads would hide a mask that landed on the wrong axis.
    x, values = torch.randn(HEADS, n, DIM), torch.randn(HEADS, m, VALUE_DIM)
    shape = {"by row": (HEADS, n, m), "full size": (N, M)}.get(mask_kind, (n, m))
    mask = torch.ones(shape) if mask_kind == "none" else torch.randint(3, shape)
    output = layer(x, values, None if mask_kind == "none" else mask)
    for row, own_mask in enumerate(mask.expand(HEADS, -1, -1)):
        assert_close(output[row], by_loops(layer, x[row], values[row], own_mask))


@either_rank
def test_every_single_weight_is_live(rank):
    layer = make_layer(rank)
    layer(torch.randn(3, N, DIM), torch.randn(3, M, VALUE_DIM)).square().sum().backward()
    assert all(weight.grad.all() for weight in layer.parameters())


def test_rank_bounds_the_logits_and_shrinks_the_layer():
    logits = make_layer(rank=2).double().scorer.rows(torch.randn(1, N, DIM).double(), M)
    assert torch.linalg.matrix_rank(logits).tolist() == [[2] * HEADS]
    with torch.device("meta"):
        layers = [SynthesizerLayer(375, 375, 512, 512, 8, rank) for rank in (None, 8)]
    sizes = [sum(weight.numel() for weight in layer.parameters()) for layer in layers]
    assert sizes == [84_583_424, 14_143_424]


def test_nan_behind_the_mask_reaches_neither_output_nor_gradients():
    layer = make_layer()
    x, values, mask = torch.randn(1, N, DIM), torch.randn(1, M, VALUE_DIM), torch.ones(N, M)
    mask[-1], mask[:, -2:] = 0, 0
    clean = layer(x, values, mask)
    x[:, -1], values[:, -2:] = float("nan"), float("nan")
    output = layer(x, values, mask)
    assert_close(output, clean)
    assert_close(output[0, -1], layer.output.bias)
    output.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in layer.parameters())


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 6, DIM), (1, M, VALUE_DIM)], "x has 6 positions, past the limit max_length=5"),
        ([(1, N, DIM), (1, 8, VALUE_DIM)], "values has 8 positions, past the limit max_values=7"),
        ([(1, N, 4), (1, M, VALUE_DIM)], "x has shape"),
        ([(1, N, DIM), (1, M, DIM)], "values has shape"),
        ([(2, N, DIM), (1, M, VALUE_DIM)], "values has a batch of 1"),
        ([(2, N, DIM), (2, M, VALUE_DIM), (2, M)], "mask has shape"),
        ([(2, N, DIM), (2, M, VALUE_DIM), (3, N, M)], "mask has shape"),
    ],
)
def test_a_wrong_shape_is_named(shapes, message):
    with pytest.raises(OptionError, match=message):
        make_layer()(*map(torch.ones, shapes))


def make_model(mask=None, **options):
    torch.manual_seed(0)
    return disturb(Synthesizer(N, DIM, HEADS, 11, 2, mask, **options))


@either_rank
@pytest.mark.parametrize("noise", [True, False])
def test_the_model_is_its_layers_each_behind_its_own_norm(rank, noise):
    mask = torch.ones(N, N).tril()
    model, token_ids = make_model(mask, rank=rank, noise=noise).eval(), torch.randint(11, (2, 4))
    x = model.embedding.weight[token_ids]
    if noise:
        x[..., [0, 1, -2, -1]] = 0.5
    for norm, layer in zip(model.norms, model.layers, strict=True):
        x = x + layer(norm(x), norm(x), mask[:4, :4])
    assert_close(model(token_ids), x)
    assert_close(model(token_ids[:, :2]), x[:, :2])
    assert model.norms[0].weight is not model.norms[1].weight


def test_training_draws_four_uniform_dimensions():
    model, seen = make_model(), []
    model.norms[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model(torch.zeros(400, N, dtype=torch.long))
    noise = seen[0][..., [0, 1, -2, -1]].flatten(0, 1)
    assert 0 <= noise.min() < noise.max() < 1
    assert_close(noise.T.cov(), torch.eye(4) / 12, atol=0.01, rtol=0)
    assert (seen[0][..., 2:-2] == model.embedding.weight[0, 2:-2]).all()


def test_the_mask_is_saved_and_moves_with_the_model():
    model, loaded = make_model(torch.ones(N, N).tril()).eval(), make_model().eval()
    loaded.load_state_dict(model.state_dict())
    token_ids = torch.randint(11, (2, N))
    assert torch.equal(loaded(token_ids), model(token_ids))
    assert model.to("meta").mask.is_meta
    assert model.train()(token_ids.to("meta")).is_meta


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_model()(torch.zeros(1, 6).long()), "token_ids has 6 .* max_length=5"),
        (lambda: make_model()(torch.zeros(5).long()), "token_ids is"),
        (lambda: make_model()(torch.zeros(1, 5)), "token_ids is torch.float32"),
        (lambda: make_model(torch.ones(4, 4)), "mask has shape"),
        (lambda: Synthesizer(N, 4, 2, 11, 1), "dim=4 would be all noise"),
        (lambda: SynthesizerLayer(N, M, 8, 7, 2), "value_dim=7 is not divisible by heads=2"),
        (lambda: SynthesizerLayer(N, M, 8, 8, 2, 0), "rank=0"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(OptionError, match=message):
        call()
