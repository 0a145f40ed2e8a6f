"""Each parameter's bounds and prior, as a user's program states them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines import embedded
from qqw_bayes.language import flow, population, printing
from qqw_bayes.language import tree as t
from qqw_bayes.models.own.layout import Layout, needed
from qqw_bayes.models.own.slots import Slot
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.priors import FAMILIES, TABULATED, Prior
from qqw_bayes.models.stan_code import declared_data

# Stan's distributions that are one of our families under other arguments.
_OTHERWISE: dict[str, Callable[..., tuple[Any, ...]]] = {
    "std_normal": lambda: ("normal", 0, 1),
    "beta_proportion": lambda mean, size: ("beta", mean * size, (1 - mean) * size),
    "chi_square": lambda freedom: ("gamma", freedom / 2, 0.5),
}
# By a parameter's link, the SD of the prior that it gets if it has none and no two bounds.
_WEAK = (5.0, 2.0, 2.0)
# A table covers log densities down to this far below the highest, and errs by at most this.
_DEPTH, _TOLERANCE = 20, 0.002
_MOST_KNOTS = 1000

# Why a parameter lacks the program's prior. The last two come before the name of a datum.
NO_PRIOR, JOINT, PRIOR_NEEDS, BOUND_NEEDS = "no prior", "joint", "prior needs ", "bound needs "


def value_of(expression: t.Expression, program: t.Program, data: Mapping[str, Any]) -> float:
    """A number that depends on data alone. Raises KeyError for data that are not given."""
    match expression:
        case t.Number():
            return expression.value
        case t.Unary("-", inner):
            return -value_of(inner, program, data)
        case t.Name(name) if name in data:
            return float(data[name])
        # Our own programs write each prior's median so, and asking Stan takes a compilation.
        case t.Call("log", (t.Number(value=x),)) if x > 0:
            return math.log(x)
        case t.Call("logit", (t.Number(value=x),)) if 0 < x < 1:
            return math.log(x / (1 - x))
    if not t.names_in(expression):
        return _constant(expression, program.functions)
    quiet = t.transform(program.model, lambda x: () if flow.is_term(x) else x)
    asking = replace(program, model=(*quiet, t.Increment(expression)))
    return float(_evaluator(asking, data)(np.zeros((1, len(program.parameters))))[0])


@lru_cache(maxsize=256)
def _constant(expression: t.Expression, functions: tuple[t.Function, ...]) -> float:
    unused = t.Declare(t.Type("real"), "qqw_unused")
    asking = t.Program(functions, parameters=(unused,), model=(t.Increment(expression),))
    return float(_evaluator(asking, {})(np.zeros((1, 1)))[0])


def _evaluator(program: t.Program, data: Mapping[str, Any]) -> Callable[[NDArray], NDArray]:
    unchecked = t.transform(program.model, lambda x: () if _is_reject(x) else x)
    program = needed(replace(program, model=unchecked))
    used = t.names_in((program.model, tuple(x.type for x in program.data)))
    program = replace(program, data=tuple(x for x in program.data if x.name in used))
    code = printing.program(population.normalised(program))
    given = declared_data(code, data)
    return lambda points: embedded.log_densities(code, given, points)


def _is_reject(node: t.Node) -> bool:
    return isinstance(node, t.Perform) and not flow.is_term(node)


def declared(layout: Layout, data: Mapping[str, Any]) -> tuple[list[Parameter], dict[str, str]]:
    """The parameters, and those whose prior is not the program's, with the reason.

    `data` are a typical subject's. Whatever needs data that they lack is left weak, for now.
    """
    program, sources = layout.prior, flow.Sources(layout.prior.model)
    bounded, parameters, doubts = [], [], {}
    for slot in layout.slots:
        try:
            ends = [value_of(x, program, data) if x else None for x in (slot.lower, slot.upper)]
        except KeyError as error:
            ends, doubts[slot.name] = [None, None], BOUND_NEEDS + error.args[0]
        lower, upper = (
            sign * math.inf if x is None else x for sign, x in zip((-1, 1), ends, strict=True)
        )
        bounded.append(Parameter(slot.name, slot.meaning, lower, upper))
    names = {slot.stan for slot in layout.slots}
    terms = [(node, around) for node, around in flow.leaves(program.model) if flow.is_term(node)]
    for slot, parameter in zip(layout.slots, bounded, strict=True):
        is_own = partial(_is_about, slot, sources)
        own = [term for term in terms if is_own(*term)]
        prior: Prior | str | None = NO_PRIOR
        try:
            if len(own) == 1 and not own[0][1] and (density := flow.density_of(own[0][0])):
                constant = sources(density.arguments).isdisjoint(names)
                prior = _named(density, slot, parameter, program, data) if constant else None
            if own and not isinstance(prior, Prior):
                alone = replace(program, model=flow.keeping_terms(program.model, is_own))
                prior = _tabulated(_evaluator(alone, data), bounded, parameter)
        except KeyError as error:
            prior = PRIOR_NEEDS + error.args[0]
        if not isinstance(prior, Prior):
            doubts[slot.name], prior = doubts.get(slot.name, str(prior)), _weak(parameter)
        parameters.append(_suited(parameter, prior))
    return parameters, doubts


def _is_about(slot: Slot, sources: flow.Sources, term: t.Statement, around: t.Body) -> bool:
    read = sources((term, *map(flow.heading, around)))
    return slot.stan in read and not _is_of_another_element(term, slot)


def _is_of_another_element(node: t.Statement, slot: Slot) -> bool:
    density = flow.density_of(node)
    if not density or not slot.cell or slot.owner in t.names_in(density.arguments):
        return False
    literal = t.names_in(density.left) == {slot.owner} and isinstance(density.left, t.Index)
    single = all(isinstance(x, t.Number) for x in flow.indices_of(density.left))
    depth = len(flow.indices_of(density.left)) == len(flow.indices_of(slot.cell))
    return (
        literal and single and depth and flow.indices_of(density.left) != flow.indices_of(slot.cell)
    )


def _named(
    density: t.Tilde, slot: Slot, parameter: Parameter, program: t.Program, data: Mapping[str, Any]
) -> Prior | None:
    """One of our families, if the term is plainly that."""
    family, left, own = density.distribution, density.left, flow.declarations(program)
    whole = (own[x].type for x in t.names_in(density.arguments))
    if not slot.cell or density.truncation or t.Listing in map(type, t.walk(density.arguments)):
        return None
    if any(x.shape for x in whole) and isinstance(slot.cell, t.Index):
        return None
    numbers = [value_of(x, program, data) for x in density.arguments]
    match family, left:
        case "logit_normal", slot.cell if numbers[2:] == [parameter.lower, parameter.upper]:
            return Prior("link_normal", tuple(numbers[:2]))
        case "lognormal", t.Binary("-", slot.cell, t.Number() as floor) if (
            floor.value == parameter.lower and parameter.link == 1
        ):
            return Prior("link_normal", tuple(numbers))
    if left not in (slot.cell, t.Name(slot.owner)):
        return None
    if any(x.name.rpartition("_")[0] == family for x in program.functions):
        return None
    if family in _OTHERWISE:
        family, *numbers = _OTHERWISE[family](*numbers)
    if family not in FAMILIES:
        return None
    return Prior.parse(f"{family}({', '.join(map(str, numbers))})")


def _tabulated(
    log_density: Callable[[NDArray], NDArray], parameters: list[Parameter], parameter: Parameter
) -> Prior | str:
    """Straight lines through the log prior on the link scale, or why there are none."""
    column = parameters.index(parameter)

    def curve(z: NDArray, others: float = 0.1) -> NDArray:
        points = np.tile([p.constrain(np.array(others)) for p in parameters], (len(z), 1))
        points[:, column] = parameter.constrain(z)
        return log_density(points) + parameter.log_slope(z)

    reach = 14 if parameter.link == 0 else 4.2
    knots = np.sinh(np.linspace(-reach, reach, 57))
    heights = curve(knots)
    if not np.isfinite(heights).any():
        return JOINT
    for _ in range(20):
        floor = heights.max() - 2 * _DEPTH
        left, right = heights[:-1], heights[1:]
        near = np.maximum(left, right) > floor + _DEPTH
        middles = (knots[1:] + knots[:-1])[near] / 2
        found, cut = curve(middles), np.maximum(heights, floor)
        off = np.abs(np.maximum(found, floor) - np.interp(middles, knots, cut)) > _TOLERANCE
        if not off.any() or len(knots) > _MOST_KNOTS:
            break
        knots, order = np.unique(np.append(knots, middles[off]), return_index=True)
        heights = np.append(heights, found[off])[order]
    inside = np.flatnonzero(heights > heights.max() - _DEPTH)
    some = inside[:: max(1, len(inside) // 12)]
    with np.errstate(invalid="ignore"):
        elsewhere, here = curve(knots[some], -0.6), heights[some]
        if not np.ptp(elsewhere - here) < 1e-6:
            return JOINT
    kept = slice(max(inside[0] - 1, 0), inside[-1] + 2)
    knots, heights = knots[kept], heights[kept] - heights.max()
    heights = np.maximum(heights, -2 * _DEPTH)
    slopes = np.diff(heights) / np.diff(knots)
    if not slopes[0] > 1e-9 > -1e-9 > slopes[-1]:
        return NO_PRIOR
    heights -= np.log(np.trapezoid(np.exp(heights), knots))
    return Prior(TABULATED, (*knots.tolist(), *heights.tolist()))


def _weak(parameter: Parameter) -> Prior:
    if parameter.link == 3:
        return Prior("uniform", (parameter.lower, parameter.upper))
    return Prior("link_normal", (0.0, _WEAK[parameter.link]))


def _suited(parameter: Parameter, prior: Prior) -> Parameter:
    """Take from the prior what a built-in declares: a typical value, and how far to search."""
    lower, upper = max(parameter.lower, prior.support[0]), min(parameter.upper, prior.support[1])
    parameter = replace(parameter, lower=lower, upper=upper, given_prior=prior)
    centre, doubt = parameter.prior_normal
    typical, free = float(parameter.constrain(np.array(centre))), parameter.link == 0
    size = abs(centre) + doubt if free else math.exp(abs(centre))
    return replace(
        parameter,
        typical=typical,
        doubt=doubt if free else min(doubt, 1.5),
        link_unit=max(doubt / 2, min(doubt, 1)) if free else 1.0,
        limit=20 * size if free else 300 * size + abs(typical),
        knee=min(doubt, 1) if free else (upper - lower) / 100 if parameter.link == 3 else 1,
    )
