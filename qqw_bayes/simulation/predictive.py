"""Posterior predictive checks: does a fitted model behave as its subjects did?"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import OWN
from qqw_bayes.errors import require_count, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.tasks.base import PAYOFF, take
from qqw_bayes.models.tasks.checks import Tally, Timeline
from qqw_bayes.simulation.borrowing import BorrowedOutcomes, table_payoffs
from qqw_bayes.simulation.play import Mode, Play, play_trials, rows_of_subjects, seeded
from qqw_bayes.simulation.regressors import interval_ends, require_fit

_RESPONSES_AT_ONCE = 1_000_000


def predictive(
    fit: Fit,
    kind: Mode = "free_running",
    *,
    subjects: Any = None,
    draws: int = 200,
    interval: float = 0.9,
    seed: int | None = None,
) -> pd.DataFrame:
    """Compare statistics of the real responses with those of responses that the fit draws.

    Parameters
    ----------
    fit : Fit
    kind : {"free_running", "one_step"}
        Whether the model goes through the whole experiment by itself, which is the harder test,
        or draws each response after learning from the subject's real history.
    subjects : id or list of ids, optional
        By default all.
    draws : int
        How many times to repeat the experiment, each with another posterior draw. An optimum is
        used every time, so its intervals leave out uncertainty about the parameters.
    interval : float
        The probability of the central predictive interval.
    seed : int, optional
        By default the fit's.

    Returns
    -------
    DataFrame
        One row for each ``condition`` and ``position`` of each ``check``: ``observed`` and its
        number of trials ``n``, then ``predicted``, ``lower`` and ``upper``. Columns ``model``,
        ``kind``, ``interval`` and ``converged`` label the rows, so tables can be concatenated.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", "bandit", subjects=4, seed=1), "rw", method="map", seed=1)
    >>> predictive(fit, "one_step", draws=20)["check"].unique().tolist()
    ['learning_curve', 'win_stay_lose_shift']
    """
    require_fit(fit)
    require_known("kind of check", kind, ["free_running", "one_step"])
    require_count("draws", draws, 2)
    interval_ends(interval)
    replications = Replications(
        fit.problem, kind, subjects, seeded(fit.seed if seed is None else seed)
    )
    batches = replications.drawn(fit.inputs(draws), draws)
    means = [[tally.means()[0] for tally in tallies] for tallies in batches]
    return check_table(replications, means, interval).assign(converged=fit.converged)


class Replications:
    """The checks of some subjects' real responses, and of those that a model draws for them."""

    def __init__(
        self, problem: Problem, kind: Mode, subjects: Any, rng: np.random.Generator
    ) -> None:
        self.problem, self.kind, self._rows = problem, kind, rows_of_subjects(problem, subjects)
        task, table, free = problem.task, problem.trials.table, kind == "free_running"
        own, payoffs = take(problem.rows, self._rows), table_payoffs(problem, free)
        main = payoffs.get(PAYOFF)
        expected = main.expected()[own["row"]] if isinstance(main, BorrowedOutcomes) else None
        time = Timeline(own, problem.constants, expected)
        self._tallies, self._play = partial(task.checks, time), Play(kind, rng, payoffs)
        shown = [x for x in task.drawn_columns(free) if x in own]
        shown += [*["outcome"] * (problem.trials.task != OWN)]
        columns = table.filter(shown).items()
        self._real = {str(name): x.to_numpy(float)[own["row"], None] for name, x in columns}
        self.observed = list(self._tallies(self._real, self._real))

    def drawn(self, inputs: NDArray, draws: int) -> Iterator[list[Tally]]:
        """Repeat the experiment, in batches that bound the memory, going round the inputs."""
        real, rows = self._real, self._rows
        at_once = max(1, _RESPONSES_AT_ONCE // len(rows))
        keep, diverged = {*real, "log_probability"}, 0
        for first in range(0, draws, at_once):
            batch = inputs[np.arange(first, min(first + at_once, draws)) % len(inputs)]
            drawn = play_trials(self.problem, batch, self._play, rows=rows, keep=keep)
            if (broken := np.isnan(drawn["log_probability"])).any():
                drawn = {name: np.where(broken, np.nan, values) for name, values in drawn.items()}
                diverged += int(broken.sum())
            yield list(self._tallies(drawn if self.kind == "free_running" else real, drawn))
        if diverged:
            warnings.warn(
                f"{self.problem.model.name} diverged on {diverged:,} of {len(rows) * draws:,} "
                "drawn trials, which the checks leave out.",
                stacklevel=3,
            )


def check_table(source: Replications, means: list[list[NDArray]], interval: float) -> pd.DataFrame:
    """Set the observed statistics beside each batch's means of each check."""
    ends, observed = interval_ends(interval), zip(source.observed, *means, strict=True)
    table = pd.concat([_compare(tally, np.hstack(parts), ends) for tally, *parts in observed])
    labels = {"model": source.problem.model.name, "kind": source.kind}
    table = table.assign(**labels, interval=interval)
    return table[[*labels, *table.columns.drop(list(labels))]].reset_index(drop=True)


def _compare(real: Tally, replicated: NDArray, ends: NDArray) -> pd.DataFrame:
    observed, n = real.means()
    drawn = pd.DataFrame(replicated.T)
    table = pd.DataFrame(real.cells, columns=["condition", "position"])
    table.insert(0, "check", real.check)
    table["observed"], table["n"], table["predicted"] = observed[:, 0], n[:, 0], drawn.mean()
    table[["lower", "upper"]] = drawn.quantile(ends).to_numpy().T
    return table[table["n"] > 0]
