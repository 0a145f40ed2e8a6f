"""Share one set of settings, and one table, among models that take different parts of them."""

from collections.abc import Sequence
from typing import Any, cast

from qqw_bayes.cli.messages import say
from qqw_bayes.cli.options import Keywords
from qqw_bayes.data.columns import COLUMNS, OWN
from qqw_bayes.data.plain import PLAIN_OPTIONS
from qqw_bayes.data.read import read_trials
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.abstract import AbstractModel
from qqw_bayes.models.classic.model import is_classic
from qqw_bayes.models.model import Model
from qqw_bayes.models.names import owner_of
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.pairing import is_program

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
    mine = [_taking_program_settings(name, task, settings, len(names) == 1) for name in names]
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


def _identity(model: AbstractModel) -> tuple[Any, ...]:
    return model.name, model.rule, model.source if isinstance(model, ProgramModel) else None


def _names(model: AbstractModel) -> dict[str, str]:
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


def _taking_program_settings(name: str, task: str, settings: Keywords, alone: bool) -> Keywords:
    """Of --data, --response and --outcome, what concerns one of several models."""
    own = {key: settings[key] for key in _FOR_PROGRAMS if key in settings}
    if alone or not is_program(name, task):
        return own if alone else {}
    names = {x.name for x in cast(ProgramModel, Model(name, task)).source.program.data}
    data = {k: x for k, x in own.pop("data", {}).items() if k in names}
    return {key: [x for x in given if x in names] for key, given in own.items()} | {"data": data}


class Tables:
    """One source of trials, read once for the built-in models and once for each program."""

    def __init__(self, source: Any, reading: Keywords, names: Sequence[str]) -> None:
        self._source, self._reading, self._mixed = source, dict(reading), len(names) > 1
        self.task, self._standard = reading.get("task") or OWN, None
        if not all(is_program(name, self.task) for name in names):
            standard = {name for own in COLUMNS.values() for name in own} | {"rt"}
            wanted = {*reading.get("columns", ())}
            if any(map(is_program, names)):
                wanted &= standard
            self._standard = read_trials(source, **self._keeping(wanted))
            self.task = self._standard.task

    def _keeping(self, columns: set[str]) -> Keywords:
        given = self._reading.get("columns", {})
        return self._reading | {"columns": {k: x for k, x in given.items() if k in columns} or None}

    def of(self, model: AbstractModel) -> Trials:
        if not isinstance(model, ProgramModel):
            assert self._standard
            return self._standard
        wanted = {*self._reading.get("columns", ())}
        if self._mixed:
            wanted &= {*COLUMNS[model.task], *model.source.columns}
        reading = self._keeping(wanted)
        reading.pop("task", None)
        if self._standard and (model.task == OWN or is_classic(model.source)):
            reading = {k: x for k, x in reading.items() if k in PLAIN_OPTIONS}
        return model.read(self._source, **reading)
