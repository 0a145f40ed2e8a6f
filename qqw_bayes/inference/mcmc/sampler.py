"""The chains of a hierarchical model, and the tuning of their moves.

Between rounds the proposals are fitted to the draws so far. Within a round nothing adapts but,
during warm-up, the stride of the carrying moves, so each round is an ordinary Markov chain.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import MIN_ESS, Mixing, mixing, rough_ess
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mcmc.carry import fit_carries
from qqw_bayes.inference.mcmc.chains import Chains, warmup_rounds
from qqw_bayes.inference.mcmc.draws import Draws, Sampling, evenly
from qqw_bayes.inference.mcmc.group import Group, GroupState
from qqw_bayes.inference.mcmc.hints import estimate_hints
from qqw_bayes.inference.mcmc.proposal import training_points
from qqw_bayes.inference.mcmc.repair import LARGEST_PULL, pull_on_group, redraw
from qqw_bayes.inference.mcmc.repertoire import Repertoire
from qqw_bayes.inference.mcmc.sweep import Frame, Plan, Slide, Team, run_teams
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem

_CELLS_PER_TEAM = 30_000
# In a small study a sweep's cost is mostly Python's, and a few more jumps add little to it.
_CELLS_PER_SWEEP = 10_000
_GRADIENTS_FOR_HINTS = 48
_LEAST_CARRY_SHARE = 0.15
_RIDGE_CORRELATION = 0.55
# Aim well above the limit, since R-hat is noisy there and a further round costs more.
ESS_AIM = 2 * MIN_ESS
# At most this share of subjects joins, in any one round, those that get further moves. Subjects
# whose repair was tried join as well.
_SLOW_SHARE = 0.1
# With a larger share of subjects failing, running everyone again is the cheaper cure.
_MOST_REPAIRED = 0.25
_REPAIR_PASSES = (4, 4, 8, 16)


def _log_share(z: NDArray) -> NDArray:
    return -np.logaddexp(0, -z)


class Sampler:
    """All chains of a hierarchical model, with the proposals that have been fitted to them."""

    def __init__(self, problem: Problem, sampling: Sampling, workers: Workers) -> None:
        self._problem, self._workers = problem, workers
        self._rng = np.random.default_rng(sampling.seed)
        self.group = Group(problem.design, problem.model.correlated)
        chains = sampling.chains
        most = chains * problem.n_rows.sum() / _CELLS_PER_TEAM
        teams = max(n for n in range(1, chains + 1) if chains % n == 0 and (n <= most or n == 1))
        self._team_size = chains // teams
        jumps = int(np.clip(_CELLS_PER_SWEEP // problem.n_rows.sum(), 1, 4))
        self._likelihood = Likelihood(problem, chains=True)
        processes = math.ceil(teams / math.ceil(teams / workers.n_cores))
        self._helpers = workers.helpers(processes - 1, self._likelihood, Likelihood.load)
        self.repertoire = Repertoire(self._likelihood, self.group, self._rng, workers)
        z = self.repertoire.modes.take(np.arange(chains), axis=0, mode="wrap")
        self._teams = [
            Team(Chains(self._likelihood, own, True, rng), self.group)
            for own, rng in zip(np.split(z, teams), self._rng.spawn(teams), strict=True)
        ]
        self.plan = Plan(self.repertoire.moves(), jumps, np.ones(z.shape[1]))

    def run(self, count: int, thin: float = 1, tuning: bool = False) -> Draws:
        """Keep `count` draws for each chain, `thin` sweeps apart on average."""
        shares = np.array_split(np.arange(len(self._teams)), 1 + self._helpers.count)
        run = partial(run_teams, self.plan, count, thin, tuning, self._workers)
        parts = self._helpers.run([partial(run, [self._teams[k] for k in own]) for own in shares])
        self._teams = [team for part in parts for team, _ in part]
        return Draws.joined([draws for part in parts for _, draws in part], 0)

    def warm_up(self, sweeps: int) -> Draws:
        """Tune in rounds of growing length, and return the last round's draws."""
        rounds = warmup_rounds(sweeps)
        self._workers.stage("warming up", sum(rounds))
        for k, length in enumerate(rounds):
            both = self.run(length, tuning=True)
            scouting = np.arange(len(both.z)) // self._team_size % 2 == 1
            draws = both[~scouting]
            if k == 1:
                self.repertoire.start_afresh(self._typical(draws))
            self.adapt(draws, both[scouting])
        for team in self._teams:
            team.dismiss_scouts()
        return draws

    def adapt(self, draws: Draws, scouts: Draws | None = None) -> None:
        """Fit the hints, the carrying moves and the mixtures to a round's draws."""
        self.plan = self._plan_for_group(draws)
        if self.plan.thorough:
            self.repertoire.refine(self._in_frame(draws), self._typical(draws))
        else:
            scouted = self._in_frame(scouts) if scouts else None
            self.repertoire.refit(training_points(self._in_frame(draws), scouted))
        self.plan = replace(self.plan, everyone=self.repertoire.moves())

    def become_thorough(self, draws: Draws) -> None:
        """Search hard for everyone's minor modes, and from now on take care to keep them."""
        self.repertoire.add_minor_modes(self._typical(draws))
        self.plan = replace(self.plan, thorough=True, slow=None)
        self.adapt(draws)

    def help_slow_subjects(self, draws: Draws, ess: NDArray) -> None:
        """From now on, give richer mixtures and further moves to those with too low an ESS."""
        ess = np.nan_to_num(ess)
        slowest = np.argsort(ess)[: max(int(_SLOW_SHARE * len(ess)), 6)]
        slowest = slowest[ess[slowest] < ESS_AIM]
        self.repertoire.enrich(slowest, self._in_frame(draws), self._typical(draws))
        if len(slow := self.repertoire.enriched):
            moves = self.repertoire.rich_moves(slow)
            self.plan = replace(self.plan, slow=moves)

    def repaired(self, draws: Draws, mixed: Mixing) -> Draws | None:
        """The draws with the failing subjects drawn again, unless that would shift the group."""
        failing = pending = np.flatnonzero(~mixed.ok.all(axis=0))
        if len(failing) > max(_MOST_REPAIRED * draws.z.shape[3], 6):
            return None
        assert self.plan.frame
        mended, figures = replace(draws, z=draws.z.copy()), np.array(list(vars(mixed).values()))
        for passes in _REPAIR_PASSES:
            self.repertoire.enrich(pending, self._in_frame(mended), self._typical(draws))
            moves = self.repertoire.rich_moves(pending)
            z = redraw(mended, moves, passes, self.group, self.plan.frame, self._rng, self._workers)
            mended.z[..., pending], figures[..., pending] = z, list(vars(mixing(z)).values())
            if pull_on_group(draws, mended.z[..., failing], failing, self.group) > LARGEST_PULL:
                return None
            pending = np.flatnonzero(~Mixing(*figures).ok.all(axis=0))
            if not len(pending):
                break
        return replace(mended, mixing=Mixing(*figures))

    @staticmethod
    def _typical(draws: Draws) -> GroupState:
        assert draws.group
        return draws.group.map(lambda array: array.mean(axis=(0, 1))[None])

    def _in_frame(self, draws: Draws) -> NDArray:
        """Some of the subjects' draws, as they would be in the reference group."""
        draws = draws[:, :: max(1, draws.z.shape[1] // 250)]
        assert draws.group and self.plan.frame
        states = draws.group.map(partial(evenly, count=None))
        shift, scale = self.plan.frame.shift_and_scale(self.group.location(states), states.spread)
        return ((draws.evenly(None) - shift) / scale).reshape(draws.z.shape)

    def _plan_for_group(self, draws: Draws) -> Plan:
        assert draws.group
        typical, states = self._typical(draws), draws.group.map(partial(evenly, count=None))
        location, spread = self.group.location(typical), typical.spread
        z = draws.evenly(max(_GRADIENTS_FOR_HINTS, 4 * spread.size))
        parts = self._workers.map(
            self._likelihood.gradient_of_coefficients, np.array_split(z, len(self._teams))
        )
        gradient = np.concatenate([part[1] for part in parts])
        self.hints, conditional = estimate_hints(z, gradient, location[0], spread[0])
        return replace(
            self.plan,
            frame=Frame(conditional, *conditional.posterior(location, spread)),
            carries=fit_carries(self.group, states, typical, self.hints),
            slide=self._ridge(draws, states),
            shares=self._carry_shares(draws),
        )

    def _carry_shares(self, draws: Draws) -> NDArray:
        """Shift the carrying moves towards the coefficients whose group terms have mixed worst."""
        assert draws.group
        ess = rough_ess(draws.group.spread)
        np.minimum.at(ess, self.group.effect_on, rough_ess(draws.group.effect))
        # A short round's ESS is noisy, so go only part of the way.
        shares = self.plan.shares * ess**-0.7
        return np.maximum(shares / shares.max(), _LEAST_CARRY_SHARE)

    def _ridge(self, draws: Draws, states: GroupState) -> Slide | None:
        """A slide led by the less settled of the two most correlated intercepts, if any are."""
        intercepts = states.effect[:, : states.spread.shape[1]]
        centred = intercepts - intercepts.mean(axis=0)
        sd = centred.std(axis=0) + 1e-300
        correlation = np.abs(np.triu((centred / sd).T @ (centred / sd), 1)) / len(centred)
        if correlation.max() < _RIDGE_CORRELATION:
            return None
        pair = np.unravel_index(correlation.argmax(), correlation.shape)
        lead = int(max(pair, key=lambda d: sd[d] / states.spread[:, d].mean()))
        # Products stay constant along such ridges, so a bounded rate acts through its logarithm.
        bounded = self._problem.design.coefficients.parameters[lead].link == 3
        height = _log_share if bounded else np.positive
        level = height(draws.z[:, :, lead]).mean(axis=2).ravel()
        slopes = centred.T @ level / (len(level) * level.var() + 1e-300)
        return Slide(lead, 4 * sd[lead], height, slopes)
