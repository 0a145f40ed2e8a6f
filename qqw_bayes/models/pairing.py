"""Turn a model and a table, in any of their forms, into a `Model` and its `Trials`."""

from inspect import signature
from typing import Any

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.read import read_trials, standard_trials
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.classic.model import is_classic
from qqw_bayes.models.model import Model
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.own.source import read_source
from qqw_bayes.models.rules import Rule

_SETTINGS = list(signature(Model.__init__).parameters)[3:]


def is_program(model: object, task: str | None = None) -> bool:
    """Whether this is a whole Stan program: a user's, or its path, or a classic model."""
    if isinstance(model, Model):
        return isinstance(model, ProgramModel)
    return is_classic(model, task) or read_source(model) is not None


def opened(model: Any) -> Any:
    """A whole program in the place of its path, so that its file is read once."""
    return read_source(model) or model


def paired(
    source: Any, model: Model | Rule | str, task: str | None = None, **settings: Any
) -> tuple[Trials, Model]:
    """A table and a model in any of their forms, each as the other needs it."""
    for name in settings.keys() & signature(read_trials).parameters.keys() - _SETTINGS:
        raise QqwError(
            f"{name}= is for reading a table. Call read_trials(table, {name}=...) first, and pass "
            "its result."
        )
    model = opened(model)
    if is_program(model, task):
        model = as_model(model, task or OWN, **settings)
        return model.read(source), model
    trials = standard_trials(source, task=task)
    return trials, as_model(model, trials.task, **settings)


def as_model(model: Model | Rule | str, task: str, **settings: Any) -> Model:
    """Accept a model in any of its forms, for trials of a given task."""
    settings = {name: value for name, value in settings.items() if value is not None}
    for name in settings:
        require_known("setting", name, _SETTINGS)
    if not isinstance(model, Model):
        return Model(model, task, **settings)
    if model.task != task and OWN not in (task, model.task):
        raise QqwError(f"{model.name} was made for the {model.task} task, not for {task} trials.")
    return model.replace(**settings) if settings else model
