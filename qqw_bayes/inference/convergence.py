"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021).

The sampler consults these for thousands of parameters while it runs. ArviZ computes the same
figures one parameter at a time, which would take longer than the sampling.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from qqw_bayes.inference.workers import Workers

MAX_R_HAT = 1.01
MIN_ESS = 400
# ArviZ works in double precision, and its figures differ from these by far less than this.
_MARGIN = 1.02
# A batch of parameters stays in the processor's cache.
_DRAWS_PER_BATCH = 128_000
# Most series lose their autocorrelation this soon, and need no Fourier transform.
_FEW_LAGS = (16, 64)


@dataclass(frozen=True)
class Mixing:
    """How well the chains of each parameter have mixed."""

    r_hat: NDArray
    ess_bulk: NDArray
    ess_tail: NDArray

    @property
    def ok(self) -> NDArray:
        return (self.r_hat <= MAX_R_HAT) & (np.minimum(self.ess_bulk, self.ess_tail) >= MIN_ESS)

    @property
    def shortfall(self) -> NDArray:
        """About how many times as long the chains must be to pass. Up to 1 is enough."""
        by_ess = MIN_ESS / np.minimum(self.ess_bulk, self.ess_tail)
        factors = np.maximum((self.r_hat - 1) / (MAX_R_HAT - 1), by_ess)
        return np.nan_to_num(_MARGIN * factors, nan=np.inf)


@lru_cache(maxsize=8)
def _normal_scores(count: int) -> NDArray:
    """The score of each possible average rank, indexed by the sum of a tie's two ends."""
    shares = (np.arange(2 * count - 1) / 2 + 1 - 3 / 8) / (count + 1 / 4)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())), dtype=np.float32)


def _sorted(rows: NDArray) -> tuple[NDArray, NDArray]:
    """Rows of finite doubles in order, and where each came from in the flattened array.

    A sort is several times as fast as an argsort, so each number carries its place in its last
    bits. Among 8,000 draws, those that agree to 12 digits then count as ties.
    """
    count = rows.shape[1]
    low = 2 ** count.bit_length() - 1
    bits = rows.view(np.int64) & ~low
    bits |= np.arange(count)
    bits.view(float).sort()
    places = bits & low
    bits ^= places
    places += count * np.arange(len(rows))[:, None]
    return bits.view(float), places


def _rank_normalise(series: NDArray) -> tuple[NDArray, NDArray]:
    """Normal scores of series shaped (parameter, chain, draw), and each one's sorted draws."""
    count = series[0].size
    ordered, places = _sorted(series.reshape(-1, count))
    new = np.ones(ordered.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=new[:, 1:])
    edges = np.flatnonzero(np.append(new, True))
    ends = edges[:-1] + edges[1:]
    ends -= np.repeat(2 * count * np.arange(len(new)) + 1, list(map(np.count_nonzero, new)))
    scores = np.empty(series.size, dtype=np.float32)
    scores[places.ravel()] = np.repeat(_normal_scores(count).take(ends), np.diff(edges))
    return scores.reshape(series.shape), ordered


def _variances(series: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The series less each chain's mean, the variance within chains, and the posterior's."""
    draws = series.shape[2]
    means = np.einsum("pcd->pc", series) / draws
    centred = series - means[..., None]
    within = np.vecdot(centred, centred).mean(axis=1, dtype=float) / (draws - 1)
    return centred, within, within * (1 - 1 / draws) + means.var(axis=1, ddof=1)


def _r_hat(series: NDArray) -> NDArray:
    _, within, overall = _variances(series)
    return np.sqrt(overall / within)


def _autocovariance(centred: NDArray, lags: int) -> NDArray:
    """The chains' mean at the first lags, shaped (parameter, lag)."""
    count, chains, draws = centred.shape
    if lags > _FEW_LAGS[-1]:
        spectrum = np.fft.rfft(centred, 2 * draws)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        return np.fft.irfft(power)[:, :lags] / draws
    # With zeros between the chains, each lag is one long dot product.
    spaced = np.zeros((count, chains, draws + lags), dtype=centred.dtype)
    spaced[..., :draws] = centred
    joined = spaced.reshape(count, -1)
    shifted = sliding_window_view(joined, joined.shape[1] - lags + 1, axis=1)
    return np.vecdot(shifted[:, :1], shifted) / (chains * draws)


def _ess(series: NDArray) -> NDArray:
    """Geyer's initial monotone sequence estimator, which stops at the first negative pair."""
    count, chains, draws = series.shape
    centred, within, overall = _variances(series)
    time, waiting = np.empty(count), np.arange(count)
    most = max(2, (draws - 1) // 2 * 2)
    for lags in [*(few for few in _FEW_LAGS if few < most), most]:
        unshared = within[waiting, None] - _autocovariance(centred, lags)
        correlation = 1 - unshared / overall[waiting, None]
        correlation[:, 0] = 1
        pairs = correlation[:, 0::2] + correlation[:, 1::2]
        positive = np.logical_and.accumulate(pairs > 0, axis=1)
        unfinished = positive[:, -1].copy()
        positive[:, -1] = False
        next_even = correlation[np.arange(len(pairs)), 2 * positive.sum(axis=1)]
        summed = (np.minimum.accumulate(pairs, axis=1) * positive).sum(axis=1)
        time[waiting] = 2 * summed - 1 + np.maximum(next_even, 0)
        waiting, centred = waiting[unfinished], centred[unfinished]
        if not len(waiting):
            break
    return chains * draws / np.maximum(time, 1 / np.log10(chains * draws))


def _split_chains(draws: NDArray) -> NDArray:
    """Halves of chains, shaped (parameter, half, draw)."""
    chains, count, parameters = draws.shape
    half = count // 2
    series = np.empty((parameters, 2, chains, half))
    series[:, 0] = np.moveaxis(draws[:, :half], 2, 0)
    series[:, 1] = np.moveaxis(draws[:, -half:], 2, 0)
    # What is not finite is diagnosed as if it never moved.
    series[~np.isfinite(series).all(axis=(1, 2, 3))] = 0
    return series.reshape(parameters, -1, half)


def _mixing_of_batch(draws: NDArray) -> NDArray:
    series = _split_chains(draws)
    scores, ordered = _rank_normalise(series)
    last = ordered.shape[1] - 1
    series -= (ordered[:, last // 2] + ordered[:, (last + 1) // 2])[:, None, None] / 2
    folded, _ = _rank_normalise(np.abs(series, out=series))
    tails = [scores <= _score_at(ordered, int(share * last)) for share in (0.05, 0.95)]
    with np.errstate(divide="ignore", invalid="ignore"):
        bulk, low, high = _ess(np.concatenate([scores, *tails])).reshape(3, -1)
        return np.array([np.maximum(_r_hat(scores), _r_hat(folded)), bulk, np.fmin(low, high)])


def _score_at(ordered: NDArray, place: int) -> NDArray:
    """The normal score of each parameter's draw at this place in the order."""
    ends = [row.searchsorted(row[place]) + row.searchsorted(row[place], "right") for row in ordered]
    return _normal_scores(ordered.shape[1])[np.array(ends) - 1, None, None]


def _batches(draws: NDArray) -> list[NDArray]:
    flat = draws.reshape(*draws.shape[:2], -1)
    size = max(1, _DRAWS_PER_BATCH // math.prod(flat.shape[:2]))
    return [flat[:, :, k : k + size] for k in range(0, flat.shape[2], size)]


def mixing(draws: NDArray, workers: Workers | None = None) -> Mixing:
    """Diagnose draws shaped (chain, draw, ...). A parameter that never moved gets NaN."""
    parts = (workers or Workers()).map(_mixing_of_batch, _batches(draws))
    return Mixing(*np.concatenate(parts, axis=1).reshape(3, *draws.shape[2:]))


def rough_ess(draws: NDArray) -> NDArray:
    """The effective sample size without rank normalisation, which is enough to plan effort by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = np.concatenate([_ess(_split_chains(batch)) for batch in _batches(draws)])
    return np.nan_to_num(sizes, nan=1.0).reshape(draws.shape[2:])
