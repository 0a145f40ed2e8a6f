"""Parameter recovery: its true values, its figures, and its refusals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import qqw_bayes as qb
from qqw_bayes.models.rules import RULES
from qqw_bayes.simulation.environments import Bandit

QUICK = {"cores": 1, "seed": 1}
SHORT_CHAINS = {"draws": 200, "warmup": 60, "budget": 1}


def true_values(result, name):
    return result.estimates.loc[result.estimates["parameter"] == name, "true"].to_numpy()


def test_rw_is_recovered_as_by_wilson_and_collins():
    # Their design. The limits for 100 repetitions come from an independent run of 1,000.
    truth = {"alpha": (0, 1), "beta": "exponential(0.1)"}
    result = qb.recover(
        "rw", environment=Bandit([0.2, 0.8]), trials=1000, parameters=truth, **QUICK
    )
    found = result.parameters.set_index("parameter")
    assert found.loc["alpha", "correlation"] > 0.70
    assert found.loc["beta", "rank_correlation"] > 0.85
    assert found.loc["alpha", "median_error"] < 0.06
    assert (found["n"] == 100).all() and result.confusion is None


def test_the_figures_are_those_of_the_estimates(two_models):
    summary = two_models.parameters.set_index(["model", "parameter"])
    for key, own in two_models.estimates.groupby(["model", "parameter"]):
        true, estimate = own["true"], own["estimate"]
        expected = {
            "correlation": stats.pearsonr(true, estimate).statistic,
            "rank_correlation": stats.spearmanr(true, estimate).statistic,
            "bias": (estimate - true).mean(),
            "bias_se": stats.sem(estimate - true),
            "rmse": ((estimate - true) ** 2).mean() ** 0.5,
            "coverage": true.between(own["lower"], own["upper"]).mean(),
        }
        assert summary.loc[key, list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    "how",
    [
        {"method": "mle"},
        {"method": "map"},
        {"pooling": "none", **SHORT_CHAINS},
        {"method": "mcmc", "subjects": 75, "replications": 2, **SHORT_CHAINS},
    ],
)
def test_every_method_has_the_error_and_coverage_of_a_binomial_share(how):
    truth, size = {"p_first": (0.3, 0.7)}, {"subjects": 150, "trials": 100}
    result = qb.recover("random", "bandit", parameters=truth, **size | how, **QUICK)
    found = result.parameters.iloc[0]
    assert found["n"] == 150
    assert found["rmse"] == pytest.approx(np.sqrt((0.25 - 0.4**2 / 12) / 100), rel=0.2)
    assert found["coverage"] == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / 150))
    if how.get("method") == "mcmc":
        medians = result.group_estimates
        assert medians["parameter"].tolist() == ["p_first_median"] * 2
        assert medians[["true", "estimate"]].to_numpy() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("task", ["report", "bandit", "two_step"])
@pytest.mark.usefixtures("unoptimised")
@pytest.mark.slow
def test_every_rule_runs_in_every_task(task):
    for rule in RULES:
        result = qb.recover(rule, task, subjects=3, trials=12, method="map", starts=2, **QUICK)
        table = result.estimates
        assert table["parameter"].tolist() == list(qb.Model(rule, task).free) * 3
        assert table["estimate"].between(table["lower"], table["upper"]).all()


def test_parameters_that_stand_in_for_each_other_are_named():
    # Only the product of the two matters, so too much of one means too little of the other.
    rule = qb.Rule.from_equation("u*v*(r - Q)")
    truth = {"u": (0.4, 0.7), "v": (0.4, 0.7), "q0": 0.5, "sigma": 0.02}
    result = qb.recover(rule, options=["iid"], parameters=truth, subjects=40, method="map", **QUICK)
    pairs = result.tradeoffs.set_index(["parameter", "other"])["error_correlation"]
    assert pairs["u", "v"] < -0.9
    assert abs(pairs["u", "sigma"]) < 0.45
    assert "u with v" in " ".join(result.conclusion)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, stats.beta(2, 5)),
        ((0.2, 0.3), stats.uniform(0.2, 0.1)),
        ("beta(8, 2)", stats.beta(8, 2)),
        ("exponential(1)", stats.truncexpon(1)),
        (stats.triang(0.9), stats.triang(0.9)),
    ],
)
def test_true_values_follow_the_prior_or_what_is_given(given, expected):
    model = qb.Model("wsls", "bandit", priors={"epsilon": "beta(2, 5)"})
    truth = given and {"epsilon": given}
    result = qb.recover(model, parameters=truth, subjects=450, trials=5, method="map", **QUICK)
    assert stats.kstest(true_values(result, "epsilon"), expected.cdf).pvalue > 0.01


def test_a_preset_that_orders_two_parameters_orders_their_true_values():
    result = qb.recover("qqw", preset="published", method="map", subjects=9, trials=9, **QUICK)
    assert (true_values(result, "b") > true_values(result, "a")).all()


def test_a_table_lends_whole_rows():
    table = pd.DataFrame({"alpha": [0.1, 0.2, 0.3], "beta": [1.0, 2.0, 3.0], "note": "ignored"})
    same = qb.recover("rw", "bandit", parameters=table, trials=9, **QUICK)
    assert true_values(same, "alpha").tolist() == [0.1, 0.2, 0.3]
    more = qb.recover("rw", "bandit", parameters=table, subjects=20, trials=9, **QUICK)
    assert true_values(more, "beta") == pytest.approx(10 * true_values(more, "alpha"))
    assert set(true_values(more, "beta")) == {1, 2, 3}


def test_a_real_design_keeps_its_subjects_and_their_conditions():
    real = qb.simulate("rw", "bandit", subjects=["ann", "bo", "mute"], trials=30, seed=1)
    real["half"] = np.where((real["trial"] > 15) & (real["subject"] == "bo"), "late", "early")
    real.loc[real["subject"] == "mute", ["choice", "outcome"]] = np.nan
    truth = pd.DataFrame({"subject": ["bo", "ann"], "alpha": [0.7, 0.2]})
    result = qb.recover(
        "rw", environment=real, parameters=truth, by={"beta": "half"}, replications=2, **QUICK
    )
    alpha = result.estimates.query("parameter == 'alpha'")
    assert alpha[["replication", "subject", "true"]].to_numpy().tolist() == [
        [replication, *row] for replication in (1, 2) for row in (["ann", 0.2], ["bo", 0.7])
    ]
    assert set(result.estimates.query("parameter == 'beta[half=late]'")["subject"]) == {"bo"}
    assert result.n_failed == 0


def test_a_fit_lends_its_posterior_its_design_and_its_method():
    table = pd.DataFrame({"subject": "A", "choice": [1] * 9 + [2], "outcome": [0, 1] * 5})
    fit = qb.fit(table, "random", priors={"p_first": "beta(2, 1)"}, seed=1)
    result = qb.recover(fit, replications=60, **SHORT_CHAINS, **QUICK)
    assert stats.kstest(true_values(result, "p_first"), stats.beta(11, 2).cdf).pvalue > 0.01
    assert result.how == "MCMC per subject" and result.study.sizes == [(1, 10)]


def test_a_models_data_do_not_depend_on_the_other_models_or_sizes(two_models):
    alone = qb.recover("wsls", "bandit", subjects=40, trials=[20, 80], **QUICK)
    together = two_models.estimates.query("model == 'wsls'")
    np.testing.assert_array_equal(alone.at(alone.estimates), together)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": []}, "at least one model"),
        ({"models": ["rw", "rw"]}, "rw twice"),
        ({"models": {"failed": "rw"}}, "another label"),
        ({"models": ["rw", "rw+iid"], "task": "report"}, "iid"),
        ({"parameters": {"alfa": 0.1}}, "'alpha'"),
        ({"parameters": {"alpha": (1, 0)}}, "a rising range"),
        ({"parameters": {"alpha": [0.1, 0.2, 0.3]}}, "pass a DataFrame"),
        ({"parameters": {"alpha": np.nan}}, "needs a finite number"),
        ({"parameters": pd.DataFrame({"alpha": [0.1, "x"]})}, "row 2"),
        ({"parameters": pd.DataFrame({"rate": [0.1]})}, "alpha, beta"),
        ({"parameters": [None, None]}, "one entry for each"),
        ({"parameters": "typical"}, "takes a dict"),
        ({"subjects": 0}, "subjects"),
        ({"trials": [50, 2.5]}, "trials"),
        ({"trials": []}, "trials"),
        ({"replications": 0}, "replications"),
        ({"seed": -1}, "seed"),
        ({"cores": 0}, "cores"),
        ({"method": "mcmc", "draws": 3}, "draws"),
        ({"method": "mcmc", "subjects": [1, 9]}, "two or more subjects"),
        ({"method": "bayes"}, "'bayes'"),
        ({"priors": {"alpha": "beta(2, 2)"}}, "uses no priors"),
        ({"drawz": 3}, "drawz"),
        ({"criterion": "bic"}, "two or more"),
        ({"models": ["rw", "wsls"], "criterion": "loo"}, "needs posterior draws"),
        ({"models": ["rw", "wsls"], "criterion": "selection", "level": "subject"}, "for a group"),
        ({"population": {"alpha": 3}}, "inside its bounds"),
    ],
)
def test_a_bad_request_is_refused_before_any_file_is_written(arguments, message, tmp_path):
    with pytest.raises(qb.QqwError, match=message):
        qb.recover(**{"models": "rw", "task": "bandit", "folder": tmp_path} | arguments)
    assert not list(tmp_path.iterdir())
