"""The int8 products, against plain ones in float64."""

from itertools import product

import numpy as np
import pytest
import torch

from synthformer.backends.cpu.linear import Int8Linear


def from_levels(levels):
    """The rows that the rotation turns into `levels`, so that rounding takes nothing from them."""
    hadamard = np.ones((1, 1))
    while len(hadamard) < 64:
        hadamard = np.block([[hadamard, hadamard], [hadamard, -hadamard]])
    signed = hadamard * [(-1) ** (channel % 8 & channel // 8).bit_count() for channel in range(64)]
    # A wide block is four of those, interleaved in runs of four channels.
    wide = np.einsum("aecf,bd->abecdf", signed.reshape(16, 4, 16, 4), np.eye(4))
    rows, start = levels.astype(np.float64), 0
    for block in wide.reshape(256, 256), signed:
        while (stop := start + len(block)) <= rows.shape[1]:
            rows[:, start:stop], start = rows[:, start:stop] @ block / 8, stop
    return torch.tensor(rows, dtype=torch.float32)


def assert_exact(row_levels, weight_levels):
    bias = torch.linspace(-1, 1, len(weight_levels))
    ours = Int8Linear(from_levels(weight_levels), bias)(from_levels(row_levels))
    expected = torch.tensor(row_levels @ weight_levels.T).double() + bias
    torch.testing.assert_close(ours.double(), expected, rtol=1e-6, atol=1e-2)


@pytest.mark.parametrize("inputs", [*range(1, 14), 63, 64, 65, 191, 192, 256, 640, 1024, 2199])
def test_a_product_of_any_shape_is_exact(inputs):
    random = np.random.default_rng(inputs)
    sides = [random.integers(-63, 64, (n, inputs)) for n in random.integers(1, [230, 200])]
    for levels in sides:
        levels[:, -1] = 63
    assert_exact(*sides)


def test_the_largest_operands_do_not_overflow():
    # Each of six words, which are whole steps of every kind of dot, takes each extreme.
    levels = np.tile(list(product([-63, 63], repeat=6)), 4 * 168)
    assert_exact(levels, levels)


def test_an_outlier_leaves_the_other_channels_their_precision():
    torch.manual_seed(0)
    weight, x = torch.randn(64, 1024), torch.randn(16, 1024)
    weight[:, 5], x[:, 5] = 0, 50
    # Rounded as they are, to steps of 50 / 63, they would be 23% off.
    assert (Int8Linear(weight, None)(x) - x @ weight.T).norm() < 0.07 * (x @ weight.T).norm()


@pytest.mark.parametrize("inputs", [192, 1024])
def test_positive_rows_lose_no_more_than_others(inputs):
    torch.manual_seed(0)
    weight, x = torch.randn(64, inputs), 1 + torch.rand(16, inputs)
    assert (Int8Linear(weight, None)(x) - x @ weight.T).norm() < 0.025 * (x @ weight.T).norm()


def test_a_row_has_its_own_scale_and_zero_stays_zero():
    torch.manual_seed(0)
    plain = torch.nn.Linear(301, 70, bias=False)
    x = torch.randn(4, 301) * torch.tensor([[1e-6], [1], [1e6], [0]])
    error = (Int8Linear(plain.weight, None)(x) - plain(x)).norm(dim=1)
    assert (error <= 0.03 * plain(x).norm(dim=1)).all()
