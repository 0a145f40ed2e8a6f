"""Simulated studies with known effects, against regressions on the true values and by= models."""

import numpy as np
import pandas as pd
import pytest
from known_fits import known_fit
from scipy.special import expit, logit

import qqw_bayes as qb
from qqw_bayes.simulation.environments import Bandit, TwoStep

STAKES = Bandit(conditions={"stake": [1, 5]})


def subjects_of(table):
    return qb.true_parameters(table).join(
        table.groupby("subject")[["age", "group", "site"]].first()
    )


def test_without_spread_subjects_lie_exactly_on_the_stated_effects():
    population = {"beta": 4, "beta:age": 0.03, "beta:group=b": -0.5, "beta_spread": 0}
    population |= {"alpha:stake": 0.1, "alpha:group=b:stake": 0.2, "alpha:stake_spread": 0}
    table = qb.simulate(
        "rw",
        environment=STAKES,
        subjects=12,
        trials=10,
        covariates={"group": ["a", "b"], "age": "uniform(8, 25)", "site": [1, 2, 3]},
        formulas={"beta": "~ age + group", "alpha": "~ group * stake"},
        population=population,
        seed=1,
    )
    true = subjects_of(table)
    group = (true["group"] == "b") - 0.5
    expected = 4 * np.exp(0.03 * (true["age"] - true["age"].mean()) - 0.5 * group)
    assert true["beta"].tolist() == pytest.approx(expected.tolist())
    assert true["alpha:stake"].tolist() == pytest.approx((0.1 + 0.2 * group).tolist())
    assert true["age"].between(8, 25).all()
    assert true.groupby(["group", "site"]).size().tolist() == [2] * 6


def test_subjects_have_the_stated_medians_spreads_and_correlations():
    population = {"alpha": 0.4, "alpha_spread": 0.5, "alpha_reliability": 0.8, "beta_spread": 0.2}
    population |= {"beta": 6, "correlation(beta, alpha[block=1])": -0.4}
    how = {"subjects": 4000, "trials": 2, "by": {"alpha": "block"}, "seed": 1}
    table = qb.simulate("rw", environment=Bandit(blocks=2), population=population, **how)
    true = qb.true_parameters(table).to_numpy()
    z = np.column_stack([logit(true[:, :2]), np.log(true[:, 2])])
    assert np.median(true, axis=0) == pytest.approx([0.4, 0.4, 6], rel=0.02)
    assert z.std(axis=0) == pytest.approx([0.5, 0.5, 0.2], rel=0.04)
    assert np.corrcoef(z.T)[np.triu_indices(3, 1)] == pytest.approx([0.8, -0.4, 0], abs=0.04)


@pytest.mark.parametrize(("bounds", "top"), [({}, 1), ({"w": (0, 0.8)}, 0.8)])
def test_a_slope_plays_and_scores_like_a_value_for_each_condition(bounds, top):
    how = {"environment": TwoStep(), "subjects": 3, "trials": 40, "seed": 1}
    sloped = {"formulas": {"w": "~ stake"}, "bounds": bounds}
    values = {"w": 0.4, "w:stake": [-0.5, 0, 0.7], "alpha": 1.0}
    table = qb.simulate("rw+weighted", parameters=values, **sloped, **how)
    shifts = {s: np.array(values["w:stake"]) * (s - table["stake"].mean()) for s in (1, 5)}
    each = {f"w[stake={s}]": top * expit(logit(0.4 / top) + x) for s, x in shifts.items()}
    true = qb.true_parameters(table)
    levels = true.drop(columns=["w", "w:stake"]).assign(**each)
    other = qb.simulate("rw+weighted", parameters=levels, by={"w": "stake"}, **how)
    assert table["probability_1"].tolist() == pytest.approx(other["probability_1"].tolist())
    expected = qb.log_likelihood(table, "rw+weighted", levels, by={"w": "stake"})
    scored = qb.log_likelihood(table, "rw+weighted", true, **sloped)
    assert scored.tolist() == pytest.approx(expected.tolist())
    with pytest.raises(qb.QqwError, match="no parameter 'w:stake'"):
        qb.log_likelihood(table, "rw+weighted", true)


@pytest.fixture(scope="module")
def sloped_fit():
    formulas = {"beta": "~ age + block"}
    table = qb.simulate(
        "rw",
        environment=Bandit(blocks=2),
        subjects=8,
        trials=60,
        covariates={"age": np.arange(10, 18)},
        formulas=formulas,
        population={"beta:block": 1.5},
        seed=1,
    )
    with pytest.warns(qb.ConvergenceWarning):
        return qb.fit(table, "rw", formulas=formulas, draws=20, warmup=50, budget=1, seed=1)


def test_a_fits_values_keep_their_meaning_on_part_of_its_table(sloped_fit):
    fit, table = sloped_fit, sloped_fit.trials.table
    whole = qb.log_likelihood(table, fit.model, fit.subjects)
    parts = [qb.log_likelihood(own, fit.model, fit.subjects) for _, own in table.groupby("block")]
    assert sum(parts).tolist() == pytest.approx(whole.tolist())
    again = qb.simulate(fit.model, environment=table, parameters=fit.subjects, seed=1)
    pd.testing.assert_frame_equal(qb.true_parameters(again), fit.subjects.iloc[:, :3])


def test_new_subjects_come_from_a_fits_group_at_their_own_ages(sloped_fit):
    fit, ages = sloped_fit, {"age": [23.5]}
    how = {"environment": Bandit(blocks=2), "subjects": 3000, "trials": 2, "seed": 1}
    true = qb.true_parameters(qb.simulate(fit.model, population=fit, covariates=ages, **how))
    age, block = fit.effects["median"]
    expected = np.log(fit.group.loc["beta", "median"]) + age * (23.5 - 13.5)
    assert np.log(true["beta"]).mean() == pytest.approx(expected, abs=0.05)
    assert true["beta:block"].mean() == pytest.approx(block, abs=0.06)


def test_regressors_and_checks_use_each_trials_own_value(sloped_fit):
    fit, table = sloped_fit, sloped_fit.trials.table
    draws = fit.idata["posterior"].dataset.stack(sample=("chain", "draw"))
    chosen = []
    for k in (0, -1):
        alpha, beta, slope = (draws[name][:, k].values for name in ("alpha", "beta", "beta:block"))
        each = {f"beta[block={b}]": beta * np.exp(slope * (b - 1.5)) for b in (1, 2)}
        known = known_fit(table, "rw", each | {"alpha": alpha}, by={"beta": "block"})
        chosen.append(qb.regressors(known)["choice_probability"])
    found = qb.regressors(fit, draws=2)["choice_probability"]
    assert found.tolist() == pytest.approx((sum(chosen) / 2).tolist())
    checks = qb.predictive(fit, draws=40)
    assert checks["observed"].between(checks["lower"], checks["upper"]).mean() > 0.7


def test_an_effect_with_a_prior_is_drawn_from_it():
    how = {"subjects": 4, "trials": 2, "covariates": {"x": [0, 10]}, "formulas": {"beta": "~ x"}}
    how |= {"priors": {"beta:x": "normal(0.1, 1e-9)"}, "population": {"beta_spread": 0}}
    beta = qb.true_parameters(qb.simulate("rw", "bandit", **how))["beta"]
    assert beta["2"] / beta["1"] == pytest.approx(np.e)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"formulas": {"beta": "~ stake"}}, "cannot be guessed"),
        ({"population": {"beta:stake": 1}}, "no figure 'beta:stake'"),
        ({"population": {"alpha": 1.0}}, "inside its bounds"),
        ({"population": {"alpha_spread": -1}}, "no spread is negative"),
        ({"population": {"correlation(alpha, beta)": 1.2}}, "No population has"),
        ({"population": {"beta_spread": 1}, "parameters": {"beta": 2}}, "parameters= gives"),
        ({"covariates": {"age": 30}}, "takes a value for each"),
        ({"covariates": {"block": [1, 2]}}, "no standard column"),
        ({"by": {"alpha": "outcome"}}, "would change if it ran free"),
    ],
)
def test_impossible_studies_are_refused(settings, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.simulate("rw", environment=STAKES, subjects=3, trials=10, seed=1, **settings)
