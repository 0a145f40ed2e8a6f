"""Sample with Stan's NUTS, the reference, started from a pilot run of the blocked sampler."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines import NutsRun, get_engine
from qqw_bayes.inference.mcmc import independent
from qqw_bayes.inference.mcmc.draws import Draws, Sampling
from qqw_bayes.inference.mcmc.group import GroupState, block_diagonal, diagonal_blocks
from qqw_bayes.inference.mcmc.sampler import Sampler
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.posterior import posterior_program
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import names_in_program

_PILOT_SWEEPS = 300


def _run(pilot: dict[str, NDArray], sampling: Sampling, workers: Workers) -> NutsRun:
    """Start each chain where the pilot's ended, with the pilot's variances as the metric."""
    variances = np.concatenate([draws.var(axis=(0, 1)).ravel() for draws in pilot.values()])
    return NutsRun(
        inits=[{k: draws[c, -1] for k, draws in pilot.items()} for c in range(sampling.chains)],
        inverse_metric=np.maximum(variances, 1e-8),
        warmup=sampling.warmup,
        draws=sampling.draws,
        target_accept=sampling.target_accept,
        seed=sampling.seed,
        cores=workers.n_cores,
        advance=workers.advance,
        live_progress=workers.showing,
    )


def _pilot_hierarchy(
    problem: Problem, sampling: Sampling, workers: Workers
) -> tuple[str, dict[str, Any], NutsRun]:
    sampler = Sampler(problem, sampling, workers)
    draws = sampler.warm_up(_PILOT_SWEEPS)
    hints, group = sampler.hints, draws.group
    assert group
    code, data = posterior_program(problem, "hierarchical")
    data |= {"hint_precision": hints.precision, "hint_shift": hints.shift}
    standardised = np.empty(draws.z.shape)
    for chain, z in enumerate(draws.z):
        state = GroupState(group.effect[chain], group.spread[chain])
        mean, sd = hints.posterior(sampler.group.location(state), state.spread)
        standardised[chain] = (z - mean) / sd
    pilot = {
        "effect": group.effect,
        "log_spread": np.log(group.spread),
        "standardised": standardised,
    }
    run = _run(pilot, sampling, workers)
    if group.correlation is not None:
        for inits, correlation in zip(run.inits, group.correlation[:, -1], strict=True):
            blocks = diagonal_blocks(correlation, problem.design.block_size)
            inits["correlation_root"] = np.linalg.cholesky(blocks)
        n_pairs = problem.design.pairs.shape[1]
        metric = np.append(run.inverse_metric, np.full(n_pairs, 1 / len(problem.subjects)))
        run = replace(run, inverse_metric=metric)
    return code, data, run


def sample_hierarchy(problem: Problem, sampling: Sampling, workers: Workers, engine: str) -> Draws:
    code, data, run = _pilot_hierarchy(problem, sampling, workers)
    workers.stage("sampling", 1)
    variables, stats = get_engine(engine).sample(code, data, run)
    z = variables["z"].mT
    root = variables.get("correlation_root")
    correlation = None if root is None else block_diagonal(root @ root.mT)
    group = GroupState(variables["effect"], np.exp(variables["log_spread"]), correlation)
    return Draws(z, group, stats)


def sample_each_subject(
    problem: Problem, sampling: Sampling, workers: Workers, engine: str
) -> Draws:
    """One run for each subject, so that none inherits another's step size or divergences."""
    everyone = np.arange(len(problem.subjects))
    _, pilot = independent.warm_up(
        problem, everyone, replace(sampling, warmup=_PILOT_SWEEPS), workers
    )
    workers.stage("sampling", len(problem.subjects))
    task = partial(_sample_subject, problem, sampling, workers, engine)
    starts = list(enumerate(np.moveaxis(pilot, -1, 0)))
    z, stats = zip(*workers.map(task, starts, portable=True), strict=True)
    by_subject = {name: np.stack([own[name] for own in stats], axis=-1) for name in stats[0]}
    return Draws(np.stack(z, axis=-1), stats=by_subject)


def _sample_subject(
    problem: Problem, sampling: Sampling, workers: Workers, engine: str, start: tuple[int, NDArray]
) -> tuple[NDArray, dict[str, NDArray]]:
    subject, pilot = start
    seed = int(np.random.SeedSequence([sampling.seed, subject]).generate_state(1)[0])
    run = _run({"z": pilot}, replace(sampling, seed=seed), workers.inner())
    design, names = problem.design, names_in_program(problem.model)
    # Stan's unconstrained scale is the link scale, so the pilot's variances hold as they are.
    places = {
        names[name]: np.flatnonzero(np.array(design.owners) == name).reshape(
            [-1] * (name in problem.model.by)
        )
        for name in problem.model.free
    }
    starts = design.coefficients.constrain(pilot[:, -1, :, None])[..., 0]
    run = replace(run, inits=[{name: x[place] for name, place in places.items()} for x in starts])
    variables, stats = get_engine(engine).sample(*posterior_program(problem, "none", subject), run)
    workers.advance(1)
    values = np.concatenate(
        [variables[name].reshape(sampling.chains, sampling.draws, -1) for name in places], 2
    )
    return design.coefficients.unconstrain(values[..., None])[..., 0], stats
