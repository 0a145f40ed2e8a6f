"""Profile intervals against root finding and a dense grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq

import qqw_bayes as qb
from qqw_bayes.inference.profile import profile_intervals

DROP = stats.chi2.ppf(0.9, 1) / 2


def intervals(table, model, method="mle", **settings):
    fit = qb.fit(table, model, method, seed=1, **settings)
    return profile_intervals(fit.problem, fit.result, with_prior=method == "map")


def coin(heads, tails):
    choices = [1] * heads + [2] * tails
    return pd.DataFrame({"subject": "A", "choice": choices, "outcome": np.arange(len(choices)) % 2})


@pytest.mark.parametrize(("heads", "tails"), [(7, 3), (1, 40), (3000, 2000)])
@pytest.mark.parametrize("prior", [None, (3, 2)])
def test_a_coin_has_the_ends_that_root_finding_gives(heads, tails, prior):
    shape = stats.beta(*np.add([heads, tails], prior or (1, 1)))
    mode = (shape.args[0] - 1) / (sum(shape.args) - 2)
    expected = [
        brentq(lambda p: shape.logpdf(mode) - shape.logpdf(p) - DROP, mode, end)
        for end in (1e-12, 1 - 1e-12)
    ]
    how = {"method": "map", "priors": {"p_first": f"beta{prior}"}} if prior else {}
    found = intervals(coin(heads, tails), "random", **how).ravel()
    assert found == pytest.approx(expected, abs=0.01 * np.ptp(expected))


def test_an_estimate_on_a_bound_has_an_interval_that_starts_there():
    trials = qb.read_trials(coin(10, 0), options=[1, 2])
    lower, upper = intervals(trials, "random").ravel()
    assert (lower, upper) == (pytest.approx(np.exp(-DROP / 10), abs=2e-3), 1)


@pytest.mark.slow
def test_two_parameters_have_the_profiles_of_a_dense_grid():
    table = qb.simulate("rw", "bandit", parameters={"beta": 5}, subjects=4, trials=150, seed=2)
    alpha, beta = np.linspace(0.002, 1, 400), np.geomspace(1, 40, 300)
    found = intervals(table, "rw")
    for k, (_, own) in enumerate(table.groupby("subject", sort=False)):
        value, leads = np.full((2, len(alpha)), 0.5), []
        for choice, outcome in zip(own["choice"] - 1, own["outcome"], strict=True):
            leads.append(value[1 - choice] - value[choice])
            value[choice] += alpha * (outcome - value[choice])
        log_lik = -np.log1p(np.exp(np.array(leads)[..., None] * beta)).sum(axis=0)
        inside = log_lik > log_lik.max() - DROP
        assert found[:, 0, k] == pytest.approx(alpha[inside.any(axis=1)][[0, -1]], abs=0.006)
        assert found[:, 1, k] == pytest.approx(beta[inside.any(axis=0)][[0, -1]], rel=0.025)
