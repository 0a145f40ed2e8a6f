"""The diffusion's density against Stan's and a long series, and its draws against the density."""

import numpy as np
import pytest
from scipy import integrate, stats

from qqw_bayes.engines import embedded
from qqw_bayes.engines.kernel import Kernel

_CODE = "parameters {{ real y; real a; real tau; real z; real v; }} model {{ target += {}; }}"
_DENSITY = _CODE.format("wiener_lpdf(y | a, tau, z, v)")


def _scores(code, points):
    return Kernel(code, {}, np.array([1])).totals(np.array(points, float)[..., None])[:, 0]


def _series(y, a, tau, z, v):
    """Feller's sum over images, with far more terms than count."""
    time, images = np.asarray(y) - tau, a * (1 - z + 2 * np.arange(-60, 61)[:, None])
    total = (images * np.exp(-(images**2) / (2 * time))).sum(0) / np.sqrt(2 * np.pi * time**3)
    return total * np.exp(v * a * (1 - z) - v**2 * time / 2)


@pytest.mark.parametrize("start", ["z", "0.5"])
def test_the_density_is_stans(processor, start):
    rng, code = np.random.default_rng(0), _CODE.format(f"wiener_lpdf(y | a, tau, {start}, v)")
    points = rng.uniform([0, 0.5, 0.1, 0.05, -4], [0, 4, 0.5, 0.95, 4], (400, 5))
    points[:, 0] = points[:, 2] + np.geomspace(0.001, 20, 400) * points[:, 1] ** 2
    expected = embedded.log_densities(code, {}, points)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(_scores(code, points), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("z", [0.001, 0.3, 0.999])
def test_the_density_holds_where_its_two_series_meet(z):
    times = 0.2 + np.array([0.05, 0.39999, 0.40001, 0.8])
    found = _scores(_DENSITY, [[y, 1, 0.2, z, -1] for y in times])
    np.testing.assert_allclose(found, np.log(_series(times, 1, 0.2, z, -1)), rtol=0, atol=1e-10)


def test_what_is_invalid_in_stan_is_ruled_out():
    points = np.tile([1, 2, 0.3, 0.5, 1.0], (8, 1))
    points[range(8), [0, 0, 1, 1, 2, 3, 3, 4]] = 0.3, 0.2, 0, -2, -0.1, 1.1, -0.1, np.inf
    assert (embedded.log_densities(_DENSITY, {}, points) == -np.inf).all()
    assert (_scores(_DENSITY, points) == -np.inf).all()


@pytest.mark.parametrize(
    ("a", "z", "v"), [(1.5, 0.5, 0), (2, 0.1, -1.5), (1, 0.8, 3), (3, 0.3, 1e-9)]
)
def test_draws_and_the_upper_share_follow_the_density(a, z, v):
    times = 0.2 + np.geomspace(1e-5, 60, 20_001)
    mass = integrate.cumulative_simpson(_series(times, a, 0.2, z, v), x=times, initial=0)
    share = _scores(_CODE.format("wiener_upper_share(a, z, v)"), [[0, a, 0, z, v]])
    assert share == pytest.approx(mass[-1], rel=1e-8)

    code = """data { int n_trials; array[n_trials] real y; } parameters { real a; real z; real v; }
    model { for (t in 1:n_trials) y[t] = wiener_rng(a, 0.2, z, v); }"""
    kernel = Kernel(code, {"y": np.zeros(50_000)}, np.array([50_000]), in_place=True)
    kernel.terms(np.array([[[a], [z], [v]]]), rng=np.random.default_rng(1))
    assert stats.kstest(np.interp(kernel.data["y"], times, mass / mass[-1]), "uniform")[1] > 0.001
    kernel.terms(np.array([[[a], [0], [v]]]))
    assert np.isnan(kernel.data["y"]).all()
