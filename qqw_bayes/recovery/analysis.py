"""Simulate from known models and parameters, fit, and see what comes back."""

import os
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.fit import Fit
from qqw_bayes.models.problem import Problem
from qqw_bayes.recovery import planning
from qqw_bayes.recovery.confusion import CRITERIA, settle_level
from qqw_bayes.recovery.effects import group_truth, stated_population
from qqw_bayes.recovery.measuring import ESTIMATE
from qqw_bayes.recovery.result import Recovery
from qqw_bayes.recovery.running import run_study, study_seed
from qqw_bayes.recovery.study import Cell, Study, Truth
from qqw_bayes.recovery.study_result import FIT_COLUMNS
from qqw_bayes.recovery.truth import Source, for_each, sources


def recover(
    models: Any,
    task: str | None = None,
    *,
    subjects: Any = None,
    trials: Any = None,
    replications: int | None = None,
    parameters: Any = None,
    population: Any = None,
    covariates: Any = None,
    environment: Any = None,
    method: str | None = None,
    pooling: str | None = None,
    criterion: str | None = None,
    level: str | None = None,
    seed: int | None = None,
    folder: str | os.PathLike[str] | None = None,
    force: bool = False,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Recovery:
    """Simulate subjects from each model, fit every model to them, and compare with the truth.

    Parameters
    ----------
    models : str, Rule, Model or Fit, or a list or dict of them
        Two or more give a confusion matrix too. A fit also lends its estimates, its trials and its
        method, unless you give others.
    task : str, optional
        Built in or classic.
    subjects, trials : int or list of int, optional
        The size of each simulated experiment. Lists give a grid of every combination. By default
        100 subjects (20 for a question about whole studies) and as many trials as in `simulate`.
    replications : int, optional
        Simulated experiments of each model and size. By default 1; for a question about whole
        studies 100, or 20 if they are fitted hierarchically.
    parameters : dict, DataFrame, Fit, or a list with one of these for each model, optional
        The true values. A dict gives any parameter a number, a range such as ``(0, 1)``, a
        distribution such as ``"exponential(0.1)"``, or one from ``scipy.stats``. A table lends
        its rows, and a fit its posterior. All else is drawn from the prior.
    population, covariates, environment : optional
        As in `simulate`. A population, or a list with one for each model, takes the place of the
        prior. With ``formulas``, the result has the power to find each of its effects.
    method : {"mle", "map", "mcmc"}, optional
        By default ``"mle"``, or ``"mcmc"`` if you name a pooling.
    pooling : {"hierarchical", "none"}, optional
        As in `fit`, MCMC is hierarchical by default.
    criterion : {"bic", "loo", "waic", "evidence", "selection"}, optional
        What picks the winning model. By default BIC after optimisation, LOO after per-subject
        MCMC, and after a hierarchical fit the evidence, which there leaves out one subject.
    level : {"subject", "study"}, optional
        Whether a model wins for each subject, or for each replication. The second is the default
        for hierarchical fits and for ``"selection"``.
    seed : int, optional
        The same seed gives the same results on any workers.
    folder : path, optional
        Where to keep each finished piece, and the tables. The same call then resumes the study.
    force : bool
        Whether another study in that folder may be replaced. Files that qqw-bayes did not write,
        or that have changed since, never are.
    cores : int, optional
        By default all or, inside ``joblib.parallel_config(backend="dask")``, the cluster.
    progress : bool
        Show a progress bar in terminals and notebooks.
    **options
        Any further argument of `fit`, such as ``starts``, and any setting of `Model`.

    Returns
    -------
    Recovery

    Examples
    --------
    >>> result = recover("wsls", "bandit", parameters={"epsilon": (0, 1)}, subjects=50, seed=1)
    >>> bool(result.parameters.loc[0, "correlation"] > 0.9)
    True
    """
    members = planning.as_members(models)
    if fits := [member for member in members if isinstance(member, Fit)]:
        if parameters is None and population is None:
            parameters = [member if isinstance(member, Fit) else None for member in members]
        if environment is None and subjects is None and trials is None:
            environment = fits[0].trials
        if method is None and pooling is None:
            method, pooling = fits[0].method, fits[0].pooling
    how, settings = planning.split_options(options)
    method = method or ("mcmc" if pooling else "mle")
    pooling = pooling or ("hierarchical" if method == "mcmc" else "none")
    hierarchical = pooling == "hierarchical"

    simulated, world = planning.models_and_environment(models, task, environment, settings)
    world = planning.suited(world, list(simulated.values()))
    criterion, level = _criterion(len(simulated), method, hierarchical, criterion, level)
    whole_studies = hierarchical or level == "study" or population is not None
    usual_subjects = 20 if whole_studies else 100
    if isinstance(parameters, pd.DataFrame | Fit):
        usual_subjects = len(parameters.subjects if isinstance(parameters, Fit) else parameters)
    if replications is None:
        replications = 20 if hierarchical else 100 if whole_studies else 1
    seed = study_seed(seed, folder)
    groups = for_each(simulated, population, "population")
    study = Study(
        # Without a group to fit, a population's effects are sought in the subjects' estimates.
        {
            label: model if hierarchical or groups[label] is None else model.replace(formulas={})
            for label, model in simulated.items()
        },
        simulated,
        world,
        planning.experiment_sizes(world, subjects, trials, usual_subjects or 1),
        planning.whole("replications", replications),
        {"method": method, "pooling": pooling} | how,
        seed,
        criterion,
        level,
        covariates=covariates,
        populations={label: {} for label, group in groups.items() if group is not None},
    )
    planning.bound_problems(study, cores)
    problems = {label: Problem(study.sample, model) for label, model in simulated.items()}
    origins = sources(problems, parameters)
    for label in study.populations:
        study.populations[label] = stated_population(
            problems[label], groups[label], origins[label].given, hierarchical
        )

    pieces = study.pieces(partial(_draw, study, problems, origins))
    estimated = ["parameter", "true", *ESTIMATE, "status"]
    columns = {
        "fits": [*FIT_COLUMNS, *([CRITERIA[criterion].column] if criterion else [])],
        "estimates": estimated,
        "group": [*estimated, "direction"],
    }
    tables = run_study(study, pieces, columns, folder, force, cores, progress)
    result = Recovery(
        study,
        tables["fits"],
        tables["estimates"],
        tables["group"].drop(columns="subject"),
        {label: own.describe(study.populations.get(label)) for label, own in origins.items()},
    )
    result.complete(folder)
    return result


def _criterion(
    n_models: int, method: str, hierarchical: bool, criterion: str | None, level: str | None
) -> tuple[str | None, str]:
    if n_models == 1:
        if criterion or level:
            raise QqwError("criterion and level pick among models. Give two or more.")
        return None, "subject"
    criterion = criterion or ("evidence" if hierarchical else "loo" if method == "mcmc" else "bic")
    level = settle_level(criterion, level, "study" if hierarchical else "subject")
    if criterion in ("loo", "waic") and method != "mcmc":
        raise QqwError(f'{criterion} needs posterior draws. Use method="mcmc", or "bic".')
    return criterion, level


def _draw(
    study: Study,
    problems: dict[str, Problem],
    origins: dict[str, Source],
    cell: Cell,
    rng: np.random.Generator,
) -> Truth:
    world, origin, group = study.environment, origins[cell.model], {}
    ids = world.subjects if isinstance(world, Trials) else None
    subjects = origin.subjects(rng, cell.n_subjects, study.replications, ids)
    if (population := study.populations.get(cell.model)) is not None:
        subjects = subjects[origin.given]
        group = group_truth(problems[cell.model], population, study.hierarchical)
    elif study.hierarchical and not study.simulated[cell.model].formulas:
        group = origin.medians(rng).add_suffix("_median").to_dict()
    return Truth(subjects, pd.DataFrame(group, index=range(study.replications), dtype=float))
