"""Check and sample programs in this process with stanli, which needs no C++ compiler."""

import io
import math
import os
import re
import threading
from contextlib import nullcontext, redirect_stdout, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
import stanli
from numpy.typing import NDArray

from qqw_bayes.engines import rehearsal
from qqw_bayes.engines.nuts import SAMPLER_STATS, NutsRun
from qqw_bayes.errors import QqwError
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_program

# stanli reads this when it builds a model. Its retained loops can give wrong gradients unannounced.
os.environ["STANLI_STRUCTURED_LOOPS"] = "0"

_COMPILER = threading.Lock()
_SURELY_QUICK = 10_000  # characters


def version() -> str:
    return f"llvmlite {llvmlite.__version__}, stanli {stanli.__version__}"


@lru_cache(maxsize=128)
def _compiled(code: str) -> str:
    with _COMPILER:
        try:
            return stanli.stan_to_mir(code)
        except RuntimeError as error:
            raise QqwError(f"Stan cannot compile this model:\n{error}") from None


@lru_cache(maxsize=128)
def _compiles_in_time(code: str) -> bool:
    """stanc writes out each call, so forty short functions can keep it busy for years."""
    return _longest_written_out(code) < _SURELY_QUICK or rehearsal.survives(code)


def _longest_written_out(code: str) -> float:
    """A bound on a program's length, with each call of its own functions replaced by their code."""
    try:
        program = parse_program(code)
    except QqwError:
        return math.inf
    # A density is called by several names.
    stems = tuple(re.sub("_lp[dm]f$", "", x.name) for x in program.functions)

    def calls(part: Any) -> int:
        names = (getattr(x, "function", "") or getattr(x, "distribution", "") for x in t.walk(part))
        return sum(name.startswith(stems) for name in names)

    return math.inf if calls(program.functions) else len(code) * max(1, calls(program))


def check(code: str, place: str | None = None) -> None:
    """Refuse a program that stanc does not accept, with its message.

    `place` names a user's file. Such a program is also held to limits of time and memory.
    """
    if place is not None and not _compiles_in_time(code):
        raise QqwError(
            f"Stan cannot compile {place} within the limits of {rehearsal.LIMITS}. "
            "Use loops in place of repeated lines, and of functions that call each other."
        )
    try:
        _compiled(code)
    except QqwError as error:
        named = str(error).replace(" in 'string',", f" in '{place or 'string'}',")
        raise QqwError(named) from None


def _model(code: str, data: dict[str, Any], build: Any = stanli.Model) -> Any:
    mir = _compiled(code)
    try:
        return build(mir=mir, data=data)
    except RuntimeError as error:
        raise QqwError(f'stanli cannot run this model: {error}. Try engine="cmdstan".') from None


def bridged(code: str, data: dict[str, Any]) -> Any:
    """A BridgeStan model, which any thread may call. stanli's own errors pass through."""
    mir = _compiled(code)
    # For each subject, stanli's C++ would ask the user to report that a part runs slowly.
    with _COMPILER, Path(os.devnull).open("wb") as nowhere:
        usual = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            return stanli.bridgestan_model(mir=mir, data=data)
        finally:
            os.dup2(usual, 2)
            os.close(usual)


def log_densities(code: str, data: dict[str, Any], points: NDArray) -> NDArray:
    """The log density at each unconstrained point, or minus infinity where it is not finite."""
    # Off the main thread, stanli's own interface has no autodiff stack, and fmax then crashes it.
    model = _model(code, data, stanli.bridgestan_model)
    found = np.full(len(points), -np.inf)
    for k, point in enumerate(points):
        with suppress(RuntimeError):
            found[k] = model.log_density(np.ascontiguousarray(point))
    return np.where(np.isfinite(found), found, -np.inf)


class _ProgressLines(io.TextIOBase):
    """stanli reports progress only by printing; turn its lines into shares of the run."""

    def __init__(self, run: NutsRun) -> None:
        self._run = run
        self._done: dict[str, int] = {}

    def write(self, text: str) -> int:
        for chain, done, total in re.findall(r"Chain \[(\d+)\] Iteration: +(\d+) / (\d+)", text):
            step = int(done) - self._done.get(chain, 0)
            self._done[chain] = int(done)
            self._run.advance(step / int(total) / len(self._run.inits))
        return len(text)


def sample(
    code: str, data: dict[str, Any], run: NutsRun
) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    model = _model(code, data)
    live = run.live_progress
    # Only the main thread, and those that stanli starts for two or more, have an autodiff stack.
    least = 1 if threading.current_thread() is threading.main_thread() else 2
    with redirect_stdout(_ProgressLines(run)) if live else nullcontext():
        result = model.sample(
            chains=len(run.inits),
            inits=np.array([model.unconstrain(values) for values in run.inits]),
            inv_metric=run.inverse_metric,
            warmup=run.warmup,
            samples=run.draws,
            delta=run.target_accept,
            seed=run.seed,
            parallel_chains=max(run.cores, least),
            refresh=10 if live else 0,
        )
    if not live:
        run.advance(1)
    stats = dict(zip(stanli.SAMPLER_COLUMNS, np.moveaxis(result.sampler_stats, 2, 0), strict=True))
    variables = {name: result.draws(name) for name in result.variables}
    return variables, {ours: stats[stans] for stans, ours in SAMPLER_STATS.items()}
