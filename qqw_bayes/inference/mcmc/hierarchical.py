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


def _first_thinning(draws: Draws, sampling: Sampling) -> float:
    """How many times further apart than these the kept draws should be."""
    expected = rough_ess(draws.group_columns()).min() * sampling.draws / draws.z.shape[1]
    return float(np.clip(ESS_AIM / expected, 1, 4))


def sample(problem: Problem, sampling: Sampling, workers: Workers) -> Draws:
    workers.stage("finding modes", None)
    sampler = Sampler(problem, sampling, workers)
    draws = sampler.warm_up(sampling.warmup)
    thin = _first_thinning(draws, sampling)
    if _WORTH_TUNING < thin < sampling.budget / 2:
        workers.stage("tuning", sampling.warmup / 3 * thin)
        draws = sampler.run(sampling.warmup // 3, thin, tuning=True)
        sampler.adapt(draws)
        growth = sampling.draws / draws.z.shape[1]
        thin = min(thin * _first_thinning(draws, sampling), 4)
    else:
        growth = thin * sampling.draws / draws.z.shape[1]
    if sampler.plan.jumps == 1:
        sampler.help_slow_subjects(draws, 1.5 * growth * rough_ess(draws.z).min(axis=0))

    left, earlier = sampling.budget, None
    thin = min(thin, left)
    while True:
        count = sampling.draws - (earlier.z.shape[1] if earlier else 0)
        stage = "sampling further" if left < sampling.budget else "sampling"
        workers.stage(stage, count * thin)
        draws = sampler.run(count, thin)
        draws = Draws.joined([earlier, draws], 1) if earlier else draws
        left -= count * thin / sampling.draws

        subjects, group = mixing(draws.z, workers), mixing(draws.group_columns())
        spent = left < (_GROWTH[0] - 1) * thin
        if (group.ok.all() and subjects.ok.all()) or (spent and not group.ok.all()):
            return replace(draws, mixing=subjects)
        workers.stage("refitting proposals", None)
        sampler.adapt(draws)
        ess = np.minimum(subjects.ess_bulk, subjects.ess_tail)
        sampler.help_slow_subjects(draws, np.where(subjects.ok, 1.3 * ess, ess / 16).min(axis=0))
        if group.ok.all() and (mended := sampler.repaired(draws, subjects)):
            return mended
        if spent:
            return replace(draws, mixing=subjects)

        group_ess = np.nan_to_num(np.minimum(group.ess_bulk, group.ess_tail), nan=1).min()
        holding = np.nan_to_num(ess).min() < group_ess
        sampler.plan = replace(sampler.plan, slow_hold_group=holding)
        shortfall = ESS_AIM / group_ess
        settled = np.max([subjects.r_hat.max(), group.r_hat.max()]) < _WORTH_KEEPING
        if settled or left < thin:
            growth = min(np.clip(shortfall, *_GROWTH), 1 + left / thin)
            kept = np.linspace(0, sampling.draws - 1, round(sampling.draws / growth)).astype(int)
            earlier, thin = draws[:, kept], growth * thin
        else:
            earlier, thin = None, min(thin * np.clip(shortfall, 1, _GROWTH[1]), left)
