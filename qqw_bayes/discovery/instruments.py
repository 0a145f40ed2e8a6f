"""Weights free of report noise, by two-stage least squares.

Noise in a report enters both Q and, with a minus sign, the next change. Running means of the
outcomes predict Q and hold none of that noise, so they serve as instruments.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.discovery.library import columns
from qqw_bayes.discovery.rows import Rows
from qqw_bayes.models.expression import Expression, parse
from qqw_bayes.models.tasks.base import common_rows

_CONTROLS = tuple(map(parse, ("1", "r", "Q", "Q^2", "Q*r")))
_SMOOTHING = (0.1, 0.3, 0.6)


class Instrumented:
    """A regression of the change on some terms and on 1, r, Q, Q^2 and Q*r.

    The instruments depend on the outcomes alone, so they serve simulated reports too.
    """

    def __init__(self, trials: Trials, rows: Rows, terms: Sequence[Expression] = ()) -> None:
        self.terms: list[Expression] = []
        for term in (*terms, *_CONTROLS):
            if _basis(columns([*self.terms, term], rows.variables)).shape[1] > len(self.terms):
                self.terms.append(term)
        stand_ins = [rows.variables | {"Q": mean[rows.at]} for mean in _running_means(trials)]
        self._basis = _basis(np.hstack([columns(self.terms, x) for x in stand_ins]))

    def _solver(self, rows: Rows) -> tuple[NDArray, NDArray]:
        """The design, and what turns the instruments' moments into weights, or else NaN."""
        design = columns(self.terms, rows.variables)
        length = np.sqrt(np.einsum("rt,rt->t", design, design)).clip(1e-300)
        first_stage = self._basis.T @ design / length
        if np.linalg.matrix_rank(first_stage, tol=1e-9) < len(self.terms):
            return design, np.full(first_stage.T.shape, np.nan)
        return design, np.linalg.pinv(first_stage) / length[:, None]

    def weights(self, rows: Rows) -> NDArray:
        return self._solver(rows)[1] @ (self._basis.T @ rows.change)

    def estimate(self, rows: Rows) -> pd.DataFrame:
        """Each term's weight and its sandwich error by subject; NaN if not identified."""
        (design, solver), weights = self._solver(rows), self.weights(rows)
        moments = self._basis * (rows.change - design @ weights)[:, None]
        starts = np.flatnonzero(np.diff(rows.subject, prepend=-1))
        errors = np.linalg.norm(np.add.reduceat(moments, starts) @ solver.T, axis=0)
        index = pd.Index(map(str, self.terms), name="term")
        return pd.DataFrame({"estimate": weights, "se": errors}, index=index)


def _running_means(trials: Trials) -> list[NDArray]:
    """Exponential means of each block's outcomes so far, from a start of 0.5."""
    common = common_rows(trials)
    sequence = common["sequence"]
    outcomes = pd.Series(np.where(common["outcome_missing"], np.nan, common["outcome"]))
    seeded = pd.concat([pd.Series(0.5, range(-sequence.max() - 1, 0)), outcomes])
    blocks = seeded.groupby(np.append(np.arange(sequence.max() + 1), sequence))
    means = (blocks.ewm(alpha=c, adjust=False, ignore_na=True).mean() for c in _SMOOTHING)
    return [mean.droplevel(0)[outcomes.index].to_numpy() for mean in means]


def _basis(matrix: NDArray) -> NDArray:
    """Orthonormal columns with the same span."""
    matrix = matrix[:, np.isfinite(matrix).all(axis=0)]
    scaled = matrix / np.linalg.norm(matrix, axis=0).clip(1e-300)
    vectors, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    return vectors[:, sizes > 1e-9]
