"""Stepwise sparse regression: ridge fits that drop one term at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.discovery.library import columns
from qqw_bayes.discovery.rows import Rows
from qqw_bayes.models.expression import Expression

PUBLISHED_RIDGE = 0.2
# A further term must cut the squared error by this share.
WORTHWHILE = 0.05


@dataclass(frozen=True)
class SparsityPath:
    """The best equation of each size, from one term to all.

    Attributes
    ----------
    weights : array, shaped (size, term)
    errors : array
        The residual sum of squares at each size.
    """

    weights: NDArray
    errors: NDArray

    @property
    def size(self) -> int:
        """The fewest terms to which one more adds little."""
        enough = self.errors[:-1] - self.errors[1:] < WORTHWHILE * self.errors[:-1]
        return int(np.append(enough, True).argmax()) + 1

    @property
    def chosen(self) -> NDArray:
        return self.weights[self.size - 1]

    def equation(self, terms: Sequence[Expression], size: int) -> dict[Expression, float]:
        """The terms in use with their weights. The outcome leads, as in the built-in rules."""
        used = [(x, float(w)) for x, w in zip(terms, self.weights[size - 1], strict=True) if w]
        return dict(sorted(used, key=lambda pair: pair[0].head != "r"))


def with_change(terms: Sequence[Expression], rows: Rows) -> NDArray:
    """The design matrix, with the change in the report as its last column."""
    return columns([*terms, Expression("change")], rows.variables | {"change": rows.change})


def sindy_path(table: NDArray, ridge: float, *, unit_columns: bool = True) -> SparsityPath:
    """Run pysindy on a design matrix whose last column is the target."""
    from pysindy.optimizers import SSR

    # The triangular factor has the same column lengths and residual sums, in a few rows.
    factor = np.asarray(np.linalg.qr(table, mode="r"))
    design, target = factor[:, :-1], factor[:, -1]
    n_terms = design.shape[1]
    optimiser = SSR(
        alpha=ridge,
        criteria="model_residual",
        normalize_columns=unit_columns,
        unbias=False,
        max_iter=n_terms + 1,
    ).fit(design, target[:, None])
    # pysindy overwrites the fit to all terms, so that one is solved here.
    smaller = [optimiser.history_[-size][0] for size in range(1, n_terms)]
    length = np.linalg.norm(design, axis=0) if unit_columns else np.ones(n_terms)
    augmented = np.vstack([design, np.diag(np.sqrt(ridge) * length)]) / length
    full = np.linalg.lstsq(augmented, np.append(target, np.zeros(n_terms)))[0] / length
    weights = np.array([*smaller, full])
    return SparsityPath(weights, ((weights @ design.T - target) ** 2).sum(axis=1))


def gram_paths(grams: NDArray, ridge: float) -> list[SparsityPath]:
    """The path of `sindy_path` for each of a stack of cross-products, as from many resamples."""
    length = np.sqrt(grams.diagonal(axis1=1, axis2=2)[:, :-1])
    length = np.where(length > 0, length, 1)
    products = grams[:, :-1, :-1] / (length[:, :, None] * length[:, None])
    pull, (count, n_terms) = grams[:, :-1, -1] / length, length.shape
    inverse = np.linalg.inv(products + ridge * np.eye(n_terms))
    each, active = np.arange(count), np.ones((count, n_terms), dtype=bool)
    fit, weights = np.matvec(inverse, pull), np.zeros((count, n_terms, n_terms))
    weights[:, -1] = fit
    for size in range(n_terms - 1, 0, -1):
        # Column j is the ridge fit without term j, by a rank-one downdate of the inverse.
        pivots = np.where(active, inverse.diagonal(axis1=1, axis2=2).clip(1e-300), 1)
        without = fit[..., None] - inverse * (fit / pivots)[:, None]
        errors = np.einsum("gij,gij->gj", products @ without - 2 * pull[..., None], without)
        dropped = np.where(active, errors, np.inf).argmin(axis=1)
        fit, row, active[each, dropped] = without[each, :, dropped], inverse[each, dropped], False
        inverse -= row[:, :, None] * (row / row[each, dropped, None])[:, None]
        weights[:, size - 1] = np.where(active, fit, 0)
    weights /= length[:, None]
    return list(map(SparsityPath, weights, squared_errors(weights, grams), strict=True))


def squared_errors(weights: NDArray, gram: NDArray) -> NDArray:
    """The residual sum of squares of each row of weights, on the rows behind a Gram matrix."""
    signed = np.insert(weights, weights.shape[-1], -1, axis=-1)
    return ((signed @ gram) * signed).sum(axis=-1)
