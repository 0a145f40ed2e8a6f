"""Leave-one-out and WAIC terms from a matrix of pointwise log-likelihoods."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Where no importance weight is above this many times their mean, plain importance sampling is
# accurate and there is no tail to smooth. A Pareto fit would only raise false alarms there, since
# it ignores scale: it fails on constant terms, and finds heavy tails in weights of 1 + 1e-9.
FLAT_WEIGHT = 5.0
_FEWEST_FOR_A_TAIL = 25
# In single precision, the square of a larger exponential or its reciprocal overflows or is slow.
LARGEST_EXPONENT = 40.0
# This many single-precision numbers stay in the processor's cache.
CELLS_AT_ONCE = 100_000


class Terms(NamedTuple):
    """One figure for each trial. ``pareto_k`` is NaN where the weights needed no smoothing."""

    elpd_loo: NDArray
    p_loo: NDArray
    elpd_waic: NDArray
    p_waic: NDArray
    pareto_k: NDArray


def pareto_k_limit(n_draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate, as in ArviZ."""
    return min(1 - 1 / math.log10(n_draws), 0.7)


def predictive_terms(log_lik: NDArray, efficiency: NDArray) -> Terms:
    """Score trials from log-likelihoods shaped (draw, trial) and their relative efficiencies.

    A trial that some draw makes impossible gets NaN.

    Examples
    --------
    >>> terms = predictive_terms(np.log([[0.5, 0.2], [0.5, 0.6]]), np.ones(2))
    >>> np.exp(terms.elpd_loo).round(3).tolist()
    [0.5, 0.3]
    """
    by_trial, size = log_lik.T, max(1, CELLS_AT_ONCE // len(log_lik))
    parts = [_unsmoothed(by_trial[k : k + size]) for k in range(0, len(by_trial), size)]
    left_out, fitted, p_waic, heaviest = np.hstack(parts)
    pareto_k = np.full(len(by_trial), np.nan)
    for trial in np.flatnonzero(heaviest > math.log(FLAT_WEIGHT)):
        smoothed, pareto_k[trial] = _smoothed(np.sort(by_trial[trial]), efficiency[trial])
        if math.isfinite(smoothed):
            left_out[trial] = smoothed
    return Terms(left_out, fitted - left_out, fitted - p_waic, p_waic, pareto_k)


@np.errstate(all="ignore")
def _unsmoothed(by_trial: NDArray) -> NDArray:
    """Scores left out and fitted, the variance, and the log of the largest weight over the mean."""
    count = by_trial.shape[1]
    centre, ones = np.einsum("td->t", by_trial) / count, np.ones(count, np.float32)
    # Single precision halves the time, and about the centre it keeps seven digits of each figure.
    work = np.subtract(centre[:, None], by_trial, out=np.empty(by_trial.shape, np.float32))
    p_waic = np.vecdot(work, work).astype(float) / (count - 1)
    lowest, highest = work.min(axis=1), work.max(axis=1)
    extreme = np.flatnonzero(np.maximum(highest, -lowest) > LARGEST_EXPONENT)
    work[extreme] = 0
    np.exp(work, out=work)
    weight = np.vecdot(work, ones).astype(float) / count
    np.divide(1, work, out=work)
    density = np.vecdot(work, ones).astype(float) / count
    log_weight, log_density = np.log(weight), np.log(density)
    figures = np.array([centre - log_weight, centre + log_density, p_waic, highest - log_weight])
    for trial in extreme:
        left_out = -_log_mean_exp(-(own := by_trial[trial]))
        figures[:, trial] = left_out, _log_mean_exp(own), own.var(ddof=1), left_out - own.min()
    return figures


def _log_mean_exp(x: NDArray) -> float:
    return x.max() + math.log(np.exp(x - x.max()).mean())


def _smoothed(ordered: NDArray, efficiency: float) -> tuple[float, float]:
    """One trial's leave-one-out score and Pareto k. The score is NaN if it cannot be smoothed."""
    score, k = _psis(ordered, efficiency)
    if math.isfinite(score):
        return score, k
    # A chain that stood still fills the tail with ties. The distinct draws still show its shape.
    k = _psis(np.unique(ordered), 1.0)[1]
    return math.nan, k if math.isfinite(k) else math.inf


@np.errstate(all="ignore")
def _psis(ordered: NDArray, efficiency: float) -> tuple[float, float]:
    """Pareto-smoothed importance sampling (Vehtari et al. 2024) of rising log-likelihoods.

    ArviZ gives the same figures, but takes a second to import and five times as long to run.
    """
    count = len(ordered)
    if count < _FEWEST_FOR_A_TAIL:
        return math.nan, math.nan
    size = int(3 * math.sqrt(count / efficiency)) if count * efficiency > 225 else count // 5
    log_weight = ordered[0] - ordered
    weight, log_tail = np.exp(log_weight), log_weight[size - 1 :: -1]
    k, scale = _fit_pareto(-np.exp(log_tail) * np.expm1(log_weight[size] - log_tail))
    if not (math.isfinite(k) and scale > 0):
        return math.nan, k
    survival = np.arange(size - 0.5, 0, -1) / size
    tail = np.minimum(weight[size] + scale * np.expm1(-k * np.log(survival)) / k, 1)
    # Each weight that was left as it is cancels its own likelihood.
    log_sum = np.logaddexp.reduce(np.log(tail) - log_tail, initial=math.log(count - size))
    return ordered[0] + log_sum - np.log(tail.sum() + weight[size:].sum()), k


def _fit_pareto(excess: NDArray) -> tuple[float, float]:
    """The shape and scale of rising excesses (Zhang and Stephens 2009), or NaN for too many ties.

    The shape is drawn towards 0.5, as if by ten more observations.
    """
    count = len(excess)
    quartile, n_grid = excess[int(count / 4 - 0.5)], 30 + math.isqrt(count)
    if quartile <= excess[0]:
        return math.nan, math.nan
    rates = 1 / excess[-1] + (1 - np.sqrt(n_grid / np.arange(0.5, n_grid))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).sum(axis=1) / count
    profile = count * (np.log(-rates / shapes) - shapes)
    support = np.exp(profile - profile.max())
    rate = rates @ support / support.sum()
    shape = np.log1p(-rate * excess).sum() / count
    return (count * shape + 5) / (count + 10), -shape / rate
