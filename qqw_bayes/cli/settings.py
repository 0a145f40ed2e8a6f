"""Share one set of model settings among models that have different parameters."""

from collections.abc import Sequence

from qqw_bayes.cli.messages import say
from qqw_bayes.cli.options import Keywords
from qqw_bayes.errors import QqwError
from qqw_bayes.models.model import Model, owner_of, require_known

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
    common = {key: value for key, value in settings.items() if key not in _FLAGS}
    plain = [Model(name, task, **common) for name in names]
    for k, model in enumerate(plain):
        if any((model.name, model.rule) == (other.name, other.rule) for other in plain[:k]):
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


def _takers(models: list[Model], key: str, name: str, freed: Sequence[str]) -> list[int]:
    known = dict.fromkeys(parameter for model in models for parameter in model.parameters)
    if key == "priors" and name not in known:
        name = owner_of(name.removesuffix("_spread"))
    place = f" for {_FLAGS[key]} in {' or '.join(model.name for model in models)}"
    require_known("parameter", name, known, place)
    having = [k for k, model in enumerate(models) if name in model.parameters]
    if key in ("free", "fixed") or name in freed:
        return having
    # A prior on alpha is for rw, and not for rw_decay, which holds alpha at 1.
    if estimating := [k for k in having if name in models[k].free]:
        return estimating
    raise QqwError(f"{name} is fixed by default, so {_FLAGS[key]} needs --free {name} too.")
