"""Choices, states, outcomes and reports. Every expected value was worked out from its input."""

import numpy as np
import pandas as pd
import pytest
from messages import names
from numpy import nan
from numpy.testing import assert_array_equal

import qqw_bayes as qb


def table(**columns):
    """The text of one subject's file, from columns of cells separated by spaces ("_" is blank)."""
    columns = {"subject": None} | columns
    length = len(columns.get("outcome", columns.get("gain", "")).split())
    cells = [(text or "a " * length).split() for text in columns.values()]
    rows = [";".join(row).replace("_", "") for row in zip(*cells, strict=True)]
    return "\n".join([";".join(columns), *rows])


@pytest.mark.parametrize(
    ("cells", "given", "choices", "labels"),
    [
        ("0 1 NA 1", {}, [1, 2, nan, 2], ("0", "1")),
        ("2 2 _ 2", {}, [2, 2, nan, 2], ("1", "2")),
        ("1 1 1 1", {}, [1, 1, 1, 1], ("1", "2")),
        ("0 0 0 0", {}, [1, 1, 1, 1], ("0", "1")),
        ("right left Left left", {}, [2, 1, 1, 1], ("left", "right")),
        ("TRUE FALSE TRUE TRUE", {}, [2, 1, 2, 2], ("0", "1")),
        ("39 37 37 39", {}, [2, 1, 1, 2], ("37", "39")),
        ("4 1 2 1", {}, [3, 1, 2, 1], ("1", "2", "4")),
        ("4 1 1 4", {}, [2, 1, 1, 2], ("1", "4")),
        ("4 1 1 4", {"options": "1,2,3,4"}, [4, 1, 1, 4], ("1", "2", "3", "4")),
        ("1 -1.0 2 x", {"missing": [-1, "x"]}, [1, nan, 2, nan], ("1", "2")),
        ("1 -1 1 1", {"options": [1, -1]}, [1, 2, 1, 1], ("1", "-1")),
        ("go none go _", {"options": "go,none"}, [1, 2, 1, nan], ("go", "none")),
    ],
)
def test_choices_count_from_one(read, cells, given, choices, labels):
    trials = read(table(choice=cells, outcome="1 0 1 0"), **given)
    assert_array_equal(trials.table["choice"], choices)
    assert trials.options == labels


@pytest.mark.parametrize("code", ["-1", "0", "3", "9", "99", "999", "1.5", "timeout", "inf"])
def test_an_undeclared_code_is_not_taken_for_an_option(read, refusal, code):
    text = table(choice="1 2 " * 20 + code, outcome="1 0 0 1 " * 10 + "1")
    message = refusal(text)
    assert names(message, "study.csv", "row 42", '"a"', '"choice"', code, 40, 1, 2)
    assert f"missing=[{code}] (--missing {code})" in message.replace('"', "")
    assert read(text, missing=[code]).options == ("1", "2")


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ("1 2 3 1 2 3", "never rewarded"),
        ("1 2 0 1 2 0", "never rewarded"),
        ("left right miss left right left", 'found "miss"'),
        ("left right -1 left right left", "found -1"),
        ("1 1 -1 1 1 -1", "found -1"),
    ],
)
def test_a_frequent_code_is_refused_too(refusal, choices, cause):
    assert cause in refusal(table(choice=choices, outcome="1 0 0 0 1 0"))


def test_subjects_coded_differently_are_refused(refusal):
    text = table(subject="a a b b", choice="0 1 1 2", outcome="1 0 0 1")
    assert "no subject uses more than 2" in refusal(text)


def test_stimulus_numbers_are_not_taken_for_options(read, refusal):
    text = table(context="A A B B", choice="1 2 3 4", outcome="1 0 0 1")
    assert "options=2 (--options 2)" in refusal(text)
    assert read(text, options=2).table["choice"].tolist() == [1, 2, 1, 2]
    assert len(read(text, options=[1, 2, 3, 4]).options) == 4


@pytest.mark.parametrize(
    ("cells", "given", "outcomes", "scale"),
    [
        ("-1 1 _ 1", {}, [0, 1, nan, 1], 1),
        ("-1 1 _ 1", {"signed_outcomes": True}, [-1, 1, nan, 1], 1),
        ("0 0,5 0 0", {}, [0, 1, 0, 0], 1),
        ("true False TRUE NA", {}, [1, 0, 1, nan], 1),
        ("0 9 4 −12", {}, [0, 9, 4, -12], 12),
        ("0 5 5 0", {"outcome_scale": 10}, [0, 5, 5, 0], 10),
        ("0 99 40 7", {}, [0, 99, 40, 7], 99),
        ("1,250 0,5 0 1", {}, [1.25, 0.5, 0, 1], 1.25),
        ("1,450.5 1.450,5 1'450 \uff12", {}, [1450.5, 1450.5, 1450, 2], 1450.5),
        ("0 1 999 1", {"missing": [999]}, [0, 1, nan, 1], 1),
        ("0 1 -1 1", {"missing": ["outcome=-1"]}, [0, 1, nan, 1], 1),
        ("0 1 -1 1", {"missing": ["choice=-1"]}, [0, 1, -1, 1], 1),
        ("0 0 0 0", {}, [0, 0, 0, 0], 1),
    ],
)
def test_outcomes(read, cells, given, outcomes, scale):
    trials = read(table(choice="1 2 1 2", outcome=cells), **given)
    assert_array_equal(trials.table["outcome"], outcomes)
    assert_array_equal(trials.table["choice"], [1, 2, 1, 2])
    assert trials.outcome_scale == scale


@pytest.mark.parametrize(("code", "outcomes"), [(-1, "-1 1 0"), (0, "0 1 0"), (-1, "-1 1 -1")])
def test_a_code_for_missed_choices_erases_no_real_outcome(read, code, outcomes):
    trials = read(table(choice=f"1 2 {code}", outcome=outcomes), missing=[code])
    assert_array_equal(trials.table["outcome"], [0, 1, nan])


@pytest.mark.parametrize(
    ("cells", "given", "facts"),
    [
        ("0 1 999", {}, ["row 4", 999, 0, 1]),
        ("3 7 5 -99", {}, ["row 5", -99, 3, 7]),
        ("0 1 " * 15 + "-1", {}, ["row 32", -1]),
        ("0 1 -1", {"missing": [-1]}, ["--missing choice=-1"]),
        ("0 1 win", {}, ["row 4", '"win"']),
        ("0 1 inf", {}, ["row 4", "inf", "number"]),
        ("0 500 1,000", {}, ["row 4", "1,000", "thousands"]),
        ("0 1,450.5 1,450", {}, ["row 4", "1,450", "thousands"]),
        ("0 2,5 1.500", {}, ["row 4", "1.500", "thousands"]),
        ("0 500 1.000", {}, ["row 4", "1.000", "thousands"]),
    ],
)
def test_doubtful_outcomes_are_refused(refusal, cells, given, facts):
    assert names(refusal(table(choice="1 " * len(cells.split()), outcome=cells), **given), *facts)


def test_unchosen_outcomes_are_mapped_with_the_chosen(read):
    trials = read(table(choice="1 2 1", outcome="1 1 1", outcome_unchosen="-1 _ 1"))
    assert_array_equal(trials.table[["outcome", "outcome_unchosen"]], [[1, 0], [1, nan], [1, 1]])


def test_gains_and_losses_of_either_sign_are_netted(read):
    trials = read(table(choice="1 2 3 4", gain="100 50 100 50", loss="0 -50 1250 0"))
    assert_array_equal(trials.table["outcome"], [100, 0, -1150, 50])
    assert (trials.outcome_scale, len(trials.options)) == (1150, 4)


@pytest.mark.parametrize(
    ("cells", "given", "reports"),
    [
        ("0,81 1 0 _", {}, [0.81, 1, 0, nan]),
        ("81 100 1 NA", {}, [0.81, 1, 0.01, nan]),
        ("81% 0,5% 1% 0%", {}, [0.81, 0.005, 0.01, 0]),
        ("81% 0.5 _ 1", {}, [0.81, 0.5, nan, 1]),
        ("81 999 1 50", {"missing": [999]}, [0.81, nan, 0.01, 0.5]),
        ("0.5 0 1 0", {"missing": [0]}, [0.5, nan, 1, nan]),
        ("7 10 1 0", {"report_scale": 10}, [0.7, 1, 0.1, 0]),
    ],
)
def test_reports_run_from_zero_to_one(read, cells, given, reports):
    trials = read(table(outcome="1 0 _ 0.5", report=cells), **given)
    assert_array_equal(trials.table["report"], reports)
    assert_array_equal(trials.table["outcome"], [1, 0, nan, 0.5])


@pytest.mark.parametrize(
    ("columns", "facts"),
    [
        ({"report": "81 999 50 20"}, ["row 3", 999, 0, 100]),
        ({"report": "0.8 99 0.5 0.2"}, ["row 3", 99, 0, 1]),
        ({"report": "0 99 1 1"}, ["row 3", 99]),
        ({"report": "0.8 -1 0.5 0.2"}, ["--missing -1"]),
        ({"report": "1 7 4 5"}, ["--report-scale"]),
        ({"report": "80 20 0.5 1", "subject": "a a b b"}, ['"b"', 0, 1]),
        ({"report": "0 1 1 0", "outcome": "1 0 -1 1"}, ["row 4", '"outcome"', -1]),
    ],
)
def test_doubtful_reports_are_refused(refusal, columns, facts):
    assert names(refusal(table(**{"outcome": "1 0 1 0"} | columns)), *facts)


STAGES = ["choice1", "state2", "choice2", "outcome"]


@pytest.mark.parametrize(
    ("columns", "given"),
    [
        ({"level1_choice": "1 2 1 _", "level2_choice": "2 3 4 _"}, {}),
        ({"choice1": "1 2 1 _", "state2": "1 2 2 _", "choice2": "2 3 4 _"}, {}),
        ({"choice1": "0 1 0 _", "state2": "0 1 1 _", "choice2": "1 0 1 _"}, {}),
        ({"choice1": "1 2 1 0", "state2": "2 3 3 0", "choice2": "2 1 2 0"}, {"missing": [0]}),
        ({"choice1": "f j f _", "state2": "red blue blue _", "choice2": "j f j _"}, {}),
    ],
)
def test_two_step_layouts_agree(read, columns, given):
    trials = read(table(**columns, outcome="1 0 1 0"), **given)
    assert_array_equal(trials.table[STAGES], [[1, 1, 2, 1], [2, 2, 1, 0], [1, 2, 2, 1], [nan] * 4])


def test_the_left_option_is_coded_like_the_choice(read):
    trials = read(table(state1="1 2", left1="y y", choice1="x y", state2="1 2", outcome="3 _"))
    assert_array_equal(trials.table[["left1", "choice1", "outcome"]], [[2, 1, 3], [2, 2, nan]])
    assert "choice2" not in trials.table


def test_counterbalanced_transitions_are_aligned(read):
    states = "1 2 " * 10 + "2 1 " * 10
    trials = read(
        table(subject="a " * 20 + "b " * 20, choice1="1 2 " * 20, state2=states, outcome="1 " * 40)
    )
    assert_array_equal(trials.table["state2"], [1, 2] * 20)
    assert "swapped for 1 of 2 subjects" in trials.notes[0]


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ({"choice1": "1 2 3"}, 'column "choice1": found 3'),
        ({"choice2": "1 2 0"}, 'column "choice2": found 0'),
        ({"choice2": "1 2 3"}, 'column "choice2": found 3'),
        ({"state2": "1 2 _"}, "went on to its second stage"),
        ({"left1": "1 2 0"}, 'column "left1": found 0'),
        ({"state1": "1 2 _"}, "a choice was made"),
    ],
)
def test_doubtful_two_step_cells_are_refused(refusal, column, cause):
    clean = dict.fromkeys(STAGES[:3], "1 2 2") | {"outcome": "1 0 1"}
    assert cause in refusal(table(**clean | column))


def two_step_study(lengths, seed):
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(len(lengths)), lengths)
    choice = rng.integers(1, 3, len(subject))
    state = np.where(rng.random(len(subject)) < 0.7, choice, 3 - choice)
    return pd.DataFrame({"subject": subject, "choice1": choice, "state2": state, "outcome": 1})


@pytest.mark.parametrize("seed", range(5))
def test_every_counterbalanced_subject_is_aligned_and_no_other(seed):
    study = two_step_study([100] * 12, seed)
    crossed = study.assign(state2=study["state2"].where(study["subject"] < 6, 3 - study["state2"]))
    assert_array_equal(qb.read_trials(crossed).table["state2"], study["state2"])
    uncrossed = two_step_study([100] * 5 + [1, 2, 3, 5, 10, 20] * 40, seed)
    assert_array_equal(qb.read_trials(uncrossed).table["state2"], uncrossed["state2"])


def test_subjects_whose_transitions_leave_doubt_are_named(read):
    columns = {"subject": "a " * 20 + "b " * 20 + "c c", "choice1": "1 2 " * 21}
    trials = read(table(**columns, state2="1 2 " * 10 + "2 1 " * 11, outcome="1 " * 42))
    assert_array_equal(trials.table["state2"], [1, 2] * 21)
    assert 'for subject(s) "c";' in trials.notes[1]


@pytest.mark.parametrize("signed", [False, True])
def test_rare_losses_are_not_taken_for_the_code_of_a_missed_choice(read, refusal, signed):
    text = table(choice="1 2 " * 20 + "1 -1", outcome="0 1 " * 20 + "-1 -1")
    assert "--missing choice=-1" in refusal(text, missing=[-1], signed_outcomes=signed)
    assert read(text, missing=["choice=-1"], outcome_scale=1).table["outcome"][40] == -1
    assert "on 1 answered trial" in read(text, missing=["choice=-1", "outcome=-1"]).notes[0]


def test_declared_codes_among_the_outcomes_of_reports(read, refusal):
    reports = "0.5 0.6 -1 0.2"
    assert "real outcome" in refusal(table(outcome="1 -1 1 -1", report=reports), missing=[-1])
    trials = read(table(outcome="1 0 -1 -1", report=reports), missing=[-1])
    assert "on 1 answered trial" in trials.notes[0]
