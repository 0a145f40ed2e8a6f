"""Check what a user asks of a study, before any of its long work starts."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from qqw_bayes.comparison.comparable import require_comparable
from qqw_bayes.data.columns import OWN
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_count
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.fitting import check_options, check_request
from qqw_bayes.inference.labels import numbered
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.model import Model
from qqw_bayes.models.pairing import as_model, is_program
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import Rule
from qqw_bayes.models.tasks.environment import Environment
from qqw_bayes.recovery.study import FAILED, SIZE, Study
from qqw_bayes.simulation.simulate import as_environment

_FIT_OPTIONS = (
    "engine",
    "sampler",
    "chains",
    "draws",
    "warmup",
    "budget",
    "target_accept",
    "starts",
)


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Tell the arguments for `fit` from the settings of `Model`."""
    given = {name: value for name, value in options.items() if value is not None}
    how = {name: given.pop(name) for name in _FIT_OPTIONS if name in given}
    return {k: v.item() if isinstance(v, np.generic) else v for k, v in how.items()}, given


def as_members(models: Any) -> list[Any]:
    """One model or fit, or a list or dict of them, as a list."""
    members = list(models.values()) if isinstance(models, Mapping) else models
    members = list(members) if isinstance(members, list | tuple) else [members]
    if not members:
        raise QqwError("Give at least one model.")
    return members


def models_and_environment(
    models: Any, task: str | None, environment: Any, settings: dict[str, Any]
) -> tuple[dict[str, Model], Environment | Trials]:
    """The models by label, and the environment of the task that is named or that they are for."""
    members = [x.model if isinstance(x, Fit) else x for x in as_members(models)]
    if task in CLASSIC:
        # Its models bring their own environment, so they need the task no longer.
        members = [
            as_model(x, task, **settings) if isinstance(x, str | Rule) else x for x in members
        ]
        task = None
    world = _find_environment(members, task, environment, settings)
    built = [as_model(member, world.task, **settings) for member in members]
    for k, model in enumerate(built):
        if any(vars(model) == vars(other) for other in built[:k]):
            raise QqwError(f"The models hold {model.name} twice. Keep one.")
    names = models if isinstance(models, Mapping) else [model.name for model in built]
    labels = numbered(list(map(str, names)))
    if taken := sorted({FAILED, "simulated", "fitted", *SIZE} & set(labels)):
        raise QqwError(f"The results use {taken[0]!r} for a column. Give the model another label.")
    return dict(zip(labels, built, strict=True)), world


def _find_environment(
    members: list[Any], task: str | None, given: Any, settings: dict[str, Any]
) -> Environment | Trials:
    own = [as_model(m, OWN, **settings) for m in members if is_program(m)]
    others = [m for m in members if not is_program(m)]
    if own and others and task is None and not isinstance(given, Trials):
        task = getattr(given, "task", own[0].usual_environment().task if given is None else None)
    return as_environment(
        given, task, next((m for m in others or own if isinstance(m, Model)), None)
    )


def suited(world: Environment | Trials, models: list[Model]) -> Environment | Trials:
    """The environment with the columns that any model needs, and without silent subjects."""
    if isinstance(world, Trials):
        plain = models[0].replace(by={}, formulas={}, priors={})
        return world.select(Problem(world, plain).subjects)
    return world.suiting(models)


def experiment_sizes(
    world: Environment | Trials, subjects: Any, trials: Any, usual_subjects: int
) -> list[tuple[int, int]]:
    """Every combination of the numbers of subjects and trials, from small to large."""
    if isinstance(world, Trials):
        if subjects is not None or trials is not None:
            raise QqwError("A table as the environment sets subjects and trials. Leave both out.")
        lengths = world.table.groupby("subject").size()
        return [(len(lengths), int(lengths.median()))]
    return list(
        product(
            _counts("subjects", usual_subjects if subjects is None else subjects),
            _counts("trials", world.usual_trials if trials is None else trials),
        )
    )


def _counts(name: str, given: Any) -> list[int]:
    several = isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
    counts = list(given) if several and len(given) else [given]
    return sorted({whole(name, count) for count in counts})


def whole(name: str, value: Any, least: int = 1) -> int:
    require_count(name, value, least)
    return int(value)


def bound_problems(study: Study, cores: int | None) -> dict[str, Problem]:
    """Each model on a sample of the design. This refuses what would fail in every piece."""
    how = dict(study.how)
    method, pooling = how.pop("method"), how.pop("pooling")
    check_options(**how, cores=cores)
    problems = {label: Problem(study.sample, model) for label, model in study.fitted.items()}
    for problem in problems.values():
        check_request(problem, method, pooling)
    if len({x.censors for x in study.fitted.values()}) > 1:
        raise QqwError(
            "At the ends of the slider, +iid scores a density and the default noise a probability, "
            "so they cannot be compared. Use +iid for every model or for none."
        )
    require_comparable(problems)
    return problems
