"""Prior sensitivity against ArviZ's own summary, and prior predictions against closed forms."""

import numpy as np
import pytest
from arviz_stats import psense_summary
from scipy import stats

import qqw_bayes as qb

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(scope="module")
def table():
    how = {"subjects": 8, "trials": 40, "population": {"p_first": 0.7}, "seed": 1}
    return qb.simulate("random", "bandit", **how)


@pytest.mark.slow
def test_sensitivity_is_arvizs_and_finds_a_prior_at_odds_with_the_data(table):
    priors = {"p_first": "beta(20, 30)"}
    fit = qb.fit(table, "random", priors=priors, seed=1)
    found = fit.sensitivity().set_index("variable")
    assert "log_likelihood" not in fit.idata.children
    assert list(fit.idata["log_prior"].data_vars) == ["p_first_median", "p_first_spread"]
    expected = psense_summary(fit.add_log_likelihood(), var_names=list(found.index), round_to=8)
    for name in ("prior", "likelihood"):
        assert found[name].tolist() == pytest.approx(expected[name].tolist(), abs=1e-5)
    assert found.loc["p_first_median", "sensitive_to"] == "p_first_median"
    assert qb.fit(table, "random", seed=1).sensitivity()["sensitive_to"][0] == ""


@pytest.mark.parametrize(("prior", "source"), [("beta(60, 60)", "p_first"), ("uniform(0, 1)", "")])
def test_each_subject_alone_is_judged_by_its_own_data(table, prior, source):
    table = table.query("(subject == '1' and trial <= 2) or subject == '2'")
    fit = qb.fit(table, "random", pooling="none", priors={"p_first": prior}, seed=1)
    found = fit.sensitivity()
    assert found["sensitive_to"].tolist() == [source] * 2
    assert (found["likelihood"] > 0.05).tolist() == [not source, True]


def test_prior_predictions_match_a_closed_form(table):
    how = {"priors": {"p_first": "beta(6, 2)"}, "draws": 1000, "seed": 1}
    check = qb.prior_predictive(table, "random", "none", **how)
    quantiles = stats.beta(6, 2).ppf([0.5, 0.05, 0.95])
    assert check.summary.loc["p_first"][:3].tolist() == pytest.approx(quantiles, abs=0.01)
    # Option 1 is the worse for 25 trials, and then the better for 15.
    best = check.idata["prior_predictive"]["best option"].to_numpy()
    assert best.mean() == pytest.approx((25 * 0.25 + 15 * 0.75) / 40, abs=0.005)
    assert np.corrcoef(best.ravel(), check.idata["prior"]["p_first"].values.ravel())[0, 1] < -0.3
    real = ((table["choice"] == 1) == (table["trial"] > 25)).groupby(table["subject"]).mean()
    assert check.idata["observed_data"]["best option"].values == pytest.approx(real.to_numpy())
    assert "under the priors" in qb.plot.predictive(check).axes[0].get_title()


@pytest.mark.parametrize(
    ("task", "statistic"), [("report", "change after a 1"), ("two_step", "stay after win, rare")]
)
def test_prior_predictions_ignore_the_responses_in_every_task(task, statistic):
    table = qb.simulate("rw", task, subjects=3, trials=40, seed=1)
    other = qb.simulate("rw", environment=table, seed=2)
    one, two = (qb.prior_predictive(t, "rw", draws=20, seed=1) for t in (table, other))
    assert one.idata["prior"].equals(two.idata["prior"])
    assert one.summary.loc[statistic].notna().all()
