"""A mixture of Student-t distributions for each subject, to propose from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

DEGREES_OF_FREEDOM = 12
# Every component keeps some weight, so that a mode which seems minor can still be reached.
_LEAST_WEIGHT = 0.02
_MOST_RESERVED = 0.15
# Arrays of this many numbers stay in the processor's cache, where arithmetic is twice as fast.
_CELLS_AT_ONCE = 40_000


@cache
def _pairs(dimensions: int) -> tuple[NDArray, NDArray]:
    rows, columns = np.triu_indices(dimensions + 1)
    return rows, columns


def _products(x: NDArray) -> NDArray:
    """All products of two of (x, 1), along the second axis. Quadratic forms are linear in them."""
    rows, columns = _pairs(x.shape[1])
    padded = _padded(x)
    products = np.empty((len(x), len(rows), x.shape[2]))
    for k, (row, column) in enumerate(zip(rows, columns, strict=True)):
        one, other, product = padded[:, row], padded[:, column], products[:, k]
        np.multiply(one, other, out=product)
    return products


def _padded(x: NDArray) -> NDArray:
    padded = np.ones((len(x), x.shape[1] + 1, x.shape[2]))
    padded[:, :-1] = x
    return padded


def _few_at_once(n_subjects: int, cells_each: int) -> list[slice]:
    size = max(1, _CELLS_AT_ONCE // cells_each)
    return [slice(first, first + size) for first in range(0, n_subjects, size)]


def _outer(x: NDArray) -> NDArray:
    return x[..., :, None] * x[..., None, :]


def _student_kernel(stretch: NDArray, dimensions: int) -> NDArray:
    """A t density without its constant, from 1 + (squared distance) / (degrees of freedom)."""
    # Repeated squaring is several times faster than a general power.
    base, exponent = 1 / stretch, DEGREES_OF_FREEDOM + dimensions
    result = np.sqrt(base) if exponent % 2 else None
    while exponent := exponent // 2:
        if exponent % 2:
            result = base.copy() if result is None else np.multiply(result, base, out=result)
        if exponent > 1:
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

    @cached_property
    def _whiten(self) -> NDArray:
        return np.linalg.inv(self.root)

    def _affine(self, origin: NDArray) -> NDArray:
        """The map from (x - origin, 1) to standard coordinates in each component."""
        offset = -self._whiten @ (self.mean - origin[:, None])[..., None]
        return np.concatenate([self._whiten, offset], axis=3)

    def stretch(self, origin: NDArray) -> NDArray:
        """The weights that give `_student_kernel`'s argument from the products of (x - origin)."""
        dimensions, affine = self.mean.shape[2], self._affine(origin)
        form = affine.swapaxes(2, 3) @ affine / DEGREES_OF_FREEDOM
        form[..., -1, -1] += 1
        rows, columns = _pairs(dimensions)
        return form[..., rows, columns] * np.where(rows == columns, 1, 2)

    def density(self, x: NDArray) -> NDArray:
        """At points shaped (subject, dimension, point), up to a factor set by the dimension."""
        (n_subjects, dimensions, count), n_components = x.shape, self.weight.shape[1]
        # Products would lose a very narrow component to rounding, which only EM can afford.
        affine = self._affine(0 * self.centre) / DEGREES_OF_FREEDOM**0.5
        affine, density = affine.reshape(n_subjects, -1, dimensions + 1), np.empty(x[:, :1].shape)
        for some in _few_at_once(n_subjects, 2 * n_components * count):
            white = (affine[some] @ _padded(x[some])).reshape(-1, n_components, dimensions, count)
            stretch = np.einsum("skdp,skdp->skp", white, white) + 1
            density[some] = self.height[some, None] @ _student_kernel(stretch, dimensions)
        return density[:, 0] + 1e-300

    def draw(self, rng: np.random.Generator, counts: NDArray) -> NDArray:
        """So many points from each (subject, component) in turn, shaped (dimension, point)."""
        dimensions, ends = self.mean.shape[2], counts.cumsum().tolist()
        points = rng.standard_normal((dimensions, ends[-1]))
        points /= np.sqrt(rng.chisquare(DEGREES_OF_FREEDOM, ends[-1]) / DEGREES_OF_FREEDOM)
        roots = self.root.reshape(-1, dimensions, dimensions)
        for root, (start, stop) in zip(roots, pairwise([0, *ends]), strict=True):
            own = points[:, start:stop]
            points[:, start:stop] = root @ own
        return points + np.repeat(self.mean.reshape(-1, dimensions).T, counts.ravel(), axis=1)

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
        unclipped = self.stretch(point)[..., -1]
        stretch = np.maximum(unclipped, 1)
        density = self.height * _student_kernel(stretch, point.shape[1])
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
        products = _products(draws.T - origin[:, :, None])
        rows, columns = _pairs(dimensions)
        old_mean, imagined = self.mean - origin[:, None], 2 * dimensions + 6.0
        fitted = self
        for _ in range(steps):
            counts, sums = fitted._expected(origin, products, weight)
            moments = np.empty((*counts.shape, dimensions + 1, dimensions + 1))
            moments[..., rows, columns] = moments[..., columns, rows] = sums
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

    def _expected(
        self, origin: NDArray, products: NDArray, weight: NDArray | None
    ) -> tuple[NDArray, NDArray]:
        """EM's first step: each component's share of the draws, and its sums of their products."""
        form, dimensions = self.stretch(origin), self.mean.shape[2]
        counts, sums = np.empty(self.weight.shape), np.empty(form.shape)
        for some in _few_at_once(len(form), form.shape[1] * products.shape[2]):
            unclipped = form[some] @ products[some]
            stretch = np.maximum(unclipped, 1)
            share = _student_kernel(stretch, dimensions)
            share *= self.height[some, :, None]
            share += 1e-300
            share /= share.sum(axis=1, keepdims=True)
            if weight is not None:
                share *= weight.T[some, None]
            counts[some] = share.sum(axis=2)
            share *= np.divide(1 + dimensions / DEGREES_OF_FREEDOM, stretch, out=stretch)
            sums[some] = share @ products[some].mT
        return counts, sums


def floored(weight: NDArray) -> NDArray:
    least = min(_LEAST_WEIGHT, _MOST_RESERVED / weight.shape[1])
    shares = weight / weight.sum(axis=1, keepdims=True)
    weight = np.maximum(shares, least)
    return weight / weight.sum(axis=1, keepdims=True)
