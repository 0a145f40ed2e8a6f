"""Derived quantities, against plain arithmetic on the posterior's own variables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from prior_fits import prior_fit, study
from scipy.special import expit, logit

import qqw_bayes as qb
from qqw_bayes.inference.draws import Draws

ENDS = ["median", "lower", "upper"]


def ends(draws):
    return np.quantile(draws, [0.5, 0.05, 0.95])


def variables(fit):
    return {name: x.to_numpy() for name, x in fit.idata["posterior"].data_vars.items()}


@pytest.fixture(scope="module")
def table():
    return study()


@pytest.fixture(scope="module")
def plain(table):
    return prior_fit(table)


def test_subjects_and_group_follow_each_draw(plain):
    own, fit = variables(plain), plain.derive("alpha * beta", lead="alpha - q0")
    found = fit.subjects.iloc[3][["alpha * beta", "alpha * beta_lower", "alpha * beta_upper"]]
    assert found.tolist() == pytest.approx(ends((own["alpha"] * own["beta"])[..., 3]))
    # q0 is fixed, at the middle of the outcomes.
    lead = own["alpha_median"] - 0.5
    assert fit.group.loc["lead", ENDS].tolist() == pytest.approx(ends(lead))
    assert fit.group.loc["lead", "p_direction"] == max((lead > 0).mean(), (lead < 0).mean())
    np.testing.assert_allclose(variables(fit)["lead_median"], lead)
    assert "lead" not in plain.subjects and "lead" in repr(fit)


def test_a_quantity_may_read_an_earlier_one_and_be_replaced(plain):
    fit = plain.derive(x="alpha").derive(x="2 * alpha", y="x + 1")
    np.testing.assert_allclose(fit.subjects["y"], 2 * plain.subjects["alpha"] + 1)


def test_contrasts_move_every_parameter_that_a_quantity_reads(table):
    fit = prior_fit(table, formulas={"alpha": "~ C(stake)", "beta": "~ `age in years`"})
    own, fit = variables(fit), fit.derive(gain="alpha * beta")
    centre = fit.trials.table["age in years"].mean()

    def gain(stake, age):
        alpha = expit(logit(own["alpha_median"]) + stake * own["alpha:stake=5_median"])
        return alpha * own["beta_median"] * np.exp(own["beta:age in years"] * (age - centre))

    found = fit.contrasts("stake", at={"age in years": 12}).set_index("parameter")
    assert found.loc["gain", ENDS].tolist() == pytest.approx(ends(gain(0.5, 12) - gain(-0.5, 12)))
    both = fit.contrasts({"stake": None, "age in years": [12, 30]})
    crossed = gain(0.5, 30) - gain(-0.5, 30) - gain(0.5, 12) + gain(-0.5, 12)
    assert both[ENDS].to_numpy() == pytest.approx(ends(crossed)[None])
    (curve,) = qb.plot.medians(fit, "age in years", parameter="gain").axes[0].lines
    assert curve.get_ydata()[0] == pytest.approx(np.median(gain(0, 10)))
    assert (fit.contrasts()["parameter"] == "gain").sum() == 2


@pytest.mark.parametrize("design", [{"by": {"beta": "block"}}, {"retest": "block"}])
def test_levels_come_one_by_one_and_can_be_named(table, design):
    fit = prior_fit(table, **design)
    own = variables(fit)
    fit = fit.derive("beta[block=3] - beta[block=1]", heat="1 / beta")
    fit = fit.derive(twice="2 * beta[block=3] - beta[block=1]", last="heat[block=3]")
    first, last = (own[f"beta[block={k}]_median"] for k in (1, 3))
    for name, draws in {
        "beta[block=3] - beta[block=1]": last - first,
        "heat[block=1]": 1 / first,
        "twice": 2 * last - first,
        "last": 1 / last,
    }.items():
        assert fit.group.loc[name, ENDS].tolist() == pytest.approx(ends(draws))
    found = fit.contrasts({"block": [1, 3]}).set_index("parameter")
    assert found.loc["heat", ENDS].tolist() == pytest.approx(ends(1 / last - 1 / first))


def test_without_a_group_only_subjects_have_intervals(table):
    pooled = prior_fit(table, by={"beta": "site"})
    fit = qb.Fit(pooled.problem, Draws(pooled.draws.z), "mcmc", "none", "embedded", 1)
    fit = fit.derive(heat="1 / beta")
    name = next(name for name in fit.derived if "$c$" in name)
    there = (table.groupby("subject", sort=False)["site"].first() == "$c$").to_numpy()
    assert fit.group is None
    assert fit.subjects[f"{name}_lower"].notna().tolist() == there.tolist()
    betas = variables(fit)["beta[site=$c$]"][..., there]
    np.testing.assert_allclose(fit.median_draws(name), 1 / np.median(betas, axis=2))


def test_an_optimum_has_no_interval(table):
    fit = qb.fit(table, "rw", "mle", seed=1).derive(gain="alpha * beta")
    np.testing.assert_allclose(fit.subjects["gain"], fit.subjects["alpha"] * fit.subjects["beta"])
    assert fit.subjects.filter(like="gain").shape[1] == 1
    assert qb.plot.subjects(fit).axes[-1].get_ylabel() == "gain"


def test_what_is_undefined_in_some_draws_is_blank_and_noted(plain):
    fit = plain.derive(root="sqrt(alpha - 0.3)")
    assert fit.subjects["root"].isna().all() and fit.group.loc["root", ENDS].isna().all()
    assert any(note.startswith("root") for note in fit.notes)


def test_expressions_survive_saving_and_pickling(plain, tmp_path):
    fit = plain.derive("alpha / beta")
    fit.save(tmp_path / "fit.nc")
    for other in (qb.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_series_equal(other.subjects["alpha / beta"], fit.subjects["alpha / beta"])


@pytest.mark.parametrize(
    ("named", "fact"),
    [
        ({"x": "alpah"}, "alpha"),
        ({"x": "q0 + 1"}, "q0"),
        ({"x": "alpha.real"}, "alpha.real"),
        ({"x": 3}, "text"),
        ({"alpha_sd": "beta"}, "alpha_sd"),
        ({"n_obs": "beta"}, "n_obs"),
    ],
)
def test_mistakes_are_refused(plain, named, fact):
    with pytest.raises(qb.QqwError, match=fact):
        plain.derive(**named)
