"""Repair a leave-one-subject-out term whose subject sways the group too much for reweighting.

The group's draws are shifted and scaled towards the posterior without that subject, which is
known as moment matching. The density of a moved draw comes from the points that every subject
already has, so no likelihood is evaluated again.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.comparison.importance import Points
from qqw_bayes.comparison.populations import Estimate, GroupDraws, harmonic_mean
from qqw_bayes.inference.draws import evenly
from qqw_bayes.inference.group import Group, GroupState
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.design import Design

_SEARCH_DRAWS = 500
_SEARCH_POINTS = 640
_STEPS = 8
# The points fall into this many blocks, and leaving out each in turn gives their error.
_BLOCKS = 8
# Weights have lighter tails if the moved draws are somewhat wider than their target.
_WIDENING = 1.1
_MOST_BEND = 0.6


def _unbounded(state: GroupState, design: Design) -> NDArray:
    """Effects, log SDs, and the correlations' Cholesky factor with rows scaled to end in 1."""
    columns = [state.effect, np.log(state.spread)]
    if state.correlation is not None:
        root = np.linalg.cholesky(state.correlation)
        others, rows = design.pairs
        columns.append(root[:, rows, others] / root[:, rows, rows])
    return np.concatenate(columns, axis=1)


def _state(x: NDArray, like: GroupState, design: Design) -> GroupState:
    n_effects, dimensions = like.effect.shape[-1], like.spread.shape[-1]
    effect, log_spread, lower = np.split(x, [n_effects, n_effects + dimensions], axis=1)
    if like.correlation is None:
        return GroupState(effect, np.exp(log_spread))
    root = np.tile(np.eye(dimensions), (len(x), 1, 1))
    root[:, *design.pairs[::-1]] = lower
    root /= np.linalg.norm(root, axis=2, keepdims=True)
    return GroupState(effect, np.exp(log_spread), root @ root.mT)


@dataclass(frozen=True)
class _Move:
    """Give each coordinate another mean and SD, and by `bend` a longer lower tail.

    Without an outlier, an SD between subjects may well be near 0, which gives its log an
    exponential tail that no shift or scale could produce.
    """

    old_mean: NDArray
    old_sd: NDArray
    mean: NDArray
    sd: NDArray
    bend: NDArray | float = 0.0

    def apply(self, x: NDArray) -> tuple[NDArray, NDArray]:
        """The moved draws, and the log Jacobian at each."""
        standard = (x - self.old_mean) / self.old_sd
        below = np.maximum(-standard, 0)
        # These are the mean and variance that bending gives a standard normal.
        bent = standard - self.bend * (below**2 - 0.5)
        scale = self.sd / np.sqrt(1 + 1.6 * self.bend + 1.25 * self.bend**2)
        slope = (1 + 2 * self.bend * below) * scale / self.old_sd
        return self.mean + scale * bent, np.log(slope).sum(axis=1)


class _Posterior:
    """The group's posterior, with every subject integrated out over its own points."""

    def __init__(
        self, group: GroupDraws, state: GroupState, points: Sequence[Points], workers: Workers
    ) -> None:
        self._group, self._points, self._workers = group, points, workers
        self._prior = Group(group.design).log_prior
        self.x = _unbounded(state, group.design)

    def _log_factors(self, x: NDArray, left_out: int | None = None) -> NDArray:
        """Each subject's term and then the prior, shaped (factor, draw, 1 + block).

        A term comes from all the subject's points, and then without each block of them.
        """
        design = self._group.design
        state = _state(x, self._group.state, design)
        group = GroupDraws(design, state, self._group.least_spread)
        log_prior = self._prior(state)
        if state.correlation is not None:
            # The Jacobian of `_state`.
            log_prior += (design.block_size + 1) / 2 * np.linalg.slogdet(state.correlation)[1]
        means = np.column_stack([np.ones(_BLOCKS), 1 - np.eye(_BLOCKS)])
        means /= means.sum(axis=0)

        def term(subject: int) -> NDArray:
            self._workers.advance(0)
            own = self._points[subject]
            run = len(own.log_ratio) // _BLOCKS
            blocks, log_factor = group.terms(subject, own.z, own.log_ratio, run=run)
            return log_factor[:, None] + np.log(blocks @ means / run)

        terms = self._workers.map(term, [k for k in range(len(self._points)) if k != left_out])
        return np.array([*terms, log_prior[:, None] + np.zeros(_BLOCKS + 1)])

    @cached_property
    def _unmoved(self) -> NDArray:
        return self._log_factors(self.x)

    def log_weights(self, subject: int, move: _Move | None) -> NDArray:
        """Weights of moved draws, whose mean is 1 over the subject's density given the others."""
        if move is None:
            log_weight = -self._unmoved[subject]
        else:
            moved, log_jacobian = move.apply(self.x)
            log_weight = self._log_factors(moved, subject).sum(axis=0) + log_jacobian[:, None]
            log_weight -= self._unmoved.sum(axis=0)
        log_weight[~np.isfinite(log_weight)] = -np.inf
        return np.maximum(log_weight, log_weight.max() - 100)


class Matcher:
    """Repairs for the subjects of one fit. A rough posterior finds each move; a fine one scores."""

    def __init__(self, group: GroupDraws, points: Sequence[Points], workers: Workers) -> None:
        fewer = group.state.map(lambda draws: evenly(draws[None], _SEARCH_DRAWS))
        coarse = [
            Points(own.z[:, :_SEARCH_POINTS], own.log_ratio[:_SEARCH_POINTS]) for own in points
        ]
        self._state = group.state
        self._rough = _Posterior(group, fewer, coarse, workers)
        self._fine = _Posterior(group, group.state, points, workers)

    def estimate(self, subject: int) -> Estimate:
        log_weight = self._fine.log_weights(subject, self._move(subject))
        partial_estimates = np.logaddexp.reduce(log_weight[:, 1:], axis=0)
        return harmonic_mean(-log_weight[:, 0], math.sqrt(_BLOCKS - 1) * partial_estimates.std())

    def _move(self, subject: int) -> _Move:
        x, state = self._rough.x, self._state
        is_spread = np.zeros(x.shape[1])
        is_spread[state.effect.shape[1] :][: state.spread.shape[1]] = 1
        move, settled = _Move(x.mean(axis=0), x.std(axis=0), x.mean(axis=0), x.std(axis=0)), 0
        for step in range(_STEPS):
            log_weight = self._rough.log_weights(subject, move if step else None)
            weight, whole = _tempered(log_weight[:, 0])
            moved = move.apply(x)[0]
            mean = weight @ moved
            sd = np.sqrt(weight @ (moved - mean) ** 2)
            bend = is_spread * np.clip(1.5 * (sd - move.old_sd), 0, _MOST_BEND)
            move = replace(move, mean=mean, sd=_WIDENING * sd, bend=bend)
            settled += whole
            if settled == 2:
                break
        return move


def _tempered(log_weight: NDArray) -> tuple[NDArray, bool]:
    """Weights flattened until a fifth of the draws count, and whether they already did."""
    power = 1.0
    while True:
        weight = np.exp(power * (log_weight - log_weight.max()))
        weight /= weight.sum()
        if weight @ weight < 5 / len(weight):
            return weight, power == 1
        power *= 0.8
