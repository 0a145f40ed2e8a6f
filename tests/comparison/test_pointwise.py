import warnings

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

from qqw_bayes.comparison.pointwise import pareto_k_limit, predictive_terms


def score(log_lik):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return predictive_terms(log_lik, np.ones(log_lik.shape[1]))


def test_loo_and_waic_match_the_closed_forms_of_a_normal_mean():
    rng = np.random.default_rng(1)
    y = np.append(rng.normal(size=19), 3.0)
    means = stats.norm.ppf((np.arange(4000) + 0.5) / 4000, y.mean(), 20**-0.5)
    terms = score(stats.norm.logpdf(y, means[:, None]))
    others = (y.sum() - y) / 19
    assert terms.elpd_loo == pytest.approx(stats.norm.logpdf(y, others, (20 / 19) ** 0.5), abs=5e-3)
    penalty = (y - y.mean()) ** 2 / 20 + 0.5 / 20**2
    fitted = stats.norm.logpdf(y, y.mean(), (21 / 20) ** 0.5)
    assert terms.elpd_waic == pytest.approx(fitted - penalty, abs=1e-3)
    assert np.isfinite(terms.pareto_k[-1]) and np.isnan(terms.pareto_k).sum() > 10


def test_skipping_flat_weights_changes_next_to_nothing():
    log_lik = -np.random.default_rng(2).normal(size=(4000, 60)) * np.geomspace(0.01, 3, 60)
    elpd, k, _ = array_stats.loo(log_lik.T[:, None])
    terms = score(log_lik)
    smoothed = np.isfinite(terms.pareto_k)
    assert 10 < smoothed.sum() < 50
    assert terms.elpd_loo[smoothed] == pytest.approx(elpd[smoothed], abs=1e-10)
    assert terms.pareto_k[smoothed] == pytest.approx(k[smoothed], abs=1e-10)
    assert terms.elpd_loo == pytest.approx(elpd, abs=1e-3)
    assert (k[~smoothed] < 0.5).all() and (k > 0.7).any()


@pytest.mark.parametrize(("count", "efficiency"), [(30, 1.0), (4000, 0.02), (8000, 0.3)])
def test_the_tail_has_the_length_that_arviz_gives_it(count, efficiency):
    log_lik = -3 * np.random.default_rng(5).normal(size=(count, 1))
    elpd, k, _ = array_stats.loo(log_lik.T, r_eff=efficiency)
    terms = predictive_terms(log_lik, np.array([efficiency]))
    assert [terms.elpd_loo[0], terms.pareto_k[0]] == pytest.approx(np.array([elpd, k]), abs=1e-10)


def test_waic_is_as_in_double_precision_at_any_level_and_spread():
    spread = np.geomspace(1e-6, 1e30, 80)
    log_lik = -1e4 - np.random.default_rng(6).exponential(size=(4000, 80)) * spread
    terms = score(log_lik)
    fitted = special.logsumexp(log_lik, axis=0) - np.log(4000)
    assert terms.p_waic == pytest.approx(log_lik.var(axis=0, ddof=1), rel=1e-6)
    assert terms.elpd_waic == pytest.approx(fitted - terms.p_waic, rel=1e-9)


@pytest.mark.parametrize("shape", [0.4, 0.9])
def test_pareto_k_describes_the_reciprocal_of_the_likelihood(shape):
    """If u is uniform, u^-k is Pareto with shape k. The likelihood u^k itself has no tail."""
    likelihood = ((np.arange(4000) + 0.5) / 4000) ** shape
    assert score(np.log(likelihood)[:, None]).pareto_k[0] == pytest.approx(shape, abs=0.04)


def test_constant_and_nearly_constant_terms_are_exact_and_raise_no_alarm():
    rng = np.random.default_rng(3)
    rounding = np.log(0.5) + 1e-16 * rng.integers(3, size=4000)
    nearly_sure = -np.log1p(np.exp(-np.abs(rng.normal(20, 5, 4000))))
    assert array_stats.loo(nearly_sure[None])[1] > 1
    terms = score(np.column_stack([np.full(4000, np.log(0.5)), rounding, nearly_sure]))
    assert terms.elpd_loo == pytest.approx([np.log(0.5), np.log(0.5), 0], abs=1e-4)
    assert terms.p_waic[:2] == pytest.approx(0, abs=1e-20)
    assert np.isnan(terms.pareto_k).all()


@pytest.mark.parametrize("tied", [slice(0, 200), slice(100, 260)])
def test_ties_in_the_tail_give_the_plain_estimate_and_a_pareto_k(tied):
    log_lik = np.sort(np.random.default_rng(4).normal(size=4000))
    log_lik[tied] = log_lik[tied][0]
    terms = score(log_lik[:, None])
    assert terms.elpd_loo[0] == pytest.approx(-np.log(np.exp(-log_lik).mean()))
    assert np.isfinite(terms.pareto_k[0])


def test_a_chain_that_hardly_moved_is_flagged():
    log_lik = np.repeat([-9.0, -1.0, -0.5], [200, 1800, 2000])
    assert score(log_lik[:, None]).pareto_k[0] > pareto_k_limit(4000)


def test_few_draws_lower_the_limit():
    assert pareto_k_limit(100) == pytest.approx(0.5)
    assert pareto_k_limit(4000) == 0.7


@pytest.mark.filterwarnings("error")
def test_only_an_impossible_trial_has_no_score():
    log_lik = np.random.default_rng(1).normal(-1, 0.1, (4000, 60))
    log_lik[7, 30], log_lik[:, 31], log_lik[7, 32] = -np.inf, -np.inf, -1e300
    scores = predictive_terms(log_lik, np.ones(60)).elpd_loo
    assert np.flatnonzero(np.isnan(scores)).tolist() == [30, 31]
