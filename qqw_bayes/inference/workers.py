"""Spread work over cores, show its progress, and stop all of it on Ctrl-C."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_limits

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.helpers import Helpers, starting_processes

# Hand over all tasks at once, so that workers that join a cluster late find something to do.
_DISPATCH = {"pre_dispatch": "all", "batch_size": 1}


def _calls[Item, Result](task: Callable[[Item], Result], items: Sequence[Item]) -> list[Any]:
    """Bind each item to the task. Dask would keep a large argument on one worker, which may die."""
    import joblib

    return [joblib.delayed(partial(task, item))() for item in items]


class Workers:
    """The threads and processes of one piece of work.

    Work is always split by the size of the data, never by `cores`, so that results depend on the
    seed alone.
    """

    def __init__(self, cores: int | None = 1, show: Callable[..., None] | None = None) -> None:
        self.cores = cores
        self._show = show
        self._stopped = threading.Event()
        self._started = ExitStack()

    @property
    def showing(self) -> bool:
        return self._show is not None

    @property
    def n_cores(self) -> int:
        import joblib

        return self.cores or joblib.cpu_count()

    def stage(self, description: str, total: float | None) -> None:
        """Restart the progress bar for a new part of the work."""
        if self._show:
            self._show(description=description, total=total, completed=0)

    def advance(self, amount: float = 1) -> None:
        """Report progress. Long loops call this often, since it is also where they are stopped."""
        if self._stopped.is_set():
            raise CancelledError
        if self._show and amount:
            self._show(advance=amount)

    def inner(self) -> Workers:
        """Workers for use inside one task: serial and silent, but stopped along with these."""
        inner = Workers()
        inner._stopped = self._stopped
        return inner

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], *, portable: bool = False
    ) -> list[Result]:
        """Run a task on each item, in threads: Stan and NumPy release the interpreter.

        Portable tasks follow ``joblib.parallel_config``.
        """
        if len(items) == 1 or self.cores == 1:
            return [task(item) for item in items]
        import joblib

        placement = {"prefer": "threads"} if portable else {"require": "sharedmem"}
        try:
            return joblib.Parallel(self.cores or -1, **placement, **_DISPATCH)(_calls(task, items))
        except BaseException:
            self._stopped.set()
            raise

    def stream[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Results as they finish, from processes or wherever ``joblib.parallel_config`` says.

        This suits tasks that spend their time in Python, where threads would wait for each other.
        """
        if self.cores == 1 or not items:
            yield from map(task, items)
            return
        import joblib

        count = min(self.n_cores, len(items))
        # The local pool prints a traceback if it is stopped with more tasks than its queue holds.
        # tests/cli/test_interruptions.py holds this, which joblib does not document.
        local = isinstance(joblib.parallel.get_active_backend()[0], joblib.parallel.LokyBackend)
        dispatch = _DISPATCH | ({"pre_dispatch": "2*n_jobs"} if local else {})
        parallel = joblib.Parallel(count, return_as="generator_unordered", **dispatch)
        results = None
        try:
            with starting_processes():
                results = parallel(_calls(task, items))
            for result in results:  # noqa: UP028 (yield from would close it, with a warning)
                yield result
        except BrokenExecutor as error:
            raise QqwError(
                "A worker process was stopped, most likely for lack of memory. "
                "Use fewer cores: cores=1, or --cores 1."
            ) from error
        finally:
            if results is not None:
                # A caller that stops early has its own error to show, and knows that tasks remain.
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    results.close()

    def helpers[Tool](
        self, count: int, tool: Tool, prepare: Callable[[Tool], Any]
    ) -> Helpers[Tool]:
        """Start helper processes, which last until `close`."""
        return self._started.enter_context(Helpers(count, tool, prepare))

    def close(self) -> None:
        self._started.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()


@contextmanager
def working(title: str, cores: int | None, progress: bool) -> Iterator[Workers]:
    """Workers with a progress bar, which shows in terminals and notebooks but not in logs."""
    shown = progress and os.environ.get("QQW_PROGRESS") != "0"
    with (
        # The matrices are small, and on a busy machine BLAS's own threads slow them fiftyfold.
        threadpool_limits(1, user_api="blas"),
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
