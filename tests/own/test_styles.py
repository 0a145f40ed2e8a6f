"""Every way of writing one learner must score, trace and simulate as a plain Python loop does."""

import numpy as np
import pytest
from own_programs import EARLY_RETURN, HIDDEN, STYLES, THROUGH_STANLI, chances, study, terms

import qqw_bayes as qb

POINT = {"alpha": 0.3, "beta": 2.5}
EVERY = STYLES | {"through stanli": THROUGH_STANLI}


def model_of(saved, style):
    data = {"k": 2, "z": 0.25} if style == "our names" else None
    return qb.Model(saved(EVERY[style]), data=data)


@pytest.mark.parametrize("style", EVERY)
@pytest.mark.usefixtures("unoptimised")
def test_a_style_scores_and_simulates_as_the_oracle_does(saved, style):
    table, model = study().assign(block=lambda x: (x["trial"] - 1) // 20), model_of(saved, style)
    expected = terms(table, **POINT).groupby(table["subject"]).sum()
    np.testing.assert_allclose(qb.log_likelihood(table, model, POINT), expected, atol=1e-10)
    assert [str(p.prior) for p in model.parameters.values()] == ["beta(2, 2)", "gamma(4, 1)"]

    count = 20 if style == "through stanli" else 150
    drawn = qb.simulate(model, subjects=count, trials=40, parameters=POINT, seed=1)
    paid = np.where(drawn["choice"] == 1, drawn["reward_1"], drawn["reward_2"])
    assert (drawn["reward"] == paid).all()
    np.testing.assert_allclose(np.log(drawn["choice_probability"]), terms(drawn, **POINT))
    second = chances(drawn, **POINT)
    surprise = (drawn["choice"] == 2) - second
    for weight in (1, second - 0.5):
        error = np.sqrt((weight**2 * second * (1 - second)).sum())
        assert abs((weight * surprise).sum()) < 3.5 * error


def test_only_a_construct_that_the_kernel_lacks_runs_through_stanli(saved, capsys):
    slow, quick = (
        qb.fit(study(), saved(x), "mle", seed=1) for x in (THROUGH_STANLI, EVERY["tilde"])
    )
    (note,) = (x for x in slow.notes if "stanli" in x)
    assert "line 8" in note
    assert "inverse" in note
    assert not any("stanli" in x for x in quick.notes)
    np.testing.assert_allclose(slow.subjects["log_lik"], quick.subjects["log_lik"], atol=1e-5)


def test_the_sampler_gives_the_same_posterior_through_stanli(saved):
    table = study(1)
    slow, quick = (qb.fit(table, saved(x), seed=1) for x in (THROUGH_STANLI, EVERY["tilde"]))
    np.testing.assert_allclose(slow.draws.z.mean((0, 1)), quick.draws.z.mean((0, 1)), atol=0.06)


def test_hidden_terms_leave_bic_and_subject_loo(saved):
    table = study(6)
    fits = [
        qb.fit(table, saved(x, f"{k}.stan"), seed=1) for k, x in enumerate((HIDDEN, EVERY["tilde"]))
    ]
    result = qb.compare(fits)
    assert result.scores.criteria == ["elpd_loo_subject", "bic", "aic"]
    assert np.ptp(result["bic"]) < 1e-3
    assert np.ptp(result["elpd_loo_subject"]) < 0.7
    assert any("0.stan" in note and "trial LOO" in note for note in result.notes)
    for call in (qb.predictive, qb.regressors, qb.Fit.add_log_likelihood):
        with pytest.raises(qb.QqwError, match=r"0\.stan, line 10"):
            call(fits[0])


def test_a_function_that_scores_and_returns_early_is_fitted_but_not_drawn_from(saved):
    fit = qb.fit(study(1), saved(EARLY_RETURN), "mle", seed=1).subjects.iloc[0]
    assert fit["log_lik"] == pytest.approx(terms(study(1), fit["alpha"], fit["beta"]).sum())
    with pytest.raises(qb.QqwError, match=r"line 10.*Return them"):
        qb.simulate(saved(EARLY_RETURN))


def test_a_rewrite_that_would_change_the_likelihood_is_not_used(saved):
    """Each trial is scored with the final values, so the two loops cannot be joined."""
    code = EVERY["second loop"].replace("lead[n]", "lead[N]")
    table = study(1)
    last = chances(table, **POINT)[-1]
    expected = np.log(np.where(table["choice"] == 2, last, 1 - last)).sum()
    assert qb.log_likelihood(table, saved(code), POINT).item() == pytest.approx(expected)
    with pytest.raises(qb.QqwError, match=r"line .* cannot be simulated"):
        qb.simulate(saved(code), environment=table, seed=1)


@pytest.mark.slow
def test_cmdstan_gives_the_same_posterior(saved, cmdstan):
    path = saved(STYLES["vectorised"].replace("gamma(4, 1)", "cauchy(0, 3)"))
    ours, stans = (
        qb.fit(study(1), path, engine=x, seed=1).draws.z for x in ("embedded", "cmdstan")
    )
    gaps = (ours.mean((0, 1)) - stans.mean((0, 1))) / stans.std((0, 1))
    assert np.abs(gaps).max() < 0.12
