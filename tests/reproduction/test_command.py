"""`qqw reproduce` on a stand-in: its files, going on after a stop, and what it refuses."""

from pathlib import Path
from textwrap import dedent

import pandas as pd
import pytest

import qqw_bayes as qb
from qqw_bayes.cli import reproducing
from qqw_bayes.models.model import Model
from qqw_bayes.plots.reproduction import FIGURES
from qqw_bayes.reproduction import workspace
from qqw_bayes.reproduction.parts import PARTS

STABLE_POINT = "reproduce --out out --part stable_point --cores 1"


@pytest.fixture
def fitted(stand_ins, monkeypatch):
    """The names of the models that are fitted, and not loaded."""
    names, short_fit = [], workspace.fit

    def counted(trials, model, method, **settings):
        names.append(model.name)
        return short_fit(trials, model, method, **settings)

    monkeypatch.setattr(workspace, "fit", counted)
    return names


def test_a_stopped_run_goes_on_and_later_parts_join_it(qqw, fitted, monkeypatch):
    with monkeypatch.context() as patch:

        def stop(*_, **__):
            raise KeyboardInterrupt

        patch.setattr("qqw_bayes.reproduction.stable_point.simulate", stop)
        stopped = qqw(STABLE_POINT)
    assert stopped.code == 130 and "same command" in stopped.err
    assert not Path("out/report.html").exists()

    ran = qqw(STABLE_POINT)
    assert ran.code == 0 and fitted == ["rw+iid", "rw"]
    assert "Fitted study2/mle-rw in" in ran.err and "Not run: equations, changes, one_" in ran.out
    assert "have not been run" in Path("out/report.html").read_text("utf-8")

    assert qqw("reproduce --out out --part changes --no-report").code == 0
    assert fitted[2:] == ["qqw+iid", "qqw"] and not Path("out/report.html").exists()
    assert set(pd.read_csv("out/tables/verdicts.csv")["part"]) == {"stable_point"}
    assert Path("out/tables/changes_bins.csv").is_file()


def test_another_run_s_results_are_replaced_only_by_force(qqw, fitted):
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    assert "report.html is not on record" in qqw(STABLE_POINT, "--force").err and fitted == []
    Path("out/report.html").unlink()
    assert qqw(STABLE_POINT).code == 0
    other = "reproduce --out out --part changes --seed 2 --no-report"
    refused = qqw(other)
    assert refused.code == 1 and "seed 1" in refused.err and len(fitted) == 2
    assert qqw(other, "--force").code == 0 and len(fitted) == 6
    assert not list(Path("out/tables").glob("stable_point*"))


def test_going_on_leaves_a_table_that_was_edited_since(qqw, fitted):
    assert qqw(STABLE_POINT, "--no-report").code == 0
    Path("out/tables/verdicts.csv").write_text("annotated")
    refused = qqw("reproduce --out out --part changes --no-report")
    assert refused.code == 1 and "verdicts.csv has changed" in refused.err and len(fitted) == 2
    assert Path("out/tables/verdicts.csv").read_text() == "annotated"


@pytest.mark.parametrize("name", ["run.json", "stable_point.json", "study2/mle-rw.nc"])
def test_a_folder_of_the_user_s_that_is_called_saved_is_left_alone(fitted, tmp_path, name):
    mine = tmp_path / "saved" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(qb.QqwError, match=f"{mine.name} is not on record"):
        qb.reproduce(tmp_path, "stable_point", force=True)
    assert mine.read_text() == "mine" and fitted == []


def test_a_run_under_other_defaults_is_not_resumed(qqw, fitted, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(workspace, "_FORMAT", 1)
        assert qqw(STABLE_POINT, "--no-report").code == 0
    refused = qqw(STABLE_POINT, "--no-report")
    assert refused.code == 1 and "defaults" in refused.err
    assert workspace.Workspace(Path("out")).saved_tables("stable_point") is None
    assert qqw(STABLE_POINT, "--no-report", "--force").code == 0 and len(fitted) == 2


def test_a_saved_independent_group_does_not_stand_in_for_a_correlated_one(fitted, tmp_path):
    for correlated in (False, None, None):
        found = workspace.Workspace(tmp_path).fit(
            "study2", Model("rw+iid", correlated=correlated), "mcmc"
        )
    assert len(fitted) == 2 and found.correlations is not None


def test_a_saved_fit_is_used_only_if_it_is_the_one_wanted(fitted, tmp_path):
    def fit(model, trials=None):
        return workspace.Workspace(tmp_path).fit("study2", model, "map", trials=trials)

    first = fit(Model("rw"))
    assert fit(Model("rw")).subjects.equals(first.subjects) and len(fitted) == 1
    next(tmp_path.rglob("*.nc")).write_bytes(b"cut short")
    assert fit(Model("rw")).subjects.equals(first.subjects) and len(fitted) == 2
    narrow = Model("rw", bounds={"alpha": (0, 0.01)})
    assert fit(narrow).subjects["alpha"].max() <= 0.01
    assert len(fit(narrow, first.trials.select([1, 2])).subjects) == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--part table_1", "Did you mean 'table1'?"),
        ("--seed -1", "seed"),
        ("--cores 0", "cores"),
        ("--part stakes --mirror nowhere", "Cannot fetch kool2017_exp2 from nowhere"),
    ],
)
def test_bad_input_is_explained_before_anything_is_written(qqw, options, said, monkeypatch):
    monkeypatch.setenv("QQW_DATA_CACHE", "cache")
    monkeypatch.setenv("QQW_DATA_MIRROR", "offline")
    ended = qqw(f"reproduce --out out {options}")
    assert ended.code == 1 and said in ended.err
    assert not Path("out").exists()


def test_the_examples_in_the_docstrings_run(fitted, tmp_path, monkeypatch, capsys):
    """As doctests they would download the data."""
    monkeypatch.chdir(tmp_path)
    for function in (qb.reproduce, qb.plot.reproduced):
        exec(dedent(function.__doc__.partition("::")[2]), {})
    assert "study2" in capsys.readouterr().out and Path("changes.png").is_file()


def test_a_figure_needs_its_part():
    with pytest.raises(qb.QqwError, match="needs the part table1"):
        qb.plot.reproduced(qb.Reproduction({}, 1), "table1")


def test_the_help_and_the_manual_name_every_part_and_figure():
    manual = (Path(__file__).parents[2] / "docs" / "reproduction.md").read_text("utf-8")
    for text in (reproducing._PARTS, qb.reproduce.__doc__, manual):
        assert [name for name in PARTS if name not in text] == []
    assert [name for name in FIGURES if name not in qb.plot.reproduced.__doc__] == []
