"""A fitted model's values, prediction errors and choice probabilities, trial by trial."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.alignment import like_input
from qqw_bayes.errors import QqwError, require_count
from qqw_bayes.inference.fit import Fit
from qqw_bayes.simulation.play import Play, play_trials, rows_of_subjects, seeded

_STATISTICS = ("", "_sd", "_lower", "_upper")


def regressors(
    fit: Fit, *, subjects: Any = None, draws: int = 200, interval: float = 0.9
) -> pd.DataFrame:
    """What the fitted model held on each real trial, for use with fMRI, EEG or reaction times.

    Parameters
    ----------
    fit : Fit
    subjects : id or list of ids, optional
        By default all.
    draws : int
        How many posterior draws to use.
    interval : float
        The probability of the central posterior interval.

    Returns
    -------
    DataFrame
        One row per trial, in the input's order and with its index, if that is of unique integers.
        Otherwise the index is the subject, on which pandas refuses to align. Values and errors
        are in the units of the outcomes as read, and blank on trials that the model does not use.
        After MCMC each column is a posterior mean, with ``_sd``, ``_lower`` and ``_upper`` beside
        it.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = pd.DataFrame({"subject": "A", "choice": [1, 1, 2, 1], "outcome": [1, 0, 0, 1]})
    >>> fit = qb.fit(table, "rw", method="map", fixed={"alpha": 0.5}, seed=1)
    >>> regressors(fit)["prediction_error"].tolist()
    [0.5, -0.75, -0.5, 0.625]
    """
    require_fit(fit)
    return like_input(replayed(fit, subjects, draws, interval), fit.trials)


def replayed(fit: Fit, subjects: Any, draws: int = 200, interval: float = 0.9) -> pd.DataFrame:
    """As `regressors`, but in the order and with the index of the fit's own table."""
    require_count("draws", draws, 2)
    problem, inputs, ends = fit.problem, fit.inputs(draws), interval_ends(interval)
    rows = rows_of_subjects(problem, subjects)
    summary = partial(_summarise, ends=ends) if len(inputs) > 1 else np.asarray
    played = play_trials(problem, inputs, Play("replay", seeded(0)), rows=rows, summary=summary)

    table = fit.trials.table
    columns = {name: table[name] for name in ("subject", "block", "trial")}
    for name in problem.task.regressor_names(list(played)):
        for suffix, values in zip(_STATISTICS, played.pop(name).T, strict=False):
            columns[name + suffix] = column = np.full(len(table), np.nan)
            column[problem.rows["row"][rows]] = values
    result = pd.DataFrame(columns, index=table.index, copy=False)
    if subjects is not None:
        result = result[result["subject"].isin(problem.subjects[problem.rows["subject"][rows]])]
    return result


def _summarise(values: NDArray, ends: NDArray) -> NDArray:
    """Mean, SD and quantiles along rows. One sort is several times faster than `np.quantile`."""
    ordered = np.sort(values, axis=1)
    place = ends * (ordered.shape[1] - 1)
    below, above = (ordered[:, nearest(place).astype(int)] for nearest in (np.floor, np.ceil))
    quantiles = below + place % 1 * (above - below)
    return np.column_stack([values.mean(axis=1), values.std(axis=1), quantiles])


def interval_ends(interval: Any) -> NDArray:
    if not (isinstance(interval, Real) and 0 < float(interval) < 1):
        raise QqwError(f"interval is a probability between 0 and 1, such as 0.9; got {interval!r}.")
    return 0.5 + np.array([-0.5, 0.5]) * float(interval)


def require_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise QqwError(f"Expected a fit, from qb.fit or qb.load; got a {type(fit).__name__}.")
