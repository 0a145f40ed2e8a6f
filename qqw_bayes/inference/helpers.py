"""Share tasks with helper processes, where threads would wait for each other's Python."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, Self

from qqw_bayes.errors import QqwError

_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")


@contextmanager
def starting_processes() -> Iterator[None]:
    """Processes that start in this block never see Ctrl-C, which their parent answers for them.

    An initializer would come too late: each would print a traceback if it was still importing.
    """
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Helpers[Tool]:
    """This process and up to `count` others, each with its own copy of a tool that is slow to load.

    The others start at once and try the tool with `prepare`, so that they are ready when the first
    tasks come. They end with the ``with`` block, or with this process if it is killed.
    """

    def __init__(self, count: int, tool: Tool, prepare: Callable[[Tool], Any]) -> None:
        self._tool = tool
        # The workers of a `multiprocessing.Pool` may not start processes.
        self.count = 0 if multiprocessing.current_process().daemon else count
        if self.count:
            # Unlike Python's own pool, this one needs no main guard in the user's script. joblib
            # does not promise it, so tests/inference/test_helpers.py holds all that is used here.
            from joblib.externals.loky import ProcessPoolExecutor

            self._packed = pickle.dumps(tool)
            self._pool = ProcessPoolExecutor(
                self.count, initializer=_attach, initargs=[os.getpid()], env=_ONE_THREAD
            )
            with starting_processes():
                for _ in range(self.count):
                    self._pool.submit(_perform, self._packed, pickle.dumps(prepare))

    def run[Result](self, tasks: Sequence[Callable[[Tool], Result]]) -> list[Result]:
        """Do the first task here and the others elsewhere, on copies of what they refer to."""
        # The pool would pickle in a thread of its own, while the first task changes the objects.
        packed = [pickle.dumps(task) for task in tasks[1:]]
        try:
            futures = [self._pool.submit(_perform, self._packed, task) for task in packed]
            return [tasks[0](self._tool), *(future.result() for future in futures)]
        except BrokenExecutor as error:
            raise QqwError(
                "A helper process was stopped, most likely for lack of memory. "
                "Use fewer cores: cores=1, or --cores 1."
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.count:
            self._pool.shutdown(kill_workers=True)


def _attach(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()


def _exit_with(parent: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


_unpacked = lru_cache(maxsize=1)(pickle.loads)


def _perform(tool: bytes, task: bytes) -> Any:
    return pickle.loads(task)(_unpacked(tool))
