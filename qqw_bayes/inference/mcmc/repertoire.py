"""The mixtures from which a hierarchical model's subjects are proposed, and what improves them."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mcmc.chains import Moves
from qqw_bayes.inference.mcmc.draws import evenly
from qqw_bayes.inference.mcmc.group import Group, GroupState, log_group_density
from qqw_bayes.inference.mcmc.pilot import COMPONENTS, find_modes
from qqw_bayes.inference.mcmc.proposal import Mixtures, Proposal
from qqw_bayes.inference.mcmc.refinement import refine
from qqw_bayes.inference.workers import Workers

_SUBJECTS_PER_TASK = 64
_MINOR_MODES = 13


def _batches(count: int) -> list[NDArray]:
    return np.array_split(np.arange(count), math.ceil(count / _SUBJECTS_PER_TASK))


def _log_prior(centre: NDArray, state: GroupState, z: NDArray) -> NDArray:
    return log_group_density(z - centre, state)


class Repertoire:
    """Mixtures for every subject, and richer ones for some.

    Methods take a `typical` state of the group, and `draws` of all subjects as they would be in it.

    Attributes
    ----------
    modes : array, shaped (mode, coefficient, subject)
        The modes under the priors, where chains can start.
    """

    def __init__(
        self, likelihood: Likelihood, group: Group, rng: np.random.Generator, workers: Workers
    ) -> None:
        self._likelihood, self._group, self._rng, self._workers = likelihood, group, rng, workers
        self._mixtures, self.modes = find_modes(likelihood, rng, workers, effort=0.5)
        self._rich: dict[int, Mixtures] = {}

    @property
    def enriched(self) -> NDArray:
        return np.array(list(self._rich), dtype=int)

    def moves(self) -> Moves:
        return Moves(slice(None), self._likelihood, Proposal(self._mixtures))

    def rich_moves(self, subjects: NDArray) -> Moves:
        proposal = Proposal(Mixtures.joined([self._rich[k] for k in subjects.tolist()]))
        return Moves(subjects, Likelihood(self._likelihood.problem, subjects), proposal)

    def start_afresh(self, typical: GroupState) -> None:
        """Go by the modes under the group, which may differ much from those under the priors."""
        self._mixtures = self._search(typical, 1, COMPONENTS)

    def add_minor_modes(self, typical: GroupState) -> None:
        self._mixtures = self._mixtures.widened_by(self._search(typical, 3, _MINOR_MODES))
        self._rich = {}

    def refit(self, points: NDArray) -> None:
        parts = self._workers.map(
            lambda own: self._mixtures.of(own).refit(points[..., own], 3), _batches(points.shape[2])
        )
        self._mixtures = Mixtures.joined(parts)

    def refine(self, draws: NDArray, typical: GroupState) -> None:
        self._mixtures = self._refined(self._mixtures, np.arange(draws.shape[3]), draws, typical)

    def enrich(self, subjects: NDArray, draws: NDArray, typical: GroupState) -> None:
        known = np.isin(subjects, self.enriched)
        for some in (subjects[known], subjects[~known]):
            if len(some):
                start = [self._rich.get(k) or self._mixtures.of([k]) for k in some]
                mixtures = self._refined(Mixtures.joined(start), some, draws, typical)
                self._rich |= {subject: mixtures.of([k]) for k, subject in enumerate(some)}

    def _search(self, typical: GroupState, effort: float, components: int) -> Mixtures:
        group = self._group.location(typical)[0], typical.spread.T
        return find_modes(self._likelihood, self._rng, self._workers, group, effort, components)[0]

    def _refined(
        self, start: Mixtures, subjects: NDArray, draws: NDArray, typical: GroupState
    ) -> Mixtures:
        points = evenly(draws, 800)

        def refine_batch(task: tuple[NDArray, np.random.Generator]) -> Mixtures:
            own, rng = task
            self._workers.advance(0)
            some = subjects[own]
            log_prior = partial(_log_prior, self._group.location(typical)[..., some], typical)
            likelihood = Likelihood(self._likelihood.problem, some)
            return refine(start.of(own), points[..., some], likelihood, log_prior, rng)

        batches = _batches(len(subjects))
        tasks = list(zip(batches, self._rng.spawn(len(batches)), strict=True))
        return Mixtures.joined(self._workers.map(refine_batch, tasks))
