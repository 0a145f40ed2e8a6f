"""Checks by group and with users' statistics, against pandas and closed forms."""

import numpy as np
import pandas as pd
import pytest
from known_fits import known_fit
from scipy import stats

import qqw_bayes as qb
from qqw_bayes.simulation.environments import Bandit

FIRST = {"first": lambda table: (table["choice"] == 1).mean()}


@pytest.fixture(scope="module")
def table():
    world, arms = Bandit(blocks=2), {"arm": ["a", "b"]}
    return qb.simulate("rw", environment=world, subjects=6, trials=40, covariates=arms, seed=1)


@pytest.fixture(scope="module")
def fit(table):
    return known_fit(table, "rw")


@pytest.mark.parametrize("by", ["arm", "block", ["arm", "block"]])
def test_each_level_has_its_own_statistics(table, fit, by):
    checks = qb.predictive(fit, by=by, draws=5).query("condition == 'win-stay'")
    before = table.groupby(["subject", "block"]).shift()
    after_wins = table.assign(stay=table["choice"] == before["choice"])[before["outcome"] == 1]
    expected = after_wins.groupby(by)["stay"]
    assert checks["observed"].tolist() == pytest.approx(expected.mean().tolist())
    assert checks["n"].tolist() == expected.size().tolist()
    assert checks["group"].nunique() == expected.ngroups


def test_a_users_statistic_follows_the_binomial_in_each_group(table):
    arm = table.groupby("subject")["arm"].first()
    fit = known_fit(table, "random", pd.DataFrame({"p_first": arm.map({"a": 0.2, "b": 0.9})}))
    checks = qb.predictive(fit, by="arm", statistics=FIRST, draws=150).query("check == 'first'")
    real = table.groupby("arm").apply(FIRST["first"])
    assert checks["observed"].tolist() == real.tolist()
    for row, chance in zip(checks.itertuples(), (0.2, 0.9), strict=True):
        ends = np.array(stats.binom.interval(0.9, row.n, chance)) / row.n
        assert row.predicted == pytest.approx(chance, abs=0.01)
        assert [row.lower, row.upper] == pytest.approx(ends, abs=0.02)


@pytest.mark.parametrize("kind", ["free_running", "one_step"])
def test_forced_choices_stay_and_missed_ones_are_left_out(kind):
    table = pd.DataFrame(
        {
            "subject": "A",
            "choice": [2, None, 2, 1, 2],
            "outcome": [1, None, 0, 1, 1],
            "forced": [1, 0, 0, 0, 0],
        }
    )
    each = {"each": lambda table: table.set_index("trial")["choice"]}
    fit = known_fit(table, "random", {"p_first": 1 - 1e-12})
    checks = qb.predictive(fit, kind, statistics=each, draws=3).query("check == 'each'")
    assert checks["predicted"].tolist() == [2, 1, 1, 1]
    assert checks["position"].tolist() == [1, 3, 4, 5]


@pytest.mark.parametrize(
    ("request_", "fact"),
    [
        ({"by": "arms"}, "arm"),
        ({"by": "choice"}, "choice"),
        ({"by": "outcome", "kind": "one_step"}, "outcome"),
        ({"statistics": [len]}, "dict"),
        ({"statistics": {"learning_curve": FIRST["first"]}}, "learning_curve"),
        ({"statistics": {"stale": lambda table: table["value"].mean()}}, "stale"),
        ({"statistics": {"lost": lambda table: table["response"].mean()}}, "response"),
        ({"statistics": {"whole": lambda table: table}}, "DataFrame"),
    ],
)
def test_mistakes_are_refused(fit, request_, fact):
    with pytest.raises(qb.QqwError, match=fact):
        qb.predictive(fit, draws=2, **request_)


def staying(table, lag=1):
    table = table.sort_values(["subject", "block", "trial"])
    return (table["choice"] == table.groupby(["subject", "block"])["choice"].shift(lag)).mean()


@pytest.mark.parametrize(
    "statistic",
    [staying, lambda table: staying(table, 2), lambda x: x.groupby("choice")["outcome"].mean()],
)
@pytest.mark.parametrize("subjects", [None, [1], [1, 2]])
def test_one_step_refuses_what_the_true_model_would_fail(fit, statistic, subjects):
    with pytest.raises(qb.QqwError, match="free_running"):
        qb.predictive(fit, "one_step", statistics={"mine": statistic}, subjects=subjects, draws=2)


def test_one_step_takes_curves_spreads_and_the_real_last_choice(table):
    last = table.groupby(["subject", "block"])["choice"].shift()
    statistics = {
        "curve": lambda x: x.groupby(x.groupby("subject").cumcount() // 10)["choice"].mean(),
        "spread": lambda x: x.groupby("subject")["choice"].mean().std(),
        "spread by trial": lambda x: x.groupby(x["trial"] // 10)["choice"].std(),
        "trend": lambda x: x["choice"].corr(x["trial"]),
        "staying": lambda x: (x["choice"] == x["last"]).mean(),
    }
    fit = known_fit(table.assign(last=last), "rw")
    stay = qb.predictive(fit, "one_step", statistics=statistics, draws=100).iloc[-1]
    chance = table["probability_1"].where(last == 1, table["probability_2"]).where(last.notna(), 0)
    assert stay["predicted"] == pytest.approx(chance.mean(), abs=0.01)


def legend(figure):
    return [text.get_text().partition(":")[0] for text in figure.legends[0].get_texts()]


def test_every_fit_has_its_own_entry_in_the_legend(table, fit):
    other = known_fit(table, "rw", {"alpha": 0.1, "beta": 1})
    fits = {"true": fit, "slow": other}
    checks = qb.predictive(fits, draws=5)
    assert legend(qb.plot.predictive(checks)) == [*fits, "observed"]
    assert legend(qb.plot.predictive(checks.assign(model="rw"))) == ["rw #1", "rw #2", "observed"]
    assert legend(qb.plot.trajectory(fits))[:2] == list(fits)


def test_a_curve_has_a_panel_for_each_group(fit):
    checks = qb.predictive(fit, by="arm", statistics=FIRST, draws=5)
    panels = qb.plot.predictive(checks).axes
    second = checks.query("check == 'learning_curve' and group == 'b'")
    assert panels[1].lines[1].get_ydata().tolist() == second["observed"].tolist()
    assert [tick.get_text() for tick in panels[3].get_xticklabels()] == ["a", "b"]


def test_reports_stop_at_the_ends_of_the_slider():
    table = pd.DataFrame({"subject": "A", "outcome": [1, 1, 0, 0], "report": [0.9, 1, 0.4, 0]})
    fit = known_fit(table, "rw+gain+iid", {"alpha": 0.5, "q0": 0.5, "gain": 3, "sigma": 1e-9})
    # Beliefs are 0.75, 0.875, 0.4375 and 0.21875, and gain triples their distance from 0.5.
    expected = pytest.approx([1, 1, 0.3125, 0])
    assert qb.regressors(fit)["expected_report"].tolist() == expected
    assert qb.predictive(fit, draws=2)["predicted"][:4].tolist() == expected
    (panel,) = qb.plot.predictive(fit, check="update").axes
    assert len({line.get_linestyle() for line in panel.lines[::2]}) == 2
