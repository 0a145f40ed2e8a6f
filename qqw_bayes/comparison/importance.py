"""Integrate subjects' parameters out, by adaptive importance sampling over lanes.

Each estimate uses only fresh points, never those that shaped its proposal.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.comparison.pilot import find_modes
from qqw_bayes.comparison.populations import Estimate, FixedPriors, GroupDraws, log_student
from qqw_bayes.comparison.proposal import Chart, Mixtures, Proposal
from qqw_bayes.inference.draws import evenly
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mixture import DEGREES_OF_FREEDOM, Mixture
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.inference.workers import Workers

_TARGET_ERROR = 0.025
# One point in this many comes from the population's cover.
_COVER_EVERY = 10
_BATCH = 640
_MOST_COMPONENTS = 7


@dataclass(frozen=True)
class Points:
    """One subject's points, shaped (point, coefficient), and their likelihood over proposal."""

    z: NDArray
    log_ratio: NDArray


class _Integral:
    """The proposals of some subjects, which improve with every sample."""

    def __init__(
        self,
        likelihood: Likelihood,
        population: FixedPriors | GroupDraws,
        mixtures: Mixtures,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.likelihood, self.mixtures = likelihood, mixtures
        self._population, self._rng, self._workers = population, rng, workers

    def sample(self, batches: int) -> tuple[NDArray, NDArray]:
        """Points shaped (point, coefficient, subject), and their log likelihood over proposal."""
        proposal = Proposal(self.mixtures)
        z, log_ratio = zip(*(self._batch(proposal) for _ in range(batches)), strict=True)
        return np.concatenate(z), np.concatenate(log_ratio)

    def _batch(self, proposal: Proposal) -> tuple[NDArray, NDArray]:
        self._workers.advance(0)
        subjects, share = self.likelihood.subjects, 1 / _COVER_EVERY
        z = proposal.draw(self._rng, _BATCH)
        z[::_COVER_EVERY] = self._population.draw_cover(self._rng, _BATCH // _COVER_EVERY, subjects)
        # A point beyond the bounds counts, with a likelihood of 0.
        outside = np.isnan(z).any(axis=1)
        z = np.where(outside[:, None], z[0], z)
        with np.errstate(all="ignore"):
            fitted = proposal.log_density(z) + log_student(0.0, DEGREES_OF_FREEDOM, z.shape[1])
            cover = self._population.log_cover(z, subjects)
            supply = np.logaddexp(math.log1p(-share) + fitted, math.log(share) + cover)
            log_ratio = self.likelihood.of_coefficients(z) - supply
        return z, np.where(outside | ~np.isfinite(log_ratio), -np.inf, log_ratio)

    def estimate(self, z: NDArray, log_ratio: NDArray) -> tuple[list[Estimate], NDArray]:
        """Each subject's estimate, and the points' shares in it, shaped (point, subject)."""
        self.likelihood.require_finite(log_ratio.max(axis=0))
        found = [
            self._population.integrate(subject, z[..., k], log_ratio[:, k])
            for k, subject in enumerate(self.likelihood.subjects.tolist())
        ]
        return [estimate for estimate, _ in found], np.column_stack([s for _, s in found])

    def adapt(self, z: NDArray, share: NDArray) -> None:
        """Grow a component at the heaviest point, which is where the proposal was thinnest."""
        heaviest = z[share.argmax(axis=0), :, np.arange(z.shape[2])].T
        # Clipping keeps a few heavy points from drawing every component to themselves.
        weight = np.minimum(share, np.sort(share, axis=0)[-3 * z.shape[1] - 5]) + 1e-300
        weight /= weight.max(axis=0)
        weight *= weight.sum(axis=0) / (weight**2).sum(axis=0)
        grown = self.mixtures.with_component_at(heaviest, _MOST_COMPONENTS)
        self.mixtures = grown.refit(z, 3, weight)

    def narrow(self, some: NDArray) -> None:
        subjects = self.likelihood.subjects[some]
        self.likelihood = Likelihood(self.likelihood.problem, subjects)
        self.mixtures = self.mixtures.of(some)


def integrate(
    fit: Fit, population: FixedPriors | GroupDraws, subjects: NDArray, kept: int, workers: Workers
) -> list[tuple[Estimate, Points]]:
    """Each subject's estimate, and at most `kept` batches of the points behind it."""
    rng = np.random.default_rng([fit.seed, subjects[0], len(fit.problem.subjects)])
    likelihood = Likelihood(fit.problem, subjects)
    practice = [1, 1, 2]
    if isinstance(fit.result, Optima):
        optimum = fit.problem.design.coefficients.unconstrain(fit.result.values[:, subjects])
        mixtures = _around_modes(likelihood, optimum, rng, workers)
    elif fit.pooling == "hierarchical" and isinstance(population, FixedPriors):
        # Pooled draws are too narrow for the posterior under the priors, and may lie elsewhere.
        pooled = np.median(evenly(fit.draws.z[..., subjects], 200), axis=0)
        mixtures = _around_modes(likelihood, pooled, rng, workers)
    else:
        mixtures, practice = _around_draws(fit, subjects), []
    integral = _Integral(likelihood, population, mixtures, rng, workers)
    for batches in practice:
        z, log_ratio = integral.sample(batches)
        integral.adapt(z, integral.estimate(z, log_ratio)[1])

    # A group's points cost more, since each is weighed under every draw.
    rounds = (3, 6, 12) if isinstance(population, GroupDraws) else (5, 10, 20)
    results = {}
    for batches in rounds:
        z, log_ratio = integral.sample(batches)
        estimates, share = integral.estimate(z, log_ratio)
        for k, subject in enumerate(integral.likelihood.subjects):
            own = (array[: kept * _BATCH, ..., k].astype(np.float32) for array in (z, log_ratio))
            results[subject] = estimates[k], Points(*own)
        rough = np.flatnonzero([estimate.inner_error > _TARGET_ERROR for estimate in estimates])
        if not len(rough) or batches == rounds[-1]:
            break
        integral.narrow(rough)
        integral.adapt(z[..., rough], share[:, rough])
    workers.advance(len(subjects))
    return [results[subject] for subject in subjects]


def _around_draws(fit: Fit, subjects: NDArray) -> Mixtures:
    """Fit one component to the posterior draws, and then more where it covers them worst."""
    z = evenly(fit.draws.z[..., subjects], 1000)
    centre = z.mean(axis=0)
    offsets = (z - centre).T
    scale = offsets @ offsets.mT / len(z) + 1e-10 * np.eye(len(centre))
    whole = Mixture(np.ones((len(subjects), 1)), centre.T[:, None], scale[:, None])
    mixtures = Mixtures.around(Chart(fit.problem), whole)
    for _ in range(2):
        # Not the very worst, which may be a stray that stands for no mass.
        rare = np.argsort(Proposal(mixtures).log_density(z), axis=0)[len(z) // 50]
        point = z[rare, :, np.arange(len(subjects))].T
        mixtures = mixtures.with_component_at(point, _MOST_COMPONENTS).refit(z, 4)
    return mixtures


def _around_modes(
    likelihood: Likelihood, estimate: NDArray, rng: np.random.Generator, workers: Workers
) -> Mixtures:
    """Search for the posterior's modes, and add the fit's estimate in case that finds another."""
    mixtures = find_modes(likelihood, rng, workers.inner())
    links = likelihood.problem.design.coefficients
    low, high = links.each(
        "prior_quantile", np.full((2, len(links.names), 1), [[[1e-3]], [[0.999]]])
    )
    return mixtures.with_component_at(np.nan_to_num(np.clip(estimate, low, high)), _MOST_COMPONENTS)
