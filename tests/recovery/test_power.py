"""Power and grids of designs."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import TTestIndPower

import qqw_bayes as qb
from qqw_bayes.simulation.environments import Bandit

QUICK = {"cores": 1, "seed": 1}
GROUPS = {"covariates": {"arm": ["a", "b"]}, "formulas": {"p_first": "~ arm"}}


@pytest.mark.slow
def test_power_over_a_grid_is_that_of_a_t_test():
    population = {"p_first": 0.5, "p_first_spread": 0.5, "p_first:arm=b": -0.7}
    size = {"subjects": [12, 40], "trials": 20, "replications": 40}
    result = qb.recover("random", "bandit", population=population, **GROUPS, **size, **QUICK)
    # On the logit scale, a share of 20 trials adds a variance of about 1 / (20 p (1 - p)).
    standardised = 0.7 / np.sqrt(0.5**2 + 1 / (20 * 0.23))
    for row in result.power.itertuples():
        expected = TTestIndPower().power(standardised, row.n_subjects / 2, 0.05)
        assert abs(row.power - expected) < 3 * np.sqrt(expected * (1 - expected) / 40)
    assert result.power[["n", "true", "wrong_sign"]].to_numpy().tolist() == [[40, -0.7, 0]] * 2
    assert "80% takes: p_first:arm=b, 40 subjects with 20 trials" in result.conclusion[1]


def test_an_effect_that_is_not_stated_is_null_and_its_power_is_false_alarms():
    size = {"subjects": 12, "trials": 10, "replications": 30}
    result = qb.recover("random", "bandit", population={}, **GROUPS, **size, **QUICK)
    ranks = stats.rankdata(result.estimates["estimate"].to_numpy().reshape(30, 12), axis=1)
    alarms = stats.ttest_ind(ranks[:, ::2], ranks[:, 1::2], axis=1).pvalue < 0.05
    assert alarms.any()
    assert result.power.loc[0, ["true", "power"]].tolist() == [0, alarms.mean()]


def test_a_hierarchical_fit_finds_an_effect_within_subjects():
    study = {
        "environment": Bandit(conditions={"cue": ["x", "y"]}),
        "formulas": {"p_first": "~ cue"},
        "population": {"p_first": 0.4, "p_first:cue=y": 1.5, "p_first:cue=y_spread": 0.2},
    }
    chains = {"draws": 200, "warmup": 60, "budget": 1}
    result = qb.recover("random", method="mcmc", replications=2, **study, **chains, **QUICK)
    assert result.power[["parameter", "power"]].to_numpy().tolist() == [["p_first:cue=y", 1]]
    group = result.group.set_index("parameter")
    assert group.index.tolist() == ["p_first_median", "p_first:cue=y", "p_first:cue=y_spread"]
    assert group.loc["p_first:cue=y", "rmse"] < 0.3
    with pytest.raises(qb.QqwError, match="needs a hierarchical fit"):
        qb.recover("random", **study)


def test_errors_shrink_with_the_root_of_the_trials():
    truth, size = {"p_first": (0.4, 0.6)}, {"subjects": 200, "trials": [400, 25]}
    result = qb.recover("random", "bandit", parameters=truth, **size, **QUICK)
    assert result.parameters["n_trials"].tolist() == [25, 400]
    assert result.parameters["rmse"].tolist() == pytest.approx([0.1, 0.025], rel=0.15)
    assert result.conclusion[-1].endswith("p_first in random, 400 trials.")
