import pytest
import torch
from torch import nn
from torch.testing import assert_close

from synthformer.nn import Linear, linear

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture(autouse=True)
def always_onednn(monkeypatch):
    monkeypatch.setattr(linear, "ONEDNN_HELPS", True)
    monkeypatch.setattr(linear, "ONEDNN_MIN_PRODUCTS", 0)


@pytest.mark.parametrize(("inputs", "outputs"), [(24, 40), (40, 24), (1, 5), (5, 1)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("strided", [False, True])
def test_it_equals_torchs_linear_to_the_second_gradient(inputs, outputs, bias, strided):
    torch.manual_seed(0)
    layer = Linear(inputs, outputs, bias)
    x = torch.randn(3, inputs, 22).mT[:, ::2] if strided else torch.randn(33, inputs)
    leaves = [x.requires_grad_(), *layer.parameters()]
    assert "OneDNN" in layer(x).grad_fn.name()

    def results(forward):
        y = forward(layer, x).tanh_()
        first = torch.autograd.grad(y.sum(), leaves, retain_graph=True)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        broadcast = torch.autograd.grad(forward(layer, x).sum(), leaves)
        return y, first, broadcast, torch.autograd.grad(slope.square().sum(), leaves)

    assert_close(results(Linear.forward), results(nn.Linear.forward), atol=1e-4, rtol=1e-4)


def test_autocast_still_lowers_the_precision():
    with torch.autocast("cpu", torch.bfloat16):
        assert Linear(8, 8)(torch.randn(32, 8)).dtype == torch.bfloat16


def test_a_full_precision_island_in_autocast_has_its_gradient():
    layer, x = Linear(8, 8), torch.randn(32, 8)
    with torch.autocast("cpu", torch.bfloat16):
        with torch.autocast("cpu", enabled=False):
            y = layer(x)
        y.sum().backward()
    assert_close(layer.weight.grad, x.sum(0).expand(8, 8))


def test_onednn_sees_few_shapes_however_the_length_varies(monkeypatch):
    heights = set()
    monkeypatch.setattr(linear, "_product", lambda x, *_: heights.add(len(x)) or x)
    layer = Linear(1, 1)
    for rows in range(1025, 2049):
        layer(torch.zeros(rows, 1))
    assert len(heights) == 16
