"""Each Triton kernel against the plain layer: on a GPU, or under TRITON_INTERPRET=1."""

import copy

import pytest
import torch
from layer_cases import disturb, needs_triton
from torch.testing import assert_close

from synthformer.nn import ConvolutionModule, Layout, build_mixer, kernels

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = [pytest.mark.triton, needs_triton]
every_layout = pytest.mark.parametrize("kind", ["plain", "padded", "packed"])


def batch(kind, dim):
    if kind == "packed":
        lengths = [3, 0, 66, 1, 19]
        return torch.randn(1, sum(lengths), dim), Layout.packed(lengths, DEVICE)
    x = torch.randn(3, 37, dim)
    if kind == "plain":
        return x, None
    mask = torch.arange(37) < torch.tensor([[37], [0], [21]])
    mask[0, 5] = False
    return x.masked_fill(~mask[..., None], float("nan")), mask.to(DEVICE)


def node_names(tensor):
    names, waiting, seen = set(), [tensor.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            names.add(node.name())
            waiting += [parent for parent, _ in node.next_functions]
    return names


@pytest.fixture
def assert_kernel_equals_plain(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)

    def check(layer, kind, node, autocast=None):
        x, layout = batch(kind, layer.dim)
        x, grad = x.to(DEVICE).requires_grad_(), torch.randn_like(x, device=DEVICE)
        disturb(layer).to(DEVICE)
        results = []
        for fused in (True, False):
            monkeypatch.setenv(kernels.SWITCH, str(int(fused)))
            twin = copy.deepcopy(layer)
            with torch.autocast(DEVICE, autocast, enabled=fused and autocast is not None):
                output = twin(x, layout).float()
            assert (node in node_names(output)) == fused
            grads = torch.autograd.grad(output, [x, *twin.parameters()], grad)
            results.append([output, *grads, *twin.buffers()])
        tolerance = {None: 1e-4, torch.float16: 3e-2, torch.bfloat16: 1e-1}[autocast]
        for ours, plain in zip(*results, strict=True):
            assert_close(ours, plain, rtol=0, atol=tolerance * max(plain.abs().max().item(), 1))

    return check


@every_layout
@pytest.mark.parametrize(
    ("dim", "kernel_size", "options", "training"),
    [(70, 4, {}, True), (6, 32, {}, True), (6, 1, {}, False), (6, 9, {"causal": True}, True)],
)
def test_convolution(kind, dim, kernel_size, options, training, assert_kernel_equals_plain):
    layer = ConvolutionModule(dim, kernel_size, 0, **options).train(training)
    assert_kernel_equals_plain(layer, kind, "_GatedDepthwiseBackward")


def test_convolution_pools_its_statistics(assert_kernel_equals_plain):
    layer = ConvolutionModule(6, 3, 0)
    layer.bn.pool = lambda sums: 2 * sums
    assert_kernel_equals_plain(layer, "packed", "_ScaleSwishBackward")


@every_layout
@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (36, {}),
        (6, {"window": 1}),
        (6, {"window": 70, "causal": True, "summary": True}),
        (6, {"window": 4, "summary": True, "pools": 33}),
    ],
)
def test_local(kind, dim, options, assert_kernel_equals_plain):
    assert_kernel_equals_plain(build_mixer("local", dim, 2, **options), kind, "_MixBandBackward")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype, assert_kernel_equals_plain):
    if dtype == torch.bfloat16 and DEVICE == "cpu":
        pytest.skip("the interpreter has no bfloat16 arithmetic")
    assert_kernel_equals_plain(ConvolutionModule(8, 3, 0), "packed", "_ScaleSwishBackward", dtype)
    mixer = build_mixer("local", 8, 2, summary=True)
    assert_kernel_equals_plain(mixer, "packed", "_MixBandBackward", dtype)
