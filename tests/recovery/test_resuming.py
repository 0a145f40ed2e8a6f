"""A study's folder: what it keeps, what it refuses, and what it gives after an interruption."""

import os
import signal
import subprocess
import sys
import time

import pytest

import qqw_bayes as qb
from qqw_bayes.cli import main
from qqw_bayes.data.ledger import LEDGER
from qqw_bayes.recovery import running

STUDY = {"models": ["random", "wsls"], "task": "bandit", "subjects": 6, "trials": 20, "cores": 1}


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.name != LEDGER]
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in paths}


@pytest.fixture
def pieces_run(monkeypatch):
    numbers, run = [], running.run_piece

    def counting(study, piece):
        numbers.append(piece.number)
        return run(study, piece)

    monkeypatch.setattr(running, "run_piece", counting)
    return numbers


@pytest.mark.slow
def test_a_killed_study_resumes_to_the_same_files(tmp_path, pieces_run):
    line = "recover --task bandit --model rw --model wsls --subjects 12 --trials 20,30,40,50,60"
    line += " --seed 1 --out"
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    command = [sys.executable, "-m", "qqw_bayes", *line.split(), killed, "--cores", "2"]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        while len(list(killed.glob("pieces/*.json"))) < 3 and process.poll() is None:
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    kept = len(list(killed.glob("pieces/*.json")))
    assert 3 <= kept < 10

    for folder in (killed, whole):
        with pytest.raises(SystemExit, match="0"):
            main([*line.split(), str(folder), "--cores", "1"])
    assert len(pieces_run) == 10 - kept + 10
    assert {"parameters.csv", "confusion.csv", "report.html"} <= set(contents(whole))
    assert contents(killed) == contents(whole)


def test_a_study_of_independent_groups_does_not_resume_with_correlations(tmp_path):
    study = STUDY | {"models": "rw", "method": "mcmc", "replications": 1, "folder": tmp_path}
    study |= {"chains": 2, "draws": 20, "warmup": 50, "budget": 1}
    qb.recover(**study, correlated=False)
    with pytest.raises(qb.QqwError, match="differs in fitted models"):
        qb.recover(**study)


def test_the_same_call_resumes_without_a_seed_and_redoes_what_is_damaged(tmp_path, pieces_run):
    first = qb.recover(**STUDY, folder=tmp_path)
    before, (one, two) = contents(tmp_path), sorted(tmp_path.glob("pieces/*.json"))
    assert qb.recover(**STUDY, folder=tmp_path).estimates.equals(first.estimates)
    assert pieces_run == [1, 2]
    for damages in (
        (b"", b"[]"),
        (b"\x80\x04K\x01.", one.read_bytes()),
        (one.read_bytes(), two.read_bytes().replace(b'"ok"', b'"no"')),
    ):
        for path, damage in zip((one, two), damages, strict=True):
            path.write_bytes(damage)
        (tmp_path / "confusion.csv").unlink()
        (tmp_path / ".qqw-draft-x").mkdir()
        qb.recover(**STUDY, folder=tmp_path)
        assert contents(tmp_path) == before
    # In the last run, the first piece is whole.
    assert pieces_run == [1, 2] + [1, 2] * 2 + [2]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    qb.recover(**STUDY, seed=1, folder=folder)
    return folder


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed"),
        ({"trials": 21}, "subjects and trials"),
        ({"starts": 5}, "fitting"),
        ({"environment": "fixed"}, "environment"),
        ({"parameters": {"epsilon": 0.1}}, "true values"),
        ({"covariates": {"arm": ["a", "b"]}}, "covariates"),
        (
            {"models": ["random", qb.Model("wsls", "bandit", bounds={"epsilon": (0, 0.5)})]},
            "models",
        ),
    ],
)
def test_another_studys_folder_is_refused(finished, change, named):
    before = contents(finished)
    with pytest.raises(qb.QqwError, match=f"differs in .*{named}"):
        qb.recover(**STUDY | {"seed": 1} | change, folder=finished)
    assert contents(finished) == before


def test_a_forced_study_leaves_what_it_would_in_an_empty_folder(finished, tmp_path):
    qb.recover(**STUDY, seed=2, folder=tmp_path)
    qb.recover(**STUDY, seed=1, folder=tmp_path, force=True)
    assert contents(tmp_path) == contents(finished)


def test_results_are_replaced_only_by_force_which_leaves_none_stale(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result = qb.recover(**STUDY, folder=tmp_path)
    with pytest.raises(qb.QqwError, match="already exists"):
        result.save(tmp_path)

    (tmp_path / "parameters.csv").write_text("edited")
    qb.recover(**STUDY, folder=tmp_path)
    assert (tmp_path / "parameters.csv").read_text() == "edited"
    (tmp_path / "parameters.csv").unlink()
    qb.recover(**STUDY | {"models": "wsls"}, folder=tmp_path, force=True)
    assert not (tmp_path / "confusion.csv").exists()
    assert len(list(tmp_path.glob("pieces/*.json"))) == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"
