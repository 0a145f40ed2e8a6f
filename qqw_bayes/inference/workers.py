"""Spread work over cores, show its progress, and stop all of it on Ctrl-C.

On one machine, work runs in threads, since the kernel, Stan and NumPy release the interpreter.
Tasks that can be pickled go elsewhere if the user has chosen a backend for joblib.
"""

import math
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

from qqw_bayes.errors import QqwError

# The longest wait between looks for Ctrl-C, which does not end a wait on every system.
_PATIENCE = 0.1
_CGROUP = Path("/sys/fs/cgroup")
# The files with a container's CPU quota and its period, in each version of Linux's control groups.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
# The batch whose task is running, however deep inside that task the code is.
_ENCLOSING: ContextVar[_Batch | None] = ContextVar("enclosing batch", default=None)


class LostWorkerError(QqwError):
    """One of joblib's processes died, and its task with it."""


def available_cores() -> int:
    """The cores that this process may use, within the CPU limit of its container."""
    count = os.process_cpu_count() or 1
    for names in _QUOTA_FILES:
        # No limit is written as "max" or -1.
        with suppress(OSError, ValueError):
            quota, period = (int(x) for name in names for x in (_CGROUP / name).read_text().split())
            if quota > 0:
                return min(count, math.ceil(quota / period))
    return count


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Searching the loaded libraries takes milliseconds, and only an import brings a new BLAS."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small or thin, and on a busy machine BLAS's threads slow them fiftyfold."""
    with _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


class Workers:
    """The threads of one piece of work, which start when first needed and last until `close`.

    Work is always split by the size of the data, never by `cores`, so that results depend on the
    seed alone. Whatever a task starts in turn stays in that task's thread, and is stopped with it.
    """

    def __init__(self, cores: int | None = 1, show: Callable[..., None] | None = None) -> None:
        self.cores = cores
        self._show = show

    @property
    def showing(self) -> bool:
        return self._show is not None

    @cached_property
    def n_cores(self) -> int:
        return self.cores or available_cores()

    def stage(self, description: str, total: float | None) -> None:
        """Restart the progress bar for a new part of the work."""
        if self._show:
            self._show(description=description, total=total, completed=0)

    def advance(self, amount: float = 1) -> None:
        """Report progress. Long loops call this often, since it is also where they are stopped."""
        if (batch := _ENCLOSING.get()) and batch.stopped:
            raise CancelledError
        if self._show and amount:
            self._show(advance=amount)

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], *, portable: bool = False
    ) -> list[Result]:
        """Run a task on each item. The first error in any thread stops the rest, and is raised.

        Portable tasks can be pickled, and follow ``joblib.parallel_config``.
        """
        if len(items) < 2 or self.cores == 1 or _ENCLOSING.get():
            return [task(item) for item in items]
        if portable and _joblib_is_configured():
            return list(_through_joblib(task, items, self.cores, "generator"))
        results: list[Any] = [None] * len(items)
        batch = _Batch(task, items, results.__setitem__)
        try:
            self._pool.share(batch, min(self.n_cores, len(items)) - 1)
            batch.work()
            batch.wait()
        except BaseException:
            self._pool.stop(batch)
            raise
        if batch.errors:
            raise batch.errors[0]
        return results

    def stream[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result]:
        """The results of portable tasks, as they finish. Closing the stream stops the rest."""
        serial = self.cores == 1 or not items or _ENCLOSING.get()
        if not serial and _joblib_is_configured():
            yield from _through_joblib(task, items, self.cores, "generator_unordered")
        elif serial or min(self.n_cores, len(items)) == 1:
            yield from map(task, items)
        else:
            yield from self._stream_from_threads(task, items)

    def _stream_from_threads[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result]:
        """This thread takes no task, so that it can hand on each result at once."""
        finished: SimpleQueue[Result] = SimpleQueue()
        batch, left = _Batch(task, items, lambda _, result: finished.put(result)), len(items)
        try:
            self._pool.share(batch, min(self.n_cores, left))
            while left:
                try:
                    result = finished.get(timeout=_PATIENCE)
                except Empty:
                    if batch.errors:
                        break
                else:
                    left -= 1
                    yield result
        finally:
            self._pool.stop(batch)
        while not finished.empty():
            yield finished.get()
        if batch.errors:
            raise batch.errors[0]

    @cached_property
    def _pool(self) -> _Pool:
        pool = _Pool()
        weakref.finalize(self, pool.dismiss)
        return pool

    def close(self) -> None:
        if pool := vars(self).pop("_pool", None):
            pool.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()


class _Batch:
    """Items that several threads work through, each taking the next when it is free."""

    def __init__(
        self, task: Callable[[Any], Any], items: Iterable[Any], keep: Callable[[int, Any], None]
    ) -> None:
        self._task, self._waiting, self._keep = task, iter(list(enumerate(items))), keep
        self._locks: list[threading.RLock] = []
        self.stopped = False
        self.errors: list[BaseException] = []

    def work(self) -> None:
        with _ENCLOSING.set(self):
            try:
                for k, item in self._waiting:
                    if self.stopped:
                        return
                    self._keep(k, self._task(item))
            except Exception as error:
                self._fail(error)

    def _fail(self, error: BaseException) -> None:
        # In this order, the cause comes before the cancellations that it leads to.
        self.errors.append(error)
        self.stopped = True

    def job_for_thread(self) -> Callable[[], None]:
        """The job sees this thread's context, such as NumPy's error state."""
        self._locks.append(lock := threading.RLock())
        return partial(copy_context().run, self._join, lock)

    def _join(self, lock: threading.RLock) -> None:
        if lock.acquire(blocking=False):
            try:
                self.work()
            except BaseException as error:
                self._fail(error)
            finally:
                lock.release()

    def wait(self) -> None:
        """Wait for the threads that have begun, and shut out those that have yet to wake."""
        for lock in self._locks:
            while not lock.acquire(timeout=_PATIENCE):
                pass


class _Pool:
    """Threads that wait for batches.

    `ThreadPoolExecutor` will not do. It takes three times as long to hand out the sampler's
    thousands of short batches, and Python cannot exit while one of its threads runs NUTS.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._abandoned = False

    def share(self, batch: _Batch, count: int) -> None:
        while len(self._threads) < count:
            thread = threading.Thread(target=self._serve, name="qqw-worker", daemon=True)
            self._threads.append(thread)
            thread.start()
        for _ in range(count):
            self._jobs.put(batch.job_for_thread())

    def _serve(self) -> None:
        # MKL, and whatever uses OpenMP, has a limit for each thread.
        with one_blas_thread():
            while job := self._jobs.get():
                job()
                del job  # It holds the batch's items and results.

    def stop(self, batch: _Batch) -> None:
        """Stop a batch. A run of NUTS cannot be stopped, so a second Ctrl-C leaves it behind."""
        batch.stopped = True
        try:
            batch.wait()
        except KeyboardInterrupt:
            self._abandoned = True
            raise

    def dismiss(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)

    def close(self) -> None:
        self.dismiss()
        for thread in self._threads:
            if thread.is_alive() and not self._abandoned:
                thread.join()


def _joblib_is_configured() -> bool:
    """Whether the user has chosen a backend other than threads, for which they imported joblib."""
    if "joblib" not in sys.modules:
        return False
    from joblib.parallel import get_active_backend

    # A preference counts only where no backend has been chosen.
    return not getattr(get_active_backend(prefer="threads")[0], "uses_threads", False)


def _through_joblib[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], cores: int | None, return_as: str
) -> Generator[Result]:
    import joblib

    backend, n_jobs = joblib.parallel.get_active_backend()
    # A cluster gets all tasks at once, so that workers that join late find something to do. loky
    # prints a traceback if it is stopped with more tasks than its queue holds.
    ahead = "2*n_jobs" if isinstance(backend, joblib.parallel.LokyBackend) else "all"
    return_as = return_as if backend.supports_return_generator else "list"
    parallel = joblib.Parallel(
        cores or n_jobs or -1, return_as=return_as, pre_dispatch=ahead, batch_size=1
    )
    results = None
    try:
        # Dask would keep a large argument on one worker, which may die, so each is bound instead.
        results = parallel(joblib.delayed(partial(task, item))() for item in items)
        for result in results:  # noqa: UP028 (yield from would close it, with a warning)
            yield result
    except BrokenExecutor as error:
        raise LostWorkerError(
            "A worker process was stopped, most likely for lack of memory. "
            "Use fewer cores: cores=1, or --cores 1."
        ) from error
    finally:
        if isinstance(results, Generator):
            # A caller that stops early has its own error to show, and knows that tasks remain.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                results.close()


@contextmanager
def working(title: str, cores: int | None, progress: bool) -> Iterator[Workers]:
    """Workers with a progress bar, which shows in terminals and notebooks but not in logs."""
    shown = progress and os.environ.get("QQW_PROGRESS") != "0"
    with (
        one_blas_thread(),
        _bar(title) if shown else nullcontext() as show,
        closing(Workers(cores, show)) as workers,
    ):
        yield workers


@contextmanager
def _bar(title: str) -> Iterator[Callable[..., None] | None]:
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    # In a notebook without ipywidgets, rich draws no bar and warns instead.
    if not (find_spec("ipywidgets") if console.is_jupyter else console.is_terminal):
        yield None
        return
    label = bars.TextColumn("{task.fields[title]}: {task.description}", markup=False)
    columns = (label, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        yield partial(bar.update, bar.add_task("starting", total=None, title=title))
