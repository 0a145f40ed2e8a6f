"""Tune the moves, and then sample until the diagnostics pass or the budget is spent.

Nothing is tuned during the draws that are kept. A run that nearly passes is lengthened, and one
that is far from passing becomes warm-up for the next.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import Mixing, mixing
from qqw_bayes.inference.draws import Draws, Sampling
from qqw_bayes.inference.likelihood import subject_groups
from qqw_bayes.inference.mcmc.chains import Chains, Trace
from qqw_bayes.inference.mcmc.tuning import Tuning
from qqw_bayes.inference.summaries import group_draws
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem

_ANNEALING = (0.03, 0.1, 0.3, 1)
# Each round's share of the warm-up's sweeps, and its starts in the search for modes.
_ROUNDS = ((0.05, 0), (0.05, 0), (0.1, 0), (0.1, 8), (0.2, 8), (0.35, 0))
# In autocorrelation times: the least that the last round lasts, and a run's first length.
_TIMES_TO_TUNE, _TIMES_TO_SAMPLE = 7, 80
# A run is lengthened by at least the first factor, and replaced if it would need the second.
_GROWTH = (1.15, 2.5)
_TRIALS_PER_TASK = 10_000


def warm_up(chains: Chains) -> tuple[Tuning, Trace]:
    """Tune the chains, and return the last round's draws."""
    tuning, sweeps = Tuning(chains), chains.sampling.warmup
    chains.workers.stage("warming up", None)
    for power in _ANNEALING:
        tuning.anneal(max(sweeps // 20, 10), power)
    for share, n_starts in _ROUNDS:
        trace = tuning.round(count := max(round(share * sweeps), 15), n_starts)
    while count < _TIMES_TO_TUNE * tuning.autocorrelation_time and chains.left.mean() > 0.8:
        trace = tuning.round(count := 2 * count, min(count // 20, 48))
    return tuning, trace


def _mixing_of_subjects(chains: Chains, z: NDArray) -> Mixing:
    """On the natural scale, which users give to ArviZ. R-hat's folded half depends on the scale."""
    links = chains.likelihood.problem.design.coefficients
    parts = np.array_split(z, -(-z.shape[3] // 32), axis=3)
    figures = chains.workers.map(lambda x: list(vars(mixing(links.constrain(x))).values()), parts)
    return Mixing(*np.concatenate(figures, axis=2))


def _run(chains: Chains, thin: float) -> tuple[Draws | None, Trace, float]:
    """Lengthen a run until it is done, or give no draws if starting afresh is likely quicker."""
    count, before, limit = chains.sampling.draws, chains.left.mean(), _GROWTH[1] ** 2 * thin
    chains.workers.stage("sampling", count * thin)
    trace = chains.run(count, thin)
    while True:
        draws = chains.draws(trace)
        natural = np.stack(list(group_draws(chains.likelihood.problem, draws).values()), axis=2)
        if (growth := mixing(np.dstack([draws.group_columns(), natural])).shortfall.max()) <= 1:
            draws.mixing = _mixing_of_subjects(chains, draws.z)
            # A subject fails through one long wait, which counts by the square of its share.
            growth = draws.mixing.shortfall.max() ** 0.5
        affordable = before / (before - chains.left.mean())
        if growth <= 1 or affordable < _GROWTH[0]:
            return draws, trace, thin
        waiting = (trace["wait"].mean(axis=(0, 1)) > thin * chains.memory["n_steps"]).any()
        if affordable > 3 and (growth > _GROWTH[1] * (2 - waiting) or thin * growth > limit):
            return None, trace, thin
        growth = min(np.clip(1.1 * growth, *_GROWTH), affordable)
        kept, thin = np.linspace(0, count - 1, round(count / growth)).astype(int), growth * thin
        chains.workers.stage("sampling further", (count - len(kept)) * thin)
        more = chains.run(count - len(kept), thin)
        trace = {k: np.concatenate([trace.pop(k)[:, kept], x], axis=1) for k, x in more.items()}


def sample_hierarchy(
    problem: Problem, sampling: Sampling, workers: Workers
) -> tuple[Draws, dict[str, Any]]:
    """The draws, and a record of what was run."""
    chains = Chains(problem, np.arange(len(problem.subjects)), sampling, workers, pooled=True)
    (tuning, _), thin = warm_up(chains), np.inf
    while True:
        # A run that failed overstates the time, since its causes have now been tuned away.
        planned = _TIMES_TO_SAMPLE * tuning.autocorrelation_time / sampling.draws
        thin = max(1, min(planned, 1.2 * thin))
        tuning.allot_steps(thin)
        steps, tuned = chains.memory["n_steps"].mean(), chains.n_sweeps
        affordable = chains.left.mean() * chains.budget / (steps + 1) / sampling.draws
        draws, trace, thin = _run(chains, max(1, min(thin, affordable)))
        if draws:
            sweeps = {"warmup_sweeps": tuned, "sweeps": chains.n_sweeps - tuned}
            return draws, sweeps | {"subject_steps": round(float(steps), 2)}
        workers.stage("tuning further", None)
        tuning.learn(trace, thin, min(8 + 4 * round(thin), 64))


def _sample_some(
    problem: Problem, sampling: Sampling, workers: Workers, subjects: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Under fixed priors, only the subjects who fail need another run."""
    chains = Chains(problem, subjects, sampling, Workers(), pooled=False)
    (tuning, trace), steps = warm_up(chains), chains.memory["n_steps"]
    z = np.empty((sampling.chains, sampling.draws, *trace["z"].shape[2:]))
    figures, used = np.empty((3, *z.shape[2:])), steps.copy()
    for attempt in itertools.count():
        tuning.allot_steps(1, 2**attempt)
        pending, trace = steps > 0, chains.run(sampling.draws)
        z[..., pending] = drawn = trace["z"][: sampling.chains, ..., pending]
        figures[..., pending] = list(vars(_mixing_of_subjects(chains, drawn)).values())
        used[pending] = steps[pending]
        affordable = chains.left * chains.budget > 2 * steps * sampling.draws
        steps *= affordable & (Mixing(*figures).shortfall.max(axis=0) > 1)
        workers.advance(int(pending.sum() - np.count_nonzero(steps)))
        if not steps.any():
            break
        tuning.learn(trace, 1, 8)
    return z, figures, used


def sample_each_subject(
    problem: Problem, sampling: Sampling, workers: Workers
) -> tuple[Draws, dict[str, Any]]:
    workers.stage("sampling", len(problem.subjects))
    task = partial(_sample_some, problem, sampling, workers)
    parts = workers.map(task, subject_groups(problem.n_rows, _TRIALS_PER_TASK), portable=True)
    z, figures, steps = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    record = {"sweeps": sampling.draws, "subject_steps": round(float(steps.mean()), 2)}
    return Draws(z, mixing=Mixing(*figures)), record
