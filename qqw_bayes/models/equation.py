"""Turn an equation into a rule."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from qqw_bayes.errors import QqwError
from qqw_bayes.language import printing
from qqw_bayes.models.expression import VARIABLES, Expression, parse, to_stan
from qqw_bayes.models.own_rule import Bounds, checked_step, declare
from qqw_bayes.models.parameters import Parameter, rate

# The built-in rules' own, whose ranges a power or a divisor in an equation shares.
EXPONENT = Parameter("exponent", "power of the value's decay", 0.5, 4, typical=1.75, doubt=1)
DECAY_TIME = Parameter(
    "decay_time",
    "trials over which the rate falls to 1/e",
    0,
    typical=20,
    limit=1e5,
    knee=1,
    domain=(0, math.inf),
)


def equation_fields(
    text: str, bounds: Bounds | None, typical: Mapping[str, float] | None
) -> dict[str, Any]:
    """All of a `Rule` but its name."""
    step = parse(text)
    equation = str(step)
    place = f"the equation {equation!r}"
    for slip, meant in (("q", "Q"), ("R", "r"), ("T", "t")):
        if slip in step.names:
            raise QqwError(
                f"In {place}, write {meant} for {slip}. The value is Q, the outcome r, the trial t."
            )
    if not {"Q", "r"} & set(step.names):
        raise QqwError(f"Nothing is learned in {place}. Use the value Q or the outcome r in it.")
    defaults = [_default(parameter, step) for parameter in step.parameters]
    parameters = declare(defaults, bounds, typical, place)
    # As for qqw's b: on the logit scale a weight that only decays the value may exceed 1.
    with_outcome = {p for term in step.summands if "r" in term.names for p in term.parameters}
    decays = [p for p in parameters if p.name not in with_outcome and p == _weight(p.name)]
    unused = (f"column{k}" for k in count(1) if f"column{k}" not in step.parameters)
    columns = dict(zip(unused, step.columns, strict=False))
    return {
        "summary": equation,
        "code": _stan_functions(step, columns),
        "parameters": parameters,
        "scale_free": _is_scale_free(step),
        "on_logit": tuple(replace(p, upper=math.inf) for p in decays),
        "equation": equation,
        "columns": columns,
    }


def _weight(name: str) -> Parameter:
    return rate(name, "weight in the equation")


def _default(name: str, step: Expression) -> Parameter:
    """Give a power or a time scale the range of its built-in counterpart, and a weight a rate's."""
    for part in step.walk():
        if part.operands[1:] == (Expression(name),):
            if part.head == "^":
                return replace(EXPONENT, name=name, meaning="power in the equation")
            if part.head == "/":
                typical = DECAY_TIME.typical if "t" in part.names else 1
                return replace(
                    DECAY_TIME, name=name, meaning="divisor in the equation", typical=typical
                )
    return _weight(name)


def _stan_functions(step: Expression, columns: Mapping[str, str]) -> str:
    variables = [ours for name, ours in VARIABLES.items() if name in ("Q", *step.names)]
    in_stan = to_stan(step, VARIABLES | {f"`{column}`": name for name, column in columns.items()})
    return checked_step([*variables, *columns, *step.parameters], printing.expression(in_stan))


def _is_scale_free(step: Expression) -> bool:
    """Whether each term is a weight of its own times a power of Q, which undoes any stretch."""
    rng = np.random.default_rng(0)
    point: dict[str, Any] = {name: rng.uniform(0.1, 0.9, 8) for name in ("Q", *step.names)}
    # A power is the same at every point, or stretching would scale each point differently.
    point |= {name: point[name][0] for name in step.parameters}
    terms = step.summands

    def growth(term: Expression, name: str) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.ravel(term.evaluate(point | {name: 2 * point[name]})) / term.evaluate(point)

    def has_own_weight(term: Expression) -> bool:
        own = [p for p in term.parameters if sum(p in other.names for other in terms) == 1]
        return any(np.allclose(growth(term, name), 2) for name in own)

    return all(has_own_weight(x) and np.allclose(growth(x, "Q"), growth(x, "Q")[0]) for x in terms)
