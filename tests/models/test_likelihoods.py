"""Every rule in every task against the scalar oracles, and the symmetries of the likelihood."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_tables import MODELS, random_table, random_values

import qqw_bayes as qb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.problem import Problem

seeds = st.integers(0, 10_000)
some_models = st.sampled_from(
    [("report", "qqw"), ("bandit", "rw_asym+kernel"), ("two_step", "qqw+side")]
)


def by_oracle(table, task, model, values, **settings):
    oracle = getattr(oracles, task)
    return [oracle(own, model, values, **settings) for _, own in table.groupby("subject")]


@pytest.mark.parametrize(("task", "model"), MODELS)
def test_matches_the_oracle(task, model):
    table, values = random_table(task), random_values(model, task)
    expected = by_oracle(table, task, model, values)
    assert qb.log_likelihood(table, model, values).tolist() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("task", "model"), MODELS[:7])
def test_beliefs_that_overshoot_are_clipped(task, model):
    table, values = random_table(task), random_values(model, task)
    values |= {name: 1.4 for name in values if name in ("a", "alpha", "alpha_pos")}
    expected = by_oracle(table, task, model, values)
    assert qb.log_likelihood(table, model, values).tolist() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("model", ["qqw+kernel+bias+lapse", "kalman", "wsls", "random"])
def test_four_options_with_graded_outcomes(model):
    table = random_table("bandit", n_options=4)
    table["outcome"] *= np.random.default_rng(1).integers(1, 51, len(table))
    values = random_values(model, "bandit")
    values |= {"beta": 0.1} if "beta" in values else {}
    expected = by_oracle(table, "bandit", model, values, n_options=4, scale=table["outcome"].max())
    assert qb.log_likelihood(table, model, values).tolist() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("model", ["qqw", "kalman"])
def test_signed_outcomes_and_feedback_on_the_unchosen_option(model):
    table = random_table("bandit")
    unchosen = np.random.default_rng(1).choice([-1, 1, np.nan], len(table))
    table["outcome"] = 2 * table["outcome"] - 1
    table["outcome_unchosen"] = np.where(table["choice"].notna(), unchosen, np.nan)
    values = random_values(model, "bandit")
    values["q0"] = 0.3
    scored = qb.log_likelihood(qb.read_trials(table, signed_outcomes=True), model, values)
    assert scored.tolist() == pytest.approx(by_oracle(table, "bandit", model, values), abs=1e-9)


def test_a_settable_transition_probability():
    table, values = random_table("two_step"), random_values("rw", "two_step")
    expected = by_oracle(table, "two_step", "rw", values, transition=0.9)
    assert qb.log_likelihood(table, "rw", values, transition=0.9).tolist() == pytest.approx(
        expected
    )


def test_reports_far_beyond_the_slider_keep_their_exact_tail():
    table = random_table("report")
    values = {"alpha": 0.1, "q0": 0.5, "sigma": 0.004, "autocorrelation": -0.3}
    expected = by_oracle(table, "report", "rw", values)
    assert qb.log_likelihood(table, "rw", values).tolist() == pytest.approx(expected, abs=1e-6)


def test_an_extreme_inverse_temperature_does_not_overflow():
    table = pd.DataFrame({"subject": "A", "choice": [1, 2], "outcome": [1, 0]})
    scored = qb.log_likelihood(table, "rw", {"alpha": 1, "beta": 5000}).item()
    assert scored == pytest.approx(np.log(0.5) - 2500)


@pytest.mark.parametrize(("task", "name"), [("report", "sigma"), ("bandit", "alpha")])
def test_a_parameter_that_differs_by_block_scores_each_block_with_its_own_value(task, name):
    table, values = random_table(task, lengths=(90, 70)), random_values("rw", task)
    expected = sum(
        np.array(by_oracle(own, task, "rw", values | {name: 0.2 * block}))
        for block, own in table.groupby("block")
    )
    del values[name]
    values |= {f"{name}[block=1]": 0.2, f"{name}[block=2]": 0.4}
    assert qb.log_likelihood(table, "rw", values, by={name: "block"}).tolist() == pytest.approx(
        expected
    )


@given(some_models, seeds)
def test_permuting_subjects_permutes_the_results(case, seed):
    task, model = case
    table, values = random_table(task, seed, (20, 9, 14)), random_values(model, task, seed)
    reordered = table.sort_values(["subject", "trial"], ascending=[False, True])
    forward, backward = (qb.log_likelihood(t, model, values) for t in (table, reordered))
    assert list(backward.index) == list(forward.index[::-1])
    assert backward.tolist() == pytest.approx(forward.tolist()[::-1], abs=1e-11)


@given(some_models, seeds)
def test_the_joint_is_the_sum_over_subjects_and_blocks_whatever_their_lengths(case, seed):
    task, model = case
    table, values = random_table(task, seed, (80, 20)), random_values(model, task, seed)
    apart = [
        qb.log_likelihood(own, model, values).item()
        for _, own in table.groupby(["subject", "block"])
    ]
    assert qb.log_likelihood(table, model, values).sum() == pytest.approx(sum(apart), abs=1e-10)


@given(some_models, seeds)
def test_trailing_blank_trials_change_nothing(case, seed):
    task, model = case
    table, values = random_table(task, seed, (30,)), random_values(model, task, seed)
    kept = table.filter(["subject", "block", "context", "left1"]).head(10)
    padded = pd.concat([table, kept.assign(trial=range(31, 41))])
    scores = [qb.log_likelihood(t, model, values).item() for t in (table, padded)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-11)


@given(st.permutations([1.0, 2.0, 3.0]), seeds)
def test_relabelling_a_bandits_options_changes_nothing(order, seed):
    table = random_table("bandit", seed, (60, 60), n_options=3)
    values = random_values("qqw+kernel+lapse", "bandit", seed)
    relabelled = table.assign(choice=table["choice"].map(dict(zip([1, 2, 3], order, strict=True))))
    scores = [qb.log_likelihood(t, "qqw+kernel+lapse", values) for t in (table, relabelled)]
    assert scores[0].tolist() == pytest.approx(scores[1].tolist(), abs=1e-10)


@given(seeds)
def test_relabelling_two_step_options_changes_nothing(seed):
    table, values = (
        random_table("two_step", seed, (50,)),
        random_values("rw+side", "two_step", seed),
    )
    flipped = table.assign(**{c: 3 - table[c] for c in ("choice1", "state2", "choice2", "left1")})
    scores = [qb.log_likelihood(t, "rw+side", values).item() for t in (table, flipped)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-10)


def test_a_subject_with_no_response_scores_zero_and_pointwise_terms_add_up():
    table, values = random_table("bandit"), random_values("rw", "bandit")
    table.loc[table["subject"] == "s1", ["choice", "outcome"]] = np.nan
    scored = qb.log_likelihood(table, "rw", values)
    assert scored["s1"] == 0
    problem = Problem(qb.read_trials(table), qb.Model("rw", "bandit"))
    terms = Likelihood(problem).pointwise(np.array([[[v] * 2 for v in values.values()]]))[0]
    assert np.bincount(problem.rows["subject"], terms) == pytest.approx(
        scored[["s0", "s2"]].tolist()
    )
