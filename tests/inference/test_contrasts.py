"""Contrasts, against medians worked out from the posterior's effects by plain arithmetic."""

import numpy as np
import pytest
from prior_fits import prior_fit, study
from scipy.special import expit, logit

import qqw_bayes as qb

FORMULAS = {"alpha": "~ C(arm, 'placebo') * C(stake)", "beta": "~ `age in years`"}


@pytest.fixture(scope="module")
def fit():
    return prior_fit(study(), formulas=FORMULAS)


def variables(fit):
    return {name: x.to_numpy() for name, x in fit.idata["posterior"].data_vars.items()}


def alpha(fit, arm=None, stake=None):
    own, high = variables(fit), {None: 0, 1: -0.5, 5: 0.5}[stake]
    linked = logit(own["alpha_median"]) + high * own["alpha:stake=5_median"]
    for level in ("high", "low") if arm else ():
        size = own[f"alpha:arm={level}"] + high * own[f"alpha:arm={level}:stake=5"]
        linked += ((arm == level) - 1 / 3) * size
    return expit(linked)


def check(table, name, draws):
    row = table.set_index("contrast").loc[name, ["mean", "lower", "upper", "p_direction"]]
    direction = max((draws > 0).mean(), (draws < 0).mean())
    assert row.tolist() == pytest.approx(
        [draws.mean(), *np.quantile(draws, [0.05, 0.95]), direction]
    )


def test_main_effects_and_interactions(fit):
    table = fit.contrasts()
    assert table["parameter"].tolist() == ["alpha"] * 7 + ["beta"]
    check(table, "arm: low - high", alpha(fit, "low") - alpha(fit, "high"))
    check(table, "stake: 5 - 1", alpha(fit, stake=5) - alpha(fit, stake=1))
    high, placebo = (alpha(fit, arm, 5) - alpha(fit, arm, 1) for arm in ("high", "placebo"))
    check(table, "(arm: high - placebo) × (stake: 5 - 1)", high - placebo)
    check(fit.contrasts("stake", at={"arm": ["high", "low"]}), "stake: 5 - 1 at arm=high", high)
    cells = fit.medians(["arm", "stake"]).set_index(["arm", "stake"])
    assert cells.loc[("low", "5"), "mean"] == pytest.approx(alpha(fit, "low", 5).mean())


def test_a_covariate_is_compared_in_its_own_units(fit):
    own, centre = variables(fit), fit.trials.table["age in years"].mean()
    young, old = (
        own["beta_median"] * np.exp(own["beta:age in years"] * (x - centre)) for x in (12, 30)
    )
    check(fit.contrasts({"age in years": [12, 30]}), "age in years: 30 - 12", old - young)


def test_a_fit_with_by_compares_its_levels_medians():
    fit = prior_fit(study(), by={"beta": "block"})
    own = variables(fit)
    check(
        fit.contrasts(), "block: 3 - 2", own["beta[block=3]_median"] - own["beta[block=2]_median"]
    )


@pytest.mark.parametrize(
    ("between", "at", "message"),
    [
        ("site", None, "no column 'site'"),
        ({"arm": ["low", "sham"]}, None, "no level 'sham'"),
        ({"age in years": ["young", "old"]}, None, "finite numbers"),
        ({"age in years": 10}, None, "two or more values"),
        (["arm", "age in years"], None, "No one parameter"),
        ("arm", {"arm": "low"}, "both compared and held"),
        ("arm", "stake", "at takes a dict"),
    ],
)
def test_contrasts_that_the_fit_cannot_give_are_refused(fit, between, at, message):
    with pytest.raises(qb.QqwError, match=message):
        fit.contrasts(between, at=at)


def test_a_fit_without_a_design_has_no_contrasts():
    with pytest.raises(qb.QqwError, match="formulas=, by="):
        prior_fit(study()).contrasts()


def test_plots_draw_the_tables_figures(fit):
    table = fit.contrasts("arm")
    (panel,) = qb.plot.contrasts(table).axes
    assert panel.lines[-1].get_xdata().tolist() == table["median"].tolist()
    per_sd = fit.effects["median"].iloc[-1] * fit.trials.table["age in years"].std(ddof=0)
    panel.clear()
    assert qb.plot.effects(fit, parameter="beta", ax=panel) is panel.figure
    assert panel.lines[-1].get_xdata().item() == pytest.approx(per_sd)
    assert "not converged" in panel.get_title()
    lines = qb.plot.medians(fit, "stake", "arm").axes[0].lines
    expected = [np.median(alpha(fit, "placebo", stake)) for stake in (1, 5)]
    assert lines[0].get_ydata().tolist() == pytest.approx(expected)
    (curve,) = qb.plot.medians(fit, "age in years").axes[0].lines
    assert curve.get_ydata()[0] == pytest.approx(fit.medians({"age in years": 10})["median"].item())
