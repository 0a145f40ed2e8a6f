"""The group distribution of a hierarchical model, and its update given the subjects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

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

    @cached_property
    def inverse_correlation(self) -> NDArray:
        if self.correlation is None:
            return np.eye(self.spread.shape[-1])
        return np.linalg.inv(self.correlation)

    @property
    def arrays(self) -> list[NDArray]:
        return [self.effect, self.spread, *([] if self.correlation is None else [self.correlation])]

    def map(self, change: Callable[[NDArray], NDArray]) -> GroupState:
        return GroupState(*map(change, self.arrays))

    @property
    def precision(self) -> NDArray:
        return self.inverse_correlation / (self.spread[:, :, None] * self.spread[:, None])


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


def accepts(rng: np.random.Generator, log_ratio: NDArray) -> NDArray:
    """The Metropolis decision. A ratio that is NaN is a rejection."""
    return log_ratio > -rng.standard_exponential(log_ratio.shape)


class Group:
    """Subjects' coefficients are normal on the link scale, around a sum of effects."""

    def __init__(self, design: Design, correlated: bool) -> None:
        self.correlated = correlated
        self.block_size, self.lkj_shape = design.block_size, design.lkj_shape
        self.effects = design.group_parameters()
        self.spreads = Links([c.spread for c in design.coefficients.parameters])
        self.effect_on = np.array([d for d, _ in design.effects])
        self.regressors = np.array([effect.regressor for _, effect in design.effects])
        self._gram = self.regressors @ self.regressors.T
        self._membership = np.equal.outer(np.arange(len(design.owners)), self.effect_on) * 1.0
        self._prior_mean, sd = np.array([p.prior_normal for p in self.effects.parameters]).T
        self._prior_precision = sd**-2
        self._spread_precision = np.array(
            [p.prior_normal[1] ** -2 for p in self.spreads.parameters]
        )
        self._conjugate = all(p.prior.on_link_scale for p in self.effects.parameters)

    def start(self, z: NDArray) -> GroupState:
        """A state that roughly suits each chain's subjects."""
        chains, dimensions, _ = z.shape
        effect = np.zeros((chains, len(self.effect_on)))
        effect[:, :dimensions] = z.mean(axis=2)
        typical = self.spreads.each("prior_quantile", np.full((dimensions, 1), 0.4))[:, 0]
        correlation, size = None, self.block_size
        if self.correlated:
            # Not quite zero, which marks a correlation that is not estimated.
            block = np.where(np.eye(size), 1, 1e-9)
            correlation = block_diagonal(np.tile(block, (chains, dimensions // size, 1, 1)))
        return GroupState(effect, np.maximum(z.std(axis=2), np.exp(typical)), correlation)

    def location(self, state: GroupState) -> NDArray:
        """Each subject's expected coefficients, shaped (chain, coefficient, subject)."""
        return (state.effect[:, None] * self._membership) @ self.regressors

    def log_spread_prior(self, spread: NDArray) -> NDArray:
        """The prior of each SD, as a density over its logarithm."""
        return self.spreads.each("log_prior", np.log(spread)[..., None])[..., 0]

    def log_prior(self, state: GroupState) -> NDArray:
        """The prior of a state, as a density over the effects and the logs of the SDs."""
        total = self.effects.log_prior(state.effect[..., None])[..., 0]
        total += self.log_spread_prior(state.spread).sum(axis=-1)
        if state.correlation is not None:
            total += (self.lkj_shape - 1) * np.linalg.slogdet(state.correlation)[1]
        return total

    def log_prior_change(self, old: GroupState, new: GroupState, coefficient: int) -> NDArray:
        """The change in `log_prior` between states that differ in one coefficient's terms alone."""
        spreads = np.log([new.spread[:, coefficient], old.spread[:, coefficient]])
        both = self.spreads.parameters[coefficient].log_prior(spreads)
        for k in np.flatnonzero(self.effect_on == coefficient):
            both += self.effects.parameters[k].log_prior(
                np.array([new.effect[:, k], old.effect[:, k]])
            )
        return both[0] - both[1]

    def update(self, state: GroupState, z: NDArray, rng: np.random.Generator) -> GroupState:
        """Draw the effects, and then the covariance, given the subjects."""
        state = replace(state, effect=self._draw_effects(state, z, rng))
        deviation = z - self.location(state)
        if self.correlated:
            return self._draw_covariance(state, deviation, rng)
        squares = np.einsum("cds,cds->cd", deviation, deviation)
        return replace(state, spread=self._draw_spreads(state.spread, squares, z.shape[2], rng))

    def _draw_spreads(
        self, spread: NDArray, squares: NDArray, count: int, rng: np.random.Generator
    ) -> NDArray:
        """Propose from the posterior under a flat prior on the log SD; correct for the real one."""
        drawn = np.sqrt(squares / rng.chisquare(count, squares.shape))
        new, old = self.log_spread_prior(np.array([drawn, spread]))
        spread = np.where(accepts(rng, new - old), drawn, spread)
        if (self._spread_precision < 0.2 * count).all():
            return spread
        # A prior that rivals the subjects rejects most such proposals, so also take a local step.
        step = 2.4 * rng.standard_normal(spread.shape) / np.sqrt(2 * count + self._spread_precision)
        both = np.array([spread * np.exp(step), spread])
        new, old = self.log_spread_prior(both) - count * np.log(both) - 0.5 * squares / both**2
        return np.where(accepts(rng, new - old), *both)

    def _draw_effects(self, state: GroupState, z: NDArray, rng: np.random.Generator) -> NDArray:
        on, precision = self.effect_on, state.precision
        information = precision[:, on][:, :, on] * self._gram + np.diag(self._prior_precision)
        pull = np.einsum("ced,cde->ce", precision[:, on], z @ self.regressors.T)
        pull += self._prior_precision * self._prior_mean
        noise = np.linalg.cholesky(information) @ rng.standard_normal((*pull.shape, 1))
        effect = np.linalg.solve(information, pull[..., None] + noise)[..., 0]
        if self._conjugate:
            return effect
        # The draw assumed normal priors; correct for the difference from the real ones.
        both = np.array([effect, state.effect])
        new, old = self.effects.log_prior(both[..., None])[..., 0] + 0.5 * (
            (both - self._prior_mean) ** 2 @ self._prior_precision
        )
        return np.where(accepts(rng, new - old)[:, None], effect, state.effect)

    def _draw_covariance(
        self, state: GroupState, deviation: NDArray, rng: np.random.Generator
    ) -> GroupState:
        """Propose from the inverse-Wishart posterior of Jeffreys' prior; correct for ours."""
        assert state.correlation is not None
        chains, size = len(deviation), self.block_size
        deviation = deviation.reshape(chains, -1, size, deviation.shape[2])
        root = np.linalg.cholesky(deviation @ deviation.mT)
        noise = rng.standard_normal(deviation.shape)
        covariance = root @ np.linalg.solve(noise @ noise.mT, root.mT)
        spread = np.sqrt(np.diagonal(covariance, axis1=2, axis2=3))
        spreads = np.array([spread.reshape(chains, -1), state.spread])
        correlation = covariance / (spread[..., None, :] * spread[..., None])
        blocks = np.array([correlation, diagonal_blocks(state.correlation, size)])
        # Over log SDs and correlations, Jeffreys' prior is det(correlation)^(-(size + 1) / 2).
        new, old = (self.lkj_shape + (size - 1) / 2) * np.linalg.slogdet(blocks)[1] + (
            self.log_spread_prior(spreads).reshape(2, *spread.shape).sum(axis=-1)
        )
        take = accepts(rng, new - old)
        correlation = block_diagonal(np.where(take[..., None, None], *blocks))
        spread = np.where(take.repeat(size, axis=1), spreads[0], spreads[1])
        return GroupState(state.effect, spread, correlation)


def log_group_density(deviation: NDArray, state: GroupState) -> NDArray:
    """The group's log density, without its constant, of deviations from `Group.location`.

    They are shaped (..., chain, coefficient, subject), and the result (..., chain, subject).
    """
    standard = deviation / state.spread[:, :, None]
    weighted = standard if state.correlation is None else state.inverse_correlation @ standard
    return -0.5 * np.einsum("...ds,...ds->...s", standard, weighted)
