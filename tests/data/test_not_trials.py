"""Rows that are not trials, and labels that are not labels."""

import pandas as pd
import pytest
from messages import names, one_names
from numpy import nan
from numpy.testing import assert_array_equal

import qqw_bayes as qb

# Each has three trials, of which the second was missed.
EXPORTS = {
    "PsychoPy": "id,choice,reward,trials.thisN,blocks.thisN,intro.started / a,,,,,0.1 / "
    "a,1,1,0,0, / a,None,,1,0, / a,,,,0, / a,2,0,0,1, / a,,,,,",
    "PsychoPy with two loops": "id,choice,reward,one.thisN,two.thisN,quiz.thisN / a,1,1,0,, / "
    "a,,,1,, / a,,,,,0 / a,2,0,,0, / a,,,,,",
    "jsPsych": "id,trial_index,choice,reward,trial_type,task / a,0,2,,instructions, / "
    "a,1,1,1,keyboard,pick / a,2,null,,keyboard, / a,3,null,,keyboard,pick / "
    "a,4,2,0,keyboard,pick / a,5,,,survey,pick",
    "a miss by its name": "id,choice,reward,trial_type / a,1,1,win / a,,,rest / a,,,too_slow / "
    "a,2,0,loss",
    "a miss without a type": "id,choice,reward,trial_type / a,1,1,win / a,n/a,n/a,n/a / a,2,0,loss",
    "no trial number": "id,trial,block,choice,reward / a,,,, / a,1,1,1,1 / a,2,1,, / a,3,1,2,0",
    "numbered events": "id,choice,reward,event,screen / a,1,1,1,t1 / a,,,2,t2 / a,2,0,3,t3",
    "a loop for feedback": "id,choice,reward,trials.thisN,shown.thisN / a,1,1,0,0 / a,None,,1, / "
    "a,2,0,2,0",
    "a loop for feedback, after pandas": "id,choice,reward,trials.thisN,shown.thisN / a,1,1,0,0 / "
    "a,,,1, / a,2,0,2,0",
    "counters of any loop": "id,choice,reward,thisN,trials.thisN / a,1,1,0,0 / a,,,1,1 / "
    "a,2,0,2,2 / a,,,0,",
    "a watched trial": "id,choice,reward,phase / a,1,1,free / a,,1,feedback / a,,1,observe / "
    "a,,,pause / a,2,0,free",
    "a miss that was filled in": "id,trial,choice,reward,phase / a,1,1,1,learn / a,2,,, / "
    "a,3,2,0,learn",
    "other blanks": "id,choice,reward,rt,note / a,1,1,0.4, / a,,,,dozed / a,2,0,0.5,",
}


@pytest.mark.parametrize("export", EXPORTS)
def test_only_missed_trials_count_as_missed(read, export):
    assert_array_equal(read(EXPORTS[export]).table["choice"], [1, nan, 2])


def test_what_is_left_out_is_said_and_can_be_kept(read):
    assert one_names(read(EXPORTS["PsychoPy"]).notes, 3, '"trials.thisN"')
    assert len(read(EXPORTS["PsychoPy"], as_is=["trials.thisN", "blocks.thisN"]).table) == 6


def test_an_outcome_without_a_report_is_a_trial(read):
    trials = read("id,outcome,report,phase / a,,,intro / a,1,,watch / a,0,0.4,rate")
    assert trials.table["outcome"].tolist() == [1, 0]


@pytest.mark.parametrize("model", ["prl_rp", "igt_orl"])
def test_a_program_gets_no_such_rows_either(model):
    rows = {"choice": [nan, 1, nan, 2], "gain": [nan, 1, nan, 0], "loss": [nan, 0, nan, 1]}
    table = pd.DataFrame(rows | {"subject": "a", "trials.thisN": [nan, 0, 1, 2]})
    assert list(qb.Model(model).read(table).table.index) == [1, 2, 3]


@pytest.mark.parametrize("cell", ["NaN", "nan", "NA", "null", ".", "#DIV/0!", "#N/A", "Err:502"])
@pytest.mark.parametrize("name", ["subject", "block"])
def test_no_value_makes_no_subject_or_block(read, refusal, name, cell):
    other = "block" if name == "subject" else "subject"
    text = f"{name},{other},choice,outcome / P1,1,1,1 / {cell},1,2,0"
    assert names(refusal(text), "row 3", f'"{name}"', f'"{cell}"')
    assert read(text, as_is=name).table[name].tolist() == ["P1", cell]


def test_no_value_makes_no_group(read):
    text = "id,choice,outcome,drug / a,1,1,dopa / b,1,1,none / c,1,1,NA / d,1,1,#REF!"
    assert read(text).table["drug"].dropna().tolist() == ["dopa", "none"]
    assert read(text, as_is="drug").table["drug"].notna().all()


def test_a_group_may_be_none_and_may_be_mistyped(read):
    groups = ["NONE", "LOW", "LOW", "LOW.", "\uff2c\uff2f\uff37"]
    rows = " / ".join(f"s{k},1,1,{group}" for k, group in enumerate(groups))
    assert list(read("subject,choice,outcome,dose / " + rows).table["dose"]) == [
        "NONE",
        *["LOW"] * 4,
    ]


def test_initials_are_ids_but_an_error_among_them_is_not(read, refusal):
    text = "site,id,choice,outcome / x,JB,1,1 / x,NA,2,0"
    assert list(read(text).subjects) == ["JB", "NA"]
    assert "row 4" in refusal(text + " / x,NaN,1,1")
    assert "row 4" in refusal(text + " / #REF!,JB,1,1", columns={"subject": "site+id"})
