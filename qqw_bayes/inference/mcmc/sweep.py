"""One sweep of a hierarchical model: the subjects, the group given them, and both together."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mcmc.carry import Carry
from qqw_bayes.inference.mcmc.chains import Chains, Moves, Setting
from qqw_bayes.inference.mcmc.draws import Draws
from qqw_bayes.inference.mcmc.group import Group, GroupState, accepts, log_group_density
from qqw_bayes.inference.mcmc.hints import Hints
from qqw_bayes.inference.workers import Workers

_CARRY_ACCEPTANCE = 0.35
_SWEEPS_PER_WALK = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2
JUMPS_WHEN_SLOW = 8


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

    Subjects that mix slowly get further moves once for each draw or, if they hold the group back,
    in every second sweep. The carrying moves take turns, each in proportion to its coefficient's
    entry in `shares`. A thorough plan also lunges.
    """

    everyone: Moves
    jumps: int
    shares: NDArray
    slow: Moves | None = None
    slow_hold_group: bool = False
    thorough: bool = False
    frame: Frame | None = None
    carries: Sequence[Carry] = field(default_factory=list)
    slide: Slide | None = None

    def carry_in(self, sweep: int) -> Carry:
        """Whose turn it is. Multiples of the golden ratio spread each one's turns evenly."""
        ends = list(accumulate(self.shares[carry.coefficient] for carry in self.carries))
        return self.carries[bisect(ends, sweep * _GOLDEN_RATIO % 1 * ends[-1])]


class Team:
    """Some chains of a hierarchical model that advance together, as lanes."""

    def __init__(self, chains: Chains, group: Group) -> None:
        self._chains, self._group = chains, group
        self._state = group.start(chains.z)
        # One for each coefficient's carrying move, and a last for the slide.
        self._stride = np.full((len(chains.z), chains.z.shape[1] + 1), 0.5)
        self._sweeps = 0

    def dismiss_scouts(self) -> None:
        count = self._chains.count
        self._chains.dismiss_scouts()
        self._state, self._stride = (
            self._state.map(lambda array: array[:count]),
            self._stride[:count],
        )

    def run(
        self, plan: Plan, count: int, thin: float, tuning: bool, swept: Callable[[], None]
    ) -> Draws:
        z, states = np.empty((len(self._chains.z), count, *self._chains.z.shape[1:])), []
        for draw in range(count):
            for sweep in range(int((draw + 1) * thin) - int(draw * thin)):
                helping = sweep % 2 == 0 if plan.slow_hold_group else sweep == 0
                self._move_subjects(plan, plan.slow if helping else None, tuning)
                self._move_group(plan, tuning)
                swept()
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
            elif plan.thorough and self._sweeps % _SWEEPS_PER_WALK == 1:
                self._chains.lunge(moves, own, state.spread)

    def _move_group(self, plan: Plan, tuning: bool) -> None:
        chains = self._chains
        self._state = self._group.update(self._state, chains.z, chains.rng)
        # One carrying move in each sweep: they are of use only once subjects have moved.
        taken = {}
        if plan.carries:
            carry = plan.carry_in(self._sweeps)
            stride = self._stride[:, carry.coefficient, None]
            offer = carry.propose(self._group, self._state, chains.z, stride, chains.rng)
            taken[carry.coefficient] = self._settle(*offer, plan.everyone)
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


def run_teams(
    plan: Plan,
    count: int,
    thin: float,
    tuning: bool,
    workers: Workers,
    teams: list[Team],
    likelihood: Likelihood,
) -> list[tuple[Team, Draws]]:
    """One process's share of a round, on the likelihood that it has loaded."""
    plan = replace(plan, everyone=replace(plan.everyone, likelihood=likelihood))
    swept = partial(workers.advance, 1 / len(teams))
    return [(team, team.run(plan, count, thin, tuning, swept)) for team in teams]
