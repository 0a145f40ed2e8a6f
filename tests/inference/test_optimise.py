"""Optima against closed forms, dense grids, SciPy and the shared references."""

import json

import numpy as np
import oracles
import pandas as pd
import pytest
from published_models import report_case
from random_tables import MODELS, random_table
from scipy.optimize import minimize

import qqw_bayes as qb


def grid_optimum(table):
    """Each subject's best Rescorla-Wagner log-likelihood on a dense grid, in plain NumPy."""
    alpha = np.geomspace(1e-4, 1, 160)[:, None]
    beta = np.concatenate([[0], np.geomspace(0.05, 1000, 200)])
    best = []
    for _, own in table.groupby("subject", sort=False):
        value, leads = np.full((2, *alpha.shape), 0.5), []
        for choice, outcome in zip(own["choice"].astype(int) - 1, own["outcome"], strict=True):
            leads.append(value[1 - choice] - value[choice])
            value[choice] += alpha * (outcome - value[choice])
        best.append(-least_cost(np.array(leads), beta))
    return np.array(best)


def least_cost(leads, beta):
    """The cost is convex in beta, so bisection finds each rate's best point on the grid."""
    low = np.zeros((leads.shape[1], 1), int)
    high = low + len(beta) - 1
    while (low < high).any():
        middle = (low + high) // 2
        pair = np.hstack([middle, np.minimum(middle + 1, high)])
        here, further = np.logaddexp(0, leads * beta[pair]).sum(axis=0).T[..., None]
        low, high = np.where(further < here, (middle + 1, high), (low, middle))
    return np.logaddexp(0, leads * beta[low]).sum(axis=0).min()


@pytest.mark.slow
def test_maximum_likelihood_reaches_the_global_optimum():
    rng = np.random.default_rng(3)
    truth = {"alpha": rng.uniform(0, 1, 200), "beta": rng.exponential(5, 200)}
    table = qb.simulate("rw", "bandit", parameters=truth, trials=100, seed=3)
    found = qb.fit(table, "rw", "mle", seed=1).subjects["log_lik"].to_numpy()
    assert (found > grid_optimum(table) - 0.01).mean() >= 0.99


def test_a_coin_has_its_closed_form_estimates_and_a_bound_is_flagged():
    table = pd.DataFrame({"subject": ["A"] * 10 + ["B"] * 4, "outcome": [0, 1] * 7})
    table["choice"] = [1] * 7 + [2] * 3 + [1] * 4
    mle = qb.fit(table, "random", "mle", seed=1)
    assert mle.subjects["p_first"].tolist() == pytest.approx([0.7, 1], abs=1e-4)
    assert mle.subjects["on_bound"].tolist() == ["", "p_first"]
    assert mle.subjects.loc["A", "bic"] == pytest.approx(np.log(10) - 2 * np.log(0.7**7 * 0.3**3))
    assert "on a bound" in repr(mle)
    mode = qb.fit(table, "random", "map", priors={"p_first": "beta(3, 2)"}, seed=1)
    assert mode.subjects["p_first"].tolist() == pytest.approx([9 / 13, 6 / 7], abs=1e-4)


def test_bounds_and_fixed_values_hold_and_match_scipy():
    table = qb.read_trials(qb.simulate("qqw+iid", subjects=1, seed=2)).table
    settings = {"bounds": {"a": (0.3, 0.6)}, "fixed": {"q0": 0.4}}
    found = qb.fit(table, "qqw+iid", "mle", seed=1, **settings).subjects.iloc[0]

    def cost(x):
        return -oracles.report(table, "qqw+iid", {"a": x[0], "b": x[1], "sigma": x[2], "q0": 0.4})

    expected = minimize(cost, [0.4, 0.5, 0.2], bounds=[(0.3, 0.6), (0, 1), (0.01, 1)])
    assert found[["a", "b", "sigma"]].tolist() == pytest.approx(expected.x, abs=2e-3)
    assert found["log_lik"] == pytest.approx(-expected.fun, abs=1e-3)
    assert "q0" not in found


@pytest.mark.parametrize(("task", "model"), MODELS)
def test_every_model_fits_and_reports_the_likelihood_of_its_estimates(task, model):
    table = random_table(task, lengths=(45, 12))
    subjects = qb.fit(table, model, "map", seed=1, starts=4).subjects
    own = qb.read_trials(table).table.query("subject == 's0'")
    expected = getattr(oracles, task)(own, model, subjects.loc["s0"].to_dict())
    assert subjects.loc["s0", "log_lik"] == pytest.approx(expected, abs=1e-8)


def test_results_depend_on_neither_the_cores_nor_the_order_of_subjects():
    table = qb.simulate("rw", "bandit", subjects=110, trials=100, seed=1)
    one = qb.fit(table, "rw", "mle", seed=1, cores=1).subjects
    pd.testing.assert_frame_equal(one, qb.fit(table, "rw", "mle", seed=1, cores=2).subjects)
    backwards = table.iloc[::-1].sort_values("trial", kind="stable")
    other = qb.fit(backwards, "rw", "mle", seed=1).subjects
    assert list(other.index) == list(one.index[::-1])
    assert other["log_lik"].tolist() == pytest.approx(one["log_lik"].tolist()[::-1], abs=1e-4)


def test_a_condition_that_a_subject_never_met_has_no_estimate_and_costs_nothing():
    table = random_table("bandit", lengths=(90, 40))
    subjects = qb.fit(table, "rw", "mle", by={"alpha": "block"}, seed=1).subjects
    assert subjects["alpha[block=2]"].isna().tolist() == [False, True]
    penalty = subjects["bic"] + 2 * subjects["log_lik"]
    assert (penalty / np.log(subjects["n_obs"])).tolist() == pytest.approx([3, 2])


@pytest.mark.slow
def test_the_published_posterior_modes(shared):
    reference = json.loads((shared / "reference/report_cases.json").read_text())
    trials = qb.read_trials(shared / "data/tidy/study2.csv")
    assert len(reference["map_cases"]) == 18
    for case in reference["map_cases"]:
        model, values = report_case(case)
        own = trials.select([case["subject"]])
        found = qb.fit(own, model, "map", preset="published", seed=1).subjects.iloc[0]
        assert found["log_lik"] == pytest.approx(case["log_lik"], abs=0.05), case
        assert found[list(values)].tolist() == pytest.approx(list(values.values()), abs=0.005), case


@pytest.mark.parametrize(
    ("model", "best"),
    [("rw+iid", 9520), ("qqw+iid", 10743), ("rw", 12945), ("qqw", 13610), ("rw+gain+bias", 14511)],
)
@pytest.mark.slow
def test_study_2_reaches_the_best_known_likelihood(shared, model, best):
    fit = qb.fit(shared / "data/tidy/study2.csv", model, "mle", seed=1)
    assert fit.subjects["log_lik"].sum() > 0.995 * best
    assert any("28" in note and "same response" in note for note in fit.notes)
