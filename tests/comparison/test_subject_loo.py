"""Leaving one subject out of a hierarchical fit."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from refits import left_out_by_refit
from scipy import special, stats

import qqw_bayes as qb
from qqw_bayes.comparison import evidence, importance, moment_matching, populations
from qqw_bayes.comparison.evidence import log_evidence
from qqw_bayes.comparison.importance import integrate
from qqw_bayes.inference.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.errors.ConvergenceWarning")
QUICK = {"seed": 1, "cores": 1, "budget": 1}
TRIALS = 60
COUNTS = {
    "varied": [12, 20, 25, 31, 36, 40, 47, 50],
    "alike": [29, 30, 31, 30, 28, 32, 30, 30],
    "outlier": [22, 26, 30, 33, 29, 36, 24, 31, 35, 27, 30, 60],
}


def leaning(counts):
    """Subjects who chose option 1 this often."""
    choice = np.where(np.arange(TRIALS) < np.array(counts)[:, None], 1, 2).ravel()
    subject = np.repeat([f"s{k}" for k in range(len(counts))], TRIALS)
    return pd.DataFrame(
        {"subject": subject, "choice": choice, "outcome": np.resize([0, 1, 1], len(choice))}
    )


def fitted(counts, **how):
    priors = {"p_first": "link_normal(0, 1.5)", "p_first_spread": "normal(0, 1)"}
    return qb.fit(leaning(counts), "random", priors=priors, **QUICK | how)


@cache
def exact(study):
    """Each subject's density given the others, by quadrature over mean, SD and subject."""
    # Each value of mean + sd * noise is a whole number of thousandths, so a table holds them all.
    mean, sd, noise = np.arange(-4000, 4001, 40), np.arange(1, 400, 2), np.arange(-80, 81)
    z, k = np.arange(-36_000, 36_001)[:, None] / 1000, np.array(COUNTS[study])
    likelihood = np.exp(k * special.log_expit(z) + (TRIALS - k) * special.log_expit(-z))
    weight = stats.norm.pdf(noise / 10) / 10
    own = [weight @ likelihood.take(36_000 + mean[:, None] + x * noise, axis=0) for x in sd]
    own, mean, sd = np.log(own).transpose(2, 0, 1), mean / 1000, sd[:, None] / 100
    joint = stats.norm.logpdf(mean, 0, 1.5) + stats.norm.logpdf(sd) + own.sum(axis=0)
    return special.logsumexp(joint) - special.logsumexp(joint - own, axis=(1, 2))


def assert_within_error(found, expected, expected_error=0.0):
    error = np.hypot(found["mcse"], expected_error)
    assert (np.abs(found["log_evidence"] - expected) < 4 * error).all()
    assert found["reliable"].all() and error.max() < 0.2


@pytest.mark.parametrize("study", COUNTS)
def test_it_matches_quadrature(study):
    assert_within_error(log_evidence(fitted(COUNTS[study])), exact(study))


def test_proposals_that_must_grow_still_match_quadrature(monkeypatch):
    """No sample meets this target, so every subject's proposal gains components."""
    monkeypatch.setattr(importance, "_TARGET_ERROR", 0)
    fit = fitted(COUNTS["varied"])
    found = integrate(fit, evidence._group_draws(fit), np.arange(8), 12, Workers())
    for (estimate, points), expected in zip(found, exact("varied"), strict=True):
        assert len(points.log_ratio) == 7680 and estimate.error < 0.2
        assert estimate.log_evidence == pytest.approx(expected, abs=4 * estimate.error)


def test_a_nuts_fit_matches_quadrature():
    found = log_evidence(fitted(COUNTS["varied"], sampler="nuts", chains=2, draws=500))
    assert_within_error(found, exact("varied"))


def test_an_outlier_that_is_not_repaired_is_named(monkeypatch):
    monkeypatch.setattr(evidence, "_repaired", lambda estimates, *_: estimates)
    fit = fitted(COUNTS["outlier"])
    result = qb.compare(
        {"pooled": fit, "alone": qb.fit(fit.trials, "random", pooling="none", **QUICK)}
    )
    assert result.subjects["subject_pareto_k"]["pooled"]["s11"] > 0.7
    assert result["n_unreliable_subjects"].to_dict() == {"pooled": 1, "alone": 0}
    assert any("under pooled for subject(s) s11. Without s11" in said for said in result.cautions)
    assert "Without pooling (alone)" in " ".join(result.notes)


@pytest.fixture(scope="module")
def study():
    ages = {"age": np.linspace(10, 40, 10)}
    table = qb.simulate("rw", "bandit", subjects=10, trials=40, covariates=ages, seed=1)
    return table.assign(half=np.where(table["trial"] % 2, "odd", "even"))


DESIGNS = {
    "correlated": {"correlated": True, "formulas": {"beta": "~ age"}},
    "by": {"by": {"beta": "half"}},
    "within": {"formulas": {"beta": "~ half"}},
}


@pytest.mark.parametrize("design", DESIGNS)
def test_it_matches_a_refit_without_the_subject(study, design):
    found = log_evidence(qb.fit(study, "rw", **DESIGNS[design], **QUICK)).loc[["10"]]
    assert_within_error(found, *left_out_by_refit(study, "10", "rw", **DESIGNS[design], **QUICK))


@pytest.mark.parametrize("design", [{"correlated": True}, {"retest": "block"}], ids=str)
@pytest.mark.slow
def test_moving_the_draws_does_not_move_the_estimate(study, design):
    """Any move gives the same answer only if the group's density, with its Jacobian, is right."""
    fit = qb.fit(study.assign(block=1 + (study["trial"] > 20)), "rw", **design, **QUICK)
    group = evidence._group_draws(fit)
    estimates, points = zip(*integrate(fit, group, np.arange(10), 3, Workers()), strict=True)
    posterior = moment_matching._Posterior(group, group.state, points, Workers())
    mean, sd = posterior.x.mean(axis=0), posterior.x.std(axis=0)
    wider, bend = sd.copy(), np.zeros(len(sd))
    wider[-1], bend[-1] = 1.8 * sd[-1], 0.2
    log_weight = posterior.log_weights(0, moment_matching._Move(mean, sd, mean, wider, bend))[:, 0]
    moved = np.log(len(log_weight)) - special.logsumexp(log_weight)
    assert moved == pytest.approx(estimates[0].log_evidence, abs=0.1)


@pytest.mark.parametrize("counts", ["varied", "alike"])
def test_bands_of_points_give_what_all_points_give(counts, monkeypatch):
    """The reference weighs the very same points under every draw."""
    fit = fitted(COUNTS[counts])
    group = evidence._group_draws(fit)

    def estimates():
        found = integrate(fit, group, np.arange(8), 0, Workers())
        return np.array([estimate[:2] for estimate, _ in found])

    banded = estimates()
    monkeypatch.setattr(populations, "_MOST_BANDS", 1)
    whole = estimates()
    assert (banded != whole).any() and banded == pytest.approx(whole, abs=0.005)


def test_it_is_the_same_when_loaded_and_on_any_number_of_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "_SUBJECTS_PER_TASK", 5)
    fit = fitted(COUNTS["outlier"], draws=200)
    fit.save(tmp_path / "fit.nc")
    for other in (
        log_evidence(replace(fit), Workers(2)),
        log_evidence(qb.load(tmp_path / "fit.nc")),
    ):
        pd.testing.assert_frame_equal(other, log_evidence(fit), rtol=1e-9)


def test_a_comparison_leads_with_it_and_names_every_unit(study):
    fits = {model: qb.fit(study, model, draws=200, **QUICK) for model in ("random", "rw")}
    result = qb.compare(fits)
    assert result.criterion == "elpd_loo_subject" == result.columns[1]
    total = log_evidence(fits["rw"])["log_evidence"].sum()
    assert result.loc["rw", "elpd_loo_subject"] == pytest.approx(total)
    assert result.conclusion.partition("By ")[2].startswith("subject LOO")
    assert set(result["elpd_loo_unit"]) == set(result["elpd_waic_unit"]) == {"trial"}
    assert {"subject LOO", "trial LOO", "trial WAIC"} < set(result.overview())
    assert qb.plot.comparison(result).axes[0].get_xlabel().startswith("Subject LOO")
