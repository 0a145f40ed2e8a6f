"""Repair a leave-one-subject-out term whose subject sways the group too much for reweighting.

The group's draws are shifted and scaled towards the posterior without that subject, as in
Paananen et al. (2021). The density of a moved draw comes from the points that every subject
already has, so no likelihood is evaluated again.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.comparison.importance import Points
from qqw_bayes.comparison.populations import Estimate, GroupDraws, harmonic_mean
from qqw_bayes.inference.mcmc.draws import evenly
from qqw_bayes.inference.mcmc.group import Group, GroupState
from qqw_bayes.inference.workers import Workers

_SEARCH_DRAWS = 500
_SEARCH_POINTS = 640
_STEPS = 6
# The points fall into this many blocks, and leaving out each in turn gives their error.
_BLOCKS = 8
# Weights have lighter tails if the moved draws are somewhat wider than their target.
_WIDENING = 1.1


def _unbounded(state: GroupState) -> NDArray:
    """Effects, log SDs, and the correlations' Cholesky factor with rows scaled to end in 1."""
    columns = [state.effect, np.log(state.spread)]
    if state.correlation is not None:
        root = np.linalg.cholesky(state.correlation)
        rows, others = np.tril_indices(root.shape[1], -1)
        columns.append(root[:, rows, others] / root[:, rows, rows])
    return np.concatenate(columns, axis=1)


def _state(x: NDArray, like: GroupState) -> GroupState:
    n_effects, dimensions = like.effect.shape[-1], like.spread.shape[-1]
    effect, log_spread, lower = np.split(x, [n_effects, n_effects + dimensions], axis=1)
    if like.correlation is None:
        return GroupState(effect, np.exp(log_spread))
    root = np.tile(np.eye(dimensions), (len(x), 1, 1))
    root[:, *np.tril_indices(dimensions, -1)] = lower
    root /= np.linalg.norm(root, axis=2, keepdims=True)
    return GroupState(effect, np.exp(log_spread), root @ root.mT)


class _Posterior:
    """The group's posterior, with every subject integrated out over its own points."""

    def __init__(
        self, group: GroupDraws, state: GroupState, points: Sequence[Points], workers: Workers
    ) -> None:
        self._group, self._points, self._workers = group, points, workers
        self._prior = Group(group.design, state.correlation is not None).log_prior
        self.x = _unbounded(state)

    def _log_density(self, x: NDArray, left_out: int | None) -> NDArray:
        """Shaped (draw, 1 + block): from all points, and then without each block of them."""
        state = _state(x, self._group.state)
        group = GroupDraws(self._group.design, state, self._group.least_spread)
        log_prior = self._prior(state)
        if state.correlation is not None:
            # The Jacobian of `_state`.
            log_prior += (state.spread.shape[1] + 1) / 2 * np.linalg.slogdet(state.correlation)[1]
        means = np.column_stack([np.ones(_BLOCKS), 1 - np.eye(_BLOCKS)])
        means /= means.sum(axis=0)
        total = log_prior[:, None] + np.zeros(_BLOCKS + 1)
        for subject, own in enumerate(self._points):
            self._workers.advance(0)
            if subject != left_out:
                terms, log_factor = group.terms(subject, own.z, own.log_ratio)
                blocks = terms.reshape(len(x), _BLOCKS, -1).mean(axis=2)
                total += log_factor[:, None] + np.log(blocks @ means)
        return total

    @cached_property
    def _with_everyone(self) -> NDArray:
        return self._log_density(self.x, None)

    def log_weights(self, subject: int, shift: NDArray, scale: NDArray) -> NDArray:
        """Weights of moved draws, whose mean is 1 over the subject's density given the others."""
        moved = self._log_density(shift + scale * self.x, subject)
        log_weight = moved + np.log(scale).sum() - self._with_everyone
        log_weight[~np.isfinite(log_weight)] = -np.inf
        return np.maximum(log_weight, log_weight.max() - 100)


class Matcher:
    """Repairs for the subjects of one fit. A rough posterior finds each move; a fine one scores."""

    def __init__(self, group: GroupDraws, points: Sequence[Points], workers: Workers) -> None:
        fewer = group.state.map(lambda draws: evenly(draws[None], _SEARCH_DRAWS))
        coarse = [Points(own.z[:_SEARCH_POINTS], own.log_ratio[:_SEARCH_POINTS]) for own in points]
        self._rough = _Posterior(group, fewer, coarse, workers)
        self._fine = _Posterior(group, group.state, points, workers)

    def estimate(self, subject: int) -> Estimate:
        shift, scale = self._move(subject)
        log_weight = self._fine.log_weights(subject, shift, scale)
        partial_estimates = np.logaddexp.reduce(log_weight[:, 1:], axis=0)
        return harmonic_mean(-log_weight[:, 0], math.sqrt(_BLOCKS - 1) * partial_estimates.std())

    def _move(self, subject: int) -> tuple[NDArray, NDArray]:
        x = self._rough.x
        shift, scale = np.zeros(x.shape[1]), np.ones(x.shape[1])
        for _ in range(_STEPS):
            weight, whole = _tempered(self._rough.log_weights(subject, shift, scale)[:, 0])
            moved = shift + scale * x
            mean = weight @ moved
            scale = _WIDENING * np.sqrt(weight @ (moved - mean) ** 2) / x.std(axis=0)
            shift = mean - scale * x.mean(axis=0)
            if whole:
                break
        return shift, scale


def _tempered(log_weight: NDArray) -> tuple[NDArray, bool]:
    """Weights flattened until a fifth of the draws count, and whether they already did."""
    power = 1.0
    while True:
        weight = np.exp(power * (log_weight - log_weight.max()))
        weight /= weight.sum()
        if weight @ weight < 5 / len(weight):
            return weight, power == 1
        power *= 0.8
