"""Write a classic model as a whole program: its task, with its rule, options and own names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow, printing, simplify
from qqw_bayes.language import tree as t
from qqw_bayes.language.merge import merge
from qqw_bayes.language.parse import parse_data, parse_expression
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.program import library, rule_functions, stan_name
from qqw_bayes.models.rules import Rule
from qqw_bayes.models.stan_code import declaration_of, prior_statements

# Columns that a rule or a named model may read, beyond its task's.
_FURTHER = "vector[n_trials] trial_in_block; array[n_trials] int context; vector[n_trials] iter;"


def _with_rule(task: t.Program, rule: Rule) -> t.Program:
    """Under the names that the rule gives its parameters, and the table its columns."""
    taken = flow.variables(replace(task, functions=()))
    for name in (taken - {"alpha"}) & {*rule.states, *(p.name for p in rule.parameters)}:
        raise QqwError(f"In {rule.name}, {name} has a name that this task uses. Rename it.")
    for column in rule.columns.values():
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", column):
            raise QqwError(
                "In this task, an equation can read a column only if its name is one word, "
                f'unlike "{column}". Rename it.'
            )
    states = {stan_name(state): stan_name(first) for state, first in rule.states.items()}
    task = merge(task, rule_functions(rule.code, False), states)
    own: dict[str, t.Expression] = {stan_name(p.name): t.Name(p.name) for p in rule.parameters}
    own |= {name: parse_expression(f"{column}[t]") for name, column in rule.columns.items()}
    further = "".join(f"vector[n_trials] {x};" for x in rule.columns.values() if x not in taken)
    return replace(task, data=task.data + parse_data(further), model=t.substitute(task.model, own))


def _substituted(body: t.Body, held: Mapping[str, str]) -> t.Body:
    """Replace expressions, the larger first, and then a name within one declaration alone."""
    patterns = {parse_expression(k): parse_expression(x) for k, x in held.items() if _is_pattern(k)}
    kinds = set(map(type, patterns))

    def outside_in(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(outside_in, node))
        if type(node) in kinds and node in patterns:
            return patterns[node]
        if not isinstance(node, t.Node):
            return node
        return replace(node, **{name: outside_in(x) for name, x in vars(node).items()})

    def within(node: Any) -> Any:
        if not isinstance(node, t.Declare):
            return node
        mine = f"{node.name}."
        own = {k.removeprefix(mine): t.Name(x) for k, x in held.items() if k.startswith(mine)}
        return t.substitute(node, own) if own else node

    return t.transform(outside_in(body) if patterns else body, within)


def _is_pattern(key: str) -> bool:
    return not key.replace(".", "_").isidentifier()


def program_text(
    task: t.Program, rule: Rule | None, held: Mapping[str, str], parameters: Sequence[Parameter]
) -> str:
    """`held` is as in `Alias`. Any other parameter of the task that is not among these is 0."""
    names = [p.name for p in parameters]
    program = _with_rule(task, rule) if rule else task
    if "time" not in flow.declarations(task.data):
        held = {"time[t]": "trial_in_block[t]", **held}
    known = flow.declarations(program.data)
    further = tuple(x for x in parse_data(_FURTHER) if x.name not in known)
    program = replace(program, data=program.data + further, model=_substituted(program.model, held))

    inner = {x.name for x in task.data + task.parameters}
    inner |= {p.name for p in rule.parameters} if rule else set()
    values = {x.name: "0" for x in task.parameters if x.name not in names}
    values |= {
        p.name: str(p.value)
        for p in (rule.parameters if rule else ())
        if p.value is not None and p.name not in names
    }
    values |= {k: x for k, x in held.items() if k.isidentifier() and x != k}
    # First the task's names, which may stand for others that a simpler model then holds.
    for first in (True, False):
        own = {k: x for k, x in values.items() if (k in inner if first else k not in names)}
        program = simplify.fold(program, {k: parse_expression(x) for k, x in own.items()})

    program = simplify.without_zeros(program)
    declared, priors = [], list[t.Statement]()
    for parameter in parameters:
        own_type = declaration_of(parameter, parameter.name, t.Type("real"))
        if upper := held.get(f"{parameter.name}.upper"):
            own_type = replace(own_type, type=replace(own_type.type, upper=parse_expression(upper)))
        else:
            priors += prior_statements(parameter, parameter.name, False)
        declared.append(own_type)
    program = simplify.prune(replace(program, parameters=tuple(declared)), ("n_trials",))
    first_line, *rest = program.model
    program = replace(program, model=(*priors, replace(first_line, above=("",)), *rest))
    return printing.program(simplify.with_functions(program, library()))
