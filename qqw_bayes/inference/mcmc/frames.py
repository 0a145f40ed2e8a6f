"""Coordinates in which a subject's posterior depends little on the group.

A shear straightens the likelihood's ridges, and a Gaussian approximates what remains. With any
group, that gives a normal posterior, which standardises the subject's point to its deviate.
Draws are shaped (subject, coefficient, draw) here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.mixture import Mixture

# An overfitted shear does harm once the group moves on.
_SHRINKAGE = 0.03
_RESIDUAL_SHARE = 0.3


def _regression(x: NDArray, y: NDArray, penalty: NDArray | float = 1e-10) -> NDArray:
    x, y = (own - own.mean(axis=-1, keepdims=True) for own in (x, y))
    squares = x @ x.mT / x.shape[-1] + penalty * np.eye(x.shape[-2])
    return np.linalg.solve(squares, x @ y.mT / x.shape[-1])


def _heights(z: NDArray, shear: NDArray) -> NDArray:
    intercept, slope = shear[..., -2:-1], shear[..., -1:]
    return np.hypot(2, z) - intercept - slope * z


def fit_shears(z: NDArray, bounded: NDArray) -> NDArray:
    """How the other coefficients bend with each that has two bounds.

    A rate that trades off against a weight stops mattering as it nears 1, so on the link scale
    their ridge is a hyperbola. A row has each coefficient's slope on the height of a hyperbola, and
    then the intercept and slope of the line from which that height is measured.
    """
    own, shear = z[:, bounded], np.zeros((len(z), len(bounded), z.shape[1] + 2))
    shear[..., -1] = _regression(own[:, :, None], np.hypot(2, own)[:, :, None])[..., 0, 0]
    shear[..., -2] = _heights(own, shear).mean(axis=2)
    penalty = np.repeat([_SHRINKAGE, 1e-10], len(bounded))
    slopes = _regression(np.concatenate([_heights(own, shear), own], axis=1), z, penalty)
    shear[..., :-2] = slopes[:, : len(bounded)]
    shear[..., bounded] = 0
    return shear


@dataclass(frozen=True)
class Frames:
    """Every subject's shear and Gaussian, with the location and precision of a typical group."""

    bounded: NDArray
    shear: NDArray
    gaussian: NDArray
    location: NDArray
    precision: NDArray

    @classmethod
    def fitted(cls, z: NDArray, gradient: NDArray, bounded: NDArray, *group: NDArray) -> Frames:
        """From draws and their log-likelihoods' gradients.

        Regressing gradients on draws gives a normal likelihood's precision exactly. Residuals add
        to it, so that a subject whose posterior is curved or split follows the group less.
        """
        own, gradient, shear = z[:, bounded], gradient.copy(), fit_shears(z, bounded)
        steepness = own / np.hypot(2, own) - shear[..., -1:]
        gradient[:, bounded] += steepness * (shear[..., :-2] @ gradient)
        z = z - shear[..., :-2].mT @ _heights(own, shear)
        slope = _regression(z, gradient)
        residual = gradient - slope.mT @ z
        residual -= residual.mean(axis=2, keepdims=True)
        noise = _RESIDUAL_SHARE * residual @ residual.mT / z.shape[2]
        sizes, axes = np.linalg.eigh(noise - (slope + slope.mT) / 2)
        precision = (axes * np.clip(sizes, 0, 1e10)[:, None]) @ axes.mT
        pull = (gradient + precision @ z).mean(axis=2)
        return cls(bounded, shear, np.concatenate([precision, pull[:, None]], axis=1), *group)

    @cached_property
    def _factors(self) -> tuple[NDArray, NDArray]:
        """As `frame_of` gives them in moves/state.stan."""
        lower = np.linalg.cholesky(self.gaussian[:, :-1] + self.precision)
        pull = self.gaussian[:, -1] + self.location @ self.precision
        return lower, np.linalg.solve(lower, pull[..., None])

    def bend(self, z: NDArray, some: NDArray) -> NDArray:
        return self.shear[some, :, :-2].mT @ _heights(z[:, self.bounded], self.shear[some])

    def points_at(self, deviates: NDArray, some: NDArray) -> NDArray:
        """Straightened points in the typical group."""
        lower, middle = (factor[some] for factor in self._factors)
        return np.linalg.inv(lower.mT) @ (deviates + middle)

    def standard(self, points: Mixture, some: NDArray, narrowing: float) -> Mixture:
        lower, middle = (factor[some] for factor in self._factors)
        scale = narrowing * lower.mT[:, None] @ points.scale @ lower[:, None]
        return Mixture(points.weight, points.mean @ lower - middle.mT, scale)
