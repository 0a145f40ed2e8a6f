"""Files as people type and spreadsheets save them: read as meant, or refused at the cell."""

import pandas as pd
import pytest

import qqw_bayes as qb

GO_NO_GO = pd.DataFrame(
    {"subject": "1", "cue": ["go to win", "go to avoid"] * 3, "keyPressed": 1, "outcome": "-1"}
)
IOWA = pd.DataFrame({"subject": "1", "choice": [1, 2, 3, 4], "gain": "100", "loss": 0})
TIMED = pd.DataFrame(
    {"subject": "1", "choice": [1, 2] * 3, "outcome": ["0", "100", "100"] * 2, "rt": "640"}
)


def read(folder, model, table, column, cell):
    """With another cell in the fourth row of the file."""
    table = table.copy()
    table.loc[2, column] = cell
    table.to_csv(folder / "study.csv", index=False)
    return qb.Model(model).read(folder / "study.csv", quiet=True).table


@pytest.mark.parametrize("cue", ["go\N{NO-BREAK SPACE}to win", "go  to win", "go to\twin"])
def test_a_cue_is_the_same_however_it_is_spaced(tmp_path, cue):
    assert read(tmp_path, "gng_m1", GO_NO_GO, "cue", cue)["cue"].tolist() == [2, 1] * 3


def test_full_width_digits_make_no_new_subject(tmp_path):
    table = read(tmp_path, "gng_m1", GO_NO_GO, "subject", "\N{FULLWIDTH DIGIT ONE}")
    assert set(table["subject"]) == {"1"}


@pytest.mark.parametrize(
    ("model", "table", "column", "cell", "named"),
    [
        ("gng_m1", GO_NO_GO, "cue", "Go to win", "Go to win"),
        ("gng_m1", GO_NO_GO, "outcome", "(1)", r"row 4.*\(1\)"),
        ("igt_orl", IOWA, "gain", "1,250", "row 4.*1,250"),
        ("prl_rp", TIMED, "outcome", "1.250", r"1\.250"),
        ("pstRT_rlddm1", TIMED, "rt", "#DIV/0!", "#DIV/0!"),
        ("pstRT_rlddm1", TIMED, "rt", "1,250", "1,250"),
    ],
)
def test_a_cell_in_doubt_is_named(tmp_path, model, table, column, cell, named):
    with pytest.raises(qb.QqwError, match=named):
        read(tmp_path, model, table, column, cell)


def test_a_missing_column_of_labels_is_named():
    with pytest.raises(qb.QqwError, match='no column "cue"'):
        qb.Model("gng_m1").read(GO_NO_GO.drop(columns="cue"))
