import numpy as np
import pandas as pd
import pytest
from messages import names, one_names
from numpy import nan
from numpy.testing import assert_array_equal

import qqw_bayes as qb

BANDIT = "subject,choice,outcome / "
JSPSYCH = (
    "subject,trial_index,phase,stimulus,response,reward / "
    '7,0,instructions,"<p>Hello,\nyou</p>",null, / 7,1,practice,a,f,1 / '
    "7,2,test,a,j,0 / 7,3,test,b,null, / 007,2,Test,a,f,1"
)


@pytest.mark.parametrize("name", ["subjID", "participant", "ID", "Subject_Nr"])
def test_usual_names_need_no_mapping(read, name):
    trials = read(f"{name},action,reward,reward_prob,valid / a,2,1,0.7,x")
    assert trials.table.iloc[0].to_dict() == {
        **{"subject": "a", "block": 1, "trial": 1, "context": 1, "choice": 2, "outcome": 1},
        **{"reward_prob": 0.7, "valid": "x"},
    }
    assert (trials.task, trials.options) == ("bandit", ("1", "2"))


def test_a_mapping_wins_and_the_displaced_column_is_kept(read):
    table = read("pp,choice,outcome,Won / a,1,win,1", columns={"subject": "PP", "outcome": "won"})
    assert table.table[["outcome", "outcome_original"]].to_numpy().tolist() == [[1, "win"]]


@pytest.mark.parametrize(
    ("header", "options", "cause"),
    [
        ("subject,choice,reward_prob,x", {}, "--column outcome=yours"),
        ("valid,choice,outcome,x", {}, 'columns={"subject": "yours"}'),
        ("ID,participant,choice,outcome", {}, '"ID" and "participant" could each be "subject"'),
        ("subject,choice,outcome,outcome", {}, 'could each be "outcome"'),
        ("subject,choice,outcome,report", {}, "more than one task"),
        ("subject,key,outcome,x", {}, "no column of responses"),
        ("subject,choice1,choice2,outcome", {}, 'no "state2" column'),
        ("subject,choice,outcome,x", {"task": "report"}, 'no "report" column'),
        ("subject,choice,outcome,x", {"task": "maze"}, "no task 'maze'"),
        ("subject,choice,outcome,x", {"columns": {"trial": "t"}}, 'no column "t"'),
        ("subject,choice,outcome,x", {"columns": {"x": "trial"}}, "standard name comes first"),
        ("subject,choice,outcome,x", {"outcome_scale": 0}, "positive number"),
        ("subject,choice,outcome,x", {"missing": [1]}, "missed on every trial"),
    ],
)
def test_unclear_columns_and_options_are_refused(refusal, header, options, cause):
    assert cause in refusal(f"{header} / 1,1,1,1", **options)


def test_ids_are_text_in_order_of_appearance(read):
    ids = ["s10", "007", "7", "NA", "Zoë", "s2", "8.0", "None"]
    assert list(read(BANDIT + " / ".join(f"{name},1,1" for name in ids)).subjects) == ids


def test_a_blank_covariate_drops_no_row_and_types_are_kept(read):
    table = read("id,choice,outcome,age,group,code / a,1,1,,x,1_2 / a,2,0,9.5,,3_4").table
    assert_array_equal(table["age"], [nan, 9.5])
    assert table["group"].fillna("blank").tolist() == ["x", "blank"]
    assert table["code"].tolist() == ["1_2", "3_4"]


def test_a_numeric_covariate_that_stays_text_is_pointed_out(read):
    trials = read("id,choice,outcome,age / a,1,1,9 / b,1,1,10 / c,1,1,about 9")
    assert one_names(trials.notes, '"age"', '"about 9"', "text")


def test_a_dataframe_is_not_altered_or_shared():
    frame = pd.DataFrame(
        {
            "ID": [7.0, 7.0, nan, 7.0],
            "trial": pd.array([3, 1, None, 2], dtype="Int64"),
            "choice": pd.Categorical(["b", "a", None, None]),
            "reward": pd.array([True, False, None, None], dtype="boolean"),
            "keys": [[1], [2], None, []],
            "rate": [0.3, 0.1, nan, 0.2],
        },
        index=[5, 5, 1, 0],
    )
    before = frame.copy(deep=True)
    trials = qb.read_trials(frame)
    assert list(trials.table.index) == [7, 9, 6]  # positions, beyond the repeated labels
    assert list(trials.subjects) == ["7"]
    assert_array_equal(
        trials.table[["choice", "outcome", "rate"]], [[1, 0, 0.1], [nan, nan, 0.2], [2, 1, 0.3]]
    )
    trials.table.loc[:, "rate"] = 0.0
    pd.testing.assert_frame_equal(frame, before)
    assert qb.read_trials(trials) is trials


def test_a_named_index_is_read_as_columns():
    frame = pd.DataFrame({"subject": "a", "trial": [2, 1], "choice": [1, 2], "outcome": 1})
    assert qb.read_trials(frame.set_index(["subject", "trial"])).table["choice"].tolist() == [2, 1]


@pytest.mark.parametrize(
    "rows",
    [
        "10,9,3 / 2,10,2 / 2,9,1",
        "1,3,3 / 2,2,2 / 2,1,1",
        "late,3,3 / start,2,2 / start,1,1",
        "start,2,2 / late,1,3 / start,1,1",
        "1.1,1,1 / 1.10,1,2 / 1.2,1,3",
    ],
)
def test_rows_are_put_in_running_order(read, rows):
    text = "block,trial,place,subject,choice,outcome / " + rows.replace(" /", ",a,1,1 /")
    assert read(text + ",a,1,1").table["place"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,1 / 1,2 / 1,1", 'row 4 (subject "a"), column "trial": found 1 again'),
        ("1,1 / 1,", 'column "trial": found a blank'),
        ("1,1 / 1,1.5", "whole numbers"),
        ("1,1 / ,2", 'column "block": found a blank'),
        ("gain,1 / loss,2 / gain,3", "--column context=block"),
    ],
)
def test_an_unclear_order_is_refused(refusal, rows, cause):
    text = "block,trial,subject,choice,outcome / " + rows.replace(" /", ",a,1,1 /")
    assert cause in refusal(text + ",a,1,1")


def test_a_column_can_be_ignored_or_given_another_role(read):
    text = "subject,block,choice,outcome / a,x,1,1 / a,y,1,1 / a,x,1,1"
    assert read(text, columns={"block": None}).table["block"].tolist() == [1, 1, 1]
    assert read(text, columns={"context": "block"}).table["context"].tolist() == ["x", "y", "x"]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("phase=test", [2, 3, 4]),
        ("Phase == 'test'", [2, 3, 4]),
        ("phase!=practice,instructions", [2, 3, 4]),
        ("trial>=2", [2, 3, 4]),
        (["reward!=", "phase!="], [1, 2, 4]),
        (["phase=test", "subject!=7"], [4]),
    ],
)
def test_a_filter_keeps_rows_with_their_positions(read, where, kept):
    assert list(read(JSPSYCH, columns={"choice": "response"}, where=where).table.index) == kept


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("phase!=practise", 'holds only "instructions", "practice"'),
        ("stage=test", 'no column "stage"'),
        ("trial>9", "No row"),
        ("trial>1+1", "needs a number"),
        ("phase.str.len()", "Cannot understand"),
    ],
)
def test_a_mistaken_filter_is_refused(refusal, where, cause):
    assert cause in refusal(JSPSYCH, columns={"choice": "response"}, where=where)


def test_practice_rows_are_refused_until_left_out_or_kept(read, refusal):
    assert 'where="phase!=practice"' in refusal(JSPSYCH, columns={"choice": "response"})
    assert len(read(JSPSYCH, columns={"choice": "response"}, as_is="phase").table) == 5


@pytest.mark.parametrize("trials", ["1,2,3,4", "1,2,1,2"])
def test_mapping_a_column_to_block_keeps_the_order_of_the_trials(read, trials):
    rows = (
        f"a,{stake},{trial},1,1" for stake, trial in zip("5511", trials.split(","), strict=True)
    )
    text = "subject,stake,trial,choice,outcome / " + " / ".join(rows)
    assert list(read(text, columns={"block": "stake"}).table.index) == [0, 1, 2, 3]


def test_a_psychopy_export_is_read(read):
    trials = read(
        "\ufefftrials.thisN,key_resp.keys,reward,participant, / ,,,p1, / 0,left,1,p1, / "
        "1,None,0,p1, / 2,right,0,p1,",
        columns={"choice": "key_resp.keys", "trial": "trials.thisN"},
        where="trials.thisN!=",
    )
    assert_array_equal(trials.table[["choice", "outcome"]], [[1, 1], [nan, nan], [2, 0]])


def test_one_line_says_what_was_read(read, capsys):
    read(BANDIT + "a,0,-1 / a,1,1 / b,,")
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert printed.out == ""
    assert names(line, "study.csv", "bandit", "2 options", "2 subjects", "3 trials", "1 missed")
    assert "0 and 1 became 1 and 2" in line
    assert "-1 and 1 became 0 and 1" in line
    read(BANDIT + "a,1,1", quiet=True)
    assert capsys.readouterr().err == ""


def test_simulated_columns_are_plain_covariates():
    value = np.random.default_rng(1).normal(size=50)
    frame = pd.DataFrame({"subject": 1, "choice": 1, "outcome": 1, "prediction_error": value})
    assert_array_equal(qb.read_trials(frame).table["prediction_error"], value)


@pytest.mark.parametrize("given", [{"where": "trial>1"}, {"missing": 0}, {"task": "report"}])
def test_trials_that_are_read_take_no_options(read, given):
    trials = read(BANDIT + "a,1,1 / a,2,0")
    assert qb.read_trials(trials, task="bandit", quiet=True) is trials
    with pytest.raises(qb.QqwError, match=f"already read, so {next(iter(given))}="):
        qb.read_trials(trials, **given)


def test_one_subject_can_be_selected_without_a_list(read):
    trials = read(BANDIT + "1,1,1 / 2,2,0 / 12,1,0")
    for wanted, ids in (("12", ["12"]), (1, ["1"]), (2.0, ["2"]), ([1, "12"], ["1", "12"])):
        assert list(trials.select(wanted).subjects) == ids


def test_rows_of_files_are_labelled_as_by_pandas(tmp_path):
    text = "choice,outcome,id\n1,1,{0}\n,,\n\n2,0,{0}\n,,\n"
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path in paths:
        path.write_text(text.format(path.stem))
    both = pd.concat(map(pd.read_csv, paths), ignore_index=True).dropna()
    assert list(qb.read_trials(paths[0]).table.index) == [0, 2]
    assert list(qb.read_trials(paths).table.index) == list(both.index)
    both.to_parquet(tmp_path / "c.parquet")
    assert list(qb.read_trials(tmp_path / "c.parquet").table.index) == list(both.index)
    for path in paths:
        path.write_text(text.format("x").replace("id", "hand"))
    assert list(qb.read_trials(paths).table["subject"]) == [*"aabb"]


def test_ascii_text_gets_no_note_on_its_encoding(read):
    rows = " / ".join(f"{k // 40},{k % 40},{k % 2 + 1},{k % 3 % 2},ctl" for k in range(160))
    assert read("subject,trial,choice,outcome,g / " + rows).notes == ()


@pytest.mark.parametrize("task", ["report", "bandit", "two_step"])
def test_each_context_has_its_own_values_and_breaks_keep_them(task):
    model = "rw+iid" if task == "report" else "rw"
    table = qb.simulate(model, task, subjects=2, trials=40, seed=1)
    values = {name[5:]: table[name].iloc[0] for name in table if name.startswith("true_")}
    table = table.drop(columns=["block", "context"], errors="ignore")

    def score(frame, **how):
        return qb.log_likelihood(qb.read_trials(frame, as_is=True, **how), model, values).sum()

    odd = table["trial"] % 2
    apart = score(table[odd == 0]) + score(table[odd == 1])
    assert score(table.assign(context=odd)) == pytest.approx(apart)
    halves = table.assign(block=(table["trial"] > 20) + 1)
    assert score(halves, blocks="breaks") == pytest.approx(score(table))
    assert score(halves, blocks="fresh") != pytest.approx(score(table))
