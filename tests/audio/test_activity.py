import numpy as np
import pytest

from synthformer.audio.activity import running_mean, runs


@pytest.mark.parametrize("length", [1, 2, 40, 300])
@pytest.mark.parametrize("width", [1, 5, 15, 75])
def test_a_running_mean_equals_its_definition(length, width):
    values = np.random.default_rng(0).random(length)
    mirrored = np.pad(values, width // 2, mode="reflect")
    expected = [mirrored[start : start + width].mean() for start in range(length)]
    np.testing.assert_allclose(running_mean(values, width), expected)


def test_runs_include_those_at_the_ends():
    assert runs(np.array([1, 1, 0, 1, 0, 0, 1], bool)) == [(0, 2), (3, 4), (6, 7)]
