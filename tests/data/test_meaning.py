"""Offers, forced trials, and labels that mislead. Expected values were worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from messages import names, one_names
from numpy import nan
from numpy.testing import assert_array_equal

import qqw_bayes as qb

PLAIN = pd.DataFrame(
    {"subject": [*"a" * 12, *"b" * 12], "choice": [1, 2, 2] * 8, "outcome": [1, 0, 0, 1] * 6}
)
OFFERS = "subject,option1,option2,option3,choice,outcome / "


def test_offers_share_the_codes_of_the_choice(read):
    trials = read(OFFERS + "a,dog,cat,,cat,1 / a,,Eel,dog,eel, / a,cat,eel,dog,, / a,,,dog,dog,0")
    assert trials.options == ("cat", "dog", "Eel")
    assert_array_equal(
        trials.table[["option1", "option2", "option3", "choice", "outcome", "forced"]],
        [
            [2, 1, nan, 1, 1, 0],
            [3, 2, nan, 3, nan, 0],
            [1, 3, 2, nan, nan, 0],
            [2, nan, nan, 2, 0, 1],
        ],
    )


@pytest.mark.parametrize(
    ("rows", "facts"),
    [
        ("a,1,2,,1,1 / a,1,2,,3,0", ["row 3", '"a"', '"choice"', "found 3", "offer"]),
        ("a,1,1,,1,1", ["row 2", "twice"]),
        ("a,1,2,0,1,1 / a,1,2,3,3,0", ['missing=["option3=0"]']),
        ("a,1,,,1,1", ["every trial", "forced"]),
    ],
)
def test_an_impossible_offer_is_refused(refusal, rows, facts):
    assert names(refusal(OFFERS + rows), *facts)


def test_places_become_the_stimuli_and_outcomes_that_they_showed(advised):
    frame = pd.DataFrame({"subject": 1, "choice": ["L", "R"], "x": [3, 4], "y": [5, 9]})
    frame = frame.assign(option1=["b", "c"], option2=["a", "b"])
    trials = advised(frame, "not on offer", columns={"outcome1": "x", "outcome2": "y"})
    assert_array_equal(
        trials.table[["choice", "outcome", "outcome_unchosen"]], [[2, 3, 5], [2, 9, 4]]
    )


def test_an_offer_under_other_names_is_noticed(advised):
    frame = PLAIN.assign(L=[*"abcd"] * 6, R=[*"bcda"] * 6, outcome=[1] * 12 + [0] * 12)
    frame["choice"] = frame["L"].where(PLAIN["choice"] == 1, frame["R"])
    assert_array_equal(advised(frame, '"L" and "R"').table["option2"], [2, 3, 4, 1] * 6)
    assert advised(frame, '"L" and "R"', way=1).offers == []


@pytest.mark.parametrize("cells", [[1, 0], [True, False], ["forced", "free"]])
def test_forced_trials_are_marked(advised, cells):
    assert_array_equal(qb.read_trials(PLAIN.assign(Forced=cells * 12)).table["forced"], [1, 0] * 12)
    other = PLAIN.assign(type=["forced", "free"] * 12)
    assert_array_equal(advised(other, '"type"').table["forced"], [1, 0] * 12)


def test_subjects_may_have_their_own_stimuli(advised):
    own = PLAIN.assign(choice=["ant", "bee", "bee"] * 4 + ["cow", "doe", "doe"] * 4)
    assert_array_equal(qb.read_trials(own).table["choice"], PLAIN["choice"])
    own.loc[12:, "choice"] = "cow"
    assert_array_equal(advised(own, '"choice"').table["choice"], [1, 2, 2] * 4 + [1] * 12)
    assert advised(own, '"choice"', way=1).options == ("ant", "bee", "cow")


@pytest.mark.parametrize(
    ("column", "first", "later"),
    [("stage", "Practice_1", "main"), ("block", "demo", "one"), ("isPractice", True, False)],
)
def test_practice_is_noticed_under_any_name(advised, column, first, later):
    frame = PLAIN.assign(**{column: ([first] * 2 + [later] * 10) * 2})
    assert len(advised(frame, f'"{column}"').table) == 20
    assert len(advised(frame, f'"{column}"', way=1).table) == 24


def test_an_outcome_with_extra_zeros_is_refused(advised):
    frame = PLAIN.assign(outcome=[*range(1, 9)] * 3)
    frame.loc[5, "outcome"] = 600
    assert advised(frame, "found 600").outcome_scale == 8
    assert advised(frame, "found 600", way=1).outcome_scale == 600


def test_an_outcome_beside_a_different_reward_is_refused(advised):
    frame = PLAIN.assign(reward=[0, 1] * 12)
    assert_array_equal(advised(frame, '"reward"').table["outcome"], frame["reward"])
    same = PLAIN.assign(reward=10 * PLAIN["outcome"])
    assert_array_equal(qb.read_trials(same).table["outcome"], PLAIN["outcome"])


@pytest.mark.parametrize("ids", [range(24), [*range(12)] * 2])
def test_an_id_that_numbers_rows_is_no_subject(advised, ids):
    frame = PLAIN.rename(columns={"subject": "worker"}).assign(id=ids)
    assert list(advised(frame, '"id"').subjects) == ["a", "b"]


def test_ids_count_up_in_a_table_that_is_sorted_by_trial():
    frame = PLAIN.drop(columns="subject").assign(id=[*range(12)] * 2, trial=np.repeat([1, 2], 12))
    assert len(qb.read_trials(frame).subjects) == 12


def test_one_subject_may_be_written_as_1_and_as_1_point_0(read):
    assert list(read("subject,choice,outcome / 1,1,1 / 1.0,2,0 / 2.0,1,0").subjects) == ["1", "2"]
    assert list(read("subject,choice,outcome / 1.0,1,1 / 1.1,2,0").subjects) == ["1.0", "1.1"]


def test_ratings_out_of_twenty_are_not_percentages(advised):
    frame = pd.DataFrame({"subject": 1, "outcome": [1, 0, 1], "report": [10, 5, 18]})
    assert_array_equal(advised(frame, '"report"').table["report"], [0.5, 0.25, 0.9])


def test_a_code_in_a_covariate_is_refused(advised):
    frame = PLAIN.assign(age=[-999] * 12 + [30] * 6 + [31] * 6)
    assert_array_equal(advised(frame, '"age"').table["age"][11:13], [nan, 30])
    assert advised(frame, '"age"', way=1).table["age"][11] == -999


def test_a_covariates_levels_ignore_letter_case():
    trials = qb.read_trials(PLAIN.assign(group=["Patient"] + ["patient"] * 11 + ["control"] * 12))
    assert trials.table["group"].value_counts().to_dict() == {"patient": 12, "control": 12}
    assert one_names(trials.notes, '"group"', '"Patient"', '"patient"')


def test_second_choices_of_1_and_2_do_not_tell_the_state(refusal):
    text = "subjID,level1_choice,level2_choice,reward / 1,1,2,0 / 1,2,1,1"
    assert names(refusal(text), '"level2_choice"', "state")


def test_runs_in_file_names_are_blocks_of_one_subject(tmp_path):
    for subject, run in np.ndindex(2, 2):
        folder = tmp_path / f"sub-0{subject}" / "func"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"sub-0{subject}_task-learn_run-{run + 1}_events.tsv"
        path.write_text(f"choice\toutcome\n{run + 1}\t{subject}\n")
    assert qb.read_trials(tmp_path).table[["subject", "block", "choice"]].to_numpy().tolist() == [
        *(["sub-00", 1, 1], ["sub-00", 2, 2], ["sub-01", 1, 1], ["sub-01", 2, 2])
    ]


def test_columns_that_differ_only_in_case_stay_apart_across_files(tmp_path):
    (tmp_path / "a.csv").write_text("Choice,choice,outcome\nf,1,0\n")
    (tmp_path / "b.csv").write_text("choice,Choice,outcome\n2,j,1\n")
    table = qb.read_trials(tmp_path, columns={"choice": "choice"}).table
    assert table[["choice", "Choice"]].to_numpy().tolist() == [[1, "f"], [2, "j"]]


FIRST = np.arange(24) % 12 < 2


@pytest.mark.parametrize(
    ("name", "first", "rest"),
    [("list", "practiceblock", "main"), ("isPractice", "T", "F"), ("part", "training", "main")],
)
def test_practice_is_found_under_other_labels(advised, name, first, rest):
    table = PLAIN.assign(**{name: np.where(FIRST, first, rest)})
    assert_array_equal(advised(table, "practice").table.index, PLAIN.index[~FIRST])


@pytest.mark.parametrize("training", [np.arange(24) % 12 < 6, FIRST[::-1]])
def test_training_that_is_long_or_late_is_part_of_the_task(training):
    assert len(qb.read_trials(PLAIN.assign(part=np.where(training, "train", "test"))).table) == 24


def test_forced_trials_are_found_under_other_labels(advised):
    flagged = PLAIN.assign(instructed=np.where(FIRST, "T", "F"))
    assert_array_equal(advised(flagged, '"instructed"').table["forced"], FIRST)
    with pytest.raises(qb.QqwError, match="seem to be forced"):
        qb.read_trials(PLAIN.assign(kind=np.where(FIRST, "Forced_left", "Free")))


def test_three_key_codes_are_options_unless_one_is_rare(advised):
    assert qb.read_trials(PLAIN.assign(choice=[37, 38, 39] * 8)).options == ("37", "38", "39")
    stray = PLAIN.assign(choice=[32, *[37, 39] * 11, 37])
    assert advised(stray, "found 32").options == ("37", "39")


def test_the_advice_for_an_odd_button_lists_the_tables_own(advised):
    assert advised(PLAIN.assign(choice=[1, 9] * 12), "found 9", way=1).options == ("1", "9")


def test_outcomes_in_words_are_not_called_missed_trials():
    with pytest.raises(qb.QqwError, match="outcomes must be numbers"):
        qb.read_trials(PLAIN.assign(outcome=["win", "loss"] * 12))


def test_a_code_of_99_does_not_make_ratings_percentages(advised):
    ratings = PLAIN.drop(columns="choice").assign(report=[*range(21), 99, 5, 6])
    assert advised(ratings, "found 99", way=1).table["report"].max() == 0.99
    with pytest.raises(qb.QqwError, match="report_scale=20"):
        qb.read_trials(ratings, missing=[99])
    with pytest.raises(qb.QqwError, match=r"report_scale=9 .* subtract 1"):
        qb.read_trials(ratings.assign(report=[1, 5, 9] * 8))


def test_a_code_among_words_is_not_one_more_group(advised):
    table = PLAIN.assign(sex=[*"f" * 12, *["-999"] * 12])
    assert_array_equal(advised(table, '"sex"').table["sex"].isna(), PLAIN["subject"] == "b")
    assert advised(table, '"sex"', way=1).table["sex"].nunique() == 2
    assert qb.read_trials(table, missing=[-999]).table["sex"].nunique() == 1


def test_advice_names_the_column_that_is_likely_meant(advised):
    game = np.arange(24) // 4 % 3
    games = PLAIN.assign(rt=np.arange(24), game=game, trial=np.arange(24) % 4)
    assert_array_equal(advised(games, "again").table["block"], game)
    both = PLAIN.rename(columns={"subject": "participant"}).assign(id=range(24))
    assert list(advised(both, "could each be").subjects) == ["a", "b"]


def write_each(folder, names):
    for at, name in enumerate(names):
        PLAIN[["choice", "outcome"]].assign(place=at).to_csv(folder / name, index=False)


def test_files_that_differ_only_in_a_part_may_be_subjects(advised, tmp_path):
    write_each(tmp_path, ["study_part1.csv", "study_part2.csv"])
    assert len(advised(tmp_path, '"part"').subjects) == 2
    assert len(advised(tmp_path, '"part"', way=1).subjects) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["sub-1_ses-pre.csv", "sub-1_ses-post.csv", "sub-2_ses-pre.csv"],
        ["a_day1_2024-03-01_10h15.22.123.csv", "a_day2_2024_Mar_02_0900.csv", "b_day1.csv"],
    ],
)
def test_a_subjects_sessions_are_joined_in_running_order(tmp_path, names):
    write_each(tmp_path, names)
    trials = qb.read_trials(tmp_path, blocks="breaks")
    assert (len(trials.subjects), list(trials.table["place"].unique())) == (2, [0, 1, 2])
