"""Which fits estimate correlations, and how these are shown, stored, compared and simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from messages import names, one_names
from prior_fits import prior_fit, study

import qqw_bayes as qb
from qqw_bayes.comparison.comparable import unshared_group_terms
from qqw_bayes.inference.fitting import check_request
from qqw_bayes.inference.labels import distinct_labels
from qqw_bayes.inference.summaries import correlation_caption, main_correlations
from qqw_bayes.models.posterior import posterior_program
from qqw_bayes.models.problem import Problem
from qqw_bayes.pages.designs import design_sections

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.ConvergenceWarning")
TINY = {"chains": 2, "draws": 20, "warmup": 50, "budget": 1, "seed": 1, "cores": 1}
MANY = {"by": {"alpha": "block", "beta": "block"}}


@pytest.fixture(scope="module")
def table():
    return study()


def with_correlation(fit, value):
    """The fit, as if every draw had this correlation between its first two coefficients."""
    correlation = 0.1 * fit.draws.group.correlation + 0.9 * np.eye(fit.draws.z.shape[2])
    correlation[..., 0, 1] = correlation[..., 1, 0] = value
    group = replace(fit.draws.group, correlation=correlation)
    return replace(fit, result=replace(fit.draws, group=group))


@pytest.mark.parametrize(
    ("name", "settings", "n_pairs"),
    [
        ("rw", {}, 1),
        ("rw", {"correlated": True}, 1),
        ("rw", {"correlated": False}, 0),
        ("rw", {"preset": "published"}, 1),
        ("rw", {"fixed": {"beta": 3}}, 0),
        ("rw", MANY, 15),
        ("rw", {"retest": "block"}, 6),
        ("rw", {"retest": "block", "correlated": False}, 6),
        ("wsls", {}, 0),
        ("wsls", {"correlated": True}, 0),
        ("random", {"formulas": {"p_first": "~ arm"}}, 0),
        ("random", {"formulas": {"p_first": "~ stake"}}, 1),
    ],
)
def test_any_two_coefficients_are_correlated_unless_told_otherwise(table, name, settings, n_pairs):
    problem = Problem(qb.read_trials(table, quiet=True), qb.Model(name, "bandit", **settings))
    assert problem.design.pairs.shape[1] == n_pairs
    assert check_request(problem, "mcmc", None) == "hierarchical"
    assert ("lkj" in posterior_program(problem, "hierarchical")[0]) == bool(n_pairs)


def test_two_subjects_are_enough(table):
    trials = qb.read_trials(table, quiet=True).select([1, 2])
    check = qb.prior_predictive(trials, "rw", draws=10, seed=1)
    assert "correlation(alpha, beta)" in check.idata["prior"]


@pytest.mark.parametrize("how", [{"method": "mle"}, {"method": "map"}, {"pooling": "none"}])
def test_a_fit_without_a_group_is_unaffected(table, how):
    table = table[table["subject"].isin(["1", "2"])]
    fits = [qb.fit(table, "rw", correlated=given, **how, **TINY) for given in (None, False)]
    assert fits[0].correlations is None and repr(fits[0]) == repr(fits[1])
    assert fits[0].subjects.equals(fits[1].subjects)


@pytest.mark.parametrize("settings", [{}, {"formulas": {"p_first": "~ site"}}])
def test_one_coefficient_has_nothing_to_correlate_with(table, settings):
    fit = qb.fit(table, "random", **settings, **TINY)
    assert fit.correlations is None and "orrelation" not in repr(fit)
    assert "LKJ" not in qb.methods_text(fit)


@pytest.mark.parametrize("correlated", [None, False])
def test_a_saved_fit_keeps_its_group(table, tmp_path, correlated):
    fit = prior_fit(table, correlated=correlated)
    fit.save(tmp_path / "fit.nc")
    loaded, expected = qb.load(tmp_path), correlated is None
    assert repr(loaded) == repr(fit)
    assert (loaded.correlations is not None) == expected
    assert ("correlation" in loaded.idata["log_prior"]) == expected
    assert ("LKJ(2)" in qb.methods_text(loaded)) == expected


def test_new_subjects_from_a_fit_have_its_correlation(table):
    fit = with_correlation(prior_fit(table), 0.7)
    new = qb.simulate(fit.model, population=fit, subjects=2000, trials=2, seed=1)
    linked = fit.problem.design.coefficients.unconstrain(qb.true_parameters(new).to_numpy().T)
    # The standard error is (1 - 0.7²) / √2000 = 0.011.
    assert np.corrcoef(linked)[0, 1] == pytest.approx(0.7, abs=0.04)


def test_of_many_correlations_only_the_clear_are_shown(table):
    fit = prior_fit(table, **MANY)
    assert one_names(repr(fit).splitlines(), "15 correlations", "none")
    assert "other" not in repr(fit).split()
    fit = with_correlation(fit, -0.625)
    assert repr(fit).count("-0.625") == 3
    assert one_names(repr(fit).splitlines(), "15 correlations", 1, "90%")
    main, whole = design_sections(fit)["Correlations"]
    assert (len(main.content), main.folded) == (1, False)
    assert (len(whole.content), whole.folded) == (15, True)


def test_of_many_clear_correlations_the_strongest_are_shown():
    median = np.array([0.05, 0.3, -0.9, 0.4, 0.5, -0.6, 0.7, 0.8])
    table = pd.DataFrame({"median": median, "lower": median - 0.1, "upper": median + 0.1})
    assert main_correlations(table)["median"].tolist() == [-0.9, 0.8, 0.7, -0.6, 0.5, 0.4]
    assert names(correlation_caption(table), 8, 7, "90%", 6)
    assert main_correlations(table[:6]).equals(table[:6])


def test_only_an_uncorrelated_group_differs_in_correlations(table):
    usual, explicit, apart = (prior_fit(table, correlated=x) for x in (None, True, False))
    single, optimum = prior_fit(table, fixed={"beta": 3}), qb.fit(table, "rw", "mle", seed=1)
    assert unshared_group_terms([usual, explicit, single, optimum]) == []
    assert distinct_labels([usual, explicit]) == ["rw #1", "rw #2"]
    assert distinct_labels([usual, optimum]) == ["rw (hierarchical)", "rw (mle)"]
    assert qb.compare(usual, optimum)["bic"].notna().all()

    assert distinct_labels([usual, apart]) == ["rw", "rw (uncorrelated)"]
    with pytest.raises(qb.QqwError, match=r"correlations.*BIC"):
        qb.compare(usual, apart, optimum)
