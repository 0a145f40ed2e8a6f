"""R-hat and effective sample sizes against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from qqw_bayes.inference.convergence import mixing, rough_ess


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("length", [600, 603])
def test_figures_match_arviz_on_slow_tied_shifted_and_stretched_chains(kind, length):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((4, length, 8))
    draws = np.stack(
        [
            lfilter([1], [1, -memory], noise[..., k])
            for k, memory in enumerate(np.linspace(-0.3, 0.95, 8))
        ],
        axis=2,
    )
    draws[..., 1] = draws[:, np.arange(length) // 5, 1]
    draws[0, :, 2] += 0.6
    draws[0, :, 3] *= 3
    draws[..., 4] = draws[..., 4].round()
    draws[..., 5] += 1e4
    draws = draws.astype(kind)
    ours, axes = mixing(draws), {"chain_axis": 0, "draw_axis": 1}
    assert ours.r_hat == pytest.approx(array_stats.rhat(draws, **axes), abs=1e-4)
    assert ours.ess_bulk == pytest.approx(array_stats.ess(draws, method="bulk", **axes), rel=1e-4)
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    assert ours.ess_tail == pytest.approx(tail, rel=0.02)
    plain = array_stats.ess(draws, method="mean", **axes)
    assert rough_ess(draws) == pytest.approx(plain, rel=1e-4)
    assert ours.ok[[0, 2, 3, 7]].tolist() == [True, False, False, False]


def test_chains_that_never_move_do_not_pass():
    frozen = np.ones((4, 1000, 2))
    frozen[..., 1] = np.arange(4)[:, None]
    assert not mixing(frozen).ok.any()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_draw_that_is_not_finite_fails_its_own_parameter_only(value):
    draws = np.random.default_rng(0).standard_normal((4, 1000, 2))
    draws[1, 7, 0] = value
    assert mixing(draws).ok.tolist() == [False, True]
