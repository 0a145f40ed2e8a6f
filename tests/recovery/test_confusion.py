"""Model recovery, and how failures count."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import qqw_bayes as qb
from qqw_bayes.recovery import pieces
from qqw_bayes.recovery.confusion import confusion, inversion

QUICK = {"cores": 1, "seed": 1}


def shares(column, by_subject, criterion, level, n_subjects=2):
    """The row of one simulated model, from scores shaped (subject, fitted model)."""
    labels = list("ABC")[: np.shape(by_subject)[1]]
    fits = pd.DataFrame(by_subject, columns=labels).melt(var_name="fitted", value_name=column)
    fits = fits.assign(model="A", n_subjects=n_subjects, n_trials=9)
    return confusion(fits, labels, criterion, level).iloc[0].to_dict()


def test_ties_share_the_credit_and_a_failure_keeps_its_place():
    bic = [[1, 9], [5, 4], [3, 3], [np.nan, 1]]
    assert shares("bic", bic, "bic", "subject") == {"A": 0.375, "B": 0.375, "failed": 0.25}
    assert shares("bic", bic, "bic", "study") == {"A": 0.5, "B": 0, "failed": 0.5}
    assert shares("elpd_loo", bic[:2], "loo", "study") == {"A": 0, "B": 1}


def test_selection_counts_subjects_where_a_sum_follows_one_outlier():
    evidence = [[0, -5]] * 5 + [[-100, 0]]
    assert shares("log_evidence", evidence, "selection", "study", 6) == {"A": 1, "B": 0}
    assert shares("log_evidence", evidence, "evidence", "study", 6) == {"A": 0, "B": 1}


@given(arrays(float, (6, 3), elements=st.sampled_from([0, 1, 2, np.nan])), st.booleans())
def test_the_shares_of_a_row_sum_to_one(scores, selecting):
    how = ("selection", "study") if selecting else ("evidence", "subject")
    assert sum(shares("log_evidence", scores, *how).values()) == pytest.approx(1)


def test_inversion_is_bayes_rule():
    table = pd.DataFrame([[0.9, 0.1, 0], [0.3, 0.7, 0]])
    np.testing.assert_allclose(inversion(table), [[0.75, 0.125, np.nan], [0.25, 0.875, np.nan]])


def test_the_matrix_follows_from_the_scores(two_models):
    bic = two_models.fits.pivot(index=["model", "subject"], columns="fitted", values="bic")
    best = bic.idxmin(axis=1).groupby("model").value_counts(normalize=True).unstack(fill_value=0)
    np.testing.assert_allclose(two_models.confusion, best)
    assert 0.2 < 1 - two_models.confusion.loc["rw", "rw"] < 0.6
    assert "rw is recognised in only" in two_models.conclusion[0]
    with pytest.raises(qb.QqwError, match="did not compute waic"):
        two_models.confusion_by("waic")


@pytest.mark.parametrize(
    ("how", "others"),
    [
        ({"method": "map", "criterion": "selection"}, ["bic", "evidence"]),
        ({"pooling": "none"}, ["bic", "loo", "waic"]),
        ({"pooling": "hierarchical"}, ["bic", "loo", "waic", "evidence", "selection"]),
    ],
)
def test_every_criterion_tells_plainly_different_models_apart(how, others):
    truth = {"p_first": (0.85, 0.95), "epsilon": (0.05, 0.2)}
    size = {"subjects": 5, "trials": 60, "replications": 1, "draws": 100, "warmup": 50, "budget": 1}
    result = qb.recover(["random", "wsls"], "bandit", parameters=truth, **size, **how, **QUICK)
    assert ("log_evidence_under_priors" in result.fits) == result.study.hierarchical
    for table in (result.confusion, result.inversion, *map(result.confusion_by, others)):
        np.testing.assert_array_equal(table, np.eye(2))


def test_subjects_whose_rule_diverges_fail_alone_and_stay_in_the_denominator():
    rule = qb.Rule.from_equation("k*(r - Q)", name="jumpy")
    truth = pd.DataFrame({"k": [0.3] * 7 + [9.0] * 3, "beta": 5})
    result = qb.recover([rule, "random"], "bandit", parameters=[truth, None], subjects=10, **QUICK)
    assert result.confusion["failed"].tolist() == [0.3, 0]
    assert result.confusion.sum(axis=1).tolist() == pytest.approx([1, 1])
    assert set(result.failures["subject"]) == {"8", "9", "10"}
    found = result.parameters.iloc[0]
    assert (found["n"], found["n_failed"]) == (10, 3) and found["coverage"] <= 0.7
    assert "6 of 40 fits FAILED" in repr(result)


def test_a_fit_that_raises_is_traced_to_its_subject(monkeypatch):
    def fit(trials, model, **how):
        if model.name == "wsls" and "4" in trials.subjects:
            raise np.linalg.LinAlgError("singular")
        return qb.fit(trials, model, **how)

    monkeypatch.setattr(pieces, "fit", fit)
    result = qb.recover(["random", "wsls"], "bandit", subjects=8, trials=30, **QUICK)
    failures = result.failures[["model", "subject", "fitted", "reason"]].to_numpy().tolist()
    assert failures == [[model, "5", "wsls", "singular"] for model in ("random", "wsls")]
    assert result.confusion["failed"].tolist() == [1 / 8, 1 / 8]
    assert result.parameters["n_failed"].tolist() == [0, 1]


@pytest.mark.parametrize("how", [{}, {"method": "mcmc", "replications": 2}])
def test_a_study_in_which_all_fails_says_so(how, tmp_path):
    models, truth = (
        {"A": "k*(r - Q)", "B": qb.Model("k*(r - Q)", "bandit", fixed={"beta": 5})},
        {"k": 9},
    )
    result = qb.recover(models, "bandit", parameters=truth, subjects=3, **how, **QUICK)
    assert result.n_failed == result.n_fits
    assert (result.confusion["failed"] == 1).all() and (result.parameters["coverage"] == 0).all()
    assert "diverged" in qb.report(result, tmp_path).read_text()
