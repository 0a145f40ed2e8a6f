"""Sample a hierarchical model in rounds, until the diagnostics pass or the budget is spent."""

from dataclasses import replace

import numpy as np

from qqw_bayes.inference.convergence import mixing, rough_ess
from qqw_bayes.inference.mcmc.draws import Draws, Sampling
from qqw_bayes.inference.mcmc.sampler import ESS_AIM, Sampler
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem

# Draws with a larger R-hat than this are treated as warm-up, and not built on.
_WORTH_KEEPING = 1.05
# The least and the most by which a round lengthens the run.
_GROWTH = (1.4, 3)
# A run that must be thinned by more than this repays a further round of tuning.
_WORTH_TUNING = 1.5
# A short run says too little to justify more than this.
_MOST_THINNING = 4
_THOROUGH_ROUNDS = 2


def _thinning(draws: Draws, thin: float, sampling: Sampling) -> float:
    """How many sweeps apart kept draws should be, judged from a short run that was `thin`."""
    expected = rough_ess(draws.group_columns()).min() * sampling.draws / draws.z.shape[1]
    return float(np.clip(thin * ESS_AIM / expected, thin, _MOST_THINNING))


def _tune(sampler: Sampler, count: int, thin: float, workers: Workers) -> Draws:
    workers.stage("tuning", count * thin)
    draws = sampler.run(count, thin, tuning=True)
    sampler.adapt(draws)
    return draws


def _warm_up(sampler: Sampler, sampling: Sampling, workers: Workers) -> float:
    """Tune the sampler, and return the thinning to start with."""
    draws, tried = sampler.warm_up(sampling.warmup), 1.0
    thin = _thinning(draws, tried, sampling)
    if _WORTH_TUNING < thin < sampling.budget / 2:
        draws, tried = _tune(sampler, sampling.warmup // 3, thin, workers), thin
        thin = _thinning(draws, tried, sampling)
    if sampler.plan.jumps == 1:
        growth = thin * sampling.draws / (tried * draws.z.shape[1])
        sampler.help_slow_subjects(draws, 1.5 * growth * rough_ess(draws.z).min(axis=0))
    return thin


def _tune_thoroughly(sampler: Sampler, draws: Draws, sampling: Sampling, workers: Workers) -> None:
    workers.stage("searching for more modes", None)
    sampler.become_thorough(draws)
    for _ in range(_THOROUGH_ROUNDS):
        draws = _tune(sampler, sampling.warmup, 2, workers)
    sampler.help_slow_subjects(draws, rough_ess(draws.z).min(axis=0))


def sample(problem: Problem, sampling: Sampling, workers: Workers) -> Draws:
    workers.stage("finding modes", None)
    sampler = Sampler(problem, sampling, workers)
    left, earlier = sampling.budget, None
    thin = min(_warm_up(sampler, sampling, workers), left)
    while True:
        count = sampling.draws - (earlier.z.shape[1] if earlier else 0)
        workers.stage("sampling further" if left < sampling.budget else "sampling", count * thin)
        draws = sampler.run(count, thin)
        draws = Draws.joined([earlier, draws], 1) if earlier else draws
        left -= count * thin / sampling.draws

        subjects, group = mixing(draws.z, workers), mixing(draws.group_columns())
        spent = left < (_GROWTH[0] - 1) * thin
        if (group.ok.all() and subjects.ok.all()) or (spent and not group.ok.all()):
            return replace(draws, mixing=subjects)
        if group.ok.all():
            workers.stage("redrawing slow subjects", None)
            mended = sampler.repaired(draws, subjects)
            if spent or (mended and mended.subject_mixing.ok.all()):
                return mended or replace(draws, mixing=subjects)

        ess = np.nan_to_num(np.minimum(subjects.ess_bulk, subjects.ess_tail))
        group_ess = np.nan_to_num(np.minimum(group.ess_bulk, group.ess_tail), nan=1).min()
        shortfall, holding = ESS_AIM / group_ess, ess.min() < group_ess
        # A subject that is out of step can be redrawn later, unless that has just failed.
        settled = (subjects if group.ok.all() else group).r_hat.max() < _WORTH_KEEPING
        if holding and not (settled or sampler.plan.thorough or left < 2 * thin):
            _tune_thoroughly(sampler, draws, sampling, workers)
        else:
            workers.stage("refitting proposals", None)
            sampler.adapt(draws)
            expected = np.where(subjects.ok, 1.3 * ess, ess / 16)
            sampler.help_slow_subjects(draws, expected.min(axis=0))
        sampler.plan = replace(sampler.plan, slow_hold_group=holding)

        if settled or left < thin:
            growth = min(np.clip(shortfall, *_GROWTH), 1 + left / thin)
            kept = np.linspace(0, sampling.draws - 1, round(sampling.draws / growth)).astype(int)
            earlier, thin = draws[:, kept], growth * thin
        else:
            earlier, thin = None, min(thin * np.clip(shortfall, 1, 2), left)
