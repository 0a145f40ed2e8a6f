"""Force replaces only what the toolkit wrote, as it wrote it, and never an input."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import qqw_bayes as qb

QUICK = "--method mle --starts 2 --seed 1 --no-report"
SHORT = "--draws 20 --warmup 50 --budget 1 --seed 1 --no-report"
FIT = f"fit choices.csv --model random {QUICK} --out out"
COMPARE = f"compare choices.csv --model random --model wsls {QUICK} --out out"
SIMULATE = "simulate --task bandit --model wsls --seed 1"
RECOVER = "recover --task bandit --model wsls --subjects 4 --trials 9 --cores 1 --no-report"

pytestmark = pytest.mark.usefixtures("choices")


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture
def refused(qqw, monkeypatch):
    """Run a line with --force. It must say this before any fit, and leave every file as it was."""

    def run(line, said):
        before = everything()
        with monkeypatch.context() as patch:
            for name in ("fit", "compare", "discover"):
                patch.setattr(qb, name, lambda *_, **__: pytest.fail("The work began."))
            patch.setattr("qqw_bayes.recovery.running.run_piece", lambda *_: pytest.fail("Began."))
            ran = qqw(line, "--force")
        assert ran.code == 1 and said in ran.err and "Write somewhere else" in ran.err, ran.err
        assert everything() == before

    return run


@pytest.fixture
def fit(choices):
    return qb.fit(choices, "random", "mle", starts=2, seed=1)


@pytest.mark.parametrize(
    ("table", "out"),
    [
        ("out/subjects.csv", "out"),
        ("out/../out/subjects.csv", "./out/"),
        ("out/subjects.csv", "new/../out"),
        ("~/out/subjects.csv", "out"),
        ("out/subj*.csv", "out"),
        ("out", "out"),
        ("soft.csv", "out"),
        ("hard.csv", "out"),
        ("out/subjects.csv", "shortcut"),
    ],
)
def test_an_input_is_kept_however_it_is_spelled(qqw, refused, monkeypatch, table, out):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert qqw(f"{SIMULATE} --subjects 2 --trials 9 --out out/subjects.csv").code == 0
    Path("soft.csv").symlink_to("out/subjects.csv")
    Path("hard.csv").hardlink_to("out/subjects.csv")
    Path("shortcut").symlink_to("out")
    refused(f"fit {table} --model random {QUICK} --out {out}", "subjects.csv is among the inputs")


def test_an_input_is_kept_even_if_the_same_command_wrote_it(qqw, refused):
    assert qqw(f"{SIMULATE} --subjects 2 --trials 9 --out made.csv").code == 0
    refused(f"{SIMULATE} --environment made.csv --out made.csv", "made.csv is among the inputs")
    assert qqw(f"{SIMULATE} --subjects 3 --trials 9 --out made.csv --force").code == 0


def test_a_fit_that_lends_its_true_values_keeps_its_tables(qqw, refused):
    assert qqw(f"fit choices.csv --model wsls {SHORT} --out out").code == 0
    refused(f"{RECOVER} --truth out --out out", "group.csv is among the inputs")


def test_tables_that_the_fit_does_not_have_are_left_and_pointed_out(qqw):
    theirs = ["out/group.csv", "out/effects.csv", "out/report.html"]
    for name in theirs:
        put(name)
    ran = qqw(FIT, "--force")
    assert [Path(name).read_text() for name in theirs] == ["mine"] * 3
    assert ran.code == 0 and ran.err.count("It is not a result of this run") == 3


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (FIT, "out/subjects.csv"),
        (FIT, "out/fit.nc"),
        (f"{FIT} --report", "out/report.html"),
        *(
            (f"fit choices.csv --model wsls {design} --out out", f"out/{table}.csv")
            for design, table in [
                ("", "group"),
                ("--formula epsilon=~half", "effects"),
                ("--by epsilon=half", "contrasts"),
                ("--by epsilon=half --correlated", "correlations"),
                ("--column block=half --retest block", "reliability"),
            ]
        ),
        (COMPARE, "out/comparison.csv"),
        (COMPARE, "out/evidence.csv"),
        (COMPARE, "out/wsls/subjects.csv"),
        (f"{SIMULATE} --out study.csv", "study.csv"),
        ("stan-code rw --table choices.csv --data rule.stan", "rule.stan"),
        ("discover choices.csv --out out", "out/discovery.json"),
        (f"{RECOVER} --out out", "out/estimates.csv"),
        (f"{RECOVER} --out out", "out/study.json"),
        (f"{RECOVER} --out out", "out/pieces/piece-00007.json"),
        ("demo", "qqw-demo/trials.csv"),
        ("demo", "qqw-demo/rw/group.csv"),
    ],
)
def test_a_file_of_the_user_s_is_not_replaced(refused, line, name):
    put(name)
    refused(line, f"{name} is not on record")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (FIT, "out/subjects.csv"),
        (COMPARE, "out/selection.csv"),
        (f"{RECOVER} --out out", "out/parameters.csv"),
        (f"{SIMULATE} --out study.csv", "study.csv"),
    ],
)
def test_a_result_is_replaced_until_it_is_edited(qqw, refused, line, name):
    assert qqw(line).code == qqw(line, "--force").code == 0
    with Path(name).open("a") as file:
        file.write("a note\n")
    refused(line, f"{name} has changed")


def test_an_edited_table_is_not_removed_as_stale(qqw):
    assert qqw(f"fit choices.csv --model random {SHORT} --out out").code == 0
    put("out/group.csv", "annotated")
    assert qqw(FIT, "--force").code == 0 and Path("out/group.csv").read_text() == "annotated"


def test_a_folder_without_a_ledger_is_refused_with_all_that_is_in_the_way(qqw, refused):
    """Release 0.1.0 wrote such folders, and nothing tells whether their tables were edited."""
    assert qqw(FIT).code == 0
    shutil.copytree("out", "old", ignore=shutil.ignore_patterns(".*"))
    refused(f"{FIT} --out old", "fit.nc is not on record as written by qqw-bayes;\nold/subjects")
    Path("out").rename("moved")
    assert qqw(f"{FIT} --out moved --force").code == 0


def test_a_link_to_a_result_is_not_replaced(qqw, refused):
    assert qqw(FIT).code == 0
    Path("out/subjects.csv").rename("kept.csv")
    Path("out/subjects.csv").symlink_to("../kept.csv")
    refused(FIT, "subjects.csv is a link")


def test_a_study_clears_away_only_its_own_drafts_and_pieces(qqw):
    theirs = ["out/.qqw-notes/today.txt", "out/pieces/piece-of-advice.json"]
    for name in theirs:
        put(name)
    assert qqw(f"{RECOVER} --out out --force").code == 0
    assert [Path(name).read_text() for name in theirs] == ["mine"] * 2


@pytest.mark.parametrize("call", ["save", "report", "to_csv"])
@pytest.mark.parametrize(
    ("name", "said"), [("choices.csv", "not on record"), ("made.csv", "holds a table of trials")]
)
def test_no_python_call_replaces_the_trials(qqw, call, name, said):
    assert qqw(f"{SIMULATE} --subjects 2 --trials 9 --out made.csv").code == 0
    fits = [qb.fit(name, model, "mle", starts=2, seed=1) for model in ("random", "wsls")]
    write = {
        "save": fits[0].save,
        "report": lambda path, force: qb.report(fits[0], path, force),
        "to_csv": qb.compare(fits).to_csv,
    }[call]
    before = everything()
    with pytest.raises(qb.QqwError, match=f"{name} .*{said}"):
        write(name, force=True)
    assert everything() == before


def test_a_page_does_not_replace_the_fit_that_it_shows(fit):
    fit.save("fit.nc")
    with pytest.raises(qb.QqwError, match="holds a fit, not a page"):
        qb.report(qb.load("fit.nc"), "fit.nc", force=True)
    assert qb.load("fit.nc").subjects.equals(fit.subjects)


def test_a_study_s_tables_are_saved_all_or_none():
    result = qb.recover("wsls", "bandit", subjects=4, trials=9, seed=1, cores=1)
    put("out/estimates.csv")
    before = everything()
    with pytest.raises(qb.QqwError, match=r"estimates\.csv is not on record"):
        result.save("out", force=True)
    assert everything() == before


def test_an_empty_file_may_be_filled_and_a_damaged_ledger_is_read_past(fit):
    put(".qqw-written", '7\n["cut sho\n[[], 1, 2]\n')
    Path("fit.nc").touch()
    fit.save("fit.nc", force=True)
    fit.save("fit.nc", force=True)
    pd.testing.assert_frame_equal(qb.load("fit.nc").subjects, fit.subjects)
