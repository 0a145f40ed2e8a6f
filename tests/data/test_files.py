import csv
import io
import subprocess
import sys
import time
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qqw_bayes as qb
from qqw_bayes.data import sources
from qqw_bayes.data.write import write_table

CLEAN = "subject,trial,outcome,report\n007,1,1,0.81\n007,2,0,\nZoë,1,0,0.25\nZoë,2,1,1\n"
EXPECTED = pd.DataFrame(
    {
        "subject": ["007", "007", "Zoë", "Zoë"],
        "block": 1,
        "trial": [1, 2, 1, 2],
        "outcome": [1.0, 0.0, 0.0, 1.0],
        "report": [0.81, np.nan, 0.25, 1.0],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.replace("0.81", '"0,81"').replace("0.25", '"0,25"'),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned with spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "titles": "Report study, by subject\nSubject;all\n\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\nZoë,1", "\n\n  \n,,,\nZoë,1") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header spelling": CLEAN.replace("subject,trial,outcome", " Subject ID ,TRIAL,Outcome "),
    "separate accents": CLEAN.replace("ë", "e\u0308", 1),
    "percent": CLEAN.replace("0.81", "81%").replace("0.25", "25 %").replace(",1\n", ",100%\n"),
    "padded with NUL": CLEAN.replace("Zoë,1", "Zoë\0,1"),
    "trial 2.0": CLEAN.replace(",2,", ",2.0,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_same_table(read, way):
    expected = EXPECTED.set_axis([0, 1, 3, 4]) if way == "empty rows" else EXPECTED  # as read_csv
    pd.testing.assert_frame_equal(read(SAVED[way]).table, expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "study.csv is empty"),
        ("subject,outcome,report\n", "a header but no rows"),
        ("Dear colleague", "study.csv"),
        (bytes(range(256)), "is a binary file"),
        (CLEAN.replace("0.25", "0,25"), "row 4: found 5 cells"),
        (CLEAN + "Zoë,3,1", "row 6: found 3 cells"),
        (CLEAN.replace("007,2", '"007,2'), "row 3: a quotation mark is not closed"),
        (CLEAN + "Total,6,2,0.7\n", 'row 6, column "subject": found "Total", which looks like'),
        (CLEAN.replace("007,2", ",2"), 'row 3, column "subject": found a blank'),
        ("Title\n\n" + CLEAN.replace("0.25", "#DIV/0!"), 'row 6 (subject "Zoë"), column "report"'),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(refusal, text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_titles_and_long_html_cells_do_not_hide_the_separator(read, separator, quoting):
    html = '<p style="top: 1; left: 2">Hello, and welcome.</p>\n' * 3000
    saved = EXPECTED.assign(stimulus=html).to_csv(index=False, sep=separator, quoting=quoting)
    table = read("Subject trial outcome and report data, wave 2\n" + saved).table
    pd.testing.assert_frame_equal(table.drop(columns="stimulus"), EXPECTED)


def test_an_encoding_can_be_named_and_a_guess_is_noted(read):
    saved = CLEAN.replace("Zoë", "Зоя").encode("cp1251")
    assert list(read(saved, encoding="cp1251").subjects) == ["007", "Зоя"]
    assert "Windows-1252" in read(saved).notes[0]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_text_under_another_suffix_is_refused(tmp_path, suffix):
    (tmp_path / f"study{suffix}").write_bytes(CLEAN.encode())
    with pytest.raises(qb.QqwError, match="cannot be opened as"):
        qb.read_trials(tmp_path / f"study{suffix}")


def test_a_workbook_is_searched_for_its_table(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "study.XLSX"
    book.active.append(["Notes on the study"])
    data = book.create_sheet("data")
    for row in [["A title"], [], [None, "ID", "outcome", "report"], [None, 7, True, 0.5]]:
        data.append(row)
    book.save(path)
    assert qb.read_trials(path).table.to_numpy().tolist() == [["7", 1, 1, 1, 0.5]]
    book.copy_worksheet(data)["D4"] = "high"
    book.save(path)
    with pytest.raises(qb.QqwError, match='"data" and "data Copy"'):
        qb.read_trials(path)
    with pytest.raises(qb.QqwError, match=r'row 4 .* found "high"'):
        qb.read_trials(path, sheet="data Copy")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my data [2]"
    folder.mkdir()
    (folder / "s10.csv").write_text("choice,outcome\n2,0.5\n")
    (folder / "s2.tsv").write_text("Outcome\tChoice\n1\t1\n0\t2\n")
    (folder / "._s2.tsv").write_bytes(b"\0\5\x16\7")
    (folder / "task.log").write_text("started")
    return folder


def test_a_folder_has_one_subject_per_file(folder):
    table = qb.read_trials(folder).table[["subject", "choice", "outcome"]]
    assert table.to_numpy().tolist() == [["s2", 1, 1], ["s2", 2, 0], ["s10", 2, 0.5]]


def test_patterns_and_lists_select_files(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert list(qb.read_trials("s*.csv").subjects) == ["s10"]
    assert list(qb.read_trials(["s10.csv", "s2.tsv"]).subjects) == ["s10", "s2"]
    with pytest.raises(qb.QqwError, match='no "subject" column'):
        qb.read_trials("s10.csv")
    with pytest.raises(qb.QqwError, match=r"no file or folder t\*.csv"):
        qb.read_trials("t*.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("choice,outcome\n1,1\n-1,0\n", r's3.csv, row 3 \(subject "s3"\)'),
        ("choice,points\n1,1\n", 's3.csv has no column "Outcome"'),
    ],
)
def test_a_fault_in_a_folder_names_its_file(folder, text, cause):
    (folder / "s3.csv").write_text(text)
    with pytest.raises(qb.QqwError, match=cause):
        qb.read_trials(folder)


def test_a_copied_file_is_not_taken_for_more_trials(tmp_path):
    for name in ("a.csv", "a (copy).csv"):
        (tmp_path / name).write_text("subject,choice,outcome\n1,1,1\n")
    with pytest.raises(qb.QqwError, match="also in an earlier file"):
        qb.read_trials(tmp_path)


def test_oversized_input_is_refused_quickly(tmp_path, refusal):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(sources.MAX_FILE_BYTES + 1)
    start = time.process_time()
    with pytest.raises(qb.QqwError, match="limit of 200 MB"):
        qb.read_trials(tmp_path / "huge.csv")
    with pytest.raises(qb.QqwError, match="limit of 2,000,000"):
        qb.read_trials(pd.DataFrame(index=range(2_000_001)))
    assert "limit of 2,000,000" in refusal(b"subject,choice,outcome\n" + b"1,1,1\n" * 2_000_001)
    assert time.process_time() - start < 1


@pytest.mark.parametrize("source", [None, [], {"choice": [1]}, io.StringIO(CLEAN)])
def test_other_sources_are_refused(source):
    with pytest.raises(qb.QqwError, match="Give a pandas DataFrame"):
        qb.read_trials(source)


def test_reading_a_dataframe_imports_no_file_reader():
    program = (
        "import sys, pandas, qqw_bayes\n"
        "qqw_bayes.read_trials(pandas.DataFrame({'id': [1], 'choice': 1, 'outcome': 1}))\n"
        "assert not {'chardet', 'python_calamine', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


IDS = ["007", "7", "NA", "None", "s10", "Zoë", "1e3", "-1", "=1+1", "'=a", 'a "b", c', "x;@y"]
ONE_OR_TWO = st.sampled_from([1.0, 2.0])
RESPONSES = {
    "report": {"outcome": st.sampled_from([0.0, 1.0]), "report": st.integers(0, 100)},
    "bandit": {"context": st.sampled_from("AB"), "choice": ONE_OR_TWO},
    "two_step": {"choice1": ONE_OR_TWO, "state2": ONE_OR_TWO, "choice2": ONE_OR_TWO},
}
WRITERS = {
    "ours.csv": lambda table, path: write_table(table, path, force=True),
    "european.csv": lambda table, path: table.to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n"
    ),
    "study.tsv": lambda table, path: table.to_csv(path, index=False, sep="\t", na_rep="NA"),
    "study.txt": lambda table, path: table.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "study.xlsx": lambda table, path: write_workbook(table, path),
    "study.parquet": lambda table, path: table.to_parquet(path),
}


def write_workbook(table, path):
    with pd.ExcelWriter(path) as writer:
        table.to_excel(writer, index=False)
        for cell in writer.book.active["A"]:
            cell.data_type = "s"  # or openpyxl stores the id =1+1 as a formula


@st.composite
def tables(draw, ids):
    """A table in the standard form, and an order in which to save its rows."""
    task = draw(st.sampled_from(list(RESPONSES)))
    rows = [
        {"subject": subject, "block": block, "trial": trial}
        | {name: draw(values) for name, values in RESPONSES[task].items()}
        for subject in draw(st.lists(st.sampled_from(ids), min_size=1, max_size=3, unique=True))
        for block in (2, 10)
        for trial in (9, 10)
    ]
    table = pd.DataFrame(rows)
    if task == "report":
        table["report"] /= 100
    else:
        table["outcome"] = np.resize([0, 2.5, -1.25, 4], len(table))
    table.loc[draw(st.integers(0, len(table) - 1)), table.columns[-1]] = np.nan
    table["rt"] = np.arange(len(table)) + 0.5
    return table, draw(st.permutations(range(len(table))))


@given(drawn=tables(IDS))
def test_generated_tables_survive_every_format(tmp_path_factory, drawn):
    table, order = drawn
    saved, folder = table.iloc[order], tmp_path_factory.mktemp("formats")
    expected = pd.concat(table[table["subject"] == s] for s in saved["subject"].unique())
    positions = np.argsort(order)[expected.index]
    labelled = expected if order == sorted(order) else expected.assign(input_position=positions)
    # Among numbers, the id NA is questioned.
    read = partial(qb.read_trials, as_is="subject", quiet=True)
    pd.testing.assert_frame_equal(read(saved).table, labelled)
    for name, write in WRITERS.items():
        # In other people's text files, an apostrophe before a formula is read as its escape.
        if name.startswith("ours") or "'=a" not in set(table["subject"]):
            write(saved, folder / name)
            # Of these formats, only Parquet stores the index.
            wanted = labelled if name.endswith("parquet") else expected.set_axis(positions)
            pd.testing.assert_frame_equal(read(folder / name).table, wanted, obj=name)
