"""Integrate subjects' parameters out, by adaptive importance sampling over lanes.

Each estimate uses only fresh points, never those that shaped its proposal. Points are
shaped (subject, coefficient, point).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.comparison.modes import find_modes
from qqw_bayes.comparison.populations import Estimate, FixedPriors, GroupDraws, log_student
from qqw_bayes.comparison.proposal import Mixtures, Scales
from qqw_bayes.inference.draws import evenly
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mixture import DEGREES_OF_FREEDOM, Mixture
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.inference.workers import Workers

_TARGET_ERROR = 0.025
# One point in this many comes from the population's defensive distribution.
_DEFENSIVE_EVERY = 10
_BATCH = 640
_MOST_COMPONENTS = 7
_EM_STEPS = 3
# In batches: the samples that only shape a proposal, and those that follow until one is precise
# enough. A group's points cost more, since they are weighed under many draws.
_ADAPTATION = (1, 1, 2)
_UNDER_PRIORS, _UNDER_GROUP = (4, 10, 20), (3, 6, 12)


@dataclass(frozen=True)
class Points:
    """One subject's points, shaped (coefficient, point), and their likelihood over proposal."""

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

    def sample(self, batches: int) -> tuple[NDArray, NDArray, NDArray]:
        """Points, their log likelihood over proposal, and their log defensive density."""
        self._workers.advance(0)
        subjects, share, count = self.likelihood.subjects, 1 / _DEFENSIVE_EVERY, batches * _BATCH
        defensive = self._population.draw_defensive(self._rng, count // _DEFENSIVE_EVERY, subjects)
        with np.errstate(all="ignore"):
            z = self.mixtures.draw(self._rng, count - defensive.shape[2])
            z = np.concatenate([defensive, z], axis=2)
            # A point beyond the bounds counts, with a likelihood of 0.
            outside = np.isnan(z).any(axis=1)
            np.copyto(z, z[..., :1], where=outside[:, None])
            height = math.exp(log_student(0.0, DEGREES_OF_FREEDOM, z.shape[1]))
            log_defensive = self._population.log_defensive(z, subjects)
            proposal = (1 - share) * height * self.mixtures.density(z)
            proposal += share * np.exp(log_defensive)
            log_ratio = self._log_likelihood(z) - np.log(proposal)
        log_ratio[outside | ~np.isfinite(log_ratio)] = -np.inf
        self.likelihood.require_finite(log_ratio.max(axis=1))
        return z, log_ratio, log_defensive

    def _log_likelihood(self, z: NDArray) -> NDArray:
        """A batch at a time, since a formula may give each trial an input of its own."""
        batches = np.split(z.T, z.shape[2] // _BATCH)
        return np.hstack([self.likelihood.of_coefficients(batch).T for batch in batches])

    def estimate(self, batches: int) -> tuple[list[Estimate], NDArray, NDArray, NDArray]:
        """From a new sample: the estimates, its points, their log ratios, and their shares."""
        z, log_ratio, log_defensive = self.sample(batches)
        subjects = self.likelihood.subjects.tolist()
        found = map(self._population.integrate, subjects, z, log_ratio, log_defensive, strict=True)
        estimates, shares = zip(*found, strict=True)
        return list(estimates), z, log_ratio, np.array(shares)

    def adapt(self, z: NDArray, share: NDArray) -> None:
        """Grow a component at the heaviest point, which is where the proposal was thinnest."""
        heaviest = z[np.arange(len(z)), :, share.argmax(axis=1)].T
        # Clipping keeps a few heavy points from drawing every component to themselves.
        ceiling = np.sort(share)[:, [-3 * z.shape[1] - 5]]
        weight = np.minimum(share, ceiling) + 1e-300
        weight /= weight.max(axis=1, keepdims=True)
        weight *= (weight.sum(axis=1) / np.vecdot(weight, weight))[:, None]
        grown = self.mixtures.with_component_at(heaviest, _MOST_COMPONENTS)
        self.mixtures = grown.refit(z, _EM_STEPS, weight)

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
    adaptation: tuple[int, ...] = _ADAPTATION
    if isinstance(fit.result, Optima):
        optimum = fit.problem.design.coefficients.unconstrain(fit.result.values[:, subjects])
        mixtures = _around_modes(likelihood, optimum, rng, workers)
    elif fit.pooling == "hierarchical" and isinstance(population, FixedPriors):
        # Pooled draws are too narrow for the posterior under the priors, and may lie elsewhere.
        pooled = np.median(evenly(fit.draws.z[..., subjects], 200), axis=0)
        mixtures = _around_modes(likelihood, pooled, rng, workers)
    else:
        mixtures, adaptation = _around_draws(fit, subjects), ()
    integral = _Integral(likelihood, population, mixtures, rng, workers)
    for batches in adaptation:
        _, z, _, share = integral.estimate(batches)
        integral.adapt(z, share)

    rounds = _UNDER_GROUP if isinstance(population, GroupDraws) else _UNDER_PRIORS
    results = {}
    for batches in rounds:
        estimates, z, log_ratio, share = integral.estimate(batches)
        for k, subject in enumerate(integral.likelihood.subjects):
            # Shuffled, so that any run of them is a sample too.
            some = rng.choice(z.shape[2], min(kept, batches) * _BATCH, replace=False)
            own = (array[k].take(some, axis=-1).astype(np.float32) for array in (z, log_ratio))
            results[subject] = estimates[k], Points(*own)
        rough = np.flatnonzero([estimate.inner_error > _TARGET_ERROR for estimate in estimates])
        if not len(rough) or batches == rounds[-1]:
            break
        integral.narrow(rough)
        integral.adapt(z[rough], share[rough])
    workers.advance(len(subjects))
    return [results[subject] for subject in subjects]


def _around_draws(fit: Fit, subjects: NDArray) -> Mixtures:
    """Fit one component to the posterior draws, and then more where it covers them worst."""
    z = np.ascontiguousarray(evenly(fit.draws.z[..., subjects], 1000).T)
    _, dimensions, count = z.shape
    offsets = z - z.mean(axis=2, keepdims=True)
    scale = offsets @ offsets.mT / count + 1e-10 * np.eye(dimensions)
    whole = Mixture(np.ones((len(subjects), 1)), z.mean(axis=2)[:, None], scale[:, None])
    mixtures = Mixtures.around(Scales(fit.problem), whole)
    for _ in range(2):
        # Not the very worst, which may be a stray that stands for no mass.
        rare = np.argsort(mixtures.density(z))[:, count // 50]
        point = z[np.arange(len(z)), :, rare].T
        mixtures = mixtures.with_component_at(point, _MOST_COMPONENTS).refit(z, 4)
    return mixtures


def _around_modes(
    likelihood: Likelihood, estimate: NDArray, rng: np.random.Generator, workers: Workers
) -> Mixtures:
    """Search for the posterior's modes, and add the fit's estimate in case that finds another."""
    mixtures = find_modes(likelihood, rng, workers)
    links = likelihood.problem.design.coefficients
    low, high = links.each(
        "prior_quantile", np.full((2, len(links.names), 1), [[[1e-3]], [[0.999]]])
    )
    return mixtures.with_component_at(np.nan_to_num(np.clip(estimate, low, high)), _MOST_COMPONENTS)
