"""Move one coefficient's effects, SD and correlations, and carry the subjects along.

When the data say little about a coefficient, the group given the subjects can hardly move, nor the
subjects given the group. Likewise near a correlation of 1, the subjects lie on a line, which holds
the correlation there, which holds them on the line. Neither can leave unless both move at once.
"""

from dataclasses import dataclass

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
        d = self.coefficient
        own = [state.effect[:, self.effects], state.spread[:, d]]
        if state.correlation is not None:
            own.append(state.correlation[:, d, self.partners])
        return np.column_stack(own)

    def into(self, state: GroupState, x: NDArray) -> GroupState:
        new, d, count = state.map(np.copy), self.coefficient, len(self.effects)
        new.effect[:, self.effects], new.spread[:, d] = x[:, :count], x[:, count]
        if new.correlation is not None:
            new.correlation[:, d, self.partners] = x[:, count + 1 :]
            new.correlation[:, self.partners, d] = x[:, count + 1 :]
        return new

    def are_valid(self, state: GroupState, x: NDArray) -> NDArray:
        valid = x[:, len(self.effects)] > 0
        if state.correlation is not None:
            valid &= np.linalg.eigvalsh(self.into(state, x).arrays[2])[:, 0] > _LEAST_EIGENVALUE
        return valid


@dataclass(frozen=True)
class _Apart:
    """How subjects follow a group without correlations: one coefficient, which drags the rest."""

    hints: Hints

    def borrowed(self, group: Group, typical: GroupState) -> NDArray:
        sd = self.hints.posterior(group.location(typical), typical.spread)[1]
        return ((sd / typical.spread[..., None]) ** 2).mean(axis=(0, 2))

    def follow(
        self, group: Group, state: GroupState, proposed: GroupState, z: NDArray, d: int
    ) -> tuple[NDArray, NDArray]:
        only = slice(d, d + 1)
        (mean, sd), (new_mean, new_sd) = (
            self.hints.posterior(group.location(own), own.spread, only) for own in (state, proposed)
        )
        growth, own = new_sd / sd, z[:, only]
        moved = z + self.hints.drag[d] * (new_mean + growth * (own - mean) - own)
        return moved, np.log(growth[:, 0]).sum(axis=1)


class _Together:
    """How subjects follow a correlated group, by a normal likelihood for all coefficients."""

    def __init__(self, group: Group, typical: GroupState, hints: Hints) -> None:
        location, own_precision = group.location(typical), typical.spread[0] ** -2
        # The hints describe a group without correlations, whose share is taken out again here.
        mean, sd = hints.posterior(location, typical.spread)
        precision = np.linalg.inv((hints.drag * sd[0, :, None] ** 2).T)
        sizes, axes = np.linalg.eigh(precision - np.diag(own_precision))
        self._curvature = (axes * np.maximum(sizes, 0)[:, None]) @ axes.mT
        self._shift = precision @ mean[0].T[..., None] - (own_precision * location[0].T)[..., None]

    def borrowed(self, group: Group, typical: GroupState) -> NDArray:
        shares = np.linalg.solve(self._curvature + typical.precision, typical.precision)
        return np.diagonal(shares.mean(axis=0))

    def follow(
        self, group: Group, state: GroupState, proposed: GroupState, z: NDArray, d: int
    ) -> tuple[NDArray, NDArray]:
        (precision, pull), (new_precision, new_pull) = (
            self._posterior(group, own) for own in (state, proposed)
        )
        root, new_root = np.linalg.cholesky(precision), np.linalg.cholesky(new_precision)
        place = root.mT @ z.mT[..., None] - np.linalg.solve(root, pull)
        moved = np.linalg.solve(new_precision, new_pull + new_root @ place)[..., 0].mT
        growth = np.diagonal(root, axis1=2, axis2=3) / np.diagonal(new_root, axis1=2, axis2=3)
        # The determinant enters the LKJ prior and each subject's normalising constant.
        new, old = (np.linalg.slogdet(own.arrays[2])[1] for own in (proposed, state))
        volume = (group.lkj_shape - 1 - z.shape[2] / 2) * (new - old)
        return np.ascontiguousarray(moved), np.log(growth).sum(axis=(1, 2)) + volume

    def _posterior(self, group: Group, state: GroupState) -> tuple[NDArray, NDArray]:
        """Each subject's precision, and that times its mean, for every chain."""
        precision = state.precision
        pull = (precision @ group.location(state)).mT[..., None]
        return self._curvature + precision[:, None], self._shift + pull


@dataclass(frozen=True)
class Carry:
    """A step within a normal with this mean and Cholesky root.

    Each subject keeps its place within the posterior that `subjects` predicts for it.
    """

    coordinates: _Coordinates
    mean: NDArray
    root: NDArray
    subjects: _Apart | _Together

    @property
    def coefficient(self) -> int:
        return self.coordinates.coefficient

    def propose(
        self, group: Group, state: GroupState, z: NDArray, stride: NDArray, rng: np.random.Generator
    ) -> tuple[GroupState, NDArray, NDArray]:
        """A group, its subjects, and the log ratio of all but the subjects' own densities."""
        # An autoregressive step, which is reversible with respect to the normal.
        d, here = self.coefficient, self.coordinates.of(state)
        old = np.linalg.solve(self.root, (here - self.mean).T).T
        new = np.sqrt(1 - stride**2) * old + stride * rng.standard_normal(old.shape)
        there = self.mean + new @ self.root.T
        valid = self.coordinates.are_valid(state, there)
        proposed = self.coordinates.into(state, np.where(valid[:, None], there, here))
        moved, log_ratio = self.subjects.follow(group, state, proposed, z, d)
        # The SD enters each subject's normalising constant, and once more because the step is in
        # the SD while its prior is a density over the logarithm.
        log_ratio += (
            group.log_prior_change(state, proposed, d)
            - (z.shape[2] + 1) * np.log(proposed.spread[:, d] / state.spread[:, d])
            + 0.5 * (new**2 - old**2).sum(axis=1)
        )
        return proposed, moved, np.where(valid, log_ratio, -np.inf)


def fit_carries(group: Group, states: GroupState, typical: GroupState, hints: Hints) -> list[Carry]:
    """A move for each coefficient that leans on the group, fitted to a round's states."""
    subjects = _Together(group, typical, hints) if group.correlated else _Apart(hints)
    dimensions, count = hints.precision.shape
    block = np.arange(dimensions) // (group.block_size if group.correlated else 1)
    carries = []
    for d in np.flatnonzero(subjects.borrowed(group, typical) > _WEAKLY_IDENTIFIED):
        effects = np.flatnonzero(group.effect_on == d)
        partners = np.setdiff1d(np.flatnonzero(block == block[d]), d)
        coordinates = _Coordinates(int(d), effects, partners)
        own = coordinates.of(states)
        floor = np.full(own.shape[1], 1 / (4 * count))
        floor[: len(effects) + 1] *= typical.spread[0, d] ** 2
        root = np.linalg.cholesky(2.5 * np.cov(own.T) + np.diag(floor))
        carries.append(Carry(coordinates, own.mean(axis=0), root, subjects))
    return carries
