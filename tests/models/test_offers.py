"""Changing offers, forced trials and test phases, against a plain oracle."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Learner
from random_tables import MODELS, random_values
from scipy.special import softmax

import qqw_bayes as qb

pytestmark = pytest.mark.usefixtures("unoptimised")

STIMULI = range(1, 6)
OFFERS = ["option1", "option2", "option3"]
BANDITS = [model for task, model in MODELS if task == "bandit"]


def study(subjects=2, seed=0):
    """Offers of one to three stimuli in any order, and after a break a phase with no outcomes."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        for trial in range(1, 81):
            offer = rng.permutation(STIMULI)[: rng.choice([1, 2, 3], p=[0.05, 0.65, 0.3])]
            choice = rng.choice(offer) if rng.random() > 0.05 else math.nan
            shown = trial <= 60 and not math.isnan(choice)
            row = {"subject": f"s{subject}", "block": 1 + (trial > 60), "trial": trial}
            row |= dict(zip(OFFERS, offer, strict=False))
            row |= {"choice": choice, "forced": int(shown and rng.random() < 0.15)}
            row["outcome"] = rng.random() < choice / 6 if shown else math.nan
            row["outcome_unchosen"] = rng.integers(2) if shown and len(offer) == 2 else math.nan
            rows.append(row)
    return read(pd.DataFrame(rows).astype({"outcome": float}))


def read(table):
    stated = {name: name for name in (*OFFERS, "forced")}
    return qb.read_trials(table, columns=stated, blocks="breaks", better="higher", quiet=True)


def chances(table, model, p):
    """By row, each stimulus's chance of being chosen. Rows with no free choice are blank."""
    rule, found = model.split("+")[0], pd.DataFrame(math.nan, table.index, STIMULI)
    for _, own in table.groupby("subject"):
        arms = {k: Learner(rule, p, guarded=True) for k in STIMULI}
        traces, last = dict.fromkeys(STIMULI, 0.0), (None, math.nan)
        for time, row in enumerate(own.itertuples(), start=1):
            if math.isnan(row.choice):
                continue
            offer = [int(k) for k in (row.option1, row.option2, row.option3) if not math.isnan(k)]
            if not row.forced and len(offer) > 1:
                found.loc[row.Index] = 0.0
                found.loc[row.Index, offer] = among(offer, rule, p, arms, traces, last)
            last = row.choice, row.outcome
            for k in offer:
                traces[k] += p.get("kernel_rate", 0) * ((k == row.choice) - traces[k])
                outcome = row.outcome if k == row.choice else row.outcome_unchosen
                if "beta" in p and not math.isnan(outcome):
                    arms[k].value += arms[k].step(outcome, time)
    return found


def among(offer, rule, p, arms, traces, last):
    count, (before, won) = len(offer), last
    if rule == "random":
        return [p["p_first"], *[(1 - p["p_first"]) / (count - 1)] * (count - 1)]
    if rule == "wsls":
        plan = np.full(count, 1 / count)
        if before in offer and not math.isnan(won):
            plan = np.array([won if k == before else (1 - won) / (count - 1) for k in offer])
        return (1 - p["epsilon"]) * plan + p["epsilon"] / count
    utility = [
        p.get("beta", 0) * arms[k].value + p.get("kernel_weight", 0) * traces[k] for k in offer
    ]
    utility[0] += p.get("bias", 0)
    return (1 - p.get("lapse", 0)) * softmax(utility) + p.get("lapse", 0) / count


def of_choices(table, by_stimulus):
    chosen = table["choice"].fillna(1).to_numpy(int) - 1
    return pd.Series(by_stimulus.to_numpy()[np.arange(len(table)), chosen], table.index)


@pytest.fixture(scope="module")
def trials():
    return study()


@pytest.fixture(scope="module")
def fit(trials):
    return qb.fit(trials, "rw+bias", "map", seed=1, starts=4)


@pytest.mark.parametrize("model", [*BANDITS, "rw+kernel+bias+lapse"])
def test_the_likelihood_is_the_oracles(trials, model):
    table, values = trials.table, random_values(model, "bandit")
    terms = np.log(of_choices(table, chances(table, model, values)))
    expected = terms.groupby(table["subject"]).sum()
    assert_allclose(qb.log_likelihood(trials, model, values), expected, rtol=1e-10)


@pytest.mark.parametrize("model", ["kalman+kernel+bias+lapse", "qqw", "wsls", "random"])
def test_simulated_subjects_choose_among_the_offer_and_keep_the_design(trials, model):
    real, values = trials.table, random_values(model, "bandit")
    table = qb.simulate(model, environment=trials, parameters=values, seed=1)
    expected = chances(table, model, values)
    assert_allclose(table[[f"probability_{k}" for k in STIMULI]], expected, atol=1e-12)
    assert not (of_choices(table, expected) == 0).any()
    free = expected[1].notna()
    assert (table["choice"] != real["choice"])[free].sum() > 20
    assert_array_equal(table["choice"][~free], real["choice"][~free])
    for name in ("outcome", "outcome_unchosen"):
        assert_array_equal(table[name].isna(), real[name].isna())
    again = qb.read_trials(table, quiet=True)
    assert (again.blocks, again.offers, len(again.options)) == ("breaks", OFFERS, 5)


def test_a_fit_counts_free_choices_and_its_regressors_are_the_oracles(fit, trials):
    regressors = qb.regressors(fit)
    for subject, table in trials.table.groupby("subject"):
        expected = of_choices(table, chances(table, "rw", fit.subjects.loc[subject].to_dict()))
        own = regressors.loc[table.index]
        assert_allclose(own["choice_probability"], expected, rtol=1e-9)
        assert fit.subjects.loc[subject, "n_obs"] == expected.count()
        assert_array_equal(own["prediction_error"].isna(), table["outcome"].isna())


@pytest.mark.parametrize("kind", ["one_step", "free_running"])
def test_checks_count_a_stay_only_where_it_was_possible(fit, trials, kind):
    made = trials.table.dropna(subset="choice")
    before = made.groupby("subject")[["choice", "outcome"]].shift()
    could = made[OFFERS].eq(before["choice"], axis=0).any(axis=1)
    could &= (made["forced"] == 0) & made["option2"].notna() & (before["outcome"] == 1)
    checks = qb.predictive(fit, kind, draws=400, seed=1)
    found = checks.set_index("condition").loc["win-stay"]
    assert found["n"] == could.sum()
    assert found["observed"] == pytest.approx((made["choice"] == before["choice"])[could].mean())
    assert checks[["predicted", "lower", "upper"]].notna().all(axis=None)
    if kind == "one_step":
        each = pd.concat(
            chances(own, "rw", fit.subjects.loc[subject].to_dict())
            for subject, own in made.groupby("subject")
        )
        # Four standard errors of a mean of 400 draws on each of these trials.
        error = 4 * 0.5 / math.sqrt(400 * could.sum())
        assert found["predicted"] == pytest.approx(
            of_choices(before, each)[could].mean(), abs=error
        )


def test_plots_tell_test_trials_from_losses_and_skip_trials_without_the_option(fit, trials):
    table = trials.table.query("subject == 's0'")
    marks = {x.get_label(): len(x.get_offsets()) for x in qb.plot.game(fit).axes[-1].collections}
    assert marks["no outcome"] == (table["choice"].notna() & table["outcome"].isna()).sum()
    assert marks["forced"] == table["forced"].sum()
    expected = chances(table, "rw", fit.subjects.loc["s0"].to_dict())[1]
    curve = qb.plot.trajectory(fit).axes[0].lines[0]
    assert_allclose(curve.get_ydata(), expected[expected > 0], rtol=1e-9)


def test_the_report_says_how_trials_were_treated(fit, trials, tmp_path):
    qb.report(fit, tmp_path / "report.html")
    page, made = (tmp_path / "report.html").read_text("utf-8"), trials.table.dropna(subset="choice")
    forced = (made["forced"] == 1) | made["option2"].isna()
    assert f"{forced.sum()} forced trials updated values but were not scored" in page
    assert f"{made['outcome'][~forced].isna().sum()} choices with no outcome" in page
