"""Sample each subject under fixed priors, until its diagnostics pass or the budget is spent."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import Mixing, mixing
from qqw_bayes.inference.likelihood import Likelihood, subject_groups
from qqw_bayes.inference.mcmc.chains import Chains, Moves, Setting, warmup_rounds
from qqw_bayes.inference.mcmc.draws import Draws, Sampling, evenly
from qqw_bayes.inference.mcmc.pilot import find_modes
from qqw_bayes.inference.mcmc.proposal import Mixtures, Proposal, training_points
from qqw_bayes.inference.mcmc.refinement import refine
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem

_CELLS_PER_TASK = 25_000
_DRAWS_PER_WALK = 5


class _Run:
    """Chains for some subjects, with the mixtures that they propose from."""

    def __init__(
        self, likelihood: Likelihood, mixtures: Mixtures, chains: Chains, workers: Workers
    ) -> None:
        self.likelihood, self.mixtures, self.chains, self._workers = (
            likelihood,
            mixtures,
            chains,
            workers,
        )
        self._prior = Setting(likelihood.problem.design.coefficients.log_prior)

    def draw(self, count: int, thin: int = 1, per_walk: int = _DRAWS_PER_WALK) -> NDArray:
        """Draws shaped (chain, draw, coefficient, subject), each `thin` jumps after the last."""
        moves, blocks = Moves(slice(None), self.likelihood, Proposal(self.mixtures)), []
        for _ in range(math.ceil(count / per_walk)):
            blocks.append(self.chains.jump(moves, self._prior, per_walk * thin, thin))
            self.chains.walk(moves, self._prior)
            self._workers.advance(0)
        return np.concatenate(blocks)[:count].swapaxes(0, 1)

    def focus(self, some: NDArray, z: NDArray) -> _Run:
        """A run for a few subjects alone, with richer mixtures fitted to their draws."""
        rng, subjects = self.chains.rng, self.likelihood.subjects[some]
        likelihood = Likelihood(self.likelihood.problem, subjects)
        mixtures = refine(
            self.mixtures.of(some), evenly(z, 800), likelihood, self._prior.log_prior, rng
        )
        return _Run(likelihood, mixtures, Chains(likelihood, z[:, -1], False, rng), self._workers)


def warm_up(
    problem: Problem, subjects: NDArray, sampling: Sampling, workers: Workers
) -> tuple[_Run, NDArray]:
    """Tuned chains, and the draws of their last round."""
    rng, count = np.random.default_rng([sampling.seed, subjects[0]]), sampling.chains
    likelihood = Likelihood(problem, subjects)
    mixtures, modes = find_modes(likelihood, rng, workers)
    z = modes[np.arange(count) % len(modes)]
    run = _Run(likelihood, mixtures, Chains(likelihood, z, True, rng), workers)
    for k, length in enumerate(warmup_rounds(sampling.warmup)):
        z = run.draw(length, per_walk=k + 1)
        run.mixtures = run.mixtures.refit(training_points(z[:count], z[count:]), 3)
    run.chains.dismiss_scouts()
    return run, z[:count]


def _sample_some(
    problem: Problem, sampling: Sampling, workers: Workers, subjects: NDArray
) -> tuple[NDArray, NDArray]:
    run, _ = warm_up(problem, subjects, sampling, workers.inner())
    z = np.empty((sampling.chains, sampling.draws, len(problem.design.owners), len(subjects)))
    figures = np.empty((3, *z.shape[2:]))
    pending, spent, thin = np.arange(len(subjects)), 0, 1
    while True:
        drawn = run.draw(sampling.draws, thin)
        mixed = mixing(drawn)
        z[..., pending], figures[..., pending] = drawn, list(vars(mixed).values())
        spent += thin
        thin = min(spent + 2, math.floor(sampling.budget - spent))
        failed = np.flatnonzero(~mixed.ok.all(axis=0) & (thin > 0))
        workers.advance(len(pending) - len(failed))
        if not len(failed):
            return z, figures
        pending, run = pending[failed], run.focus(failed, drawn[..., failed])


def sample(problem: Problem, sampling: Sampling, workers: Workers) -> Draws:
    workers.stage("sampling", len(problem.subjects))
    task = partial(_sample_some, problem, sampling, workers)
    parts = workers.map(task, subject_groups(problem.n_rows, _CELLS_PER_TASK), portable=True)
    z, figures = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    return Draws(z, mixing=Mixing(*figures))
