"""The group distribution of a hierarchical model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.models.design import Design
from qqw_bayes.models.parameters import Links


@dataclass(frozen=True)
class GroupState:
    """For each chain: the effects on the mean, the SDs and, if estimated, the correlations."""

    effect: NDArray
    spread: NDArray
    correlation: NDArray | None = None

    @property
    def arrays(self) -> list[NDArray]:
        return [self.effect, self.spread, *([] if self.correlation is None else [self.correlation])]

    def map(self, change: Callable[[NDArray], NDArray]) -> GroupState:
        return GroupState(*map(change, self.arrays))


def diagonal_blocks(matrix: NDArray, size: int) -> NDArray:
    """From (..., coefficient, coefficient) to (..., block, size, size)."""
    members = np.arange(matrix.shape[-1]).reshape(-1, size)
    return matrix[..., members[:, :, None], members[:, None]]


def block_diagonal(blocks: NDArray) -> NDArray:
    """The inverse of `diagonal_blocks`, with zeros between the blocks."""
    *front, count, size, _ = blocks.shape
    members = np.arange(count * size).reshape(-1, size)
    matrix = np.zeros((*front, members.size, members.size))
    matrix[..., members[:, :, None], members[:, None]] = blocks
    return matrix


class Group:
    """Subjects' coefficients are normal on the link scale, around a sum of effects."""

    def __init__(self, design: Design) -> None:
        self.lkj_shape = design.lkj_shape
        self.effects = design.group_parameters()
        self.spreads = Links([c.spread for c in design.coefficients.parameters])
        self.effect_on = np.array([d for d, _ in design.effects])
        self.regressors = np.array([effect.regressor for _, effect in design.effects])
        self._membership = np.equal.outer(np.arange(len(design.owners)), self.effect_on) * 1.0

    def location(self, state: GroupState) -> NDArray:
        """Each subject's expected coefficients, shaped (..., coefficient, subject)."""
        return (state.effect[..., None, :] * self._membership) @ self.regressors

    def log_prior(self, state: GroupState) -> NDArray:
        """The prior of a state, as a density over the effects and the logs of the SDs."""
        total = self.effects.log_prior(state.effect[..., None])[..., 0]
        total += self.spreads.log_prior(np.log(state.spread)[..., None])[..., 0]
        if state.correlation is not None:
            total += (self.lkj_shape - 1) * np.linalg.slogdet(state.correlation)[1]
        return total
