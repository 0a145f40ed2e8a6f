"""Sample with Stan's NUTS, the reference, started from a pilot run of the blocked sampler."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines import get_engine
from qqw_bayes.engines.nuts import NutsRun
from qqw_bayes.inference.draws import Draws, Sampling
from qqw_bayes.inference.group import Group, GroupState, block_diagonal, diagonal_blocks
from qqw_bayes.inference.mcmc.chains import Chains, Trace
from qqw_bayes.inference.mcmc.schedule import warm_up
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.posterior import posterior_program
from qqw_bayes.models.problem import Problem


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


def _pilot(
    problem: Problem, sampling: Sampling, workers: Workers, pooled: bool
) -> tuple[Chains, Trace]:
    """The blocked sampler's warm-up, with little room to go on."""
    brief = replace(sampling, warmup=300, draws=500, budget=3)
    chains = Chains(problem, np.arange(len(problem.subjects)), brief, workers, pooled)
    return chains, warm_up(chains)[1]


def _pilot_hierarchy(
    problem: Problem, sampling: Sampling, workers: Workers
) -> tuple[str, dict[str, Any], NutsRun]:
    chains, trace = _pilot(problem, sampling, workers, pooled=True)
    draws = chains.draws(trace)
    group = draws.group
    assert group
    location, weight = Group(problem.design).location(group), group.spread[..., None] ** -2.0
    # Each coefficient's own hint is what remains of its posterior without a typical group.
    typical = 1 / (1 / weight).mean(axis=(0, 1))
    covariance = np.linalg.inv(chains.memory["gaussian"][:, :-1] + np.diag(typical[:, 0]))
    precision = np.maximum(1 / np.diagonal(covariance, axis1=1, axis2=2).T - typical, 0)
    shift = draws.z.mean(axis=(0, 1)) * (precision + typical) - typical * location.mean(axis=(0, 1))
    code, data = posterior_program(problem, "hierarchical")
    data |= {"hint_precision": precision, "hint_shift": shift}
    width = (precision + weight) ** -0.5
    standardised = draws.z / width - width * (shift + weight * location)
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
    pilot = _pilot(problem, sampling, workers, pooled=False)[1]["z"]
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
    run = _run({"z": pilot}, replace(sampling, seed=seed), Workers())
    design, names = problem.design, problem.model.program_names
    # Stan's unconstrained scale is the link scale, so the pilot's variances hold as they are.
    places = {
        names[name]: np.flatnonzero(np.array(design.owners) == name).reshape(
            [-1] * (name in problem.model.by)
        )
        for name in problem.model.free
    }
    starts = design.coefficients.constrain(pilot[: sampling.chains, -1, :, None])[..., 0]
    run = replace(run, inits=[{name: x[place] for name, place in places.items()} for x in starts])
    variables, stats = get_engine(engine).sample(*posterior_program(problem, "none", subject), run)
    workers.advance(1)
    values = np.concatenate(
        [variables[name].reshape(sampling.chains, sampling.draws, -1) for name in places], 2
    )
    return design.coefficients.unconstrain(values[..., None])[..., 0], stats
