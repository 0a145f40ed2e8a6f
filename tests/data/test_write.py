import csv
import errno
import os

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qqw_bayes as qb
from qqw_bayes.data.ledger import LEDGER
from qqw_bayes.data.write import atomic_path, refuse_existing, write_table


def test_a_file_appears_only_when_complete_with_ordinary_permissions(tmp_path):
    path = tmp_path / "new folder" / "fit.nc"
    with atomic_path(path, force=False) as draft:
        draft.write_text("new")
        assert not path.exists()
    (tmp_path / "ordinary").touch()
    assert set(path.parent.iterdir()) == {path, path.parent / LEDGER}
    assert path.read_text() == "new"
    assert path.stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    path = tmp_path / "fit.nc"
    with pytest.raises(qb.QqwError, match="on record"), atomic_path(path, force=True) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


@pytest.mark.parametrize(
    ("fault", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "full"), qb.QqwError, "fit.nc: No space left"),
    ],
)
def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path, fault, raised, message):
    path = tmp_path / "fit.nc"
    with atomic_path(path, force=False) as draft:
        draft.write_text("old")
    with pytest.raises(raised, match=message), atomic_path(path, force=True) as draft:
        draft.write_text("half")
        raise fault
    assert set(tmp_path.iterdir()) == {path, tmp_path / LEDGER}
    assert path.read_text() == "old"


def test_unwritable_places_are_refused_in_advance(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(qb.QqwError, match="already exists"):
        refuse_existing([tmp_path / "free", tmp_path / "file"], force=False)
    with pytest.raises(qb.QqwError, match="is a folder"):
        refuse_existing([tmp_path], force=True)
    with pytest.raises(qb.QqwError, match="is a file"):
        refuse_existing([tmp_path / "file" / "out" / "fit.nc"], force=True)
    monkeypatch.setattr(os, "access", lambda *_: False)  # chmod does not bind root
    with pytest.raises(qb.QqwError, match="read-only"):
        refuse_existing([tmp_path / "out" / "fit.nc"], force=True)


def test_text_is_unchanged_unless_it_is_a_formula(tmp_path):
    ids = pd.Index(["007", "NA", "Zoë", "-1", "=1+1", "@a"], name="subject")
    frame = pd.DataFrame({"+x": -0.5, "group": pd.Categorical(["-a"] * 5 + [None])}, index=ids)
    write_table(frame, tmp_path / "out.csv", force=False)
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split() == [
        "subject,'+x,group",
        *(f"{name},-0.5,'-a" for name in ("007", "NA", "Zoë", "-1", "'=1+1")),
        "'@a,-0.5,",
    ]
    assert list(frame.columns) == ["+x", "group"]


@given(st.lists(st.text("=+-@'\";,\t\n aë", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_any_id_is_inert_and_reads_back(tmp_path_factory, ids):
    ids, path = list(dict.fromkeys(ids)), tmp_path_factory.mktemp("ids") / "out.csv"
    write_table(pd.DataFrame({"subject": ids, "choice": 1, "outcome": 0}), path, force=False)
    for separator in ",;\t":  # a spreadsheet splits at its own language's separator
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
    assert list(qb.read_trials(path, quiet=True).subjects) == ids


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for path in ("~/t.csv", "~$t.csv"):
        write_table(pd.DataFrame({"a": [1]}), path, force=False)
    assert {path.name for path in tmp_path.rglob("*")} == {"home", "t.csv", "~$t.csv", LEDGER}
    with pytest.raises(qb.QqwError, match="already exists"):
        refuse_existing(["~/t.csv"], force=False)
