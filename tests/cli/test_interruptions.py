"""Ctrl-C and killed workers end a command with a message and an exit code, not a traceback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import joblib
import pytest
from messages import names

import qqw_bayes as qb

STUDY = "recover --task bandit --model rw --model wsls --subjects 20 --cores 2 --out out --trials"
# Runs the command as its script does, with Ctrl-C pressed as a given module is first imported.
PRESSED_ON_IMPORT = """
import signal, sys, time

def plainly():
    signal.raise_signal(signal.SIGINT)

def in_an_extension():
    try:
        plainly()
    except KeyboardInterrupt:
        pass
    raise ImportError("initialization failed")

def in_a_finaliser():
    type("Doomed", (), {"__del__": lambda self: plainly()})()
    time.sleep(2)

class Finder:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            sys.meta_path.remove(self)
            globals()[sys.argv[2]]()

sys.meta_path.insert(0, Finder())
from qqw_bayes.cli import main
main(["models"])
"""


@pytest.mark.parametrize(
    ("module", "how"),
    [("typer", "plainly"), ("numpy", "in_an_extension"), ("numpy", "in_a_finaliser")],
)
def test_ctrl_c_during_imports(module, how, tmp_path):
    command = [sys.executable, "-c", PRESSED_ON_IMPORT, module, how]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (ran.returncode, ran.stderr, ran.stdout) == (130, "Interrupted.\n", "")


@contextmanager
def study(folder):
    """A study of 40 pieces, in a process group of its own as in a terminal."""
    trials = ",".join(map(str, range(50, 70)))
    command = [sys.executable, "-m", "qqw_bayes", *STUDY.split(), trials]
    with subprocess.Popen(
        command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(find, process):
    while not (found := find()):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return found


def test_ctrl_c_in_the_middle_of_a_study(tmp_path):
    with study(tmp_path) as process:
        finished = wait_for(lambda: set(tmp_path.glob("out/pieces/*.json")), process)
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    advice, ending = said.splitlines()
    assert (process.returncode, ending) == (130, "Interrupted.") and names(advice, "out", "resume")
    kept = set(tmp_path.glob("out/pieces/*.json"))
    assert finished <= kept and len(kept) < 40


def test_a_killed_worker_is_reported_in_one_line(qqw, monkeypatch):
    monkeypatch.setattr("qqw_bayes.recovery.running.run_piece", lambda *_: os._exit(1))
    with joblib.parallel_config(backend="loky"):
        run = qqw(f"{STUDY} 20")
    (said,) = run.err.splitlines()
    assert run.code == 1
    assert said.startswith("Error: ") and names(said, "worker", "out", "resume")


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_study_that_cannot_save_a_piece_shows_that_error_alone(
    backend, tmp_path, monkeypatch, recwarn
):
    def full_disk(*_):
        raise qb.QqwError("No space left.")

    monkeypatch.setattr("qqw_bayes.data.journal.Journal.save", full_disk)
    with joblib.parallel_config(backend), pytest.raises(qb.QqwError, match="No space left"):
        qb.recover("wsls", "bandit", trials=list(range(10, 20)), cores=2, folder=tmp_path)
    assert not [w for w in recwarn if "cancelled" in str(w.message)]
