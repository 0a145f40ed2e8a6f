"""A quick hierarchical fit, for each subject's evidence: its likelihood averaged over the group.

The group is normal on the link scales. It is fitted by expectation-maximisation (Huys et al.,
2011), with the expectations taken by adaptive importance sampling (Cappé et al., 2008). That takes
a tenth of a second where MCMC takes several, so a search can afford hundreds of models.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.problem import Problem

# Each subject's points in each round. A fit that is slow to settle gets more, for less noise.
_POINTS, _LAST_POINTS = (192,) * 10 + (384,) * 6, 768
_STEPS_IN_A_ROUND, _LEAST_ROUNDS = 8, 3
# Fitting the points' own noise adds nearly this much log evidence for each parameter of the group.
# A round that adds no more is the last.
_SETTLED = 0.05
# Proposals are Student's t, whose tails cover a posterior that is skewed or bent.
_DEGREES = 6
# This share of points is spread over the whole group, to find a subject's other modes.
_FROM_GROUP = 0.25
# One imagined subject at this distance from the mean keeps the group's covariance invertible.
_USUAL_SPREAD = 0.3


@dataclass(frozen=True)
class Normal:
    """One normal distribution, or one for each subject along the first axis."""

    mean: NDArray
    covariance: NDArray

    @property
    def n_parameters(self) -> int:
        size = self.mean.shape[-1]
        return size * (size + 3) // 2

    def rearranged(self, sources: NDArray, new: Normal) -> Normal:
        """With the coordinates at `sources`, and those of `new` where a source is negative."""
        kept = sources >= 0
        rows = self.covariance.take(sources, axis=-2)
        covariance = np.where(np.outer(kept, kept), rows.take(sources, axis=-1), new.covariance)
        return Normal(np.where(kept, self.mean.take(sources, axis=-1), new.mean), covariance)

    @cached_property
    def _root(self) -> NDArray:
        return np.linalg.cholesky(self.covariance)

    def placed(self, standard: NDArray) -> NDArray:
        """Standard points, shaped (subject, coefficient, point), at this centre and scale."""
        return self.mean[..., None] + self._root @ standard

    def draw(self, rng: np.random.Generator) -> NDArray:
        return self.placed(rng.standard_normal((*self.mean.shape, 1)))[..., 0]

    def _distances(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Squared standard distances from the mean, and the log of a unit's volume."""
        mean = self.mean[..., None]
        standard = np.linalg.inv(self._root) @ (points - mean)
        log_volume = np.linalg.slogdet(self._root)[1] + points.shape[1] / 2 * math.log(2 * math.pi)
        return np.einsum("scp,scp->sp", standard, standard), np.asarray(log_volume)[..., None]

    def log_density(self, points: NDArray) -> NDArray:
        squares, log_volume = self._distances(points)
        return -squares / 2 - log_volume

    def student_density(self, points: NDArray) -> NDArray:
        """The density of Student's t with this centre and scale."""
        (squares, log_volume), size = self._distances(points), points.shape[1]
        power, half = (_DEGREES + size) / 2, _DEGREES / 2
        height = math.lgamma(power) - math.lgamma(half) - size / 2 * math.log(half) - log_volume
        return np.exp(height - power * np.log1p(squares / _DEGREES))


@dataclass(frozen=True)
class GroupFit:
    """A group, its subjects' posteriors, and each subject's log evidence under it."""

    problem: Problem
    group: Normal
    subjects: Normal
    log_evidence: NDArray
    settled: bool

    @property
    def names(self) -> list[str]:
        return self.problem.design.coefficients.names

    @property
    def scores(self) -> NDArray:
        """The log evidence, less one unit over all subjects for each mean and each covariance."""
        return self.log_evidence - self.group.n_parameters / len(self.log_evidence)

    def values(self, z: NDArray) -> dict[str, NDArray]:
        """Each parameter on its own scale, from points shaped (subject, coefficient)."""
        return dict(zip(self.names, self.problem.design.coefficients.constrain(z.T), strict=True))

    @property
    def medians(self) -> Mapping[str, float]:
        return {name: x.item() for name, x in self.values(self.group.mean[None]).items()}


def fit_group(problem: Problem, rng: np.random.Generator, near: GroupFit | None = None) -> GroupFit:
    """Fit a model, starting from what it shares with a fit of another to the same subjects."""
    likelihood, links = Likelihood(problem), problem.design.coefficients
    units = np.array([p.link_unit for p in links.parameters])
    group = Normal(np.array([p.prior_normal[0] for p in links.parameters]), np.diag(units**2))
    count = len(problem.subjects)
    subjects = Normal(np.tile(group.mean, (count, 1)), np.tile(group.covariance, (count, 1, 1)))
    if near:
        sources = np.array([near.names.index(x) if x in near.names else -1 for x in links.names])
        subjects = near.subjects.rearranged(sources, group)
        group = near.group.rearranged(sources, group)
    floor = np.diag((_USUAL_SPREAD * units) ** 2)
    reached = -math.inf
    for rounds, n_points in enumerate(_POINTS, 1):
        points = _Points(likelihood, subjects, group, n_points, rng)
        weights, before = points.weighed(group)
        for _ in range(_STEPS_IN_A_ROUND):
            group = _pooled(points.moments(weights), floor)
            weights, evidence = points.weighed(group)
        subjects = points.proposal(weights)
        # Gains come from a better group, and from points that have found a better mode.
        gain, reached = evidence.sum() - min(before.sum(), reached), evidence.sum()
        if settled := rounds >= _LEAST_ROUNDS and gain < _SETTLED * group.n_parameters:
            break
    points = _Points(likelihood, subjects, group, _LAST_POINTS, rng)
    weights, evidence = points.weighed(group)
    return GroupFit(problem, group, points.proposal(weights), evidence, bool(settled))


def _pooled(subjects: Normal, floor: NDArray) -> Normal:
    mean = subjects.mean.mean(axis=0)
    offsets = subjects.mean - mean
    scatter = offsets.T @ offsets + subjects.covariance.sum(axis=0)
    return Normal(mean, (scatter + floor) / (len(offsets) + 1))


class _Points:
    """Draws around each subject, shaped (subject, coefficient, point), with their likelihoods."""

    def __init__(
        self,
        likelihood: Likelihood,
        around: Normal,
        group: Normal,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._around, (n_subjects, size) = around, around.mean.shape
        half = rng.standard_normal((n_subjects, size, count // 2))
        half /= np.sqrt(rng.chisquare(_DEGREES, (n_subjects, 1, count // 2)) / _DEGREES)
        standard = np.stack([half, -half], axis=-1).reshape(n_subjects, size, count)
        wide, near = np.split(standard, [int(count * _FROM_GROUP)], axis=2)
        self._z = np.concatenate([group.placed(wide), around.placed(near)], axis=2)
        density = _FROM_GROUP * group.student_density(self._z)
        density += (1 - _FROM_GROUP) * around.student_density(self._z)
        scored = likelihood.of_coefficients(self._z.transpose(2, 1, 0))
        likelihood.require_finite(scored.max(axis=0))
        self._log_ratio = scored.T - np.log(density)

    def weighed(self, group: Normal) -> tuple[NDArray, NDArray]:
        """Each subject's weights under a group, which sum to 1, and its log evidence."""
        log_weights = self._log_ratio + group.log_density(self._z)
        most = log_weights.max(axis=1)
        weights = np.exp(log_weights - most[:, None])
        total = weights.sum(axis=1)
        return weights / total[:, None], most + np.log(total / weights.shape[1])

    def moments(self, weights: NDArray) -> Normal:
        mean = np.matvec(self._z, weights)
        offsets = self._z - mean[..., None]
        return Normal(mean, (offsets * weights[:, None]) @ offsets.mT)

    def proposal(self, weights: NDArray) -> Normal:
        """The posterior's moments, with some of the old covariance where few points count."""
        found, size = self.moments(weights), self._z.shape[1]
        trust = 1 / (1 + size * np.square(weights).sum(axis=1))[:, None, None]
        return Normal(found.mean, trust * found.covariance + (1 - trust) * self._around.covariance)
