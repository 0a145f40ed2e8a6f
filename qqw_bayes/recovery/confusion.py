"""Which model wins, for each model that made the data."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.comparison.gaps import TIE
from qqw_bayes.comparison.selection import random_effects
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.recovery.study import CELL, FAILED, SIZE

# Only the winner of each study is wanted, and there are hundreds of studies.
_PARTICLES = 4000
# A hierarchical fit's log_evidence is under its group, so selection needs a column of its own.
UNDER_PRIORS = "log_evidence_under_priors"


class Criterion(NamedTuple):
    column: str
    sign: int
    title: str


CRITERIA = {
    "bic": Criterion("bic", -1, "BIC"),
    "loo": Criterion("elpd_loo", 1, "leave-one-trial-out LOO"),
    "waic": Criterion("elpd_waic", 1, "WAIC"),
    "evidence": Criterion("log_evidence", 1, "marginal likelihood"),
    "selection": Criterion("log_evidence", 1, "random-effects selection"),
}


def settle_level(criterion: str, level: str | None, usual: str) -> str:
    """Check a criterion, and say whether it picks for each subject or for each study."""
    require_known("criterion", criterion, CRITERIA)
    level = level or ("study" if criterion == "selection" else usual)
    require_known("level", level, ["subject", "study"])
    if (criterion, level) == ("selection", "subject"):
        raise QqwError('Selection picks one model for a group. For subjects, use "evidence".')
    return level


def confusion(fits: pd.DataFrame, labels: list[str], criterion: str, level: str) -> pd.DataFrame:
    """The share that each fitted model wins, by size and simulated model.

    Ties share the credit. If any model's fit failed, the credit goes to a last column, ``failed``.
    """
    column, sign, _ = CRITERIA[criterion]
    if criterion == "selection" and UNDER_PRIORS in fits:
        column = UNDER_PRIORS
    rows = {}
    for (model, n_subjects, n_trials), own in fits.groupby(CELL, sort=False):
        merit = sign * np.array(
            [own.loc[own["fitted"] == label, column] for label in labels], float
        )
        merit = merit.T.reshape(-1, n_subjects if level == "study" else 1, len(labels))
        totals = list(map(_frequencies, merit)) if criterion == "selection" else merit.sum(axis=1)
        rows[n_subjects, n_trials, model] = _shares(np.array(totals))
    index = pd.MultiIndex.from_tuples(rows, names=[*SIZE, "simulated"])
    table = pd.DataFrame(rows.values(), index, [*labels, FAILED])
    return table if table[FAILED].any() else table.drop(columns=FAILED)


def _frequencies(evidence: NDArray) -> NDArray:
    """The expected number of subjects who follow each model, by which `select` ranks them."""
    if not np.isfinite(evidence.max(axis=1)).all():
        return np.full(evidence.shape[1], np.nan)
    counts = len(evidence) * random_effects(evidence, particles=_PARTICLES).frequencies
    # Sampling must not part models that no subject's evidence can.
    alike = np.isclose(evidence[:, :, None], evidence[:, None], rtol=0, atol=TIE).all(axis=0)
    return alike @ counts / alike.sum(axis=1)


def _shares(merit: NDArray) -> NDArray:
    best = merit.max(axis=1, keepdims=True)
    credit = np.column_stack([(merit >= best - TIE) & np.isfinite(best), ~np.isfinite(best)])
    return (credit / credit.sum(axis=1, keepdims=True)).mean(axis=0)


def inversion(shares: pd.DataFrame) -> pd.DataFrame:
    """P(simulated | winner), if all models are equally likely: each column over its sum.

    The column of a model that never won is blank.
    """
    if shares.index.nlevels == 1:
        return shares / shares.sum()
    return shares / shares.groupby(SIZE).transform("sum")
