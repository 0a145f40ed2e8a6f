"""Where true values fall among posterior draws, and whether those places are uniform."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import mixing

_FEWEST_DRAWS = 4
_MOST_POINTS = 100
_SIMULATIONS = 50_000


def fractional_ranks(draws: NDArray, truth: NDArray, rng: np.random.Generator) -> NDArray:
    """Each true value's place among draws shaped (chain, draw, quantity), from 0 to 1.

    Draws are thinned to their effective number, since autocorrelation would pile ranks up at both
    ends. Spreading each rank over its own step makes it exactly uniform for any number of draws.
    """
    mixed, pooled = mixing(draws), np.concatenate(draws)
    effective = np.nan_to_num(np.fmin(mixed.ess_bulk, mixed.ess_tail))
    ranks = rng.random(len(truth))
    for k, size in enumerate(np.clip(effective, _FEWEST_DRAWS, len(pooled)).astype(int)):
        kept = pooled[((np.arange(size) + 0.5) * len(pooled) / size).astype(int), k]
        below, tied = (kept < truth[k]).sum(), (kept == truth[k]).sum()
        ranks[k] = (below + ranks[k] * (tied + 1)) / (size + 1)
    return ranks


def uniformity(ranks: NDArray) -> float:
    """The p-value of independent ranks, by the simultaneous ECDF band of Säilynoja et al. (2022).

    Examples
    --------
    >>> even = (np.arange(100) + 0.5) / 100
    >>> uniformity(even) > 0.9, uniformity(even**2) < 0.001
    (True, True)
    """
    if not len(ranks):
        return np.nan
    counts = _counts(ranks)
    return float(_p_values(len(ranks))[np.arange(len(counts)), counts].min())


def ecdf_and_band(ranks: NDArray, level: float) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """The points that `uniformity` tests, the ECDF there, and its least and greatest values.

    The ECDF stays within these if, and only if, the p-value is above `level`.
    """
    count = len(ranks)
    passing = _p_values(count) > level
    least, greatest = passing.argmax(axis=1), count - passing[:, ::-1].argmax(axis=1)
    return _points(count), _counts(ranks) / count, least / count, greatest / count


def _counts(ranks: NDArray) -> NDArray:
    return np.searchsorted(np.sort(ranks), _points(len(ranks)), side="right")


def _points(count: int) -> NDArray:
    steps = int(np.clip(count, 2, _MOST_POINTS))
    return np.arange(1, steps) / steps


@lru_cache(maxsize=4)
def _p_values(count: int) -> NDArray:
    """For each point and count: how often uniform ranks reach as small a tail at any point."""
    from scipy.stats import binom

    points, counts = _points(count)[:, None], np.arange(count + 1)
    tails = np.minimum(binom.cdf(counts, count, points), binom.sf(counts - 1, count, points))
    shares = np.full(len(points) + 1, 1 / (len(points) + 1))
    simulated = np.random.default_rng(0).multinomial(count, shares, _SIMULATIONS).cumsum(axis=1)
    null = np.sort(tails[np.arange(len(points)), simulated[:, :-1]].min(axis=1))
    return (1 + np.searchsorted(null, tails, side="right")) / (1 + len(null))
