"""Threads that share tasks. Barriers and events force each order of events, so nothing is timed."""

import _thread
import gc
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from contextlib import closing

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from qqw_bayes.inference import workers as module
from qqw_bayes.inference.workers import LostWorkerError, Workers, working

# Only a test that has already failed waits this long.
NEVER = 30
both_ways = pytest.mark.parametrize("way", ["map", "stream"])


@pytest.fixture
def workers():
    before = set(threading.enumerate())
    with closing(Workers(3)) as workers:
        yield workers
    assert not [x for x in set(threading.enumerate()) - before if x.name == "qqw-worker"]


def together(task, count=3):
    """The task, held back until that many threads have each taken an item."""
    barrier = threading.Barrier(count, timeout=NEVER)

    def held(item):
        barrier.wait()
        return task(item)

    return held


def until_stopped(stopped):
    """Loop as a fit inside a task does, with workers of its own."""
    try:
        with working("inner", 1, progress=False) as inner:
            for _ in range(NEVER * 100):
                inner.advance()
                time.sleep(0.01)
    except CancelledError, KeyboardInterrupt:
        stopped.append(threading.current_thread())
        raise


@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_every_item_is_done_once(workers, count):
    for _ in range(200):
        done = []
        assert workers.map(str, range(count)) == list(map(str, range(count)))
        workers.map(done.append, range(count))
        assert sorted(done) == list(range(count))
    assert sorted(workers.stream(abs, range(count))) == list(range(count))


def test_the_caller_works_beside_threads_that_persist(workers):
    task = together(lambda _: threading.current_thread())
    first, second = (set(workers.map(task, range(3))) for _ in range(2))
    assert first == second and len(first) == 3 and threading.current_thread() in first


@both_ways
@pytest.mark.parametrize(("cores", "count"), [(1, 5), (4, 1)])
def test_one_core_or_one_item_needs_no_thread(way, cores, count):
    used = getattr(Workers(cores), way)(lambda _: threading.current_thread(), range(count))
    assert set(used) == {threading.current_thread()}


def test_threads_end_with_workers_that_were_never_closed():
    used = Workers(2).map(together(lambda _: threading.current_thread(), 2), range(2))
    (thread,) = set(used) - {threading.current_thread()}
    gc.collect()
    thread.join(NEVER)
    assert not thread.is_alive()


@both_ways
@pytest.mark.parametrize("failing", range(3))
@pytest.mark.parametrize("kind", [KeyError, SystemExit])
def test_an_error_stops_the_rest_and_is_raised_as_itself(workers, way, failing, kind):
    error, stopped = kind("the cause"), []

    def task(item):
        if item == failing:
            raise error
        until_stopped(stopped)

    with pytest.raises(kind) as raised:
        list(getattr(workers, way)(together(task), range(10)))
    assert raised.value is error and len(stopped) == 2
    assert workers.map(abs, [-1, -2]) == [1, 2]


@both_ways
def test_ctrl_c_stops_every_thread_before_it_is_raised(workers, way):
    stopped, inside = [], threading.Barrier(3, _thread.interrupt_main, NEVER)

    def task(_):
        try:
            inside.wait()
        except KeyboardInterrupt, threading.BrokenBarrierError:
            if threading.current_thread() is threading.main_thread():
                raise
        until_stopped(stopped)

    with pytest.raises(KeyboardInterrupt):
        list(getattr(workers, way)(task, range(10)))
    assert len(set(stopped) - {threading.current_thread()}) == {"map": 2, "stream": 3}[way]


def test_ctrl_c_reaches_a_caller_that_is_waiting_for_the_others(workers):
    stopped, idle = [], threading.Event()

    def task(_):
        if threading.current_thread() is threading.main_thread():
            return idle.set()
        idle.wait(NEVER)
        time.sleep(0.01)
        _thread.interrupt_main()
        until_stopped(stopped)

    with pytest.raises(KeyboardInterrupt):
        workers.map(together(task, 2), range(2))
    assert len(stopped) == 1


def test_a_stream_hands_on_results_while_others_run_and_stops_them_when_closed(workers):
    stopped = []
    task = together(lambda item: until_stopped(stopped) if item else "first")
    with closing(workers.stream(task, range(3))) as results:
        assert next(results) == "first"
    assert len(stopped) == 2


@both_ways
def test_nested_work_stays_in_its_thread(workers, way):
    def task(_):
        used = getattr(workers, way)(lambda _: threading.current_thread(), range(4))
        return set(used) == {threading.current_thread()}

    assert workers.map(together(task), range(3)) == [True] * 3


def test_an_error_that_a_task_handles_stops_nothing(workers):
    def task(item):
        with pytest.raises(ZeroDivisionError):
            workers.map(lambda x: 1 / x, [1, 0])
        workers.advance()
        return item

    assert workers.map(task, range(6)) == list(range(6))


def test_every_thread_has_the_callers_error_state_and_one_thread_of_blas():
    def settings(_):
        blas = {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}
        return np.geterr()["over"], blas <= {1}

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with np.errstate(over="raise"), working("outer", 3, progress=False) as workers:
            assert workers.map(together(settings), range(3)) == [("raise", True)] * 3
        assert threadpool_info() == before


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_all_cores_means_those_that_a_container_allows(files, expected, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(module, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert Workers(None).n_cores == expected


def test_local_work_does_not_import_joblib():
    script = (
        "import sys; from qqw_bayes.inference.workers import Workers; w = Workers(None);"
        "w.map(abs, [1, 2], portable=True); list(w.stream(abs, [1, 2]));"
        "assert 'joblib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_only_portable_tasks_follow_a_chosen_backend(workers):
    def process(_):
        return os.getpid()

    here = os.getpid()
    assert workers.map(process, range(2), portable=True) == [here, here]
    with joblib.parallel_config(backend="loky"), closing(Workers(2)) as two:
        assert here not in two.map(process, range(2), portable=True)
        assert here not in list(two.stream(process, range(2)))
        assert two.map(abs, range(0, -9, -1), portable=True) == list(range(9))
        assert two.map(process, range(2)) == [here, here]
        assert Workers(1).map(process, range(2), portable=True) == [here, here]
        with pytest.raises(ValueError, match="invalid literal"):
            two.map(int, ["1", "x"], portable=True)
        with pytest.raises(LostWorkerError, match="worker process was stopped"):
            two.map(os._exit, [1, 1], portable=True)


def test_a_backend_that_cannot_stream_gives_its_results_at_the_end(workers):
    with joblib.parallel_config(backend="multiprocessing"):
        assert sorted(workers.stream(abs, [-1, -2])) == [1, 2]
