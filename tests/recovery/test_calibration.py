"""Calibration passes when all is right, and fails when it is not."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

import qqw_bayes as qb
from qqw_bayes.inference.draws import Draws
from qqw_bayes.models.problem import Problem
from qqw_bayes.recovery import pieces
from qqw_bayes.recovery.ranks import fractional_ranks, uniformity
from qqw_bayes.recovery.truth import hierarchy_from_prior

QUICK = {"draws": 100, "warmup": 60, "budget": 1, "cores": 1, "seed": 1}
ALONE = {"pooling": "none", "trials": 30, **QUICK}


@pytest.mark.parametrize("task", ["report", "bandit", "two_step"])
@pytest.mark.parametrize("model", ["rw", "qqw"])
def test_each_subject_is_calibrated(model, task):
    result = qb.calibrate(model, task, subjects=100, **ALONE)
    assert result.passed
    assert result.table.index.tolist() == [*qb.Model(model, task).free, "log-likelihood"]
    assert (result.table["n"] == 100).all()


def test_ranks_are_the_true_values_places_in_the_exact_posterior(monkeypatch):
    fits = []
    monkeypatch.setattr(pieces, "fit", lambda *a, **k: fits.append(qb.fit(*a, **k)) or fits[-1])
    result = qb.calibrate(
        "random", "bandit", priors={"p_first": "beta(2, 3)"}, subjects=60, **ALONE
    )
    (trials,) = (fit.trials for fit in fits)
    firsts = (trials.table["choice"] == 1).groupby(trials.table["subject"], sort=False).sum()
    exact = stats.beta.cdf(qb.true_parameters(trials)["p_first"], 2 + firsts, 3 + 30 - firsts)
    error = result.ranks.query("quantity == 'p_first'")["rank"] - exact
    # A share among some 150 effective draws errs by about 0.035.
    assert np.sqrt((error**2).mean()) < 0.05


@pytest.mark.slow
def test_a_hierarchical_fit_is_calibrated_with_one_rank_for_each_study():
    result = qb.calibrate("wsls", "bandit", subjects=4, trials=15, replications=80, **QUICK)
    assert result.passed
    quantities = ["epsilon_median", "epsilon_spread", "epsilon", "log-likelihood"]
    assert result.table["n"].to_dict() == dict.fromkeys(quantities, 80)


def test_a_wrong_likelihood_fails():
    lapsing = qb.Model("rw+lapse", "bandit", fixed={"lapse": 0.3})
    result = qb.calibrate("rw", "bandit", simulated=lapsing, subjects=80, **ALONE)
    assert not result.passed and result.conclusion[0].startswith("FAILED")
    # Lapses pass for a lower inverse temperature, so the true one ranks high.
    assert not result.table.loc["beta", "passed"] and result.table.loc["beta", "mean_rank"] > 0.6


def test_a_fit_that_ignores_the_data_fails_on_the_log_likelihood_alone(monkeypatch):
    def prior_as_posterior(trials, model, **how):
        fit = qb.fit(trials, model, **how)
        shares = np.random.default_rng(0).random(fit.draws.z.shape)
        z = fit.problem.design.coefficients.each("prior_quantile", shares)
        return replace(fit, result=Draws(z))

    monkeypatch.setattr(pieces, "fit", prior_as_posterior)
    passed = qb.calibrate("rw", "bandit", subjects=80, **ALONE).table["passed"]
    assert passed.to_dict() == {"alpha": True, "beta": True, "log-likelihood": False}


def test_a_failed_fit_is_not_dropped():
    model = qb.Model("k*(r - Q)", "bandit", bounds={"k": (0, 5)}, priors={"k": "uniform(0, 5)"})
    result = qb.calibrate(model, subjects=12, **ALONE)
    assert 0 < result.n_failed == 12 - result.table["n"].max()
    assert not result.passed and "gave no draws" in result.conclusion[0]


def test_ranks_among_autocorrelated_draws_stay_uniform():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2, 700, 1500))
    draws = signal.lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], noise, axis=1)[:, -100:]
    truth = rng.standard_normal(1500)
    assert uniformity((draws < truth).mean(axis=(0, 1))) < 0.001
    assert uniformity(fractional_ranks(draws, truth, rng)) > 0.01


def test_ties_get_uniform_ranks():
    ranks = fractional_ranks(np.zeros((2, 20, 500)), np.zeros(500), np.random.default_rng(0))
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


@pytest.mark.parametrize("count", [30, 400])
def test_the_test_raises_false_alarms_at_its_stated_rate(count):
    samples = np.random.default_rng(1).random((3000, count))
    alarms = np.mean([uniformity(sample) <= 0.05 for sample in samples])
    assert alarms == pytest.approx(0.05, abs=0.012)


def test_groups_are_drawn_from_the_hierarchical_prior():
    priors = {"alpha": "beta(2, 5)", "beta_spread": "exponential(2)"}
    model = qb.Model("rw+bias", "bandit", priors=priors, correlated=True)
    trials = qb.read_trials(qb.simulate("rw", "bandit", subjects=2, trials=5, seed=1))
    truth = hierarchy_from_prior(Problem(trials, model), np.random.default_rng(0), 3000)
    group, first = truth.group, truth.subjects.iloc[::2].reset_index()
    # Under LKJ(2) in three dimensions, a correlation is beta(2.5, 2.5) on -1 to 1.
    for values, expected in (
        (group["alpha_median"], stats.beta(2, 5)),
        (group["alpha_spread"], stats.halfnorm()),
        (group["beta_spread"], stats.expon(scale=0.5)),
        (group["correlation(beta, bias)"], stats.beta(2.5, 2.5, -1, 2)),
        ((first["bias"] - group["bias_median"]) / group["bias_spread"], stats.norm()),
    ):
        assert stats.kstest(values, expected.cdf).pvalue > 0.005


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"simulated": "qqw"}, "must be those of rw"),
        ({"trials": [10, 20]}, "one number"),
        ({"pooling": "partial"}, "no pooling"),
        ({"subjects": 1}, "two or more subjects"),
    ],
)
def test_a_bad_request_is_refused(arguments, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.calibrate("rw", "bandit", **arguments)
