"""Test-retest reliability. test_sampler.py holds its sampler to NUTS."""

import numpy as np
import pandas as pd
import pytest
from prior_fits import prior_fit, study
from scipy import stats
from scipy.special import logit

import qqw_bayes as qb


@pytest.mark.slow
def test_the_model_sees_through_noise_that_attenuates_the_estimates(tmp_path):
    # A share of 30 choices has about as much sampling variance as subjects have here.
    table = qb.simulate(
        "random",
        environment=qb.environments.Bandit(blocks=2),
        subjects=150,
        trials=60,
        retest="block",
        population={"p_first_spread": 0.5, "p_first_reliability": 0.85},
        seed=1,
    ).query("subject != '1' or block == 1")
    fit = qb.fit(table, "random", retest="block", seed=1)
    (row,) = fit.reliability.itertuples()
    true = logit(qb.true_parameters(table)).corr().iloc[0, 1]
    naive = table.groupby(["subject", "block"])["choice"].mean().unstack().corr().iloc[0, 1]
    assert fit.converged and naive < row.lower < true < row.upper
    assert (row.parameter, row.sessions) == ("p_first", "block=1, block=2")
    assert qb.plot.reliability(fit).axes[0].lines[-1].get_xdata().item() == row.median

    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(qb.load(tmp_path).reliability, fit.reliability)
    assert np.isfinite(qb.log_likelihood(table, fit.model, fit.subjects)).all()
    again = qb.simulate(fit.model, environment=table, parameters=fit.subjects, seed=1)
    pd.testing.assert_frame_equal(qb.true_parameters(again), fit.subjects.iloc[:, :2])


@pytest.mark.parametrize(("sessions", "shape"), [(2, 1), (3, 1.5)])
def test_each_parameters_sessions_have_the_lkj_1_prior_alone(sessions, shape):
    fit = prior_fit(study().query("block <= @sessions"), 2000, retest="block")
    pairs = sessions * (sessions - 1) // 2
    assert fit.reliability["parameter"].tolist() == ["alpha"] * pairs + ["beta"] * pairs
    drawn = fit.idata["posterior"]["correlation(beta[block=1], beta[block=2])"].to_numpy().ravel()
    assert stats.kstest(drawn, stats.beta(shape, shape, loc=-1, scale=2).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"retest": "stake"}, "learning would run on"),
        ({"retest": "arm"}, "under the same id"),
        ({"retest": "context"}, "two or more sessions"),
        ({"retest": "visit"}, "no column 'visit'"),
        ({"retest": "block", "correlated": True}, "cannot be combined"),
        ({"retest": "block", "method": "mle"}, "hierarchical fit"),
    ],
)
def test_what_is_no_retest_is_refused(settings, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.fit(study(), "rw", **settings)
