"""Run the loop of a problem's task, and gather what it yields."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError
from qqw_bayes.models.problem import Problem
from qqw_bayes.simulation.bandit_loop import play_bandit
from qqw_bayes.simulation.lanes import Lanes, Play
from qqw_bayes.simulation.report_loop import play_reports
from qqw_bayes.simulation.two_step_loop import play_two_step

_LOOPS = {"report": play_reports, "bandit": play_bandit, "two_step": play_two_step}
_CHOSEN = ("choice", "choice1", "state2", "choice2", "outcome", "outcome_unchosen")
# Wide enough to outweigh the cost of a call to Stan, and narrow enough to stay in the cache.
_LANES_AT_ONCE = 20_000


def play_trials(
    problem: Problem,
    inputs: NDArray,
    play: Play,
    *,
    rows: NDArray | None = None,
    keep: Collection[str] | None = None,
    summary: Callable[[NDArray], NDArray] = np.asarray,
) -> dict[str, NDArray]:
    """What happens on each trial, under each replicate of the parameters.

    Parameters
    ----------
    problem : Problem
    inputs : array, shaped (replicate, input, subject)
    play : Play
    rows : array of int, optional
        Rising positions in ``problem.rows``, covering whole sequences. By default all.
    keep : collection of str, optional
        The quantities wanted. By default all.
    summary : callable, optional
        Reduces one trial's (sequence, replicate) array along replicates, so that they need never
        be stored.

    Returns
    -------
    dict of arrays
        Each shaped (row, replicate), or (row, statistic) with a `summary`.
    """
    if play.mode == "free_running":
        _refuse_own_responses(problem)
    rows = np.arange(len(problem.rows["row"])) if rows is None else rows
    place = np.empty(len(problem.rows["row"]), dtype=int)
    place[rows] = np.arange(len(rows))
    sequence = np.unique(problem.rows["sequence"][rows], return_inverse=True)[1]
    batch = sequence // max(1, _LANES_AT_ONCE // len(inputs))
    batches = np.split(rows[np.argsort(batch, kind="stable")], np.cumsum(np.bincount(batch))[:-1])

    gathered: dict[str, NDArray] = {}
    # A rule that diverges leaves values that are not finite, which callers look for.
    with np.errstate(all="ignore"):
        for members in batches:
            for done, seen in _LOOPS[problem.model.task](Lanes(problem, inputs, members), play):
                at = place[done]
                for name in seen if keep is None else seen.keys() & keep:
                    values = summary(seen[name])
                    if name not in gathered:
                        width = summary(np.zeros((1, len(inputs)))).shape[1]
                        gathered[name] = np.empty((len(rows), width))
                    gathered[name][at] = values
    return gathered


def _refuse_own_responses(problem: Problem) -> None:
    """Conditions are read from the table, so they cannot follow what the model itself does."""
    for column in problem.model.columns:
        if column in (("report",) if problem.model.task == "report" else _CHOSEN):
            raise QqwError(
                f'A parameter depends on "{column}", which would change if the model ran free. '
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


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise QqwError(f"{name} must be a whole number, {least} or more; got {value!r}.")
