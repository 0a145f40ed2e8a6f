"""Carry the subjects along with a coefficient's correlations, as well as its effects and SD.

Near a correlation of 1 the subjects lie on a line, which holds the correlation there, which holds
them on the line. Neither can leave unless both move at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.mcmc.group import Group, GroupState
from qqw_bayes.inference.mcmc.hints import Hints

# Carry a coefficient when the group supplies more than this share of a typical subject's precision.
_WEAKLY_IDENTIFIED = 0.25
_LEAST_EIGENVALUE = 1e-10


@dataclass(frozen=True)
class _Coordinates:
    """One coefficient's effects, its SD, and its correlations with its `partners`."""

    coefficient: int
    effects: NDArray
    partners: NDArray

    def of(self, state: GroupState) -> NDArray:
        assert state.correlation is not None
        d = self.coefficient
        own = state.effect[:, self.effects], state.spread[:, d]
        return np.column_stack([*own, state.correlation[:, d, self.partners]])

    def into(self, state: GroupState, x: NDArray) -> GroupState:
        effect, spread, correlation = (array.copy() for array in state.arrays)
        d, count = self.coefficient, len(self.effects)
        effect[:, self.effects], spread[:, d] = x[:, :count], x[:, count]
        correlation[:, d, self.partners] = correlation[:, self.partners, d] = x[:, count + 1 :]
        return GroupState(effect, spread, correlation)


@dataclass(frozen=True)
class JointCarry:
    """Steps within a normal with this mean and Cholesky root, as `Carry` does.

    `curvature` and `shift` are each subject's normal likelihood for all its coefficients together,
    shaped (subject, coefficient, coefficient) and (subject, coefficient, 1).
    """

    coordinates: _Coordinates
    mean: NDArray
    root: NDArray
    curvature: NDArray
    shift: NDArray
    share: float = 1.0

    @property
    def coefficient(self) -> int:
        return self.coordinates.coefficient

    def propose(
        self, group: Group, state: GroupState, z: NDArray, stride: NDArray, rng: Any
    ) -> tuple[GroupState, NDArray, NDArray]:
        """A group, its subjects, and the log ratio of all but the subjects' own densities."""
        here = self.coordinates.of(state)
        old = np.linalg.solve(self.root, (here - self.mean).T).T
        new = np.sqrt(1 - stride**2) * old + stride * rng.standard_normal(old.shape)
        there = self.mean + new @ self.root.T
        offered = self.coordinates.into(state, there)
        assert offered.correlation is not None and state.correlation is not None
        valid = np.linalg.eigvalsh(offered.correlation)[:, 0] > _LEAST_EIGENVALUE
        valid &= offered.spread[:, self.coefficient] > 0
        proposed = self.coordinates.into(state, np.where(valid[:, None], there, here))
        assert proposed.correlation is not None

        # Each subject keeps its place within the posterior that the hints predict for it.
        (precision, pull), (new_precision, new_pull) = (
            self._posterior(group, own) for own in (state, proposed)
        )
        root, new_root = np.linalg.cholesky(precision), np.linalg.cholesky(new_precision)
        place = root.mT @ z.mT[..., None] - np.linalg.solve(root, pull)
        moved = np.linalg.solve(new_precision, new_pull + new_root @ place)[..., 0].mT
        growth = np.diagonal(root, axis1=2, axis2=3) / np.diagonal(new_root, axis1=2, axis2=3)

        # The SD enters each subject's normalising constant, and once more because the step is in
        # the SD while its prior is a density over the logarithm.
        d, count = self.coefficient, z.shape[2]
        volume = np.linalg.slogdet(proposed.correlation)[1]
        volume -= np.linalg.slogdet(state.correlation)[1]
        log_ratio = (
            np.log(growth).sum(axis=(1, 2))
            - (count + 1) * np.log(proposed.spread[:, d] / state.spread[:, d])
            + (group.lkj_shape - 1 - count / 2) * volume
            + group.log_prior_change(state, proposed, d)
            + 0.5 * (new**2 - old**2).sum(axis=1)
        )
        return proposed, np.ascontiguousarray(moved), np.where(valid, log_ratio, -np.inf)

    def _posterior(self, group: Group, state: GroupState) -> tuple[NDArray, NDArray]:
        """Each subject's precision, and that times its mean, for every chain."""
        precision = state.precision
        pull = (precision @ group.location(state)).mT[..., None]
        return self.curvature + precision[:, None], self.shift + pull


def joint_carries(
    group: Group, states: GroupState, typical: GroupState, hints: Hints
) -> list[JointCarry]:
    """A move for each coefficient that leans on the group, fitted to a round's states."""
    location, own_precision = group.location(typical), typical.spread[0] ** -2
    # The hints describe a group without correlations, whose share is taken out again here.
    mean, sd = hints.posterior(location, typical.spread)
    precision = np.linalg.inv((hints.drag * sd[0, :, None] ** 2).T)
    sizes, axes = np.linalg.eigh(precision - np.diag(own_precision))
    curvature = (axes * np.maximum(sizes, 0)[:, None]) @ axes.mT
    shift = precision @ mean[0].T[..., None] - (own_precision * location[0].T)[..., None]

    borrowed = np.linalg.solve(curvature + typical.precision, typical.precision)
    shares, carries = np.diagonal(borrowed.mean(axis=0)), []
    block = np.arange(len(shares)) // group.block_size
    for d in np.flatnonzero(shares > _WEAKLY_IDENTIFIED):
        partners = np.setdiff1d(np.flatnonzero(block == block[d]), d)
        coordinates = _Coordinates(int(d), np.flatnonzero(group.effect_on == d), partners)
        own = coordinates.of(states)
        floor = np.ones(own.shape[1]) / (4 * len(curvature))
        floor[: -len(partners)] /= own_precision[d]
        root = np.linalg.cholesky(2.5 * np.cov(own.T) + np.diag(floor))
        carries.append(JointCarry(coordinates, own.mean(axis=0), root, curvature, shift))
    return carries
