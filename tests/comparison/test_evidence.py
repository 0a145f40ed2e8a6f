"""Marginal likelihoods of per-subject fits, and the selection that rests on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from messages import names, one_names
from scipy import special, stats

import qqw_bayes as qb
from qqw_bayes.comparison.evidence import log_evidence

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.errors.ConvergenceWarning")
QUICK = {"seed": 1, "cores": 1, "budget": 1}
QUANTILES = (np.arange(300) + 0.5) / 300
NORMAL = np.linspace(-8, 8, 241)


def on_grid(own, alpha, beta, weight):
    """The likelihood of rw in a two-armed bandit, averaged over a grid with these weights."""
    values, total = np.full((2, len(alpha), 1), 0.5), 0
    for choice, outcome in zip(own["choice"].astype(int) - 1, own["outcome"], strict=True):
        total = total + special.log_expit(beta * (values[choice] - values[1 - choice]))
        values[choice] += alpha[:, None] * (outcome - values[choice])
    return np.log(weight @ np.exp(total) @ weight / weight.sum() ** 2)


@pytest.fixture(scope="module")
def choices():
    """Learners, a subject who never varies, one who guesses, and one with a single trial."""
    table = qb.simulate("rw", "bandit", subjects=6, trials=60, seed=3)
    table = table[["subject", "trial", "choice", "outcome"]].copy()
    table.loc[table["subject"] == "4", "choice"] = 1
    table.loc[table["subject"] == "5", "choice"] = np.random.default_rng(1).integers(1, 3, 60)
    return table[(table["subject"] != "6") | (table["trial"] == 1)]


def quadrature(choices, *grid):
    return [on_grid(own, *grid) for _, own in choices.groupby("subject")]


@pytest.fixture(scope="module")
def expected(choices):
    """Under the default priors."""
    alpha, beta = special.expit(-np.log(3) + 1.5 * NORMAL), 3 * np.exp(NORMAL)
    return quadrature(choices, alpha, beta, stats.norm.pdf(NORMAL))


@pytest.mark.parametrize(
    "how", [{"method": "mle"}, {"method": "map"}, {"pooling": "none", "draws": 300}], ids=str
)
def test_the_evidence_matches_quadrature(choices, expected, how):
    found = log_evidence(qb.fit(choices, "rw", **QUICK | how))
    assert found["log_evidence"].tolist() == pytest.approx(expected, abs=0.05)
    assert found["reliable"].all() and found["mcse"].between(1e-4, 0.025).all()


def test_selection_judges_a_hierarchical_fit_under_its_priors(choices, expected):
    short = QUICK | {"draws": 100, "warmup": 100}
    result = qb.select([qb.fit(choices, model, **short) for model in ("rw", "random")])
    assert result.subjects["log_evidence"]["rw"].tolist() == pytest.approx(expected, abs=0.05)
    assert not result.cautions and one_names(result.notes, "hierarchical", "priors")


def test_priors_that_bounds_cut_short_are_rescaled(choices):
    settings = {"priors": {"alpha": "beta(0.7, 1)", "beta": "normal(1, 5)"}}
    fit = qb.fit(choices, "rw", "map", bounds={"beta": (0, 8)}, **settings, **QUICK)
    beta = stats.truncnorm.ppf(QUANTILES, -1 / 5, 7 / 5, 1, 5)
    expected = quadrature(choices, stats.beta.ppf(QUANTILES, 0.7, 1), beta, np.ones(300))
    assert log_evidence(fit)["log_evidence"].tolist() == pytest.approx(expected, abs=0.05)


def test_the_errors_are_as_large_as_the_scatter_around_a_closed_form():
    table = qb.simulate("random", "bandit", subjects=150, trials=30, seed=1)
    first = (table["choice"] == 1).groupby(table["subject"], sort=False).sum()
    found = log_evidence(qb.fit(table, "random", "map", priors={"p_first": "beta(2, 3)"}, **QUICK))
    exact = special.betaln(2 + first, 33 - first) - special.betaln(2, 3)
    standard = (found["log_evidence"] - exact) / found["mcse"]
    assert abs(standard.mean()) < 0.3 and 0.4 < standard.std() < 1.2


def test_both_of_two_separate_modes_are_counted():
    """The square of a parameter is the learning rate, so every mode has a mirror image."""
    table = qb.simulate("rw", "report", subjects=3, trials=40, parameters={"alpha": 0.3}, seed=1)
    shared = {"fixed": {"q0": 0.5, "autocorrelation": 0}, "priors": {"a": "uniform(-1, 1)"}}
    both, one = (
        log_evidence(qb.fit(table, "a*a*(r - Q)", "map", bounds={"a": (low, 1)}, **shared, **QUICK))
        for low in (-1, 0)
    )
    assert both["log_evidence"].tolist() == pytest.approx(one["log_evidence"].tolist(), abs=0.06)


@pytest.fixture(scope="module")
def mixed():
    """Seven learners, and three subjects who lean to one side whatever happens."""
    sharp = {"alpha": 0.4, "beta": 8}
    learners = qb.simulate("rw", "bandit", subjects=list("ABCDEFG"), parameters=sharp, seed=1)
    others = qb.simulate(
        "random", "bandit", subjects=list("XYZ"), parameters={"p_first": 0.25}, seed=1
    )
    table = pd.concat([learners, others], ignore_index=True)[["subject", "choice", "outcome"]]
    return {model: qb.fit(table, model, "mle", **QUICK) for model in ("random", "rw")}


def test_selection_finds_who_follows_which_model(mixed):
    result = qb.select(mixed)
    followed = result.subjects["probability"].idxmax(axis=1)
    assert result.best == "rw" and list(followed) == ["rw"] * 7 + ["random"] * 3
    # Seven against three, with a flat prior.
    row, exact = result.table.loc["rw"], stats.beta(8, 4)
    expected = [exact.mean(), *exact.interval(0.9), exact.sf(0.5)]
    assert row[["frequency", "lower", "upper", "exceedance"]].tolist() == pytest.approx(
        expected, abs=0.03
    )
    assert "no model is clearly the most frequent" in result.conclusion
    assert names(result.notes[0], "subject", 10) and not result.cautions


def test_selection_matches_subjects_by_name(mixed):
    backwards = mixed["rw"].trials.table.sort_values("subject", ascending=False, kind="stable")
    result = qb.select(qb.fit(backwards, "rw", "mle", **QUICK), mixed["random"])
    expected = qb.select(mixed).subjects["probability"]
    pd.testing.assert_frame_equal(result.subjects["probability"].sort_index(), expected, atol=0.01)


def test_unreliable_subjects_are_named(mixed):
    result = qb.select(mixed)
    reliable = result.figures["reliable"].copy()
    reliable.loc["Y", "rw"] = False
    doubtful = replace(result, figures=result.figures | {"reliable": reliable})
    assert "under rw for subject(s) Y." in repr(doubtful).replace("\n", " ")
    assert doubtful.table["n_unreliable_subjects"].tolist() == [1, 0]


def test_selection_refuses_what_it_cannot_judge(mixed):
    table = mixed["rw"].trials.table
    table = table.assign(arm=table["subject"].isin(list("ABX")).map({True: "a", False: "b"}))
    short = QUICK | {"draws": 20, "warmup": 50}
    with_arm = qb.fit(table, "random", formulas={"p_first": "~ arm"}, **short)
    for arguments, options, cause in [
        ([mixed["rw"]], {}, "two or more models"),
        ([mixed["random"], with_arm], {}, r"only in how subjects differ \(p_first:arm=b\)"),
        ([mixed], {"prior": 0}, "prior must be a positive number"),
        (["rw"], {}, "select takes the results of fit"),
    ]:
        with pytest.raises(qb.QqwError, match=cause):
            qb.select(*arguments, **options)


def test_the_plot_shows_the_table_and_every_subject(mixed):
    result = qb.select({"$a$": mixed["rw"], "b": mixed["random"]})
    frequency, exceedance, subjects = qb.plot.selection(result).axes
    for panel, column in ((frequency, "frequency"), (exceedance, "protected_exceedance")):
        assert [bar.get_width() for bar in panel.patches] == result.table[column].tolist()
    assert frequency.get_yticklabels()[0].get_text() == r"\$a\$"
    shown = subjects.patches[-1].get_data().values
    assert sorted(shown) == pytest.approx(sorted(result.subjects["probability"]["$a$"]))
