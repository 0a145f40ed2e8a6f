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

    Examples
    --------
    >>> terms = predictive_terms(np.log([[0.5, 0.2], [0.5, 0.6]]), np.ones(2))
    >>> np.exp(terms.elpd_loo).round(3).tolist()
    [0.5, 0.3]
    """
    lowest, highest = log_lik.min(axis=0), log_lik.max(axis=0)
    work = log_lik - highest
    p_waic = np.einsum("dt,dt->t", work, work) - work.sum(axis=0) ** 2 / len(work)
    p_waic /= len(work) - 1
    fitted = highest + np.log(np.exp(work, out=work).mean(axis=0))
    mean_weight = np.exp(np.subtract(lowest, log_lik, out=work), out=work).mean(axis=0)
    left_out = lowest - np.log(mean_weight)

    pareto_k = np.full(len(lowest), np.nan)
    for trial in np.flatnonzero(mean_weight < 1 / FLAT_WEIGHT):
        smoothed, pareto_k[trial] = _smoothed(log_lik[:, trial].copy(), efficiency[trial])
        if math.isfinite(smoothed):
            left_out[trial] = smoothed
    return Terms(left_out, fitted - left_out, fitted - p_waic, p_waic, pareto_k)


def _smoothed(log_lik: NDArray, efficiency: float) -> tuple[float, float]:
    """One trial's leave-one-out score and Pareto k. The score is NaN if it cannot be smoothed."""
    score, k = _psis(log_lik, efficiency)
    if math.isfinite(score):
        return score, k
    # A chain that stood still fills the tail with ties. The distinct draws still show its shape.
    k = _psis(np.unique(log_lik), 1.0)[1]
    return math.nan, k if math.isfinite(k) else math.inf


def _psis(log_lik: NDArray, efficiency: float) -> tuple[float, float]:
    from arviz_stats.base import array_stats

    if len(log_lik) < _FEWEST_FOR_A_TAIL:
        return math.nan, math.nan
    with np.errstate(all="ignore"):
        score, k, _ = array_stats.loo(log_lik[None], r_eff=efficiency)
    return float(score) if np.isfinite(k) else math.nan, float(k)
