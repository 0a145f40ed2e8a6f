"""Rows, terms and regressions, against hand-worked tables and textbook formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qqw_bayes as qb
from qqw_bayes.discovery import recover_equation, resampling
from qqw_bayes.discovery.instruments import Instrumented
from qqw_bayes.discovery.library import as_rule, equation_text, everywhere, is_curved
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.discovery.sparse import SparsityPath, gram_paths, sindy_path
from qqw_bayes.models.expression import parse

GRID = everywhere({"r": np.array([0.0, 1.0]), "t": np.array([1.0, 101.0])})


@pytest.fixture(scope="module")
def trials():
    values = {"a": 0.11, "b": 0.24, "sigma": 0.1, "autocorrelation": 0.5}
    table = qb.simulate("qqw", subjects=100, parameters=values, environment="study2", seed=1)
    return qb.read_trials(table, quiet=True)


def test_rows_respect_blanks_and_blocks():
    table = pd.DataFrame(
        {
            "subject": "A",
            "block": [1, 1, 1, 1, 2, 2],
            "outcome": [1, 0, 1, 0, 0, 1],
            "report": [0.6, None, 0.8, 0.7, 0.2, 0.4],
        }
    )
    clean = [[0.8, 0, 4, -0.1], [0.2, 1, 2, 0.2]]
    starts = [[0.5, 1, 1, 0.1], [0.5, 0, 1, -0.3]]
    strays = [[0.6, 1, 3, 0.2], [0.7, -1, 0, -0.1], [0.4, -1, 0, 0.2]]
    expected = {"clean": clean, "initial": clean + starts, "historical": clean + starts + strays}
    for name, listed in expected.items():
        rows = regression_rows(qb.read_trials(table), name)
        found = np.column_stack([*rows.variables.values(), rows.change]).round(9)
        assert sorted(found.tolist()) == sorted(listed)


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([1e-6, 0.05, 0.2]))
def test_the_gram_path_is_pysindy_s(seed, n_terms, ridge):
    rng = np.random.default_rng(seed)
    table = rng.normal(1, 1, (50, n_terms + 1)) * rng.lognormal(0, 2, n_terms + 1)
    (ours,), theirs = gram_paths((table.T @ table)[None], ridge), sindy_path(table, ridge)
    assert ours.weights == pytest.approx(theirs.weights, rel=1e-7)
    assert ours.errors == pytest.approx(((theirs.weights @ table.T[:-1] - table.T[-1]) ** 2).sum(1))


@pytest.mark.parametrize("unit_columns", [True, False])
def test_pysindy_s_history_has_a_ridge_fit_of_each_size_in_the_columns_own_units(unit_columns):
    """pysindy documents neither the units of `history_` nor where it ends."""
    rng, ridge = np.random.default_rng(1), 0.2
    design = rng.normal(size=(200, 4)) * [1, 10, 0.1, 3]
    # The terms matter less and less, so they leave from the right.
    target = design @ [8, 0.4, 20, 0.3] + rng.normal(0, 0.1, 200)
    path = sindy_path(np.column_stack([design, target]), ridge, unit_columns=unit_columns)
    assert path.weights.shape == (4, 4)
    for size, weights in enumerate(path.weights, 1):
        kept = design[:, :size]
        penalty = ridge * np.diag((kept**2).sum(axis=0) if unit_columns else np.ones(size))
        expected = np.linalg.solve(kept.T @ kept + penalty, kept.T @ target)
        assert weights == pytest.approx(np.pad(expected, (0, 4 - size)), rel=1e-7)


def test_the_size_is_the_first_to_which_a_term_adds_under_five_percent():
    sizes = [SparsityPath(np.eye(4), np.array(e)).size for e in ([9, 5, 4.8, 1], [8, 4, 2, 1])]
    assert sizes == [2, 4]


def test_held_out_error_is_that_of_fits_to_the_other_subjects():
    rng = np.random.default_rng(1)
    table, subject = rng.normal(size=(30, 4)), np.repeat([0, 1, 2], 10)
    expected = 0
    for left_out in range(3):
        weights = sindy_path(table[subject != left_out], 0.2).weights
        held = table[subject == left_out]
        expected += ((weights @ held.T[:-1] - held.T[-1]) ** 2).sum(axis=1)
    found = resampling.held_out_errors(resampling.subject_grams(table, subject), 0.2, rng)
    assert found == pytest.approx(expected)


def test_duplicate_terms_are_left_out_with_a_note(trials):
    found = Regression(trials, library=["Q^2", "r"], further=["r^2", "-2*Q*Q", "r*(1 - r)"])
    assert [str(term) for term in found.terms] == ["Q^2", "r"]
    assert "r^2 repeats r" in found.notes[0] and "always 0" in found.notes[2]
    assert equation_text(found.weights) == "a*r - b*Q^2"


def test_instruments_follow_the_textbook_and_undo_report_noise(trials):
    table = trials.table.assign(Q=trials.table.groupby("subject")["report"].shift())
    for c in (0.1, 0.3, 0.6):
        means, mean = [], 0.5
        for trial, outcome in zip(table["trial"], table["outcome"], strict=True):
            mean = 0.5 if trial == 1 else mean
            means.append(mean)
            mean += c * (outcome - mean)
        table[c] = means
    table = table.dropna(subset=["Q", "report"])
    r, q, one = table["outcome"], table["Q"], np.ones(len(table))
    x, y = np.column_stack([one, r, q, q**2, q * r]), (table["report"] - q).to_numpy()
    means = table[[0.1, 0.3, 0.6]].to_numpy(float)
    z = np.column_stack([one, r, means, means**2, means * r.to_numpy()[:, None]])
    fitted = z @ np.linalg.lstsq(z, x)[0]
    bread = np.linalg.inv(fitted.T @ x)
    weights = bread @ fitted.T @ y
    scores = pd.DataFrame(fitted * (y - x @ weights)[:, None]).groupby(table["subject"].to_numpy())
    errors = np.linalg.norm(scores.sum().to_numpy() @ bread, axis=0)

    rows = regression_rows(trials)
    found = Instrumented(trials, rows).estimate(rows)
    assert found.to_numpy() == pytest.approx(np.column_stack([weights, errors]), rel=1e-6)
    assert (abs(weights - [0, 0.11, 0, -0.24, 0]) < 2 * errors).all()
    assert weights[3] < -3 * errors[3]
    assert np.linalg.lstsq(x, y)[0][0] > 3 * errors[0]  # least squares invents a constant


def test_terms_become_rules_with_their_signs_and_sizes():
    def rule(**weights):
        return as_rule({parse(term): weight for term, weight in weights.items()}, GRID)

    assert rule(**{"r": 0.1, "Q^2": -0.2}).name == "qqw"
    assert rule(**{"r - Q": 0.1}).name == "rw"
    found = rule(**{"Q^2": -0.3, "r*(t - 1)": 0.001, "1/(t + 99)": 9, "1": -5})
    assert found.equation == "-c1*Q^2 + c2*r*(t - 1) + c3/(t + 99) - c4"
    limits = [(p.lower, p.typical, p.upper) for p in found.parameters]
    assert limits == [(0, 0.3, 1), (0, 0.001, 0.01), (0, 9, 100), (0, 0.5, 1)]


def test_which_terms_are_curved():
    curved = [is_curved(parse(x), GRID) for x in ("Q^2", "r*Q^3/t", "abs(r - Q)", "Q*t^2", "1")]
    assert curved == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("rule", "values", "expected"),
    [
        ("rw", {"alpha": 0.2}, {"Q": 0.8, "r": 0.2}),
        (
            "exp(-(t - 1)/tau)*(r - Q)",
            {"tau": 10},
            {"Q": 1, "r*exp(-t/10)": 1.104, "Q*exp(-t/10)": -1.104},
        ),
        ("rw_asym", {"alpha_pos": 0.8, "alpha_neg": 0.2}, {"Q": 0.8, "r": 0.8, "Q*r": -0.6}),
    ],
)
def test_the_three_published_learners_are_recovered(rule, values, expected):
    found = recover_equation(rule, values, state_noise=[0, 0.05], seed=1)
    assert found["exact"].all()
    assert found["weights"][0] == pytest.approx(expected, abs=0.005)
    assert found["error"][0] < 0.001 < found["error"][1]


def test_report_noise_turns_a_linear_learner_quadratic():
    found = recover_equation("rw", {"alpha": 0.2}, report_noise=0.2, target="change", seed=1)
    assert "Q^2" in found["weights"][0] and not found["exact"][0]


def test_recovery_crosses_its_settings_and_checks_them():
    found = recover_equation("rw", {"alpha": [0.3, 0.5]}, trials=[5, 20], learners=5, seed=1)
    assert found[["alpha", "trials"]].values.tolist() == [[0.3, 5], [0.3, 20], [0.5, 5], [0.5, 20]]
    for rule, values, settings, message in [
        ("rw", {}, {}, "alpha"),
        ("rw", {"alpha": 0.2, "beta": 1}, {}, "'beta'"),
        ("rw", {"alpha": 0.2}, {"state_noise": -1}, "0 or more"),
        ("kalman", {}, {}, "more than an equation"),
        ("a*r*exp(t)", {"a": 1}, {}, "diverges"),
    ]:
        with pytest.raises(qb.QqwError, match=message):
            recover_equation(rule, values, **settings)
