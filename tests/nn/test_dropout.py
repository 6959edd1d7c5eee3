import pytest
import torch
from torch.testing import assert_close

from synthformer.nn import Dropout


@pytest.mark.parametrize("p", [1e-9, 1 / 256, 0.1, 0.5, 0.9, 255 / 256, 1.0])
def test_elements_are_dropped_independently_at_the_rate(p):
    torch.manual_seed(0)
    dropped = (Dropout(p)(torch.ones(50_000, 8)) == 0).double()
    assert_close(dropped.mean(0), torch.full((8,), p).double(), atol=0.01, rtol=0)
    assert_close(dropped.T.cov(), p * (1 - p) * torch.eye(8).double(), atol=0.01, rtol=0)


def test_a_rate_between_two_levels_is_met_on_average():
    torch.manual_seed(0)
    dropout, x = Dropout(0.006), torch.ones(10_000)
    rate = sum((dropout(x) == 0).double().mean() for _ in range(200)) / 200
    assert rate == pytest.approx(0.006, abs=0.0005)  # the levels are 0.0039 and 0.0078


@pytest.mark.parametrize("shape", [(), (0, 3), (71, 143)])
def test_survivors_and_their_gradients_are_scaled_up(shape):
    x = (1 + torch.rand(shape)).requires_grad_()
    y = Dropout(0.25)(x)
    assert_close(y, x * (y != 0) / 0.75)
    y.sum().backward()
    assert_close(x.grad, (y != 0) / 0.75)


def test_the_seed_decides_and_eval_drops_nothing():
    dropout, x = Dropout(0.5), torch.ones(9999)
    torch.manual_seed(1)
    first, second = dropout(x), dropout(x)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), first)
    assert not torch.equal(first, second)
    assert torch.equal(dropout.eval()(x), x)
