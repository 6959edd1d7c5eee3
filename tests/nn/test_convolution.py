import copy
import runpy
from pathlib import Path

import pytest
import torch
from layer_cases import DIM, disturb, pad, utterances
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from synthformer.errors import OptionError
from synthformer.nn import ConvolutionModule, Layout
from synthformer.nn.batch_norm import MaskedBatchNorm
from synthformer.nn.depthwise import depthwise

PLAIN = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "layers_plain.py"))
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.fixture(autouse=True)
def own_gradients_at_any_size(monkeypatch):
    monkeypatch.setattr("synthformer.nn.depthwise.MIN_PRODUCTS", 0)


def assert_same_in_training_and_eval(ours, theirs, x):
    ours.load_state_dict(disturb(theirs.double()).state_dict())
    for training in (True, False):
        results = [module.train(training)(x) for module in (ours, theirs)]
        assert_close(*results)
        grads = [
            torch.autograd.grad(result.square().sum(), [x, *module.parameters()])
            for result, module in zip(results, (ours, theirs), strict=True)
        ]
        assert_close(*([grad.flatten() for grad in own] for own in grads))
    assert_close(ours.bn.state_dict(), theirs.bn.state_dict())


@pytest.mark.parametrize("kernel_size", [1, 2, 3, 9, 31, 32])
@pytest.mark.parametrize("time", [2, 70])
@pytest.mark.parametrize(("toy", "large"), [(10**9, 10**9), (0, 10**9), (0, 0)])
def test_it_equals_the_module_built_from_conv1d(kernel_size, time, toy, large, monkeypatch):
    monkeypatch.setattr("synthformer.nn.depthwise.TOY_PRODUCTS", toy)
    monkeypatch.setattr("synthformer.nn.depthwise.MIN_PRODUCTS", large)
    torch.manual_seed(0)
    x = torch.randn(3, time, DIM, dtype=torch.float64, requires_grad=True)
    ours = ConvolutionModule(DIM, kernel_size, 0).double()
    assert_same_in_training_and_eval(ours, PLAIN["PlainConvolution"](DIM, kernel_size, 0), x)


def test_it_loads_and_equals_the_reference_module(data):
    reference = data.parent / "reference" / "convolution.py"
    if not reference.exists():
        pytest.skip("the reference module is not beside the data")
    x = torch.randn(3, 70, DIM, dtype=torch.float64, requires_grad=True)
    ours, theirs = (
        ConvolutionModule(DIM, 31, 0).double(),
        PLAIN["convolution_peer"](reference)(DIM, 31, 0),
    )
    assert_same_in_training_and_eval(ours, theirs, x)


def test_the_causal_form_is_a_sum_over_earlier_frames():
    module = disturb(ConvolutionModule(DIM, 4, 0, causal=True))
    x = torch.randn(6, DIM)
    gated, taps = F.glu(module.pw_conv1(module.norm(x))), module.dw_conv.weight[:, 0]
    sums = [
        sum(taps[:, 3 - lag] * gated[t - lag] for lag in range(min(t, 3) + 1)) for t in range(6)
    ]
    normed = F.layer_norm(torch.stack(sums) + module.dw_conv.bias, [DIM], *module.bn.parameters())
    assert_close(module(x[None])[0], module.pw_conv2(F.silu(normed)))


@pytest.mark.parametrize("momentum", [0.1, None])
def test_batch_statistics_count_real_frames_only(momentum):
    ours, theirs = MaskedBatchNorm(DIM, momentum=momentum), nn.BatchNorm1d(DIM, momentum=momentum)
    for lengths in ([9, 2, 0], [4, 4, 30]):
        x, mask = pad([5 + 3 * row for row in utterances(lengths)])
        assert_close(ours(x, mask)[mask], theirs(x[mask]))
    assert_close(ours.state_dict(), theirs.state_dict())


def test_one_frame_trains_without_ruining_the_statistics():
    module = ConvolutionModule(DIM)
    assert module(torch.randn(1, 1, DIM)).isfinite().all()
    assert_close(module.bn.running_var, torch.ones(DIM))


def test_pooled_statistics_are_those_of_all_processes():
    module = disturb(ConvolutionModule(DIM, 5, 0))
    alone, x = copy.deepcopy(module), torch.randn(1, 9, DIM)
    module.bn.pool = lambda sums: 2 * sums  # a second process with the same frames
    assert_close(module(x, Layout.packed([9])), alone(x.repeat(2, 1, 1))[:1])
    assert_close(module.state_dict(), alone.state_dict())


def test_a_frozen_batch_norm_stays_frozen_while_the_rest_trains():
    module = disturb(ConvolutionModule(DIM, 5, 0))
    module.bn.eval()
    x = torch.randn(2, 9, DIM)
    assert_close(module(x), copy.deepcopy(module).eval()(x))
    assert module.bn.num_batches_tracked == 0


@pytest.mark.parametrize(("time", "padding"), [(5, 0), (1, 2), (67, 1)])
def test_depthwise_has_first_and_second_gradients(time, padding):
    shapes = [(2, time, 2), (2, 1, 3), (2,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(depthwise, (*inputs, padding), fast_mode=True)
    assert torch.autograd.gradgradcheck(depthwise, (*inputs, padding), fast_mode=True)


@pytest.mark.parametrize("options", [{"kernel_size": 0}, {"norm": "group"}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(OptionError, match=f"{next(iter(options))}="):
        ConvolutionModule(DIM, **options)


@pytest.mark.parametrize("autocast", [True, False])
def test_the_cpu_never_convolves_in_bfloat16_which_can_hang(autocast, monkeypatch):
    dtypes, convolve = [], F.conv2d

    def record(*arguments, **options):
        result = convolve(*arguments, **options)
        dtypes.append(result.dtype)
        return result

    monkeypatch.setattr(F, "conv2d", record)
    dtype = torch.float32 if autocast else torch.bfloat16
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        ConvolutionModule(DIM, 3).to(dtype)(torch.randn(1, 9, DIM).to(dtype)).sum().backward()
    assert dtypes == [torch.float32] * 3
