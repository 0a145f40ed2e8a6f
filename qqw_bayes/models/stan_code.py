"""A model as the Stan program that users read: with its bounds and priors, or inside a group."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qqw_bayes.data.trials import Trials
from qqw_bayes.language import population, printing, simplify
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_expression, parse_program, parse_statements
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.priors import TABULATED
from qqw_bayes.models.program import library, runnable, stan_file
from qqw_bayes.models.specification import Specification


def _number(x: float) -> str:
    return f"{x:.15g}" if abs(x) < 1e9 else f"{x:.14e}"


def _prior(parameter: Parameter, x: str) -> str:
    """The statement that gives `x` a parameter's prior."""
    prior, lower, upper = parameter.prior, parameter.lower, parameter.upper
    if prior.family == TABULATED:
        _, slope, *rows = prior.bends
        knots, weights = (f"[{', '.join(map(_number, row))}]" for row in rows)
        above, below = f"log({x} - ({_number(lower)}))", f"log({_number(upper)} - {x})"
        z = (x, above, f"-{below}", f"({above} - {below})")[parameter.link]
        jacobian = ("0", above, below, f"({above} + {below})")[parameter.link]
        lines = f"{_number(slope)} * {z} + dot_product({weights}, abs({z} - {knots}))"
        return f"target += {lines} - {jacobian};"
    if not prior.on_link_scale or parameter.link == 0:
        family = prior.family.removeprefix("link_")
        return f"{x} ~ {family}({', '.join(map(_number, prior.arguments))});"
    centre, sd = prior.arguments
    if parameter.link == 3:
        mu = (
            f"logit({_number(1 / (1 + math.exp(-centre)))})"
            if 0 < abs(centre) < 5
            else _number(centre)
        )
        return f"{x} ~ logit_normal({mu}, {_number(sd)}, {_number(lower)}, {_number(upper)});"
    if parameter.link == 2:
        return f"{_number(upper)} - ({x}) ~ lognormal({_number(-centre)}, {_number(sd)});"
    excess = f"{x} {'-+'[lower < 0]} {_number(abs(lower))}" if lower else x
    mu = f"log({_number(math.exp(centre))})" if 0 < abs(centre) < 20 else _number(centre)
    return f"{excess} ~ lognormal({mu}, {_number(sd)});"


def _remark(parameter: Parameter) -> str:
    return f"// {parameter.meaning}" if parameter.meaning and parameter.meaning.isascii() else ""


def declaration_of(parameter: Parameter, name: str, kind: t.Type) -> t.Declare:
    floor = f"{parameter.above} + " * bool(parameter.above)
    lower, upper = (
        parse_expression((floor + _number(end)).removesuffix(" + 0"))
        if math.isfinite(end)
        else None
        for end in (parameter.lower, parameter.upper)
    )
    return t.Declare(replace(kind, lower=lower, upper=upper), name, beside=_remark(parameter))


def prior_statements(parameter: Parameter, name: str, by_level: bool) -> t.Body:
    if by_level:
        return parse_statements(f"for (k in 1:n_level_{name}) {_prior(parameter, f'{name}[k]')}")
    excess = f"{name} - {parameter.above}" if parameter.above else name
    return parse_statements(_prior(parameter, excess))


def subject_code(model: Specification, trials: Trials | None, recipe: Any) -> str:
    """The program for one subject, with its bounds and priors."""
    program, names = runnable(recipe), model.program_names
    declared = {x.name: x for x in program.parameters}
    fixed, parameters, priors = "", [], list[t.Statement]()
    for original, name in names.items():
        parameter = model.parameters[original].rescaled(trials.outcome_scale if trials else 1)
        if parameter.value is not None:
            fixed += f"real {name} = {_number(parameter.value)};  {_remark(parameter)}\n"
            continue
        parameters.append(declaration_of(parameter, name, declared[name].type))
        priors += prior_statements(parameter, name, bool(declared[name].type.sizes))
    first, *rest = program.model
    program = replace(
        program,
        data=tuple(datum for datum in program.data if datum.name not in names.values()),
        transformed_data=parse_statements(fixed),
        parameters=tuple(parameters),
        model=(*priors, replace(first, above=("", *first.above)), *rest),
    )
    code = printing.program(simplify.with_functions(program, library()))
    # These marks only help to place a fault.
    return re.sub(r"(?m)^ *// line \d+\n", "", code)


def group_code(recipe: Any, *, correlated: bool) -> str:
    """The same likelihood, inside a group. Priors and fixed values are data."""
    held = {"correlated": t.Number.of(correlated)}
    group = simplify.fold(stan_file("populations", "hierarchical"), held)
    group = population.wrap(runnable(recipe), group)
    if not correlated:
        group = replace(group, parameters=group.parameters[:-1])
    return printing.program(simplify.prune(group))


def declared_data(code: str, data: Mapping[str, Any]) -> dict[str, Any]:
    """The data that a program declares, in the types that it declares."""
    # Parsing takes time, and a printed program shows where its block lies.
    block = re.search(r"(?ms)^data \{$.*?^\}$", code)
    return {
        x.name: np.asarray(data[x.name], int if x.type.base == "int" else float).tolist()
        for x in parse_program(block[0] if block else code).data
    }
