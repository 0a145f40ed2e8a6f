"""Many Stan programs in one, so that the C++ compiler reads Stan's headers only once."""

from dataclasses import replace

import numpy as np
import stanli

from qqw_bayes.engines import cmdstan
from qqw_bayes.language import population, printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import MOST_CHARACTERS, parse_program, parse_statements
from qqw_bayes.models.stan_code import declared_data


def _prefixed(program, prefix):
    outer = program.data + program.transformed_data + program.parameters
    variables = {x.name for x in outer + program.transformed_parameters if isinstance(x, t.Declare)}
    functions = {x.name for x in program.functions}

    def rename(node):
        match node:
            case t.Name(name) | t.Declare(name=name) | t.For(name) if name in variables:
                return replace(node, name=prefix + name)
            case t.Function(name=name):
                return replace(node, name=prefix + name)
            case t.Call(name) if name in functions:
                return replace(node, function=prefix + name)
            case t.Tilde(distribution=name) if f"{name}_lpdf" in functions:
                return replace(node, distribution=prefix + name)
        return node

    return t.transform(program, rename)


def _joined(programs):
    blocks = [name for name in vars(t.Program()) if name != "heading"]
    return t.Program(**{k: tuple(x for own in programs for x in vars(own)[k]) for k in blocks})


def _added_to_total(node):
    return t.Assign(t.Name("total"), "+=", node.value) if isinstance(node, t.Increment) else node


def by_cmdstan(code, data, count):
    return cmdstan.log_density(code, data, {"weight": np.zeros(count)})[1]


def by_stanli(code, data, count):
    return stanli.Model(stan_code=code, data=data).log_prob_grad(np.zeros(count))[1]


def log_likelihoods(cases, engine=by_cmdstan):
    """Stan's target for each (code, data, points), where points has some values by parameter.

    Each model becomes a function of plain numbers, which builds far faster than one with gradients.
    """
    count = len(next(iter(cases[0][2].values())))
    parts, values = [], {}
    for k, (code, data, points) in enumerate(cases):
        program = population.normalised(parse_program(code))
        by_point = (t.Number.of(count),)
        given = [replace(x, type=replace(x.type, array=by_point)) for x in program.parameters]
        body = t.transform(program.transformed_data + program.model, _added_to_total)
        function = t.Function(
            t.Type("real"),
            "whole",
            tuple(t.Declare(x.type.unsized, x.name) for x in program.data + program.parameters),
            (*parse_statements("real total = 0;"), *body, t.Leave("return", t.Name("total"))),
        )
        passed = ", ".join([*(x.name for x in program.data), *(f"{x.name}[i]" for x in given)])
        calls = f"vector[{count}] totals; for (i in 1:{count}) totals[i] = whole({passed});"
        part = t.Program(
            functions=(*program.functions, function),
            data=(*program.data, *given),
            transformed_data=parse_statements(calls),
        )
        parts.append(_prefixed(part, f"m{k}_"))
        values |= {f"m{k}_{name}": x for name, x in (data | points).items()}
    listed = ", ".join(f"m{k}_totals'" for k in range(len(cases)))
    scoring = parse_program(
        f"transformed data {{ vector[{count * len(cases)}] totals = to_vector([{listed}]'); }}"
        "parameters { vector[size(totals)] weight; } model { target += weight' * totals; }"
    )
    code = printing.program(_joined([*parts, scoring]))
    if len(code) > MOST_CHARACTERS:
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        return np.concatenate([log_likelihoods(half, engine) for half in halves])
    return engine(code, declared_data(code, values), count * len(cases)).reshape(-1, count)


def log_posteriors(cases):
    """The same for whole programs, with their bounds and gradients, and without Jacobians."""
    parts, values = [parse_program(f"parameters {{ vector[{len(cases)}] share; }}")], {}
    for k, (code, data, _) in enumerate(cases):
        part = _prefixed(parse_program(code), f"m{k}_")
        before, after = parse_statements(
            f"real before = target(); target += (share[{k + 1}] - 1) * (target() - before);"
        )
        parts.append(replace(part, model=(t.Block((before, *part.model, after)),)))
        values |= {f"m{k}_{name}": x for name, x in data.items()}
    code, found = printing.program(_joined(parts)), []
    for i in range(len(next(iter(cases[0][2].values())))):
        at = {f"m{k}_{name}": x[i] for k, case in enumerate(cases) for name, x in case[2].items()}
        gradient = cmdstan.log_density(code, values, at | {"share": np.zeros(len(cases))})[1]
        found.append(gradient[: len(cases)])
    return np.transpose(found)
