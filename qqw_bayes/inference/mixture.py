"""A mixture of Student-t distributions for each subject, to propose from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

DEGREES_OF_FREEDOM = 12
# Every component keeps some weight, so that a mode which seems minor can still be reached.
_LEAST_WEIGHT = 0.02
_MOST_RESERVED = 0.15


@cache
def _pairs(dimensions: int) -> tuple[NDArray, NDArray]:
    rows, columns = np.triu_indices(dimensions + 1)
    return rows, columns


def _products(x: NDArray) -> NDArray:
    """All products of two of (x, 1), along the second axis. Quadratic forms are linear in them."""
    rows, columns = _pairs(x.shape[1])
    padded = np.concatenate([x, np.ones_like(x[:, :1])], axis=1)
    return padded[:, rows] * padded[:, columns]


def _outer(x: NDArray) -> NDArray:
    return x[..., :, None] * x[..., None, :]


def student_kernel(stretch: NDArray, dimensions: int) -> NDArray:
    """A t density without its constant, from 1 + (squared distance) / (degrees of freedom)."""
    # Repeated squaring is several times faster than a general power.
    base, exponent = 1 / np.maximum(stretch, 1), DEGREES_OF_FREEDOM + dimensions
    result = np.sqrt(base) if exponent % 2 else None
    while exponent := exponent // 2:
        if exponent % 2:
            result = base.copy() if result is None else np.multiply(result, base, out=result)
        base *= base
    assert result is not None
    return result


@dataclass(frozen=True)
class Mixture:
    """Weights (subject, component), means (..., dimension) and scale matrices of each subject."""

    weight: NDArray
    mean: NDArray
    scale: NDArray

    def of(self, subjects: NDArray | list[int]) -> Mixture:
        return Mixture(self.weight[subjects], self.mean[subjects], self.scale[subjects])

    @classmethod
    def joined(cls, parts: Sequence[Mixture]) -> Mixture:
        listed = [(part.weight, part.mean, part.scale) for part in parts]
        return cls(*map(np.concatenate, zip(*listed, strict=True)))

    @cached_property
    def centre(self) -> NDArray:
        return np.einsum("sk,skd->sd", self.weight, self.mean)

    @cached_property
    def root(self) -> NDArray:
        return np.linalg.cholesky(self.scale)

    @cached_property
    def height(self) -> NDArray:
        """Each component's weight times its density at its mean, up to a constant."""
        return self.weight / np.diagonal(self.root, axis1=2, axis2=3).prod(axis=2)

    def stretch(self, origin: NDArray) -> NDArray:
        """The weights that give `student_kernel`'s argument from the products of (x - origin)."""
        dimensions = self.mean.shape[2]
        whiten = np.linalg.inv(self.root)
        offset = -whiten @ (self.mean - origin[:, None])[..., None]
        affine = np.concatenate([whiten, offset], axis=3)
        form = affine.swapaxes(2, 3) @ affine / DEGREES_OF_FREEDOM
        form[..., -1, -1] += 1
        rows, columns = _pairs(dimensions)
        return form[..., rows, columns] * np.where(rows == columns, 1, 2)

    def density(self, x: NDArray) -> NDArray:
        """At points shaped (subject, dimension, point), up to a factor set by the dimension."""
        stretch = self.stretch(self.centre) @ _products(x - self.centre[:, :, None])
        return (self.height[:, None] @ student_kernel(stretch, x.shape[1]))[:, 0] + 1e-300

    def overall(self, widening: float) -> Mixture:
        """One component with this multiple of the whole mixture's scale."""
        spread = self.scale + _outer(self.mean - self.centre[:, None])
        scale = widening * np.einsum("sk,skij->sij", self.weight, spread)
        return Mixture(np.ones((len(scale), 1)), self.centre[:, None], scale[:, None])

    def blended(self, other: Mixture, share: NDArray | float) -> Mixture:
        return Mixture(
            np.concatenate([(1 - share) * self.weight, share * other.weight], axis=1),
            np.concatenate([self.mean, other.mean], axis=1),
            np.concatenate([self.scale, other.scale], axis=1),
        )

    def with_component_at(self, point: NDArray, most: int, scale: NDArray | None = None) -> Mixture:
        """Add a component, by default a small one like the nearest. Keep the `most` needed."""
        everyone = np.arange(len(point))[:, None]
        density = self.height * student_kernel(self.stretch(point)[..., -1], point.shape[1])
        nearest = self.scale[everyone, density.argmax(axis=1, keepdims=True)]
        needed = self.height / self.density(self.mean.mT)
        kept = everyone, np.argsort(-needed, axis=1)[:, : most - 1]
        born = Mixture(
            np.ones(everyone.shape),
            point[:, None],
            0.4 * nearest if scale is None else scale[:, None],
        )
        return Mixture(floored(self.weight[kept]), self.mean[kept], self.scale[kept]).blended(
            born, 0.1
        )

    def refit(self, draws: NDArray, steps: int, weight: NDArray | None = None) -> Mixture:
        """Run EM on draws shaped (draw, dimension, subject), weighted or not.

        A few imaginary draws from each old component keep the new one from collapsing onto a
        repeated draw, and keep a mode in the mixture even if no chain visited it lately.
        """
        dimensions = draws.shape[1]
        origin = self.centre
        products = _products(np.ascontiguousarray(draws.T - origin[:, :, None]))
        rows, columns = _pairs(dimensions)
        old_mean, imagined = self.mean - origin[:, None], 2 * dimensions + 6.0
        fitted = self
        for _ in range(steps):
            stretch = np.maximum(fitted.stretch(origin) @ products, 1)
            share = student_kernel(stretch, dimensions) * fitted.height[:, :, None] + 1e-300
            share /= share.sum(axis=1, keepdims=True)
            if weight is not None:
                share *= weight.T[:, None]
            counts = share.sum(axis=2)
            share *= (1 + dimensions / DEGREES_OF_FREEDOM) / stretch
            moments = np.empty((*counts.shape, dimensions + 1, dimensions + 1))
            moments[..., rows, columns] = moments[..., columns, rows] = share @ products.mT
            total = moments[..., -1, -1:] + imagined
            mean = (moments[..., -1, :-1] + imagined * old_mean) / total
            squares = moments[..., :-1, :-1] + imagined * (self.scale + _outer(old_mean))
            # Far from the origin, a very narrow component would be lost to rounding.
            squares *= 1 + 1e-10 * np.eye(dimensions)
            scale = (squares - total[..., None] * _outer(mean)) / (counts + imagined)[
                ..., None, None
            ]
            fitted = Mixture(floored(counts), mean + origin[:, None], scale)
        return fitted


def floored(weight: NDArray) -> NDArray:
    least = min(_LEAST_WEIGHT, _MOST_RESERVED / weight.shape[1])
    weight = np.maximum(weight / weight.sum(axis=1, keepdims=True), least)
    return weight / weight.sum(axis=1, keepdims=True)
