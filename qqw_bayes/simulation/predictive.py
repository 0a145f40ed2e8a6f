"""Posterior predictive checks: does a fitted model behave as its subjects did?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_count, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import Fits, by_label
from qqw_bayes.models.coding import level_text
from qqw_bayes.simulation import replications
from qqw_bayes.simulation.play import Mode, seeded
from qqw_bayes.simulation.regressors import interval_ends
from qqw_bayes.simulation.replications import Replications
from qqw_bayes.simulation.statistics import OwnStatistic, Statistics, checked

type Rows = NDArray | slice


def predictive(
    fit: Fits,
    kind: Mode = "free_running",
    *,
    by: str | Sequence[str] | None = None,
    statistics: Statistics | None = None,
    subjects: Any = None,
    draws: int = 200,
    interval: float = 0.9,
    seed: int | None = None,
) -> pd.DataFrame:
    """Compare statistics of the real responses with those of responses that the fit draws.

    Parameters
    ----------
    fit : Fit, or a list or dict of them
    kind : {"free_running", "one_step"}
        Whether the model goes through the whole experiment by itself, which is the harder test,
        or draws each response after learning from the subject's real history.
    by : str or list of str, optional
        Columns of the table, such as a group or a condition. Each level is checked separately.
    statistics : dict of functions, optional
        Further checks, by name. Each function gets the rows of ``fit.trials.table`` that the model
        uses, with real or drawn responses, and returns a number, or a Series or dict of numbers.
        "one_step" refuses a statistic that relates trials, such as staying, or that reads what
        follows from a response, such as its outcome.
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
        With `by`, the column ``by`` repeats it, and ``group`` has each row's level.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = qb.simulate("rw", "bandit", subjects=4, covariates={"arm": ["a", "b"]}, seed=1)
    >>> fit = qb.fit(table, "rw", method="map", seed=1)
    >>> earned = {"earned": lambda trials: trials["outcome"].mean()}
    >>> checks = predictive(fit, by="arm", statistics=earned, draws=20)
    >>> checks["check"].unique().tolist(), checks["group"].unique().tolist()
    (['learning_curve', 'win_stay_lose_shift', 'earned'], ['a', 'b'])
    """
    fits = by_label([fit], "predictive")
    statistics, ends = checked(statistics), interval_ends(interval)
    require_known("kind of check", kind, ["free_running", "one_step"])
    require_count("draws", draws, 2)
    columns = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    tables = []
    for label, own in fits.items():
        rng = seeded(own.seed if seed is None else seed)
        source = Replications(own.problem, kind, subjects, rng)
        observed, drawn = _checks(own, source, columns, statistics, draws)
        table = replications.with_predictions(observed, drawn, ends)
        table = table.assign(interval=interval, converged=own.converged)
        tables.append(replications.named(table, label, kind))
    return pd.concat(tables, ignore_index=True)


def _checks(
    fit: Fit, source: Replications, by: list[Any], statistics: Statistics, draws: int
) -> tuple[pd.DataFrame, NDArray]:
    """The observed statistics, and those of the repeats, shaped (statistic, repeat)."""
    real, groups = source.tallies(source.real), _groups(source, by)
    if taken := statistics.keys() & {tally.check for tally in real}:
        raise QqwError(f'"{taken.pop()}" is one of this task\'s own checks. Choose another name.')
    observed, own = [], []
    for level, rows in groups:
        own.append([OwnStatistic(name, f, source, rows) for name, f in statistics.items()])
        usual = replications.observed_rows([tally.within(rows) for tally in real])
        table = pd.concat([usual, *(statistic.observed for statistic in own[-1])])
        if by:
            table.insert(0, "group", level)
            table.insert(0, "by", ", ".join(by))
        observed.append(table)

    batches = []
    for batch in source.drawn(fit.inputs(draws), draws):
        tallies, parts = source.tallies(batch), []
        for (_, rows), further in zip(groups, own, strict=True):
            parts.append(replications.stacked_means([tally.within(rows) for tally in tallies]))
            parts += [statistic.replicated(batch) for statistic in further]
        batches.append(np.vstack(parts))
    return pd.concat(observed), np.hstack(batches)


def _groups(source: Replications, by: list[Any]) -> list[tuple[str, Rows]]:
    """Each combination of these columns' values, with its trials. A blank is a level too."""
    if not by:
        return [("", slice(None))]
    for column in by:
        require_known("column", column, map(str, source.table.columns), " to split the checks by")
        if column in source.dependent:
            raise QqwError(
                f'"{column}" is a response or follows from one, so it cannot split the trials. '
                "Give by= a column of the design or, in a free-running check, group by it inside "
                "a function in statistics=."
            )
    table = source.table[list(dict.fromkeys(by))].reset_index(drop=True)
    return [
        (", ".join("blank" if pd.isna(x) else level_text(x) for x in level), rows.index.to_numpy())
        for level, rows in table.groupby(list(table), dropna=False)
    ]
