"""What every layer promises, whichever mixer it holds."""

import copy
import random
import subprocess
import sys

import pytest
import torch
from layer_cases import DIM, both_directions, build, every_layer, pad, utterances
from safetensors.torch import load, save
from torch.testing import assert_close

from synthformer.errors import OptionError
from synthformer.nn import Layout, StreamState

LENGTHS = [7, 150, 1, 0, 33, 7, 70]  # enough spread for several groups and several blocks


def gradients(layer, output, weights):
    return torch.autograd.grad((output * weights).sum(), list(layer.parameters()))


@every_layer
@both_directions
@torch.no_grad()
def test_alone_equals_padded_equals_packed_whatever_the_padding_holds(case, causal):
    layer = build(case, causal).eval()
    rows = utterances(LENGTHS)
    alone = torch.cat([layer(row[None])[0] for row in rows])
    x, mask = pad(rows)
    padded = layer(x, mask)
    assert_close(padded[mask], alone, atol=3e-5, rtol=1e-4)
    assert not padded[~mask].any()
    packed = layer(torch.cat(rows)[None], Layout.packed(LENGTHS))
    assert_close(packed[0], alone, atol=3e-5, rtol=1e-4)


@every_layer
@both_directions
def test_training_gives_one_result_padded_or_packed(case, causal):
    layer = build(case, causal).double()
    twin = copy.deepcopy(layer)
    rows = utterances(LENGTHS, torch.float64)
    x, mask = pad(rows)
    padded = layer(x, mask)[mask]
    packed = twin(torch.cat(rows)[None], Layout.packed(LENGTHS))[0]
    assert_close(padded, packed)
    weights = torch.randn_like(packed)
    assert_close(gradients(layer, padded, weights), gradients(twin, packed, weights))
    assert_close(layer.state_dict(), twin.state_dict())


@every_layer
@both_directions
def test_masked_frames_are_unseen_wherever_they_lie(case, causal):
    layer = build(case, causal)
    x = torch.randn(3, 40, DIM)
    mask = torch.rand(3, 40) < 0.6
    mask[0, :5], mask[1] = False, False
    ruined = x.masked_fill(~mask[..., None], float("inf")).requires_grad_()
    output = layer(ruined, mask.int())
    assert_close(output, layer(x, mask))
    output.square().sum().backward()
    assert not ruined.grad[~mask].any()
    assert all(weight.grad.isfinite().all() for weight in layer.parameters())


@every_layer
def test_a_batch_of_nothing_but_padding_leaves_no_trace(case):
    layer = build(case)
    before = copy.deepcopy(layer.state_dict())
    assert not layer(torch.full((2, 5, DIM), float("nan")), torch.zeros(2, 5)).any()
    assert_close(layer.state_dict(), before)


@every_layer
@pytest.mark.parametrize("training", [False, True])
def test_a_causal_layer_never_sees_the_future(case, training):
    layer = build(case, causal=True).train(training)
    x = torch.randn(2, 50, DIM, requires_grad=True)
    layer(x)[:, 20].square().sum().backward()
    assert not x.grad[:, 21:].any()
    assert x.grad[:, 18:21].abs().sum(2).all()


@every_layer
@pytest.mark.parametrize("masked", [False, True])
@torch.no_grad()
def test_streamed_equals_offline(case, masked):
    layer = build(case, causal=True).eval()
    sizes = [1, 1, 0, 2, 40, 1, *random.Random(case).choices(range(1, 20), k=3)]
    x = torch.randn(2, sum(sizes), DIM)
    mask = torch.ones(x.shape[:2], dtype=torch.bool)
    if masked:
        mask[0, 2:9] = False
    state = StreamState()
    chunks = [
        layer(chunk, None if real.all() else real, state)
        for chunk, real in zip(x.split(sizes, 1), mask.split(sizes, 1), strict=True)
    ]
    assert_close(torch.cat(chunks, 1), layer(x, mask), atol=3e-5, rtol=1e-4)


@every_layer
@torch.no_grad()
def test_a_copied_state_continues_on_its_own(case):
    layer = build(case, causal=True).eval()
    x, state = torch.randn(1, 9, DIM), StreamState()
    layer(x[:, :6], None, state)
    layer(torch.randn(1, 2, DIM), None, state.copy())
    assert_close(layer(x[:, 6:], None, state), layer(x)[:, 6:], atol=3e-5, rtol=1e-4)


@every_layer
def test_every_weight_gets_a_gradient(case):
    layer = build(case).eval()
    layer(torch.randn(2, 40, DIM)).square().sum().backward()
    # Two biases add the same to every logit of a softmax, where they cancel.
    dead = [name for name, w in layer.named_parameters() if w.grad.abs().max() < 1e-4]
    assert all(name.endswith(("position.bias", "pooling.bias")) for name in dead), dead


@every_layer
def test_saved_equals_loaded_into_a_layer_built_without_memory(case):
    layer = build(case).eval()
    with torch.device("meta"):
        loaded = build(case).eval()
    loaded.load_state_dict(load(save(layer.state_dict())), assign=True)
    x = torch.randn(2, 9, DIM)
    assert torch.equal(loaded(x), layer(x))


@every_layer
@both_directions
def test_autocast_trains_and_stays_close(case, causal):
    layer = build(case, causal)
    x, mask = pad(utterances([20, 9, 0]))
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(x, mask)
    exact = layer(x, mask)
    assert (output - exact).norm() < 0.04 * exact.norm()
    output.float().square().sum().backward()
    assert all(w.grad.isfinite().all() for w in layer.parameters())


@every_layer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@torch.no_grad()
def test_half_precision_weights_give_half_precision_results(case, dtype):
    layer = build(case).eval()
    x, mask = pad(utterances([20, 9, 0]))
    exact = layer(x, mask)
    output = layer.to(dtype)(x.to(dtype), mask)
    assert output.dtype == dtype
    assert (output - exact).norm() < 0.04 * exact.norm()


@every_layer
@both_directions
def test_every_tensor_is_made_on_the_inputs_device(case, causal):
    layer = build(case, causal).to("meta")
    x = torch.empty(1, 9, DIM, device="meta")
    assert layer(x, torch.ones(1, 9, device="meta")).shape == x.shape
    assert layer(x, Layout.packed([4, 5], "meta")).shape == x.shape


@pytest.mark.parametrize("case", ["attention", "local", "convolution", "encoder"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(5, DIM),), r"x has shape \(5, 12\); expected \(batch, time, 12\)"),
        ((torch.zeros(2, DIM, 5),), r"x has shape \(2, 12, 5\)"),
        ((torch.zeros(2, 5, DIM), torch.ones(2, 4)), r"mask has shape \(2, 4\); expected \(2, 5\)"),
        ((torch.zeros(2, 5, DIM), torch.tensor([5, 3])), r"mask has shape \(2,\)"),
        ((torch.zeros(1, 5, DIM), Layout.packed([2, 2])), r"x has shape .* needs \(1, 4"),
        ((torch.zeros(1, 5, DIM), None, StreamState()), "state needs .* causal=True"),
        ((torch.zeros(1, 5, DIM), Layout.packed([5]), StreamState()), "state needs one stream"),
    ],
)
def test_a_wrong_argument_is_named(case, arguments, message):
    with pytest.raises(OptionError, match=message):
        build(case)(*arguments)


def test_a_state_refuses_another_batch_size():
    layer, state = build("encoder", causal=True), StreamState()
    layer(torch.zeros(2, 3, DIM), None, state)
    with pytest.raises(OptionError, match="state holds a batch of 2"):
        layer(torch.zeros(1, 3, DIM), None, state)


def test_the_layers_import_nothing_but_torch():
    script = (
        "import sys, torch; before = set(sys.modules); import synthformer.nn;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert set(run.stdout.split()) - {"torch"} == {"synthformer"}
