"""One sweep of a hierarchical model: the subjects, the group given them, and both together."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.mcmc.chains import Chains, Moves, Setting
from qqw_bayes.inference.mcmc.draws import Draws
from qqw_bayes.inference.mcmc.group import Group, GroupState, accepts, log_group_density
from qqw_bayes.inference.mcmc.hints import Hints
from qqw_bayes.inference.mcmc.joint_carry import JointCarry
from qqw_bayes.inference.workers import Workers

_CARRY_ACCEPTANCE = 0.35
_SWEEPS_PER_WALK = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2
JUMPS_WHEN_SLOW = 8


@dataclass(frozen=True)
class Carry:
    """A move of one coefficient's effects and SD that carries the subjects along.

    When the data say little about a coefficient, the group given the subjects can hardly move, nor
    the subjects given the group. Proposals step within a normal with this mean and Cholesky root.
    """

    coefficient: int
    hints: Hints
    mean: NDArray
    root: NDArray


@dataclass(frozen=True)
class Slide:
    """A move along a ridge that all subjects share, such as a rate against an inverse temperature.

    One coefficient shifts by about `size`, in the group and in every subject alike. The others
    follow its `height`, by their `slopes`.
    """

    coefficient: int
    size: float
    height: Callable[[NDArray], NDArray]
    slopes: NDArray


@dataclass(frozen=True)
class Frame:
    """Mixtures describe subjects in one reference group; this maps them to any other."""

    hints: Hints
    mean: NDArray
    sd: NDArray

    def shift_and_scale(self, location: NDArray, spread: NDArray) -> tuple[NDArray, NDArray]:
        mean, sd = self.hints.posterior(location, spread)
        scale = sd / self.sd
        return mean - scale * self.mean, scale


@dataclass(frozen=True)
class Plan:
    """What a sweep does.

    Subjects that mix slowly get further moves once for each draw. The carrying moves take turns,
    each in proportion to its coefficient's entry in `shares`.
    """

    everyone: Moves
    jumps: int
    shares: NDArray
    slow: Moves | None = None
    frame: Frame | None = None
    carries: Sequence[Carry | JointCarry] = field(default_factory=list)
    slide: Slide | None = None

    def carry_in(self, sweep: int) -> Carry | JointCarry:
        """Whose turn it is. Multiples of the golden ratio spread each one's turns evenly."""
        ends = list(accumulate(self.shares[carry.coefficient] for carry in self.carries))
        return self.carries[bisect(ends, sweep * _GOLDEN_RATIO % 1 * ends[-1])]


class Team:
    """Some chains of a hierarchical model that advance together, as lanes."""

    def __init__(self, chains: Chains, group: Group) -> None:
        self._chains, self._group = chains, group
        self._state = group.start(chains.z)
        self._stride = np.full(
            (len(chains.z), chains.z.shape[1] + 1), 0.5
        )  # the last is the slide's
        self._sweeps = 0

    def dismiss_scouts(self) -> None:
        count = self._chains.count
        self._chains.dismiss_scouts()
        self._state, self._stride = (
            self._state.map(lambda array: array[:count]),
            self._stride[:count],
        )

    def run(self, plan: Plan, count: int, thin: float, tuning: bool, workers: Workers) -> Draws:
        z, states = np.empty((len(self._chains.z), count, *self._chains.z.shape[1:])), []
        for draw in range(count):
            for sweep in range(int((draw + 1) * thin) - int(draw * thin)):
                self._move_subjects(plan, plan.slow if sweep == 0 else None, tuning)
                self._move_group(plan, tuning)
                workers.advance(self._chains.count)
            z[:, draw] = self._chains.z
            states.append(self._state.arrays)
        return Draws(z, GroupState(*(np.stack(each, axis=1) for each in zip(*states, strict=True))))

    def _move_subjects(self, plan: Plan, slow: Moves | None, tuning: bool) -> None:
        state, location = self._state, self._group.location(self._state)
        maps = plan.frame.shift_and_scale(location, state.spread) if plan.frame else ()

        def setting(moves: Moves) -> Setting:
            centre, *own = (array[..., moves.subjects] for array in (location, *maps))
            return Setting(lambda z: log_group_density(z - centre, state), *own)

        self._sweeps += 1
        walks = self._sweeps % (2 if tuning else _SWEEPS_PER_WALK) == 0
        for moves, jumps in [
            (plan.everyone, plan.jumps),
            *([(slow, JUMPS_WHEN_SLOW)] if slow else []),
        ]:
            own = setting(moves)
            self._chains.jump(moves, own, jumps)
            if walks:
                self._chains.walk(moves, own)

    def _move_group(self, plan: Plan, tuning: bool) -> None:
        self._state = self._group.update(self._state, self._chains.z, self._chains.rng)
        # One carrying move in each sweep: they are of use only once subjects have moved.
        taken = {}
        if plan.carries:
            carry = plan.carry_in(self._sweeps)
            taken[carry.coefficient] = self._carry(carry, plan.everyone)
        if plan.slide:
            taken[-1] = self._slide(plan.slide, plan.everyone)
        for k, accepted in taken.items() if tuning else ():
            growth = np.exp(0.3 * (accepted - _CARRY_ACCEPTANCE))
            self._stride[:, k] = np.minimum(self._stride[:, k] * growth, 1)

    def _slide(self, move: Slide, everyone: Moves) -> NDArray:
        chains, state = self._chains, self._state
        step = move.size * self._stride[:, -1:] * chains.rng.standard_normal((len(chains.z), 1))
        lead = chains.z[:, move.coefficient]
        change = move.slopes[:, None] * (move.height(lead + step) - move.height(lead))[:, None]
        change[:, move.coefficient] = step
        effect = state.effect.copy()
        effect[:, : change.shape[1]] += change.mean(axis=2)
        proposed = replace(state, effect=effect)
        new, old = (
            self._group.effects.log_prior(s.effect[..., None])[:, 0] for s in (proposed, state)
        )
        return self._settle(proposed, chains.z + change, new - old, everyone)

    @np.errstate(invalid="ignore", over="ignore")
    def _settle(
        self, proposed: GroupState, z: NDArray, log_ratio: NDArray, everyone: Moves
    ) -> NDArray:
        """Accept or reject a new group with new subjects. `log_ratio` lacks the subjects' terms."""
        chains, group, state = self._chains, self._group, self._state
        log_lik = chains.power * everyone.likelihood.of_coefficients(z)
        by_subject = (
            log_lik
            - chains.log_lik
            + log_group_density(z - group.location(proposed), proposed)
            - log_group_density(chains.z - group.location(state), state)
        )
        take = accepts(chains.rng, log_ratio + by_subject.sum(axis=1))
        chains.z[take], chains.log_lik[take] = z[take], log_lik[take]
        pairs = zip(proposed.arrays, state.arrays, strict=True)
        self._state = GroupState(*(np.where(take, new.T, old.T).T for new, old in pairs))
        return take

    def _carry(self, move: Carry | JointCarry, everyone: Moves) -> NDArray:
        chains, group, state, d = self._chains, self._group, self._state, move.coefficient
        effects, only = group.effect_on == d, slice(d, d + 1)
        if isinstance(move, JointCarry):
            offer = move.propose(group, state, chains.z, self._stride[:, only], chains.rng)
            return self._settle(*offer, everyone)

        # An autoregressive step, which is reversible with respect to the move's normal.
        here = np.column_stack([state.effect[:, effects], state.spread[:, d]])
        old = np.linalg.solve(move.root, (here - move.mean).T).T
        stride = self._stride[:, only]
        new = np.sqrt(1 - stride**2) * old + stride * chains.rng.standard_normal(old.shape)
        there = move.mean + new @ move.root.T
        effect, spread = state.effect.copy(), state.spread.copy()
        effect[:, effects], spread[:, d] = there[:, :-1], np.abs(there[:, -1])
        proposed = replace(state, effect=effect, spread=spread)

        # Each subject keeps its place within the posterior that the hints predict for it.
        location, new_location = group.location(state), group.location(proposed)
        mean, sd = move.hints.posterior(location, state.spread, only)
        new_mean, new_sd = move.hints.posterior(new_location, spread, only)
        growth, own = new_sd / sd, chains.z[:, only]
        z = chains.z + move.hints.drag[d] * (new_mean + growth * (own - mean) - own)
        # The SD enters each subject's normalising constant, and once more because the step is in
        # the SD while its prior is a density over the logarithm.
        log_ratio = (
            np.log(growth[:, 0]).sum(axis=1)
            - (z.shape[2] + 1) * np.log(spread[:, d] / state.spread[:, d])
            + group.log_prior_change(state, proposed, d)
            + 0.5 * (new**2 - old**2).sum(axis=1)
        )
        return self._settle(proposed, z, np.where(there[:, -1] > 0, log_ratio, -np.inf), everyone)
