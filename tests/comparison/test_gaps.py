import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from messages import names
from scipy import stats

from qqw_bayes.comparison.conclusions import ranking
from qqw_bayes.comparison.gaps import Gap, influence
from qqw_bayes.comparison.ranking import SIGNS, Scores

NOBODY = pd.Index([])


def gap(leads):
    return Gap(pd.Series(leads, index=[f"s{k}" for k in range(len(leads))], dtype=float))


@given(st.integers(0, 1000), st.integers(2, 30))
def test_a_gap_is_clear_when_it_is_large_and_a_paired_t_test_says_so(seed, count):
    leads = np.random.default_rng(seed).normal(0.5, 1, count)
    test = stats.ttest_1samp(leads, 0)
    assert gap(leads).total / gap(leads).se == pytest.approx(test.statistic)
    assert gap(leads).clear == (test.pvalue < 0.05 and leads.sum() >= 4)


@pytest.mark.parametrize(
    ("criterion", "total", "clear"),
    [
        ("elpd_loo_subject", 1.1, False),
        ("elpd_loo", 3.9, False),
        ("elpd_loo", 4.1, True),
        ("bic", 7.9, False),
        ("bic", 8.1, True),
    ],
)
def test_a_small_lead_is_not_clear_however_small_its_error(criterion, total, clear):
    """Four units of log density, which BIC counts twice. The standard error is 0.2."""
    leads = total / 26 + 0.2 / 26 * 5 * np.tile([1, -1], 13)
    table = pd.DataFrame({"null": SIGNS[criterion] * leads, "effect": 0.0})
    said = " ".join(ranking({}, Scores({criterion: table}, {})))
    assert f"effect by {total} (SE 0.2)" in said
    assert ("null is the best" in said) == clear == ("too small to count" not in said)


def test_a_lead_that_everyone_shares_names_nobody():
    for count in (3, 12, 200):
        assert influence(gap(np.linspace(1, 3, count)), "A", "B", NOBODY) is None


def test_one_subject_who_flips_the_ranking_is_named():
    said = influence(gap([-1] * 20 + [100]), "A", "B", pd.Index(["s20"]))
    assert names(said, "s20", "constant", "flips", "B leads", 20.0)


def test_a_few_subjects_with_a_large_share_are_named():
    said = influence(gap([1] * 98 + [40, 41]), "A", "B", NOBODY)
    assert names(said, "s99", "s98", "45%", 98.0) and not names(said, "s97")


def test_a_subject_who_hides_a_clear_lead_is_named():
    said = influence(gap([1, 2] * 20 + [-50]), "A", "B", NOBODY)
    assert names(said, "s40", 60.0, "beyond")
