"""One small table, saved by each format's own writer."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
from scipy.io import savemat

import qqw_bayes as qb

TABLE = pd.DataFrame(
    {
        "subject": [1, 1, 1, 2, 2, 2],
        "trial": [1, 2, 3] * 2,
        "choice": [1, 2, np.nan, 2, 2, 1],
        "outcome": [0.5, 0, np.nan, 1, 0, 1],
    }
)
EACH = [rows.drop(columns="subject") for _, rows in TABLE.groupby("subject")]


def cells(items):
    array = np.empty(len(items), dtype=object)
    array[:] = items
    return array


def nested_json(path):
    trials = (json.loads(rows.to_json(orient="records")) for rows in EACH)
    path.write_text(json.dumps([{"subject": k, "data": rows} for k, rows in enumerate(trials, 1)]))


WRITERS = {
    "records.json": lambda path: TABLE.to_json(path, orient="records"),
    "columns.json": TABLE.to_json,
    "nested.json": nested_json,
    "lines.ndjson": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "lists.json": lambda path: (
        TABLE.groupby("subject", as_index=False).agg(list).to_json(path, orient="records")
    ),
    "each.json": lambda path: path.write_text(
        f"[{TABLE[:3].to_json(orient='records')}, {TABLE[3:].to_json(orient='records')}]"
    ),
    "trials.mat": lambda path: savemat(
        path, {"log": cells([row | {"x": [1, 2], "y": [3, 4]} for row in TABLE.to_dict("records")])}
    ),
    "lines.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    **dict.fromkeys(("t.csv.gz", "t.csv.xz", "t.csv.zip"), lambda p: TABLE.to_csv(p, index=False)),
    "stata.dta": lambda path: TABLE.to_stata(path, write_index=False),
    "spss.sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "one.rds": lambda path: rdata.write_rds(path, TABLE),
    "workspace.RData": lambda path: rdata.write_rda(path, {"trials": TABLE, "seed": 1}),
    "write_table.txt": lambda path: TABLE.to_csv(path, sep=" ", index_label=False, na_rep="NA"),
    "gorilla.csv": lambda path: path.write_text(TABLE.to_csv(index=False) + "END OF FILE\n"),
    "vectors.mat": lambda path: savemat(path, TABLE.to_dict("list")),
    "struct.mat": lambda path: savemat(path, {"data": TABLE.to_dict("list")}, do_compression=True),
    "cells.mat": lambda path: savemat(
        path, {name: cells([rows[name].to_numpy() for rows in EACH]) for name in EACH[0]}
    ),
    "structs.mat": lambda path: savemat(path, {"s": cells([r.to_dict("list") for r in EACH])}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    pd.testing.assert_frame_equal(
        qb.read_trials(tmp_path / name).table, qb.read_trials(TABLE).table
    )


def test_the_user_names_the_columns_of_a_matrix(tmp_path, advised):
    savemat(tmp_path / "m.mat", {"data": TABLE.to_numpy()})
    trials = advised(tmp_path / "m.mat", "4 columns without names")
    pd.testing.assert_frame_equal(trials.table, qb.read_trials(TABLE).table)


@pytest.mark.parametrize("suffix", [".mat", ".dta", ".sav", ".rds", ".zip", ".csv.gz", ".json"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    (tmp_path / f"t{suffix}").write_bytes(b"subject,choice,outcome\n" * 20)
    with pytest.raises(qb.QqwError, match="cannot be opened as"):
        qb.read_trials(tmp_path / f"t{suffix}")


def test_an_unknown_binary_file_is_called_that(tmp_path):
    TABLE.to_pickle(tmp_path / "t.pkl")
    with pytest.raises(qb.QqwError, match="is a binary file"):
        qb.read_trials(tmp_path / "t.pkl")


def test_an_error_in_a_workbook_is_no_blank(tmp_path, advised):
    book = openpyxl.Workbook()
    for row in [["id", "choice", "outcome"], [1, 1, 1], [1, 2, "#DIV/0!"], [1, 2, 0]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    trials = advised(tmp_path / "t.xlsx", 'row 3 (subject "1"), column "outcome": found "#DIV/0!"')
    assert "blanked on 1 answered trial" in trials.notes[1]


def test_cells_of_matrices_are_subjects(tmp_path):
    savemat(tmp_path / "a.mat", {"data": cells([rows.to_numpy() for rows in EACH])})
    with pytest.raises(qb.QqwError, match="--header trial,choice,outcome"):
        qb.read_trials(tmp_path / "a.mat")
    table = qb.read_trials(tmp_path / "a.mat", header="trial,choice,outcome").table
    pd.testing.assert_frame_equal(table, qb.read_trials(TABLE).table)


def test_a_matrix_for_each_column_is_not_offered_as_a_table(tmp_path):
    savemat(tmp_path / "a.mat", {"choice": np.ones((2, 5)), "reward": np.ones((2, 5))})
    with pytest.raises(qb.QqwError, match="num2cell"):
        qb.read_trials(tmp_path / "a.mat")
