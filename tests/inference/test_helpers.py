"""Helper processes do their share, and never outlast the work."""

import operator
import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from qqw_bayes import QqwError
from qqw_bayes.inference.workers import Workers


def interrupted(_):
    time.sleep(0.5)
    raise KeyboardInterrupt


def test_the_first_task_runs_here_and_the_others_elsewhere_until_the_work_closes():
    with closing(Workers(2)) as workers:
        helpers = workers.helpers(1, os.getpid, callable)
        here, there = helpers.run([operator.call, operator.call])
        with pytest.raises(TypeError, match="bad operand"):
            helpers.run([callable, operator.neg])
    assert here == os.getpid()
    assert not psutil.pid_exists(there)


def test_a_helper_starts_with_one_thread_for_linear_algebra(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "7")
    with closing(Workers(2)) as workers:
        helpers = workers.helpers(1, "OPENBLAS_NUM_THREADS", len)
        assert helpers.run([os.getenv, os.getenv]) == ["7", "1"]


def test_ctrl_c_stops_a_busy_helper():
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), closing(Workers(2)) as workers:
        helpers = workers.helpers(1, 600, abs)
        assert helpers.run([abs, abs]) == [600, 600]
        started = set(psutil.Process().children()) - before
        busy = [each for each in started if "--process-name" in each.cmdline()]
        helpers.run([interrupted, time.sleep])
    assert [each.is_running() for each in busy] == [False]


@pytest.mark.parametrize("started", ["helpers.run([abs, abs])", "pass"])
def test_a_helper_ends_when_its_parent_is_killed(tmp_path, started):
    # No main guard, as in most users' scripts.
    script = tmp_path / "script.py"
    script.write_text(
        "import time\n"
        "from qqw_bayes.inference.workers import Workers\n"
        "helpers = Workers(2).helpers(1, 600, abs)\n"
        f"{started}\n"
        "print('ready', flush=True)\n"
        "helpers.run([time.sleep, time.sleep])\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], **pipes) as parent:
        assert parent.stdout.readline() == "ready\n"
        parent.kill()
        # The helper shares these pipes, which close only once it has gone too.
        assert parent.communicate(timeout=60)[0] == ""


def test_a_helper_that_dies_is_explained():
    with closing(Workers(2)) as workers, pytest.raises(QqwError, match="lack of memory"):
        workers.helpers(1, 1, abs).run([abs, os._exit])


def test_the_daemon_of_a_process_pool_does_without_helpers(monkeypatch):
    monkeypatch.setattr("multiprocessing.process.BaseProcess.daemon", True)
    with closing(Workers(2)) as workers:
        assert workers.helpers(1, "tool", len).count == 0
