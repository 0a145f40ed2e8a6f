"""How close estimates come to the true values, with Monte Carlo errors."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.recovery.study import CELL

FIGURES = ["correlation", "rank_correlation", "bias", "rmse", "median_error", "coverage"]
# The jackknife understates or overstates the error of a median at random, so it gets none.
_WITH_ERRORS = ["correlation", "rank_correlation", "bias", "rmse", "coverage"]
_FOLDS = 50
_FEWEST_PAIRS = 3  # for a correlation


def _figures(rows: NDArray) -> list[float]:
    """A failed fit has no error to measure, but its interval counts as a miss."""
    true, estimate, lower, upper = rows.T
    coverage = ((lower <= true) & (true <= upper)).mean()
    error = (estimate - true)[~np.isnan(estimate)]
    if not len(error):
        return [np.nan] * (len(FIGURES) - 1) + [coverage]
    pairs = pd.DataFrame(rows[:, :2])
    return [
        pairs.corr("pearson", _FEWEST_PAIRS).to_numpy()[0, 1],
        pairs.corr("spearman", _FEWEST_PAIRS).to_numpy()[0, 1],
        error.mean(),
        np.sqrt(np.mean(error**2)),
        np.median(abs(error)),
        coverage,
    ]


def accuracy(estimates: pd.DataFrame, by_replication: bool) -> pd.DataFrame:
    """One row for each cell and parameter.

    Errors come from a jackknife over independent units: subjects or, where subjects share a fit,
    replications.
    """
    records = []
    for keys, own in estimates.groupby([*CELL, "parameter"], sort=False):
        rows = own[["true", "estimate", "lower", "upper"]].to_numpy(float)
        fold = (own["replication"].to_numpy() if by_replication else np.arange(len(own))) % _FOLDS
        errors = np.full(len(FIGURES), np.nan)
        if len(folds := np.unique(fold)) > 1:
            partial = [_figures(rows[fold != k]) for k in folds]
            errors = np.sqrt((len(folds) - 1) * np.var(partial, axis=0))
        counts = len(own), own["estimate"].isna().sum(), own["true"].std(ddof=0)
        records.append([*keys, *counts, *_figures(rows), *errors])
    names = [*CELL, "parameter", "n", "n_failed", "true_sd", *FIGURES]
    table = pd.DataFrame(records, columns=names + [f"{name}_se" for name in FIGURES])
    return table[names + [f"{name}_se" for name in _WITH_ERRORS]]


def tradeoffs(estimates: pd.DataFrame) -> pd.DataFrame:
    """For each pair of parameters, the rank correlation between their errors."""
    records = []
    estimates = estimates.assign(error=estimates["estimate"] - estimates["true"])
    for cell, own in estimates.groupby(CELL, sort=False):
        errors = own.pivot(index=["replication", "subject"], columns="parameter", values="error")
        correlations = errors.corr("spearman", _FEWEST_PAIRS)
        for one, other in combinations(own["parameter"].unique(), 2):
            count = len(errors[[one, other]].dropna())
            records.append([*cell, one, other, count, correlations.loc[one, other]])
    table = pd.DataFrame(records, columns=[*CELL, "parameter", "other", "n", "error_correlation"])
    # Fieller, Hartley and Pearson's variance of Fisher's z, for a rank correlation.
    spread = np.sqrt(1.06 / (table["n"].astype(float).where(table["n"] > 3) - 3))
    return table.assign(error_correlation_se=(1 - table["error_correlation"] ** 2) * spread)
