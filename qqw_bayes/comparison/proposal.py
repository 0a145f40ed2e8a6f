"""Propose subjects' coefficients from mixtures on two scales at once.

A ridge along which two parameters keep their ratio is straight on the link scale. One that runs
into a bound, as when a learning rate may as well be 0, is straight on the natural scale, and on
the link scale ends in a long bent tail. Each scale covers for the other.
Points are shaped (subject, coefficient, point).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.mixture import Mixture
from qqw_bayes.models.problem import Problem

# Proposals must never be much rarer than the posterior anywhere. So each scale keeps a share,
# however well the other fits, and some of each come from a wide copy of its mixture.
_NATURAL_SHARES = (0.15, 0.7)
_WIDE_SHARE = 0.06
_WIDENING = 4.0


class Scales:
    """The natural scale, and the link scale sheared so that the task's known ridges are straight.

    A shear keeps volumes, so densities are the same in both coordinates.
    """

    def __init__(self, problem: Problem) -> None:
        self.links = problem.design.coefficients
        names, bounds = self.links.names, [(p.lower, p.upper) for p in self.links.parameters]
        self._low, self._high = np.array(bounds).T[..., None]
        self._shears = [
            (names.index(name), names.index(other), bend)
            for name, (other, bend) in problem.task.RIDGES.items()
            if name in names and other in names
        ]

    def straighten(self, z: NDArray, sign: int = 1) -> NDArray:
        """Shear points shaped (..., coefficient, any), or undo that with a sign of -1."""
        z = z.copy() if self._shears else z
        for own, other, bend in self._shears:
            z[..., own, :] += sign * bend(self.links.parameters[other].constrain(z[..., other, :]))
        return z

    def natural(self, straight: NDArray) -> NDArray:
        return self.links.each("constrain", straight)

    def from_natural(self, natural: NDArray) -> NDArray:
        """The inverse of `natural`, or NaN beyond the bounds."""
        inside = (natural > self._low) & (natural < self._high)
        return np.where(inside, self.links.each("unconstrain", natural), np.nan)

    def volume(self, natural: NDArray) -> NDArray:
        """The Jacobian of `natural`, which needs no exponential once its values are known."""
        volume = np.ones(natural[:, 0].shape)
        for k, parameter in enumerate(self.links.parameters):
            for bound in filter(math.isfinite, (parameter.lower, parameter.upper)):
                volume *= np.abs(natural[:, k] - bound)
        widths = self._high - self._low
        return volume / widths[np.isfinite(widths)].prod()


def _image(mixture: Mixture, change: Callable[[NDArray], NDArray]) -> Mixture:
    """A mixture in other coordinates, to first order."""
    mean, steps = mixture.mean.mT, 1e-4 * np.eye(mixture.mean.shape[2])[:, None, :, None]
    jacobian = ((change(mean + steps) - change(mean - steps)) / 2e-4).transpose(1, 3, 2, 0)
    scale = jacobian @ mixture.scale @ jacobian.mT + 1e-20 * np.eye(len(steps))
    return Mixture(mixture.weight, change(mean).mT, scale)


@dataclass(frozen=True)
class Mixtures:
    """For each subject, a mixture on the link scale, one on the natural scale, and its share."""

    scales: Scales
    linked: Mixture
    natural: Mixture
    share: NDArray

    @classmethod
    def around(cls, scales: Scales, modes: Mixture) -> Mixtures:
        """Start both mixtures as images of one on the plain link scale."""
        linked = _image(modes, scales.straighten)
        return cls(scales, linked, _image(linked, scales.natural), np.full(len(modes.weight), 0.3))

    def of(self, some: NDArray | list[int]) -> Mixtures:
        return Mixtures(self.scales, self.linked.of(some), self.natural.of(some), self.share[some])

    def refit(self, z: NDArray, steps: int, weight: NDArray | None = None) -> Mixtures:
        straight = self.scales.straighten(z)
        natural, by_point = self.scales.natural(straight), None if weight is None else weight.T
        fitted = replace(
            self,
            linked=self.linked.refit(straight.T, steps, by_point),
            natural=self.natural.refit(natural.T, steps, by_point),
        )
        some = ..., slice(None, None, 3)
        on_link, on_natural = fitted._densities(straight[some], natural[some])
        weight = None if weight is None else weight[some]
        share = self.share[:, None]
        for _ in range(5):
            own = share * on_natural / (share * on_natural + (1 - share) * on_link)
            share = np.clip(np.average(own, 1, weight, keepdims=True), *_NATURAL_SHARES)
        return replace(fitted, share=share[:, 0])

    def with_component_at(self, z: NDArray, most: int) -> Mixtures:
        """Add a component on each scale, at a point shaped (dimension, subject)."""
        straight = self.scales.straighten(z)
        natural = self.natural.with_component_at(self.scales.natural(straight).T, most)
        return replace(
            self, linked=self.linked.with_component_at(straight.T, most), natural=natural
        )

    @cached_property
    def _defended(self) -> list[Mixture]:
        both = self.linked, self.natural
        return [own.blended(own.overall(_WIDENING), _WIDE_SHARE) for own in both]

    def _densities(self, straight: NDArray, natural: NDArray) -> tuple[NDArray, NDArray]:
        one, two = self._defended
        return one.density(straight), self.scales.volume(natural) * two.density(natural)

    def density(self, z: NDArray) -> NDArray:
        """Over the link scale, up to a factor that depends on the dimension alone."""
        straight, share = self.scales.straighten(z), self.share[:, None]
        on_link, on_natural = self._densities(straight, self.scales.natural(straight))
        return (1 - share) * on_link + share * on_natural

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        """Each component's share of the points in turn. One that falls out of bounds is NaN."""
        linked, natural = self._defended
        both = linked.blended(natural, self.share[:, None])
        # Rounding at random keeps every share right on average.
        ends = (count * both.weight.cumsum(axis=1) + rng.random((len(both.weight), 1))).astype(int)
        ends[:, -1] = count
        points = both.draw(rng, np.diff(ends, prepend=0))
        later = np.flatnonzero(np.arange(count) >= ends[:, [linked.weight.shape[1] - 1]])
        points[:, later] = self.scales.from_natural(points.take(later, axis=1))
        return self.scales.straighten(points, -1).reshape(len(points), -1, count).swapaxes(0, 1)
