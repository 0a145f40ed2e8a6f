"""Share one set of settings, and one table, among models that take different parts of them."""

from collections.abc import Sequence
from typing import Any

from qqw_bayes.cli.messages import say
from qqw_bayes.cli.options import Keywords
from qqw_bayes.data.columns import COLUMNS, OWN
from qqw_bayes.data.plain import PLAIN_OPTIONS
from qqw_bayes.data.read import read_trials
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.model import Model, owner_of, require_known
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.own.source import read_source

_FOR_PROGRAMS = ("data", "responses", "outcomes")
_FLAGS = {
    "free": "--free",
    "fixed": "--fix",
    "priors": "--prior",
    "bounds": "--bound",
    "by": "--by",
    "formulas": "--formula",
}


def build_models(names: Sequence[str], task: str, settings: Keywords) -> list[Model]:
    """Each named model, with those of the settings that concern its own parameters."""
    common = {key: value for key, value in settings.items() if key not in (*_FLAGS, *_FOR_PROGRAMS)}
    mine = [_taking_program_settings(name, settings, len(names) == 1) for name in names]
    for name in settings.get("data", {}).keys() - {k for own in mine for k in own.get("data", ())}:
        raise QqwError(f"No model takes {name} in --data.")
    plain = [Model(name, task, **common, **own) for name, own in zip(names, mine, strict=True)]
    for k, model in enumerate(plain):
        if any(_identity(model) == _identity(other) for other in plain[:k]):
            raise QqwError(f"--model names {model.name} twice. Keep one.")
    own: list[Keywords] = [{key: {} for key in _FLAGS} for _ in plain]
    for key, flag in _FLAGS.items():
        for name in settings.get(key, ()):
            takers = _takers(plain, key, name, settings.get("free", ()))
            for k in takers:
                own[k][key][name] = None if key == "free" else settings[key][name]
            if len(takers) < len(plain):
                say(f"{flag} {name} applies to {', '.join(plain[k].name for k in takers)} only.")
    return [model.replace(**mine) for model, mine in zip(plain, own, strict=True)]


def _identity(model: Model) -> tuple[Any, ...]:
    return model.name, model.rule, vars(model).get("source")


def _names(model: Model) -> dict[str, str]:
    """What a setting may name, each with a parameter that it concerns."""
    slots = model.layout.slots if isinstance(model, ProgramModel) else ()
    return {x.owner: x.name for x in slots} | {name: name for name in model.parameters}


def _takers(models: list[Model], key: str, name: str, freed: Sequence[str]) -> list[int]:
    known = dict.fromkeys(parameter for model in models for parameter in _names(model))
    if key == "priors" and name not in known:
        name = owner_of(name.removesuffix("_spread"))
    place = f" for {_FLAGS[key]} in {' or '.join(model.name for model in models)}"
    require_known("parameter", name, known, place)
    having = [k for k, model in enumerate(models) if name in _names(model)]
    if key in ("free", "fixed") or name in freed:
        return having
    # A prior on alpha is for rw, and not for rw_decay, which holds alpha at 1.
    if estimating := [k for k in having if _names(models[k])[name] in models[k].free]:
        return estimating
    raise QqwError(f"{name} is fixed by default, so {_FLAGS[key]} needs --free {name} too.")


def _taking_program_settings(name: str, settings: Keywords, alone: bool) -> Keywords:
    """Of --data, --response and --outcome, what concerns one of several models."""
    own = {key: settings[key] for key in _FOR_PROGRAMS if key in settings}
    if alone or not (source := read_source(name)):
        return own if alone else {}
    names = {x.name for x in source.program.data}
    data = {k: x for k, x in own.pop("data", {}).items() if k in names}
    return {key: [x for x in given if x in names] for key, given in own.items()} | {"data": data}


class Tables:
    """One source of trials, read once for the built-in models and once for each program."""

    def __init__(self, source: Any, reading: Keywords, names: Sequence[str]) -> None:
        self._source, self._reading = source, reading
        sources = [read_source(name) for name in names]
        self._mixed = len(names) > 1
        self._own = {name for x in sources if x and not x.task for name in x.columns}
        self._standard = None
        if not all(x and not x.task for x in sources):
            standard = {name for names in COLUMNS.values() for name in names}
            self._standard = read_trials(source, **self._without(self._own - standard))

    @property
    def task(self) -> str:
        return self._standard.task if self._standard else OWN

    def _without(self, columns: set[str]) -> Keywords:
        given = self._reading.get("columns", {})
        return self._reading | {
            "columns": {k: x for k, x in given.items() if k not in columns} or None
        }

    def of(self, model: Model) -> Trials:
        if not isinstance(model, ProgramModel) or (self._standard and model.task != OWN):
            assert self._standard
            return self._standard
        others = {*self._reading.get("columns", ())} - {*COLUMNS[OWN], *model.source.columns}
        reading = self._without(others if self._mixed else set())
        shared = {k: x for k, x in reading.items() if k in PLAIN_OPTIONS or not self._standard}
        return model.read(self._source, **shared)
