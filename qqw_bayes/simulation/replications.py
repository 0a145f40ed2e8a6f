"""Repeat a table's experiment with a model, and lay its statistics beside the real ones."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import OWN
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.tasks.base import PAYOFF, take
from qqw_bayes.models.tasks.checks import Columns, Tally, Timeline
from qqw_bayes.simulation.borrowing import BorrowedOutcomes, table_payoffs
from qqw_bayes.simulation.play import Mode, Play, play_trials, rows_of_subjects

_RESPONSES_AT_ONCE = 1_000_000


def response_columns(problem: Problem) -> list[str]:
    """The columns that the likelihood scores, the main response first."""
    task = problem.task
    names = dict.fromkeys([task.RESPONSE, *(task.responses or ("choice2", "rt"))])
    return [x for x in names if x in problem.rows and x in problem.trials.table]


class Replications:
    """Some subjects' real responses, and those that a model draws for them.

    Attributes
    ----------
    free : bool
        Whether the model runs free, and does not follow the real history.
    table : DataFrame
        Their trials that the model uses.
    scored : array of bool
        Which of them have a response that is scored.
    real : dict of arrays
        The responses and outcomes of those trials, shaped (trial, 1).
    changing : list of str
        The columns that differ from one repeat to the next.
    dependent : list of str
        Those, and any that follow from the real responses and are kept as they were.
    """

    def __init__(
        self, problem: Problem, kind: Mode, subjects: Any, rng: np.random.Generator
    ) -> None:
        self.problem, self._rows = problem, rows_of_subjects(problem, subjects)
        self.free = free = kind == "free_running"
        own, payoffs = take(problem.rows, self._rows), table_payoffs(problem, free)
        main = payoffs.get(PAYOFF)
        expected = main.expected()[own["row"]] if isinstance(main, BorrowedOutcomes) else None
        self._time = Timeline(own, problem.constants, expected)
        self._play = Play(kind, rng, payoffs)
        self.table, self.scored = problem.trials.table.iloc[own["row"]], own["n_obs"] > 0
        drawn = [x for x in problem.task.drawn_columns(free) if x in own and x in self.table]
        self.changing = drawn if free else response_columns(problem)
        self.dependent = [*drawn, *self.changing]
        shown = self.table.filter([*drawn, *["outcome"] * (problem.trials.task != OWN)])
        self.real = {str(name): x.to_numpy(float)[:, None] for name, x in shown.items()}

    def tallies(self, responses: Columns) -> list[Tally]:
        """The task's own checks, of the real responses or of a batch of drawn ones."""
        history = responses if self.free else self.real
        return list(self.problem.task.checks(self._time, history, responses))

    def drawn(self, inputs: NDArray, draws: int) -> Iterator[Columns]:
        """Batches shaped (trial, repeat), small enough to bound the memory. Inputs are recycled."""
        rows, diverged = self._rows, 0
        at_once, keep = max(1, _RESPONSES_AT_ONCE // len(rows)), {*self.real, "log_probability"}
        for first in range(0, draws, at_once):
            batch = inputs[np.arange(first, min(first + at_once, draws)) % len(inputs)]
            drawn = play_trials(self.problem, batch, self._play, rows=rows, keep=keep)
            if (broken := np.isnan(drawn["log_probability"])).any():
                drawn = {name: np.where(broken, np.nan, values) for name, values in drawn.items()}
                diverged += int(broken.sum())
            yield drawn | self.problem.task.bounded(drawn)
        if diverged:
            warnings.warn(
                f"{self.problem.model.name} diverged on {diverged:,} of {len(rows) * draws:,} "
                "drawn trials, which the checks leave out.",
                stacklevel=4,
            )


def observed_rows(tallies: Sequence[Tally]) -> pd.DataFrame:
    """A row for each cell of these checks of the real responses."""
    parts = []
    for tally in tallies:
        observed, n = tally.means()
        cells = pd.DataFrame(tally.cells, columns=["condition", "position"])
        cells.insert(0, "check", tally.check)
        parts.append(cells.assign(observed=observed[:, 0], n=n[:, 0]))
    return pd.concat(parts, ignore_index=True)


def stacked_means(tallies: Sequence[Tally]) -> NDArray:
    """Shaped (cell, repeat), in the order of `observed_rows`."""
    return np.vstack([tally.means()[0] for tally in tallies])


def with_predictions(observed: pd.DataFrame, drawn: NDArray, ends: NDArray) -> pd.DataFrame:
    """Add each row's mean and interval over the repeats, and drop the rows with no real trial."""
    repeats = pd.DataFrame(drawn.T)
    lower, upper = repeats.quantile(ends).to_numpy()
    table = observed.assign(predicted=repeats.mean().to_numpy(), lower=lower, upper=upper)
    return table[table["n"] > 0].reset_index(drop=True)


def named(table: pd.DataFrame, model: str, kind: str) -> pd.DataFrame:
    """Say on each row where it came from, so that tables can be concatenated."""
    return pd.DataFrame({"model": model, "kind": kind}, table.index).join(table)
