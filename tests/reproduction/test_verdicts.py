"""Verdicts on made-up tables, so that each answer is reached."""

import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import qqw_bayes as qb
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import lead_of_qqw, leads_all, side_by_side


def judged(part, **tables):
    fits = pd.DataFrame({"converged": []})
    return qb.Reproduction({part: tables | {"fits": fits}}, 1)


def table_1(ours, lead, guessing=1e6):
    printed, figures = {}, {}
    for name, (_, *values) in article.TABLE_1.items():
        printed |= {(name, "original"): values[0], (name, "qqw"): values[1]}
        figures[name, "published_method"] = dict(
            zip(["original", "qqw"], ours(name, *values), strict=True)
        )
    leads = {"dataset": list(article.TABLE_1), "method": "fair_mle", "qqw_lead": lead, "margin": 5}
    chance = {"dataset": ["kool2017_exp1"], "article": 461.35, "guessing": guessing}
    return judged(
        "table1",
        figures=side_by_side(figures, printed),
        leads=pd.DataFrame(leads),
        guessing=pd.DataFrame(chance),
    )


EIGHT = "qqw has the lower BIC in 8 of the 9 choice datasets"


def test_a_table_1_that_is_as_printed_reproduces_as_far_as_it_is_rebuilt():
    result = table_1(lambda _, original, qqw: (original, qqw), lead=20)
    answers = result.overview()
    assert answers.loc[EIGHT].tolist() == ["unclear", "yes"]
    assert answers.drop(EIGHT)["by the published method"].tolist() == ["yes", "yes"]
    assert len(result.verdicts[result.verdicts["claim"].str.startswith("The qqw models")]) == 5
    assert result.remarks["table1"] == []


def test_swapped_columns_and_a_fit_worse_than_guessing_are_named():
    result = table_1(lambda name, *x: x[::-1] if name == "potter2017" else x, -20, guessing=300)
    assert result.overview().loc[EIGHT].tolist() == ["no", "no"]
    assert result.overview().iloc[1, 0] == "yes in 8, no in 1"
    swapped, guessing = result.remarks["table1"]
    assert swapped.startswith("In potter2017, ") and "300.00" in guessing
    _, claim, rest = result.conclusion.partition(EIGHT)
    assert claim and re.findall(r"\b(?:yes|no|unclear)\b", rest) == ["no", "no"]
    # For each method: the claims checked, and those that hold everywhere, nowhere and in part.
    assert [int(count) for count in re.findall(r"\d+", rest)] == [3, 0, 1, 2, 1, 0, 1, 0]


def test_leads_within_their_errors_leave_table_1_unclear():
    assert table_1(lambda _, *x: x, lead=-4).overview().loc[EIGHT].iloc[1] == "unclear"


@pytest.mark.parametrize("lead", [-7, 7])
def test_leads_beyond_their_errors_but_small_are_unclear(lead):
    assert table_1(lambda _, *x: x, lead).overview().loc[EIGHT].iloc[1] == "unclear"
    rivals = pd.DataFrame({"qqw_lead": [lead / 2], "se": 0.2, "margin": 0.4, "model": "rw"})
    assert leads_all(rivals, "subject LOO")[0] == "unclear"


def test_variants_of_the_fair_method_that_differ_are_both_given():
    methods = ["published_method", "fair_map", "fair_mle"]
    tests = {"method": methods, "t": [3, 3, -3], "p": 0.003, "df": 99, "share_on_bound": 0.5}
    result = judged("stakes", tests=pd.DataFrame(tests | {"model": "qqw"}))
    assert result.overview().iloc[0].tolist() == ["yes", "yes (published priors); no (no priors)"]


@given(st.lists(st.lists(st.integers(-9, 9), min_size=4, max_size=4), min_size=1, max_size=3))
def test_leading_all_rivals_is_a_t_test_against_each(rivals):
    leads = [pd.Series(own) + pd.Series([0.1, 0.2, 0.3, 0.5]) for own in rivals]
    tests = [stats.ttest_1samp(own, 0) for own in leads]
    signs = {
        (test.statistic > 0) if test.pvalue < 0.05 and abs(own.sum()) >= 8 else None
        for test, own in zip(tests, leads, strict=True)
    }
    expected = "no" if False in signs else "yes" if signs == {True} else "unclear"
    table = pd.DataFrame(map(lead_of_qqw, leads)).assign(model="rival")
    assert leads_all(table, "BIC")[0] == expected
    by_sum = "yes" if all(own.sum() > 0 for own in leads) else "no"
    assert leads_all(table, "BIC", by_sign=True)[0] == by_sum


@pytest.mark.parametrize(("leads", "answer"), [([50, 9], "yes"), ([50, 3, -9], "no")])
def test_the_evidence_is_the_rival_that_decides(leads, answer):
    rivals = pd.DataFrame({"qqw_lead": leads, "se": 2, "margin": 4, "model": leads})
    found, evidence = leads_all(rivals, "BIC")
    assert found == answer and f" {leads[-1]} by 9 (SE 2)" in evidence
