"""How much the sparse equation owes to these particular subjects."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from qqw_bayes.discovery.sparse import gram_paths, squared_errors

_FOLDS = 5
_SAMPLE_SIZES = (5, 10, 25, 50, 100, 200, 400, 800)


def subject_grams(table: NDArray, subject: NDArray) -> NDArray:
    """Each subject's cross-products of the columns. Any sample of subjects is a sum of these."""
    parts = np.split(table, np.flatnonzero(np.diff(subject)) + 1)
    return np.array([part.T @ part for part in parts])


def held_out_errors(grams: NDArray, ridge: float, rng: np.random.Generator) -> NDArray:
    """The squared error at each size on subjects who had no part in choosing terms or weights."""
    folds = np.array_split(rng.permutation(len(grams)), min(_FOLDS, len(grams)))
    held = np.array([grams[fold].sum(axis=0) for fold in folds])
    weights = np.array([path.weights for path in gram_paths(grams.sum(axis=0) - held, ridge)])
    return squared_errors(weights, held).sum(axis=0)


def chosen_weights(grams: ArrayLike, ridge: float) -> NDArray:
    return np.array([path.chosen for path in gram_paths(np.asarray(grams), ridge)])


def bootstrap(grams: NDArray, ridge: float, count: int, rng: np.random.Generator) -> NDArray:
    """The chosen weights, 0 where a term is dropped, in resamples of the subjects."""
    times_drawn = rng.multinomial(len(grams), np.full(len(grams), 1 / len(grams)), count)
    return chosen_weights(np.tensordot(times_drawn, grams, 1), ridge)


def has_same_terms(weights: NDArray, chosen: NDArray) -> NDArray:
    """Which rows of weights have the chosen terms, with their signs, and no others."""
    return (np.sign(weights) == np.sign(chosen)).all(axis=-1)


def by_sample_size(
    grams: NDArray, ridge: float, chosen: NDArray, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """How often fewer subjects, drawn without replacement, give the same equation."""

    def share(size: int) -> float:
        draws = (rng.choice(len(grams), size, replace=False) for _ in range(count))
        weights = chosen_weights([grams[drawn].sum(axis=0) for drawn in draws], ridge)
        return float(has_same_terms(weights, chosen).mean())

    # A draw of nearly everyone is bound to agree with the whole, which would say nothing.
    sizes = pd.Index([n for n in _SAMPLE_SIZES if 1.5 * n <= len(grams)], name="subjects")
    return pd.DataFrame({"same_equation": [share(size) for size in sizes]}, index=sizes)
