"""Spell out what to pass, both in Python and on the command line."""

import json
import shlex
from collections.abc import Mapping

_JOINED = ("options", "positions", "header")  # lists that the command line takes with commas


def passing(**keywords: object) -> str:
    """Arguments of `read_trials`, followed by the flags that mean the same.

    Examples
    --------
    >>> print(passing(columns={"block": "game no"}, blocks="fresh"))
    columns={"block": "game no"}, blocks="fresh" (--column 'block=game no' --blocks fresh)
    """
    python, flags = [], []
    for name, value in keywords.items():
        python.append(f"{name}={_literal(value)}")
        flag = "--column" if name == "columns" else "--" + name.replace("_", "-")
        if isinstance(value, Mapping):
            words = [f"{key}={yours or ''}" for key, yours in value.items()]
        elif isinstance(value, list):
            words = [",".join(map(str, value))] if name in _JOINED else list(map(str, value))
        else:
            words = [str(value)]
        flags += [f"{flag} {shlex.quote(word)}" for word in words]
    return f"{', '.join(python)} ({' '.join(flags)})"


def _literal(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    return "None" if value is None else json.dumps(value, ensure_ascii=False)
