"""Where values start, and the signs of the two-step weights.

Learners are simulated here with the plain oracle, so that they owe nothing to the defaults.
"""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from random_tables import random_table
from scipy.special import softmax

import qqw_bayes as qb
from qqw_bayes.simulation.environments import Bandit

pytestmark = pytest.mark.usefixtures("unoptimised")

# Each deck's ten net payoffs, after those of the Iowa gambling task.
IOWA = [[100] * 5 + [-50, -100, -150, -200, -250], [100] * 9 + [-1150]]
IOWA += [[50] * 5 + [25, 0, 0, 0, -25], [50] * 9 + [-200]]
EVEN = [[-1, 0, 0, 1, 1], [-1, -1, 0, 0, 1]]
POINTS = [[40, 60, 80], [60, 80, 100]]
LOSSES = [[-10, -5, 0], [-10, -5, -5]]


def learners(decks, rule, p, subjects=2, trials=100, seed=1):
    rng, rows = np.random.default_rng(seed), []
    scale = max(abs(x) for deck in decks for x in deck)
    for subject in range(subjects):
        arms = [oracles.Learner(rule, p, scale, guarded=True) for _ in decks]
        for _ in range(trials):
            choice = rng.choice(len(arms), p=softmax([p["beta"] * arm.value for arm in arms]))
            outcome = decks[choice][rng.integers(len(decks[choice]))]
            arms[choice].value += arms[choice].step(outcome, 1)
            rows.append((subject, choice + 1, outcome))
    table = pd.DataFrame(rows, columns=["subject", "choice", "outcome"])
    return qb.read_trials(table, better="higher", outcome_scale=scale, quiet=True)


def guessers(decks):
    return learners(decks, "rw", {"alpha": 0, "beta": 0})


def start_of(fit):
    return qb.regressors(fit)["value"].iloc[0]


def test_the_rate_of_iowa_gamblers_comes_back():
    """Release 0.1.0 started them at 575."""
    trials = learners(IOWA, "rw", {"alpha": 0.14, "beta": 0.03, "q0": 0}, subjects=40)
    fit = qb.fit(trials, "rw", "mle", seed=1)
    assert fit.subjects["alpha"].median() == pytest.approx(0.14, abs=0.04)


def test_even_handed_learners_show_no_optimism():
    """They are fitted as the blocks of one subject, since 20 trials alone bias an optimum."""
    table = learners(EVEN, "rw", {"alpha": 0.3, "beta": 3, "q0": 0}, subjects=300, trials=20).table
    pooled = qb.read_trials(table.assign(block=table["subject"], subject="all"), blocks="fresh")
    rates = qb.fit(pooled, "rw_asym", "mle", seed=1).subjects[["alpha_pos", "alpha_neg"]]
    assert_allclose(rates, 0.3, atol=0.1)


@pytest.mark.parametrize(
    ("decks", "rule", "start"),
    [
        (IOWA, "rw", 0),
        (EVEN, "rw", 0),
        (POINTS, "rw", 70),
        (LOSSES, "rw", -5),
        (IOWA, "qqw", 50),
        (EVEN, "linear", 0.5),
        (LOSSES, "qqw", -5),
    ],
)
def test_the_likelihood_starts_where_the_manual_says(decks, rule, start):
    trials = guessers(decks)
    scale = trials.outcome_scale
    values = ({"alpha": 0.3} if rule == "rw" else {"a": 0.3, "b": 0.4}) | {"beta": 4 / scale}
    expected = [
        oracles.bandit(own, rule, values | {"q0": start / scale}, len(decks), scale)
        for _, own in trials.table.groupby("subject")
    ]
    assert_allclose(qb.log_likelihood(trials, rule, values), expected, rtol=1e-10)


@pytest.mark.parametrize("rule", ["qqw", "linear"])
def test_rules_that_can_rescale_are_identified_from_their_own_start(rule):
    """Doubling the values and halving beta changes nothing if they start at 0."""
    truth = {"a": 0.2, "b": 0.3, "beta": 4}
    trials = learners(EVEN, rule, truth | {"q0": 0.5}, subjects=4)
    doubled = {"a": 0.4, "b": 0.3 if rule == "linear" else 0.15, "beta": 2}

    def gap(**start):
        one, other = (qb.log_likelihood(trials, rule, p | start) for p in (truth, doubled))
        return (one - other).abs().max()

    assert gap(q0=0) < 1e-9 < 0.1 < gap()
    assert start_of(qb.fit(trials, rule, "map", seed=1, starts=2)) == 0.5
    with pytest.raises(qb.QqwError, match="not identified"):
        qb.fit(trials, rule, "map", fixed={"q0": 0})


def test_a_subject_alone_a_saved_fit_and_a_simulation_keep_the_studys_start(tmp_path):
    table = guessers(EVEN).table
    table.loc[table["subject"] == "0", "outcome"] = table["outcome"].abs()
    never_lost = qb.read_trials(table, better="higher", quiet=True).select("0")
    fit = qb.fit(never_lost, "rw", "map", seed=1, starts=2)
    fit.save(tmp_path / "fit.nc")
    assert start_of(fit) == start_of(qb.load(tmp_path / "fit.nc")) == 0
    assert any(note.startswith("Values start at 0,") for note in fit.notes)
    with pytest.warns(UserWarning, match='fixed={"q0": 0}'):
        assert qb.simulate("rw", environment=never_lost, seed=1)["value"].iloc[0] == 0


@pytest.mark.parametrize("means", [[-0.4, 0.4], [0.6, 0.8]])
def test_a_simulated_table_is_fitted_from_the_start_that_made_it(means):
    table = qb.simulate("rw", environment=Bandit(means, noise=0.05, scale=100), subjects=3, seed=1)
    middle = 0 if means[0] < 0 else (table["outcome"].min() + table["outcome"].max()) / 2
    assert table["value"].iloc[0] == pytest.approx(middle)
    assert start_of(qb.fit(table, "rw", "map", seed=1, starts=2)) == pytest.approx(middle)


def test_recovery_fits_every_replication_from_the_start_that_made_it(monkeypatch):
    from qqw_bayes.recovery import pieces

    gaps, fit = [], pieces.fit

    def watched(trials, *arguments, **settings):
        fitted = fit(trials, *arguments, **settings)
        first = trials.table.groupby("subject")["value"].first()
        gaps.extend(first - start_of(fitted))
        return fitted

    monkeypatch.setattr(pieces, "fit", watched)
    world = Bandit([0.6, 0.8], noise=0.1, scale=100)
    qb.recover(
        "rw", environment=world, subjects=4, trials=20, replications=3, method="map", seed=1,
        covariates={"group": ["a", "b"]}, cores=1, progress=False,
    )  # fmt: skip
    assert_allclose(gaps, np.zeros(12), atol=1e-9)


@pytest.mark.parametrize(
    ("decks", "bounds", "median"),
    [(EVEN, (-1, 1), 0), (POINTS, (0, 1), 0.7), (LOSSES, (-1, 0), -0.5)],
)
def test_a_free_start_has_its_prior_around_the_default(decks, bounds, median):
    q0 = qb.Model("rw", "bandit", free=["q0"]).settled_for(guessers(decks)).parameters["q0"]
    assert (q0.lower, q0.upper) == bounds
    assert q0.constrain(q0.prior_quantile(0.5)) == pytest.approx(median)


@pytest.mark.parametrize(
    ("settings", "start"), [({"preset": "published"}, 575), ({"fixed": {"q0": -0.1}}, -115)]
)
def test_the_preset_and_a_fixed_start_ignore_the_outcomes(settings, start):
    fit = qb.fit(guessers(IOWA), "rw", "map", seed=1, starts=2, **settings)
    assert start_of(fit) == pytest.approx(start)


def test_two_step_values_start_at_zero_among_gains_and_losses():
    table = random_table("two_step", lengths=(90,))
    table["outcome"] -= table["trial"] % 2
    values = {"alpha": 0.4, "eligibility": 0.5, "beta_mb": -2, "beta_mf": 3, "beta2": 2}
    values["stickiness"] = 0.2
    found = qb.log_likelihood(qb.read_trials(table, better="higher"), "rw", values, transition=0.7)
    assert_allclose(found, oracles.two_step(table, "rw", values | {"q0": 0}), rtol=1e-10)


def test_model_free_subjects_are_not_taken_for_planners():
    truth = {
        "alpha": 0.5,
        "eligibility": 1,
        "beta_mb": 0,
        "beta_mf": 4,
        "beta2": 4,
        "stickiness": 0,
    }
    table = qb.simulate("rw", "two_step", subjects=30, trials=150, parameters=truth, seed=1)
    fixed = {name: truth[name] for name in truth if name != "beta_mb"}
    weights = qb.fit(table, "rw", "map", fixed=fixed, seed=1, starts=2).subjects["beta_mb"]
    assert abs(weights.mean()) < 3 * weights.sem()
    assert 8 <= (weights < 0).sum() <= 22


@pytest.mark.parametrize("name", ["beta_mb", "beta_mf"])
def test_a_floor_of_zero_gives_the_positive_weight_of_the_first_release(name):
    """Its prior was lognormal, with a median of 3."""
    weight = qb.Model("rw", "two_step", bounds={name: (0, None)}).parameters[name]
    assert (weight.lower, weight.prior.family) == (0, "link_normal")
    assert weight.prior.arguments == pytest.approx((np.log(3), 1))
    assert qb.Model("rw", "two_step").parameters[name].lower == -np.inf
    assert qb.Model("rw", "two_step", preset="published").parameters[name].lower == 0
