"""Go through a table's trials with a model: draw its responses, and trace what it holds."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines.kernel import shape_of
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.likelihood import bound_kernel, naming_the_row, subject_groups
from qqw_bayes.language import printing, simplify
from qqw_bayes.language import tree as t
from qqw_bayes.language.drawing import CannotDrawError, drawing
from qqw_bayes.language.parse import parse_data, parse_program, parse_statements
from qqw_bayes.language.readings import RECORD
from qqw_bayes.language.roles import Roles
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import drawing_library
from qqw_bayes.models.tasks.checks import Columns
from qqw_bayes.simulation.borrowing import Payoffs

Mode = Literal["free_running", "one_step", "replay"]

# Trials times replicates, few enough that their traces stay in the processor's cache.
_AT_ONCE = 100_000


@dataclass(frozen=True)
class Play:
    """How a model goes through a table's trials.

    Attributes
    ----------
    mode : {"free_running", "one_step", "replay"}
        Whether it draws responses and learns from them, draws them but learns from the real ones,
        or only follows the real ones.
    payoffs : dict of callables
        What options pay when it runs free in a choice task, by the array that the program reads.
    rounded : bool
        Whether drawn reports fall on the slider's steps.
    """

    mode: Mode
    rng: np.random.Generator
    payoffs: Mapping[str, Payoffs] = field(default_factory=dict)
    rounded: bool = False


@lru_cache(maxsize=128)
def _code(
    recipe: Any, program: t.Program, mode: Mode, responses: Any, world: str, follows: Any
) -> str:
    program = simplify.with_functions(program, drawing_library())
    if mode == "free_running":
        declared = {x.name for x in program.data}
        used = t.names_in(tuple(x for _, text in follows for x in parse_statements(text)))
        further = tuple(x for x in parse_data(world) if x.name in used - declared)
        program = drawing(Roles(program, responses), dict(follows))
        program = replace(program, data=program.data + further)
    elif mode == "one_step":
        program = drawing(Roles(program, responses), None)
    return printing.program(recipe.finished(program))


def _reading(problem: Problem, mode: Mode, traced: bool) -> str:
    task, program = problem.task, problem.recipe.statements()
    program = task.tracing(program, problem.model) if traced else program
    world, follows = task.following(problem.rows) if mode == "free_running" else ("", {})
    try:
        return _code(problem.recipe, program, mode, task.responses, world, tuple(follows.items()))
    except CannotDrawError as error:
        line, change = error.args
        raise QqwError(
            f"{task.where(f'// line {line}', 1)} cannot be simulated: {change}."
        ) from None


def _play_subjects(
    problem: Problem, code: str, subjects: NDArray, inputs: NDArray, play: Play, traced: bool
) -> Columns:
    """What happened, shaped (replicate, trial) and in the program's order of trials."""
    task, free, count = problem.task, play.mode == "free_running", len(inputs)
    program, data = parse_program(code), problem.data(subjects)
    columns = [name for name in task.drawn_columns(free) if name in problem.rows]
    for datum in program.data:
        shape = (count, *shape_of(datum, data))
        if datum.name.startswith(RECORD):
            data[datum.name] = np.full(shape, np.nan)
        elif free and (pays := play.payoffs.get(datum.name)):
            arms = (np.full((shape[1], count), arm) for arm in range(shape[2]))
            data[datum.name] = np.stack(
                [pays(data["row"], x, play.rng).swapaxes(0, 1) for x in arms], axis=2
            )
        elif free and datum.name in columns:
            data[datum.name] = np.broadcast_to(data[datum.name], shape)
    kernel = bound_kernel(problem, problem.n_rows[subjects], code, data, in_place=True)
    with naming_the_row(problem, subjects):
        terms = kernel.terms(inputs[..., subjects], rng=play.rng)

    seen = {name: data[name][None] for name in problem.rows}
    seen |= {name: kernel.data[name] for name in columns if free and name in kernel.data}
    for name in seen.keys() & {
        name.removesuffix("_missing") for name in seen if name.endswith("_missing")
    }:
        seen[name] = np.where(seen[f"{name}_missing"], np.nan, seen[name])
    records = {k.removeprefix(RECORD): x for k, x in kernel.data.items() if k.startswith(RECORD)}
    task.require_normalised(records)
    responses = {name: records.pop(name) for name in columns if name in records}
    responses = {name: seen[name] for name in responses} if free else responses
    found = {name: seen[name] for name in columns if name in problem.trials.table} | responses
    found |= task.rounded(responses) if play.rounded else {}
    if traced:
        quantities = task.quantities(seen | records, problem.trials.outcome_scale)
        diverged = np.isnan(terms)
        found |= {name: np.where(diverged, np.nan, x) for name, x in quantities.items()}
    return found | {"log_probability": terms}


def play_trials(
    problem: Problem,
    inputs: NDArray,
    play: Play,
    *,
    rows: NDArray | None = None,
    keep: Collection[str] | None = None,
    summary: Callable[[NDArray], NDArray] = np.asarray,
) -> Columns:
    """What happens on each trial, under each replicate of the parameters.

    Parameters
    ----------
    problem : Problem
    inputs : array, shaped (replicate, input, subject)
    play : Play
    rows : array of int, optional
        Rising positions in ``problem.rows``, covering whole subjects. By default all.
    keep : collection of str, optional
        The columns of the table that are wanted. By default all, and the model's quantities too.
    summary : callable, optional
        Reduces a (trial, replicate) array along replicates, so that they need never be stored.

    Returns
    -------
    dict of arrays
        Each shaped (row, replicate), or (row, statistic) with a `summary`. ``log_probability`` is
        NaN from the trial on which a rule diverges.
    """
    if play.mode == "free_running":
        _refuse_own_responses(problem)
    rows = np.arange(len(problem.rows["row"])) if rows is None else rows
    subjects = np.unique(problem.rows["subject"][rows])
    code = _reading(problem, play.mode, traced := keep is None)
    gathered: Columns = {}
    for group in subject_groups(problem.n_rows[subjects], max(1, _AT_ONCE // len(inputs))):
        with np.errstate(all="ignore"):
            seen = _play_subjects(problem, code, subjects[group], inputs, play, traced)
            at = np.searchsorted(rows, problem.order(subjects[group]))
            for name in seen if keep is None else seen.keys() & keep:
                values = summary(np.broadcast_to(seen[name], (len(inputs), len(at))).T)
                if name not in gathered:
                    gathered[name] = np.empty((len(rows), values.shape[1]))
                gathered[name][at] = values
    return gathered


def _refuse_own_responses(problem: Problem) -> None:
    """Columns are read from the table, so they cannot follow what the model itself does."""
    for column in problem.model.columns_read:
        if column in problem.rows.keys() & problem.task.drawn_columns(free=True):
            raise QqwError(
                f'The model depends on "{column}", which would change if it ran free. '
                'Only "one_step" predictive checks can use such a model.'
            )


def rows_of_subjects(problem: Problem, subjects: object) -> NDArray:
    """The positions in ``problem.rows`` of one subject, of several, or with None of all."""
    if subjects is None:
        return np.arange(len(problem.rows["row"]))
    wanted = problem.subjects.isin(problem.trials.select(subjects).subjects)
    if not wanted.any():
        raise QqwError("None of these subjects has a response that the model could score.")
    return np.flatnonzero(wanted[problem.rows["subject"]])


def seeded(seed: int | np.random.Generator | None) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise QqwError(f"seed must be a whole number, 0 or more; got {seed!r}.") from None
