"""Single-precision exponentials against NumPy's in double precision."""

import numpy as np
import pytest

from qqw_bayes.engines.exponential import LIMIT, exponentiate


@pytest.mark.parametrize("size", [0, 1, 32, 33, 100_003])
def test_every_length_is_accurate_and_leaves_its_neighbours_alone(size):
    x = np.random.default_rng(0).uniform(-LIMIT, LIMIT, size + 2).astype(np.float32)
    expected = x.astype(float)
    expected[1:-1] = np.exp(expected[1:-1])
    exponentiate(x[1:-1])
    np.testing.assert_allclose(x, expected, rtol=1.2e-7)


def test_extremes_are_clipped_and_nan_stays():
    x = np.array([-np.inf, -1e30, 0, 1e30, np.inf, np.nan], dtype=np.float32)
    expected = np.exp(x.astype(float).clip(-LIMIT, LIMIT))
    np.testing.assert_allclose(exponentiate(x), expected, rtol=1.2e-7)


@pytest.mark.parametrize("x", [np.zeros(64), np.zeros(128, dtype=np.float32)[::2]])
def test_other_layouts_are_refused(x):
    with pytest.raises(ValueError, match="single precision"):
        exponentiate(x)
