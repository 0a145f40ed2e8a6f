"""A model's posterior as a Stan program, for one subject or for a group, with its data."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.language import population, printing, simplify
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_expression, parse_program, parse_statements
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.priors import FAMILIES, TABULATED, Prior
from qqw_bayes.models.program import library, runnable, stan_file

if TYPE_CHECKING:
    from qqw_bayes.models.design import Design
    from qqw_bayes.models.model import Model
    from qqw_bayes.models.problem import Problem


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


def subject_code(model: Model, trials: Trials | None, recipe: Any) -> str:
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
    return printing.program(simplify.with_functions(program, library()))


def group_code(recipe: Any, *, correlated: bool) -> str:
    """The same likelihood, inside a group. Priors and fixed values are data."""
    held = {"correlated": t.Number.of(correlated)}
    group = simplify.fold(stan_file("populations", "hierarchical"), held)
    group = population.wrap(runnable(recipe), group)
    if not correlated:
        group = replace(group, parameters=group.parameters[:-1])
    return printing.program(simplify.prune(group))


def scoring_code(problem: Problem) -> str:
    """The log-likelihoods of many sets of inputs, for Stan's own engines."""
    subject = population.normalised(runnable(problem.recipe))
    return printing.program(population.wrap(subject, stan_file("populations", "scoring")))


def study_data(problem: Problem, subjects: NDArray) -> dict[str, Any]:
    """What `population.wrap` needs."""
    last = np.cumsum(problem.n_rows[subjects])
    data = problem.data(subjects)
    data |= {population.RENAMED + name: values for name, values in data.items()}
    return data | {
        "n_subjects": len(subjects),
        "n_inputs": len(problem.design.input_owners),
        population.ROW_COUNT: last[-1],
        "first_row": last - problem.n_rows[subjects] + 1,
        "last_row": last,
    }


def _prior_numbers(priors: list[Prior]) -> tuple[NDArray, NDArray, NDArray]:
    """Two arguments for each, and any table's knots, each followed by its weight."""
    tables = {k: prior.bends for k, prior in enumerate(priors) if prior.family == TABULATED}
    one, two = np.transpose([(prior.arguments[0], prior.arguments[-1]) for prior in priors]) * 1.0
    bends = np.zeros((len(priors), 2 * max((len(x[2]) for x in tables.values()), default=1)))
    for k, (one[k], two[k], knots, weights) in tables.items():
        bends[k, : 2 * len(knots)] = np.c_[knots, weights].ravel()
    return one, two, bends


def population_data(design: Design, subjects: NDArray) -> dict[str, Any]:
    """How these subjects' inputs follow from their coefficients, and those from the group."""
    coefficients, inputs = design.coefficients.parameters, design.inputs
    priors = [*design.group_parameters().parameters, *(c.spread for c in coefficients)]
    families, (one, two, bends) = [*FAMILIES, TABULATED], _prior_numbers([p.prior for p in priors])
    return {
        "n_coefficients": len(coefficients),
        "input_weights": design.weights[..., subjects].transpose(2, 0, 1),
        "input_like": [design.owners.index(owner) + 1 for owner in design.input_owners],
        "input_above": [
            inputs.names.index(p.above) + 1 if p.above else 0 for p in inputs.parameters
        ],
        "n_effects": len(design.effects),
        "effect_on": [d + 1 for d, _ in design.effects],
        "regressor": np.array([effect.regressor[subjects] for _, effect in design.effects]),
        "prior_link": [p.link for p in priors],
        "prior_low": np.nan_to_num([p.lower for p in priors], neginf=0),
        "prior_high": np.nan_to_num([p.upper for p in priors], posinf=0),
        "prior_family": [families.index(p.prior.family) for p in priors],
        "prior_one": one,
        "prior_two": two,
        "n_bend_numbers": bends.shape[1],
        "prior_bends": bends,
        "n_blocks": len(coefficients) // design.block_size,
        "block_size": design.block_size,
        "lkj_shape": design.lkj_shape,
    }


def group_data(problem: Problem) -> dict[str, Any]:
    everyone = np.arange(len(problem.subjects))
    no_hint = np.zeros((len(problem.design.owners), len(everyone)))
    hints = {"hint_precision": no_hint, "hint_shift": no_hint}
    return study_data(problem, everyone) | population_data(problem.design, everyone) | hints


def posterior_program(
    problem: Problem, pooling: str, subject: int = 0
) -> tuple[str, dict[str, Any]]:
    """The code and data of a group's posterior, or of one subject's."""
    if pooling == "hierarchical":
        code = group_code(problem.recipe, correlated=problem.design.correlated)
        data = group_data(problem)
    else:
        code = subject_code(problem.model, problem.trials, problem.recipe)
        data = problem.data(np.array([subject]))
    return code, declared_data(code, data)


def declared_data(code: str, data: dict[str, Any]) -> dict[str, Any]:
    """The data that a program declares, in the types that it declares."""
    return {
        x.name: np.asarray(data[x.name], int if x.type.base == "int" else float).tolist()
        for x in parse_program(code).data
    }
