"""The int8 products, against integer arithmetic in NumPy."""

import numpy as np
import pytest
import torch

from synthformer.backends.cpu.linear import Int8Linear


def stored_weights(layer, inputs):
    levels = layer.panels.transpose(1, 2).contiguous().view(torch.int8).flatten(0, 1)
    return levels[: len(layer.scale), :inputs].double() * layer.scale[:, None]


@pytest.mark.parametrize("seed", range(12))
def test_a_product_of_any_shape_is_exact(seed):
    random = np.random.default_rng(seed)
    rows, inputs, outputs = random.integers(1, [230, 2100, 200])
    inputs += 1
    # Rows that hold both 0 and 254 have a scale of one, so rounding takes nothing from them.
    x = torch.tensor(random.integers(0, 255, (rows, inputs)), dtype=torch.float32)
    x[:, :2] = torch.tensor([0, 254])
    layer = Int8Linear(torch.randn(outputs, inputs), torch.randn(outputs))
    expected = x.double() @ stored_weights(layer, inputs).T + layer.bias
    torch.testing.assert_close(layer(x).double(), expected, rtol=1e-5, atol=1e-2)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_operands_do_not_saturate(sign):
    layer = Int8Linear(torch.full((3, 4096), float(sign)), None)
    torch.testing.assert_close(
        layer(torch.ones(7, 4096)), torch.full((7, 3), sign * 4096.0), rtol=0.01, atol=0
    )


def test_a_row_has_its_own_scale_and_zero_stays_zero():
    torch.manual_seed(0)
    plain = torch.nn.Linear(301, 70, bias=False)
    x = torch.randn(4, 301) * torch.tensor([[1e-6], [1], [1e6], [0]])
    error = (Int8Linear(plain.weight, None)(x) - plain(x)).norm(dim=1)
    assert (error <= 0.02 * plain(x).norm(dim=1)).all()
