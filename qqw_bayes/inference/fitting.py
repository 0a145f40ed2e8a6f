"""Fit a model to trials."""

import math
import secrets
import warnings
from dataclasses import asdict
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes import __version__
from qqw_bayes.engines import ENGINES, get_engine
from qqw_bayes.engines.kernel import CHAIN_LANES, LANES
from qqw_bayes.errors import ConvergenceWarning, QqwError, require_known
from qqw_bayes.inference import nuts
from qqw_bayes.inference.draws import Draws, Sampling
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.likelihood import hold_to_stan
from qqw_bayes.inference.mcmc import schedule
from qqw_bayes.inference.optimise import Optima, optimise
from qqw_bayes.inference.workers import Workers, working
from qqw_bayes.models.model import Model
from qqw_bayes.models.pairing import paired
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import Rule

_USUAL_SIZE = {"blocked": (CHAIN_LANES, 500), "nuts": (4, 1000)}
_LEAST = {"seed": 0, "chains": 2, "draws": 20, "warmup": 50, "starts": 2, "cores": 1}


def fit(
    trials: Any,
    model: Model | Rule | str,
    method: str = "mcmc",
    pooling: str | None = None,
    *,
    task: str | None = None,
    engine: str = "embedded",
    sampler: str | None = None,
    seed: int | None = None,
    chains: int | None = None,
    draws: int | None = None,
    warmup: int = 300,
    budget: float = 40,
    target_accept: float = 0.9,
    starts: int | None = None,
    cores: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Fit a model to trials.

    Parameters
    ----------
    trials : Trials, DataFrame or path
    model : str, Rule or Model
        Such as ``"qqw"`` or ``"rw+kernel"``, or the path of a ``.stan`` file.
    method : {"mcmc", "map", "mle"}
        The posterior, or each subject's posterior mode or maximum likelihood.
    pooling : {"hierarchical", "none"}, optional
        MCMC is hierarchical by default if there is more than one subject.
    task : str, optional
        A classic task, such as ``"go_no_go"``. The table tells any other.
    engine : {"embedded", "cmdstan"}
    sampler : {"blocked", "nuts"}, optional
        The default is the subject-blocked sampler on the embedded engine, and NUTS on CmdStan.
    seed : int, optional
        The same seed gives the same fit on any number of cores. By default one is drawn, and kept
        in the fit.
    chains, draws : int, optional
        The number of chains, and each one's kept draws: 8 of 500, or for NUTS 4 of 1,000.
    warmup : int
        Each chain's tuning sweeps. The blocked sampler adds more if the group mixes slowly.
    budget : float
        The blocked sampler goes on until its diagnostics pass, for at most about this many times as
        long as an easy fit. That has 20 evaluations of each subject's likelihood for each draw.
    target_accept : float
        The acceptance rate at which NUTS aims.
    starts : int, optional
        Starting points for each subject's optimisation. The default grows with the parameters.
    cores : int, optional
        By default, all.
    progress : bool
        Show a progress bar in terminals and notebooks.
    **settings
        Any setting of `Model`, such as ``priors``, ``bounds``, ``fixed``, ``by`` or ``preset``.

    Returns
    -------
    Fit

    Warns
    -----
    ConvergenceWarning
        If the diagnostics do not pass.

    Examples
    --------
    >>> table = pd.DataFrame({"subject": "A", "choice": [1, 1, 1, 2], "outcome": [1, 0, 1, 0]})
    >>> round(float(fit(table, "random", "mle", seed=1).subjects.loc["A", "p_first"]), 3)
    0.75
    """
    seed = secrets.randbelow(2**31) if seed is None else seed
    counts = {"seed": seed, "chains": chains, "draws": draws, "warmup": warmup}
    check_options(engine, sampler, budget, target_accept, **counts, starts=starts, cores=cores)
    versions = {"qqw-bayes": __version__, "engine": get_engine(engine).version()}
    versions |= {"numpy": np.__version__, "pandas": pd.__version__}

    trials, model = paired(trials, model, task, **settings)
    problem = Problem(trials, model.settled_for(trials))
    pooling = check_request(problem, method, pooling)
    if engine == "embedded":
        hold_to_stan(problem, CHAIN_LANES if method == "mcmc" else LANES)

    result: Draws | Optima
    with working(problem.model.name, cores, progress) as workers:
        if method == "mcmc":
            sampler = sampler or ("blocked" if engine == "embedded" else "nuts")
            size = _USUAL_SIZE[sampler]
            sampling = Sampling(
                chains or size[0], draws or size[1], warmup, budget, target_accept, int(seed)
            )
            result, record = _sample(problem, pooling, sampler, engine, sampling, workers)
            used = {"sampler": sampler} | asdict(sampling) | record
        else:
            result = optimise(
                problem,
                workers,
                with_prior=method == "map",
                seed=seed,
                starts=starts,
                engine=engine,
            )
            used = {"starts": starts}
    fitted = Fit(problem, result, method, pooling, engine, int(seed), used, versions)
    if not fitted.converged:
        warnings.warn(f"{fitted.model.name}: {fitted.verdict}", ConvergenceWarning, stacklevel=2)
    return fitted


def check_options(
    engine: str = "embedded",
    sampler: str | None = None,
    budget: float = 1,
    target_accept: float = 0.5,
    **counts: int | None,
) -> None:
    """Refuse arguments of `fit` that no model could be fitted with."""
    require_known("engine", engine, ENGINES)
    require_known("sampler", sampler or "nuts", ["blocked", "nuts"])
    if sampler == "blocked" and engine != "embedded":
        raise QqwError("The blocked sampler runs on the embedded engine only. CmdStan runs NUTS.")
    if not (1 <= budget < math.inf and 0 < target_accept < 1):
        raise QqwError("budget must be 1 or more, and target_accept between 0 and 1.")
    for name, count in counts.items():
        least = _LEAST[name]
        if count is not None and not (isinstance(count, Integral) and least <= count < 2**32):
            raise QqwError(f"{name} must be a whole number from {least} to 2^32; got {count!r}.")


def check_request(problem: Problem, method: str, pooling: str | None) -> str:
    """Refuse a model that cannot be fitted in this way, and return the pooling to use."""
    require_known("method", method, ["mcmc", "map", "mle"])
    several = len(problem.subjects) > 1
    if pooling is None:
        pooling = "hierarchical" if method == "mcmc" and several else "none"
    require_known("pooling", pooling, ["hierarchical", "none"])
    if pooling == "hierarchical" and method != "mcmc":
        raise QqwError(f'{method} fits each subject alone. For a hierarchical fit, use "mcmc".')
    if pooling == "hierarchical" and not several:
        raise QqwError('A hierarchical fit needs two or more subjects. Use pooling="none".')
    model = problem.model
    if not model.free:
        raise QqwError(
            f"Every parameter of {model.name} is fixed. To score it, use log_likelihood."
        )
    if method != "mle":
        model.require_priors()
    if reason := problem.task.unidentified(model):
        raise QqwError(f"{model.name} is not identified: {reason}.")
    spreads = model.settings["priors"].keys() - {*model.parameters, *model.uninformed}
    correlated = model.settings["correlated"] or model.retest is not None
    if pooling == "none" and (spreads or model.formulas or correlated):
        raise QqwError(
            "Formulas, correlations and priors on a spread describe a group, so they need a "
            "hierarchical fit. For one value in each condition of each subject, use by=."
        )
    if method == "mle" and model.settings["priors"]:
        raise QqwError(
            'Maximum likelihood uses no priors. Use method="map", or give bounds instead.'
        )
    return pooling


def _sample(
    problem: Problem, pooling: str, sampler: str, engine: str, sampling: Sampling, workers: Workers
) -> tuple[Draws, dict[str, Any]]:
    """The draws, and what the sampler has to record beyond its settings."""
    if sampler == "nuts":
        run = nuts.sample_hierarchy if pooling == "hierarchical" else nuts.sample_each_subject
        return run(problem, sampling, workers, engine), {}
    if pooling == "hierarchical":
        return schedule.sample_hierarchy(problem, sampling, workers)
    return schedule.sample_each_subject(problem, sampling, workers)
