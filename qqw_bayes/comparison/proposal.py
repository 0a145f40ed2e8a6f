"""Propose subjects' coefficients from mixtures on two scales at once.

A ridge along which two parameters keep their ratio is straight on the link scale. One that runs
into a bound, as when a learning rate may as well be 0, is straight on the natural scale, and on
the link scale ends in a long bent tail. Each scale covers for the other.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.mixture import DEGREES_OF_FREEDOM, Mixture, student_kernel
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.tasks import TASKS

# Proposals must never be much rarer than the posterior anywhere. So each scale keeps a share,
# however well the other fits, and some of each come from a wide copy of its mixture.
_NATURAL_SHARES = (0.15, 0.7)
_WIDE_SHARE = 0.06
_WIDENING = 4.0


class LaneMixture:
    """A mixture laid out for drawing and scoring points shaped (replicate, dimension, subject)."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture
        n_subjects, n_components, self._dimensions = mixture.mean.shape
        self._thresholds = mixture.weight.cumsum(axis=1).T[:-1, None].copy()
        self._first = np.arange(n_subjects) * n_components
        self._mean = mixture.mean.reshape(-1, self._dimensions)
        self._root = mixture.root.reshape(-1, self._dimensions, self._dimensions)

    @cached_property
    def _whiten(self) -> NDArray:
        """For each subject, one map from (x, 1) to its distances from all components."""
        whiten = np.linalg.inv(self._mixture.root) / DEGREES_OF_FREEDOM**0.5
        affine = np.concatenate([whiten, -whiten @ self._mixture.mean[..., None]], axis=3)
        return affine.reshape(len(affine), -1, self._dimensions + 1)

    def density(self, x: NDArray) -> NDArray:
        """The density, up to a factor that depends on the dimension alone."""
        count, dimensions, n_subjects = x.shape
        padded = np.ones((n_subjects, dimensions + 1, count))
        padded[:, :-1] = x.T
        white = (self._whiten @ padded).reshape(n_subjects, -1, dimensions, count)
        stretch = np.einsum("skdr,skdr->skr", white, white) + 1
        return (self._mixture.height[:, None] @ student_kernel(stretch, dimensions))[:, 0].T

    def _deviate(self, rng: np.random.Generator, count: int) -> tuple[NDArray, NDArray]:
        shape = (count, len(self._first))
        component = (rng.random(shape) > self._thresholds).sum(axis=0)
        root = self._root.take(self._first + component, axis=0)
        noise = rng.standard_normal((*shape, self._dimensions))
        return component, np.einsum("rsij,rsj->ris", root, noise, order="C")

    def draw(self, rng: np.random.Generator, count: int) -> tuple[NDArray, NDArray]:
        """Random components, and a point from each."""
        component, point = self._deviate(rng, count)
        precision = rng.chisquare(DEGREES_OF_FREEDOM, component.shape) / DEGREES_OF_FREEDOM
        point /= np.sqrt(precision)[:, None]
        point += self._mean.take(self._first + component, axis=0).mT
        return component, point


class Chart:
    """Link-scale coordinates, sheared so that the task's known ridges are straight.

    A shear keeps volumes, so densities are the same in both coordinates.
    """

    def __init__(self, problem: Problem) -> None:
        self.links = problem.design.coefficients
        names = self.links.names
        self._shears = [
            (names.index(name), names.index(other), bend)
            for name, (other, bend) in TASKS[problem.model.task].RIDGES.items()
            if name in names and other in names
        ]

    def straighten(self, z: NDArray, sign: int = 1) -> NDArray:
        """Shear points shaped (..., dimension, subject), or undo that with a sign of -1."""
        z = z.copy() if self._shears else z
        for own, other, bend in self._shears:
            z[..., own, :] += sign * bend(self.links.parameters[other].constrain(z[..., other, :]))
        return z

    def natural(self, straight: NDArray) -> NDArray:
        return self.links.each("constrain", straight)


def _image(mixture: Mixture, change: Callable[[NDArray], NDArray]) -> Mixture:
    """A mixture in other coordinates, to first order."""
    mean, steps = mixture.mean.mT, 1e-4 * np.eye(mixture.mean.shape[2])[:, None, :, None]
    jacobian = ((change(mean + steps) - change(mean - steps)) / 2e-4).transpose(1, 3, 2, 0)
    scale = jacobian @ mixture.scale @ jacobian.mT + 1e-20 * np.eye(len(steps))
    return Mixture(mixture.weight, change(mean).mT, scale)


@dataclass(frozen=True)
class Mixtures:
    """For each subject, a mixture on the link scale, one on the natural scale, and its share."""

    chart: Chart
    linked: Mixture
    natural: Mixture
    share: NDArray

    @classmethod
    def around(cls, chart: Chart, modes: Mixture) -> Mixtures:
        """Start both mixtures as images of one on the plain link scale."""
        linked = _image(modes, chart.straighten)
        return cls(chart, linked, _image(linked, chart.natural), np.full(len(modes.weight), 0.3))

    def of(self, some: NDArray | list[int]) -> Mixtures:
        return Mixtures(self.chart, self.linked.of(some), self.natural.of(some), self.share[some])

    def refit(self, z: NDArray, steps: int, weight: NDArray | None = None) -> Mixtures:
        straight = self.chart.straighten(z)
        natural = self.natural.refit(self.chart.natural(straight), steps, weight)
        fitted = replace(self, linked=self.linked.refit(straight, steps, weight), natural=natural)
        some = slice(None, None, 1 if weight is not None else 3)
        on_link, on_natural = Proposal(fitted).densities(z[some])
        share = self.share
        for _ in range(5):
            own = share * on_natural / (share * on_natural + (1 - share) * on_link + 1e-300)
            share = np.clip(np.average(own, axis=0, weights=weight), *_NATURAL_SHARES)
        return replace(fitted, share=share)

    def with_component_at(self, z: NDArray, most: int) -> Mixtures:
        """Add a component on each scale, at a point shaped (dimension, subject)."""
        straight = self.chart.straighten(z)
        natural = self.natural.with_component_at(self.chart.natural(straight).T, most)
        return replace(
            self, linked=self.linked.with_component_at(straight.T, most), natural=natural
        )


class Proposal:
    """Draw and score link-scale points shaped (replicate, dimension, subject)."""

    def __init__(self, mixtures: Mixtures) -> None:
        self._chart, self._links = mixtures.chart, mixtures.chart.links
        self._share = mixtures.share
        linked, natural = (
            own.blended(own.overall(_WIDENING), _WIDE_SHARE)
            for own in (mixtures.linked, mixtures.natural)
        )
        self._lanes = LaneMixture(linked.blended(natural, self._share[:, None]))
        self._linked, self._natural = LaneMixture(linked), LaneMixture(natural)
        self._low, self._high = np.array([(p.lower, p.upper) for p in self._links.parameters]).T[
            ..., None
        ]
        self._n_linked = linked.weight.shape[1]

    def densities(self, z: NDArray) -> tuple[NDArray, NDArray]:
        """Each scale's density, over the link scale."""
        z = self._chart.straighten(z)
        slope = np.exp(self._links.each("log_slope", z).sum(axis=1))
        return self._linked.density(z), slope * self._natural.density(self._chart.natural(z))

    def log_density(self, z: NDArray) -> NDArray:
        """The log density, up to a constant that depends on the dimension alone."""
        on_link, on_natural = self.densities(z)
        return np.log((1 - self._share) * on_link + self._share * on_natural + 1e-300)

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        """Independent draws. One that falls outside the bounds is NaN."""
        component, point = self._lanes.draw(rng, count)
        inside = (point > self._low) & (point < self._high)
        from_natural = np.where(inside, self._links.each("unconstrain", point), np.nan)
        straight = np.where(component[:, None] < self._n_linked, point, from_natural)
        return self._chart.straighten(straight, -1)
