"""The loops must describe the same model as the likelihood, which has its own known answers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from known_fits import known_problem

import qqw_bayes as qb
from qqw_bayes.models.parameters import rate
from qqw_bayes.models.rules import RULES
from qqw_bayes.simulation import play
from qqw_bayes.simulation.environments import Bandit, Reports, TwoStep
from qqw_bayes.simulation.play import Play
from qqw_bayes.simulation.simulate import simulate_trials

MOMENTUM = qb.Rule(
    "momentum",
    "a rule with a state and a clock",
    """real rule_step(real goal, real value, real push, real time, real pace) {
      return pace * (goal - value) + 0.3 * push ./ time;
    }
    real next_push(real change, real push, real pace) { return change - pace * push; }""",
    (rate("pace", "learning rate"),),
    states={"push": "pace"},
)
COMMON = {"blocks": 2, "conditions": {"cue": ["a", "b"]}}
REPORTS, PAIRS = Reports(drift=0.1, **COMMON), Bandit(contexts=2, unchosen_feedback=True, **COMMON)
GRADED = Bandit([-0.4, 0, 0.5], noise=0.4, scale=10, contexts=2, **COMMON)
STEPS, CERTAIN = TwoStep(**COMMON), TwoStep(deterministic=True, **COMMON)
WORLDS = [REPORTS, PAIRS, GRADED, STEPS, CERTAIN]
CASES = [
    *((rule, world, {}) for rule in [*RULES, MOMENTUM] for world in (REPORTS, PAIRS, STEPS)),
    ("qqw+logit+iid", REPORTS, {}),
    ("kalman+probability", REPORTS, {"by": {"omega": "cue"}}),
    ("rw+gain+bias", REPORTS, {"by": dict.fromkeys(["q0", "sigma", "autocorrelation"], "cue")}),
    ("qqw", REPORTS, {"preset": "published"}),
    *((model, world, {}) for model in ("random", "wsls", "kernel") for world in (PAIRS, GRADED)),
    ("qqw+kernel+bias+lapse", GRADED, {"by": {"a": "cue", "kernel_rate": "cue"}}),
    ("rw+kernel+bias+lapse", PAIRS, {"free": ["q0"], "by": {"beta": "cue"}}),
    ("rw+side", STEPS, {"burn_in": 3, "transition": 0.8}),
    ("qqw+weighted+side", STEPS, {"by": {"w": "stake"}}),
    ("kalman+weighted+side", CERTAIN, {"by": {"w": "stake"}, "burn_in": 2}),
    ("rw", CERTAIN, {}),
]


@cache
def rough_trials(place):
    """A world's trials, with missed responses, missed outcomes and unequal lengths."""
    world, rng = WORLDS[place], np.random.default_rng(0)
    # An environment lays out only the sides and stakes that a model reads.
    two_step = qb.Model("rw+weighted+side", "two_step", by={"w": "stake"})
    model = two_step if isinstance(world, TwoStep) else "rw"
    table = qb.simulate(model, environment=world, subjects=3, trials=90, seed=1)
    table = table[(table["subject"] != "2") | (table["trial"] < 30)].copy()
    for name in table.filter(["report", "choice", "choice1", "choice2", "outcome_unchosen"]):
        table[name] = table[name].mask(rng.random(len(table)) < 0.08)
    table["outcome"] = table["outcome"].mask(rng.random(len(table)) < 0.08)
    return qb.read_trials(table, quiet=True)


def replayed(trials, model, parameters, **settings):
    problem, inputs = known_problem(trials, model, parameters, **settings)
    terms = play.play_trials(problem, inputs.repeat(2, axis=0), Play("replay", play.seeded(0)))
    scored = problem.rows["n_obs"] > 0
    return np.bincount(problem.rows["subject"][scored], terms["log_probability"][scored, 1])


@pytest.mark.parametrize(("model", "world", "settings"), CASES, ids=lambda x: str(x)[:24])
@pytest.mark.usefixtures("unoptimised")
def test_replay_and_free_running_agree_with_the_likelihood(model, world, settings):
    trials = rough_trials(WORLDS.index(world))
    again = simulate_trials(model, environment=trials, seed=2, **settings)
    truth = qb.true_parameters(again)
    expected = qb.log_likelihood(trials, model, truth, **settings)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(replayed(trials, model, truth, **settings), expected, rtol=1e-9)

    responses = again.table.filter(["report", "choice", "choice1", "choice2", "outcome"])
    pd.testing.assert_frame_equal(responses.isna(), trials.table[responses.columns].isna())
    if trials.task != "report":
        stated = np.log(again.table.filter(like="choice_probability")).sum(axis=1)
        expected = qb.log_likelihood(again, model, truth, **settings)
        np.testing.assert_allclose(stated.groupby(again.table["subject"]).sum(), expected, 1e-9)


def test_splitting_subjects_into_batches_changes_nothing(monkeypatch):
    table = qb.simulate("rw+kernel", environment=PAIRS, subjects=3, trials=30, seed=1)
    truth = qb.true_parameters(table)
    monkeypatch.setattr(play, "_AT_ONCE", 10)
    expected = qb.log_likelihood(table, "rw+kernel", truth)
    np.testing.assert_allclose(replayed(table, "rw+kernel", truth), expected)


@pytest.mark.parametrize(
    ("name", "model", "settings"),
    [
        ("study2", "qqw", {}),
        ("lefebvre2017_exp2", "rw_asym+kernel", {}),
        ("decker2016", "qqw", {"preset": "published"}),
        ("kool2017_exp1", "rw+weighted+side", {"by": {"w": "stake"}}),
    ],
)
def test_replay_of_real_tables(shared, name, model, settings):
    trials = qb.read_trials(shared / "data" / "tidy" / f"{name}.csv", quiet=True)
    trials = trials.select(trials.subjects[:30])
    truth = qb.true_parameters(qb.simulate(model, environment=trials, seed=1, **settings))
    expected = qb.log_likelihood(trials, model, truth, **settings)
    np.testing.assert_allclose(replayed(trials, model, truth, **settings), expected, rtol=1e-9)
