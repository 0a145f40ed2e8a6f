"""Options, and rules in the classic tasks, against plain versions of their equations."""

import math

import numpy as np
import pandas as pd
import pytest
from oracles import Learner, wiener
from scipy.special import log_softmax

import qqw_bayes as qb

pytestmark = pytest.mark.usefixtures("unoptimised")

RULES = {
    "rw_asym": {"alpha_pos": 0.4, "alpha_neg": 0.15},
    "pearce_hall": {"kappa": 0.4, "eta": 0.3},
    "qqw": {"a": 0.3, "b": 0.5},
}


def choices(count=60):
    rng = np.random.default_rng(0)
    made = {"choice": rng.integers(1, 3, count), "outcome": rng.choice([-1.0, 1.0], count)}
    return pd.DataFrame({"subject": 1, **made, "rt": 0.35 + rng.gamma(2, 0.3, count)})


def bandit(table, rule, options, p):
    arms, visits, total = [Learner(rule, p, guarded=True) for _ in "12"], np.zeros(2), 0.0
    for time, row in enumerate(table.itertuples(), start=1):
        own, other = arms[row.choice - 1], arms[2 - row.choice]
        utility = p["beta"] * np.array([x.value for x in arms])
        utility += p.get("bonus", 0) / np.sqrt(1 + visits)
        if "ddm" in options:
            drift = utility[row.choice - 1] - utility[2 - row.choice]
            decided = wiener(row.rt - p["delay"], p["separation"], drift)
            total += math.log(0.98 * decided + 0.02 * 0.5 * math.exp(-row.rt / 2) / 2)
        else:
            total += log_softmax(utility)[row.choice - 1]

        def felt(outcome):
            return outcome * (p.get("loss_weight", 1) if outcome < 0 else 1)

        other.value += p.get("forgetting_rate", 0) * (p["q0"] - other.value)
        own.value += own.step(felt(row.outcome), time)
        if "confirmation" in options:
            error = -row.outcome - other.value
            other.value += p["alpha_pos" if error < 0 else "alpha_neg"] * error
        elif "fictive" in options:
            other.value += other.step(felt(-row.outcome), time)
        visits[row.choice - 1] += 1
    return total


@pytest.mark.parametrize(
    ("name", "further"),
    [
        ("qqw+forgetting+bonus", {"forgetting_rate": 0.2, "bonus": 1.3}),
        ("pearce_hall+fictive", {}),
        ("rw_asym+sensitivity+fictive", {"loss_weight": 1.7}),
        ("rw_asym+fictive+confirmation", {}),
        ("qqw+ddm", {"separation": 1.4, "delay": 0.3}),
        ("rw_asym+ddm", {"separation": 2.1, "delay": 0.6}),  # Some responses come sooner.
    ],
)
def test_bandit_options(name, further):
    rule, *options = name.split("+")
    table, values = choices(), {**RULES[rule], "beta": 1.5, **further}
    trials = qb.read_trials(table, signed_outcomes=True, quiet=True)
    found = qb.log_likelihood(trials, qb.Model(name, "bandit", fixed={"q0": 0.1}), values)
    expected = bandit(table, rule, options, values | {"q0": 0.1})
    assert np.sum(found) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("rule", RULES)
def test_any_rule_learns_in_go_no_go(rule):
    table = qb.simulate("gng_m3", subjects=1, trials=80, seed=0)
    p = {**RULES[rule], "beta": 2.0, "bias": 0.4, "pavlovian_weight": 0.7}
    cues = {cue: [Learner(rule, p | {"q0": 0.5}, guarded=True) for _ in "123"] for cue in range(5)}
    expected = 0.0
    for row in table.itertuples():
        wait, press, cue = own = cues[row.cue]
        lead = p["beta"] * (press.value - wait.value + 0.7 * cue.value) + 0.4
        expected += log_softmax([0, lead])[int(row.keyPressed)]
        for learner in (own[int(row.keyPressed)], cue):
            learner.value += learner.step(row.outcome, row.trial)
    model = qb.Model(f"{rule}+bias+pavlovian", "go_no_go", fixed={"q0": 0.5})
    assert np.sum(qb.log_likelihood(table, model, p)) == pytest.approx(expected, abs=1e-9)


def test_alt_gamma_weighs_the_threats_that_are_on_the_screen():
    table = qb.simulate("alt_gamma", subjects=1, trials=60, seed=0)
    risk, expected = np.zeros(2), 0.0
    for row in table.itertuples():
        chosen, felt = int(row.choice) - 1, np.clip(1.5 * (risk - 0.5) + 0.5, 0, 1)
        expected += log_softmax(-0.05 * felt * [row.bluePunish, row.orangePunish])[chosen]
        risk[chosen] += 0.3 * (row.outcome - risk[chosen])
    found = qb.log_likelihood(table, "alt_gamma", {"A": 0.3, "beta": 0.05, "gamma": 1.5})
    assert np.sum(found) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "task", "cause"),
    [
        ("rw+pavlovian", "iowa", "pavlovian"),
        ("rw+associability", "conditioning", "pearce_hall"),
        ("rw", "card_sorting", "wcs_sql"),
        ("gng_m3", "iowa", "go_no_go"),
        ("qqw+confirmation", "bandit", "prediction errors"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(name, task, cause):
    with pytest.raises(qb.QqwError, match=cause):
        qb.Model(name, task)
