"""The tree for ArviZ, against the table, the choice rule and the priors themselves."""

import arviz_stats
import numpy as np
import pytest
from prior_fits import prior_fit
from scipy import stats
from scipy.special import logit

import qqw_bayes as qb


@pytest.fixture(scope="module")
def table():
    table = qb.simulate("rw", "bandit", subjects=4, trials=50, seed=1)
    table = table.astype({"choice": float, "outcome": float}).set_axis(table.index * 2)
    table.loc[[6, 40], ["choice", "outcome"]] = np.nan
    return table


@pytest.fixture(scope="module")
def fit(table):
    return prior_fit(table, draws=800, priors={"alpha": "link_normal(1, 0.5)"})


@pytest.fixture(scope="module")
def tree(fit):
    return qb.to_arviz(fit.derive(gain="alpha * beta"), draws=400)


def test_the_data_are_the_scored_rows_numbered_from_0(table, fit, tree):
    observed, choices = tree["observed_data"]["choice"], table["choice"].dropna()
    assert observed.to_series().to_dict() == (choices - 1).to_dict()
    assert observed.attrs["codes"].tolist() == [1, 2]
    assert "observed_data" not in fit.idata.children


def test_each_response_is_drawn_under_its_own_draw_of_the_parameters(tree):
    chance = np.exp(tree["log_likelihood"]["choice"]).to_numpy().ravel()
    same = (tree["posterior_predictive"]["choice"] == tree["observed_data"]["choice"]).to_numpy()
    fitted = stats.linregress(chance, same.ravel())
    assert [fitted.slope, fitted.intercept] == pytest.approx([1, 0], abs=0.02)


def test_the_prior_has_the_posteriors_variables(tree):
    assert list(tree["prior"]) == list(tree["posterior"]) and "gain_median" in tree["prior"]
    linked = logit(tree["prior"]["alpha_median"].to_numpy().ravel())
    assert stats.kstest(linked, stats.norm(1, 0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize(("task", "response"), [("report", None), ("two_step", "choice2")])
def test_a_true_models_loo_pit_is_uniform(task, response):
    table = qb.simulate("rw", task, subjects=1, trials=300, seed=2)
    fit = qb.fit(table, "rw", seed=1, cores=1)
    (values,) = arviz_stats.loo_pit(qb.to_arviz(fit, response=response, draws=400)).values()
    assert stats.kstest(values, "uniform").pvalue > 0.01


def test_mistakes_are_refused(table, fit):
    with pytest.raises(qb.QqwError, match="choice"):
        qb.to_arviz(fit, response="rt")
    with pytest.raises(qb.QqwError, match="mcmc"):
        qb.to_arviz(qb.fit(table, "rw", "mle", seed=1))
