"""The two real studies, against values recomputed by an independent implementation."""

import math
from dataclasses import replace

import numpy as np
import pytest

import qqw_bayes as qb
from qqw_bayes.discovery import resampling, stable_point_test
from qqw_bayes.discovery.changes import binned_changes
from qqw_bayes.discovery.instruments import Instrumented
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.discovery.sparse import gram_paths, with_change

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("study", [1, 2])]


def named(weights):
    return {str(term): weight for term, weight in weights.items()}


def r2(regression):
    change = regression.rows.change
    return 1 - regression.path.errors[regression.path.size - 1] / (change.var() * len(change))


def chosen(terms, rows, ridge=0.2):
    table = with_change(terms, rows)
    (path,) = gram_paths((table.T @ table)[None], ridge)
    return named(path.equation(terms, path.size))


@pytest.fixture(scope="module")
def historical(studies):
    return {n: Regression(trials, "historical") for n, trials in studies.items()}


def test_the_published_equation_and_its_mirror_image(historical, study):
    a, b, error, fit, slipped, mirror_a, mirror_b = {
        1: (0.11276, 0.24796, 2984.9389, 0.20288, 0.20381, 0.11322, 0.27639),
        2: (0.11168, 0.18793, 823.4294, 0.19464, 0.19569, 0.11292, 0.19863),
    }[study]
    found = historical[study]
    assert named(found.weights) == pytest.approx({"r": a, "Q^2": -b}, abs=1e-5)
    assert found.path.errors[1] == pytest.approx(error, abs=1e-3)
    assert (r2(found), found.published_r2) == pytest.approx((fit, slipped), abs=1e-5)
    mirrored = chosen(found.terms, found.rows.mirrored())
    assert mirrored == pytest.approx({"r": mirror_a, "Q^2": -mirror_b}, abs=1e-5)


def test_the_other_rows_libraries_and_ridges(studies, historical, study):
    trials = studies[study]
    clean, rw = Regression(trials), Regression(trials, "historical", "rw")
    expected = {1: (0.11799, -0.25898, 0.21740), 2: (0.11871, -0.19779, 0.21308)}[study]
    assert (*clean.weights.values(), r2(clean)) == pytest.approx(expected, abs=1e-5)
    expected = {1: (0.16570, 0.15094, 0.15136), 2: (0.16751, 0.18069, 0.18120)}[study]
    assert (*rw.weights.values(), r2(rw), rw.published_r2) == pytest.approx(expected, abs=1e-5)

    text = Regression(trials, "historical", "text")
    assert len(clean.terms) == 20 and len(text.terms) == 26
    expected = {1: {"Q^2", "r*(t - 1)", "1/(t + 99)"}, 2: {"r", "Q^2"}}[study]
    assert set(named(text.weights)) == expected
    assert set(chosen(text.terms, clean.rows)) == {"Q^2", "r/(t + 99)"}
    for rows in (clean.rows, historical[study].rows):
        for ridge in (0.1, 0.3, 0.5):
            assert set(chosen(clean.terms, rows, ridge)) == {"r", "Q^2"}
        for ridge in (0.05, 0.01, 1e-6):
            assert "Q^2" not in chosen(clean.terms, rows, ridge)


def test_bootstrap_and_sample_size(historical, study):
    found, rng = historical[study], np.random.default_rng(1)
    grams = resampling.subject_grams(found.table, found.rows.subject)
    weights = resampling.bootstrap(grams, 0.2, 300, rng)
    assert resampling.has_same_terms(weights, found.path.chosen).mean() >= 0.95
    limits = np.quantile(np.abs(weights[:, found.path.chosen != 0]), [0.025, 0.975], axis=0)
    expected = {1: [0.104, 0.123, 0.231, 0.266], 2: [0.099, 0.129, 0.162, 0.218]}[study]
    assert limits.T.ravel() == pytest.approx(expected, abs=0.01)
    if study == 1:
        shares = resampling.by_sample_size(grams, 0.2, found.path.chosen, 200, rng)["same_equation"]
        assert shares[[10, 25, 50, 100]].tolist() == pytest.approx(
            [0.54, 0.75, 0.87, 0.99], abs=0.1
        )
        assert shares[200] >= 0.97


def test_linear_learners_with_noisy_reports_give_the_same_equation(studies, historical, study):
    values = {"alpha": 0.2, "q0": 0.5, "sigma": 0.2}
    found, rng = historical[study], np.random.default_rng(1)
    belief = qb.simulate("rw+iid", environment=studies[study], parameters=values, seed=1)["belief"]
    blank = 0 * found.rows.reports
    runs = (rng.normal(belief, 0.2).clip(0, 1).round(2) + blank for _ in range(100))
    equations = [chosen(found.terms, replace(found.rows, reports=reports)) for reports in runs]
    alike = [list(x.values()) for x in equations if list(x) == ["r", "Q^2"]]
    assert len(alike) >= 95
    expected = {1: (0.154, -0.283), 2: (0.138, -0.218)}[study]
    assert np.mean(alike, axis=0) == pytest.approx(expected, abs=0.01)


def test_instrumental_variables(studies, study):
    rows = regression_rows(studies[study])
    square = Instrumented(studies[study], rows).estimate(rows).loc["Q^2"]
    assert square.tolist() == pytest.approx(
        {1: (0.0917, 0.1371), 2: (0.0538, 0.1096)}[study], abs=1e-4
    )


def test_stable_point_and_binned_medians(studies, study):
    test = stable_point_test(studies[study], math.sqrt({1: 0.11 / 0.24, 2: 0.10 / 0.17}[study]))
    expected = {1: (-0.1668, 0.3202, -0.2909, 0.3408), 2: (-0.0854, 0.2228, -0.3281, 0.3375)}
    assert test["estimate"].tolist() == pytest.approx(expected[study], abs=1e-4)
    percent = {
        1: [0, 0, 0, -1, 0, -4, -10, -14, -17, -7, 26, 9, 13, 10, 4, 1, 2, 0, -1, 0],
        2: [0, -1, -1, -1, -1, -5, -7, -9, -9, -8, 9, 11, 19, 10, 6, 2, 2, 1, 0, 0],
    }[study]
    medians = binned_changes(regression_rows(studies[study], "initial"))["median"]
    assert (100 * medians).tolist() == pytest.approx(percent, abs=0.5)
