"""What a subject's parameters are integrated over: fixed priors, or draws of a group.

Points are on the link scale. Each population has a defensive distribution (Hesterberg 1995), with
tails at least as heavy as its own. Drawing some points from it keeps importance weights bounded.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.comparison.pointwise import CELLS_AT_ONCE, LARGEST_EXPONENT, predictive_terms
from qqw_bayes.inference.group import GroupState
from qqw_bayes.models.design import Design
from qqw_bayes.models.parameters import Parameter

_DEFENSIVE_FREEDOM = 4
_BATCHES = 25
# A draw of the group may weigh as few as one in this many of a subject's points, if that leaves its
# average a relative variance below the second figure. The bias is then about the square of that.
_MOST_BANDS = 8
_MOST_VARIANCE = 0.02


class Estimate(NamedTuple):
    """One subject's log density, and its Monte Carlo errors from the points and from the draws.

    ``pareto_k`` is NaN if there are no group draws, or if their weights needed no smoothing.
    """

    log_evidence: float
    inner_error: float
    outer_error: float = 0.0
    pareto_k: float = math.nan

    @property
    def error(self) -> float:
        return math.hypot(self.inner_error, self.outer_error)


class FixedPriors:
    """The model's own priors, each cut to its parameter's bounds and scaled to integrate to 1."""

    def __init__(self, design: Design) -> None:
        self._links = design.coefficients
        self._log_mass = sum(map(_log_mass, self._links.parameters))

    def draw_defensive(self, rng: np.random.Generator, count: int, subjects: NDArray) -> NDArray:
        shape = (len(subjects), len(self._links.names), count)
        return self._links.each("prior_quantile", rng.random(shape))

    def log_defensive(self, z: NDArray, subjects: NDArray) -> NDArray:
        log_prior = self._links.log_prior(z) - self._log_mass
        return np.where(np.isfinite(log_prior), log_prior, -np.inf)

    def integrate(
        self, subject: int, z: NDArray, log_ratio: NDArray, log_defensive: NDArray
    ) -> tuple[Estimate, NDArray]:
        """Average the likelihood over the priors, and say what share each point contributed.

        Points are shaped (coefficient, point), and `log_ratio` is likelihood over proposal.
        """
        top = (log_weight := log_ratio + log_defensive).max()
        weight = np.exp(log_weight - top)
        share = weight / weight.sum()
        return Estimate(top + math.log(weight.mean()), _error_of_sum(share)), share


def _log_mass(parameter: Parameter) -> float:
    from scipy.special import logsumexp

    low, high = parameter.prior_quantile(np.array([1e-12, 1 - 1e-12]))
    grid = np.linspace(low, high, 20_001)
    log_density = parameter.log_prior(grid)
    return logsumexp(log_density[np.isfinite(log_density)]) + math.log(grid[1] - grid[0])


def _error_of_sum(share: NDArray) -> float:
    """The relative standard error of a sum of independent terms, from their shares of it.

    Points come one component after another, so it is neighbours that have the same distribution.
    """
    steps = share - np.roll(share, 1)
    return math.sqrt(steps @ steps / 2)


def _error_of_mean(log_weight: NDArray) -> float:
    """The relative standard error of the mean weight of successive draws, from batch means."""
    weight = np.exp(log_weight - log_weight.max())
    sizes = len(weight) // _BATCHES + (np.arange(_BATCHES) < len(weight) % _BATCHES)
    means = np.bincount(np.repeat(np.arange(_BATCHES), sizes), weight, _BATCHES) / sizes
    return float(means.std(ddof=1) / means.mean() / math.sqrt(_BATCHES))


class GroupDraws:
    """Draws of the group, each a normal distribution for a subject's coefficients.

    Parameters
    ----------
    design : Design
    state : GroupState
        With one leading axis, for the draws.
    least_spread : array, shaped (coefficient,)
        A group that is narrower than this is widened to it. A very narrow one would fall between
        the points, although no subject's likelihood could tell it from a slightly wider one.
    """

    def __init__(self, design: Design, state: GroupState, least_spread: NDArray) -> None:
        self.design, self.state, self.least_spread = design, state, least_spread
        dimensions = len(least_spread)
        self._regressors = np.array([effect.regressor for _, effect in design.effects])
        self._membership = np.equal.outer([d for d, _ in design.effects], np.arange(dimensions))
        spread, eye = state.spread, np.eye(dimensions)
        correlation = eye if state.correlation is None else state.correlation
        covariance = spread[:, :, None] * correlation * spread[:, None]
        covariance += eye * np.maximum(least_spread**2 - spread**2, 0)[:, None]
        self._precision = np.linalg.inv(covariance)
        self._log_height = -0.5 * np.linalg.slogdet(math.tau * covariance)[1]
        self._pairs = np.nonzero(eye if state.correlation is None else np.tri(dimensions))
        rows, columns = self._pairs
        self._curvature = self._precision[:, rows, columns] * np.where(rows == columns, -0.5, -1)

    def _location(self, subject: int) -> NDArray:
        return self.state.effect @ (self._membership * self._regressors[:, [subject]])

    @cached_property
    def _defensive(self) -> tuple[NDArray, NDArray]:
        """The mean and SD of a new subject's coefficients, shaped (subject, coefficient, 1)."""
        within = (self.state.spread**2).mean(axis=0)
        locations = map(self._location, range(self._regressors.shape[1]))
        moments = [(own.mean(axis=0), np.sqrt(own.var(axis=0) + within)) for own in locations]
        centre, scale = np.array(moments).swapaxes(0, 1)[..., None]
        return centre, scale

    def draw_defensive(self, rng: np.random.Generator, count: int, subjects: NDArray) -> NDArray:
        centre, scale = (moment[subjects] for moment in self._defensive)
        return centre + scale * rng.standard_t(_DEFENSIVE_FREEDOM, (*centre.shape[:2], count))

    def log_defensive(self, z: NDArray, subjects: NDArray) -> NDArray:
        centre, scale = (moment[subjects] for moment in self._defensive)
        squares = ((z - centre) / scale) ** 2
        return (log_student(squares, _DEFENSIVE_FREEDOM, 1) - np.log(scale)).sum(axis=1)

    def terms(
        self, subject: int, z: NDArray, log_ratio: NDArray, bands: int = 1, run: int = 1
    ) -> tuple[NDArray, NDArray]:
        """Importance weights shaped (draw, point), and the log of the factor left out of each row.

        Every log weight is linear in the products of a point's coordinates, so a matrix product
        gives them all. With several `bands`, draws and points are dealt to them in turn, and each
        draw weighs only the points of its own. Each `run` of points gets one column, for its sum.
        """
        origin, best = np.sort(z[:, ::16])[:, len(log_ratio) // 32], log_ratio.max()
        x, offset = z - origin[:, None], self._location(subject) - origin
        pull = np.einsum("rij,rj->ri", self._precision, offset)
        rows, columns = self._pairs
        by_draw = np.hstack([self._curvature, pull, np.ones((len(pull), 1))], dtype=np.float32)
        by_point = np.vstack([x[rows] * x[columns], x, np.fmax(log_ratio - best, -1e9)])
        floor = np.full(len(log_ratio) // bands, -LARGEST_EXPONENT, np.float32)
        terms, top = (np.empty((len(pull), n), np.float32) for n in (len(floor) // run, 1))
        step = bands * max(1, CELLS_AT_ONCE // len(floor))
        for band in range(bands):
            own = by_point[:, band::bands].astype(np.float32)
            for first in range(band, len(pull), step):
                some = slice(first, first + step - band, bands)
                part = by_draw[some] @ own
                part -= part.max(axis=1, keepdims=True, out=top[some])
                np.exp(np.maximum(part, floor, out=part), out=part)
                runs = part.reshape(len(part), -1, run)
                terms[some] = part if run == 1 else np.einsum("rbp->rb", runs)
        return terms, best + self._log_height - 0.5 * np.vecdot(pull, offset) + top[:, 0]

    def integrate(
        self, subject: int, z: NDArray, log_ratio: NDArray, log_defensive: NDArray
    ) -> tuple[Estimate, NDArray]:
        """The subject's density given the other subjects, and each point's share in it.

        That is the harmonic mean, over the draws, of the likelihood averaged over each. Every point
        counts in it however many bands there are, so bands add little to its error.
        """
        from scipy.special import softmax

        bands = _MOST_BANDS
        while True:
            terms, log_factor = self.terms(subject, z, log_ratio, bands)
            total, count = np.einsum("rp->r", terms).astype(float), terms.shape[1]
            # The reciprocal of a noisy average is too large by its relative variance, which
            # comes from the differences between neighbours as in `_error_of_sum`.
            later, earlier = terms[:, 1:], terms[:, :-1]
            steps = np.vecdot(terms, terms) - np.vecdot(later, earlier)
            first, last = terms[:, 0], terms[:, -1]
            variance = (steps - first * last) / total**2
            marginal = log_factor + np.log(total * (1 + variance) / count)
            weight = softmax(-marginal)
            excess = weight @ variance / _MOST_VARIANCE
            if not (bands > 1 and excess > 1):
                break
            bands = max(1, bands // 2 ** math.ceil(math.log2(excess)))
        factor = (weight / total).astype(np.float32)
        share = np.ravel([factor[k::bands] @ terms[k::bands] for k in range(bands)], order="F")
        share = share.astype(float) / share.sum(dtype=float)
        return harmonic_mean(marginal, _error_of_sum(share)), share


def harmonic_mean(log_density: NDArray, inner_error: float) -> Estimate:
    """The Pareto-smoothed harmonic mean of a density over successive draws."""
    error, weight = _error_of_mean(-log_density), np.exp(log_density.min() - log_density)
    independent = float(weight.std() / weight.mean()) / math.sqrt(len(weight))
    efficiency = (independent / error) ** 2 if error > independent else 1.0
    found = predictive_terms(log_density[:, None], np.array([efficiency]))
    return Estimate(found.elpd_loo[0], inner_error, max(error, independent), found.pareto_k[0])


def log_student(squares: NDArray | float, freedom: float, dimensions: int) -> NDArray:
    """The log density of a standard Student-t at these squared distances from its centre."""
    power = (freedom + dimensions) / 2
    height = math.lgamma(power) - math.lgamma(freedom / 2)
    height -= dimensions / 2 * math.log(freedom * math.pi)
    return height - power * np.log1p(np.asarray(squares) / freedom)
