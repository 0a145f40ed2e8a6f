"""Swap another learning rule into a task that is written with Rescorla-Wagner.

The task keeps its values in variables whose names end in ``value``, starts them from ``q0``, and
declares each step as ``real change = rule_step(goal, one_of_its_values, alpha)``.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_data, parse_expression

_VALUE = "value"
_TIME = "time[t]"


def _holds_values(name: str | None) -> bool:
    return name is not None and name.endswith(_VALUE)


def _for_state(node: Any, state: str, start: str) -> Any:
    """What a task does to its values, done to a state of the rule beside them."""

    def rename(part: Any) -> Any:
        if isinstance(part, t.Name | t.Declare) and _holds_values(part.name):
            return replace(part, name=part.name.removesuffix(_VALUE) + state)
        return t.Name(start) if part == t.Name("q0") else part

    return t.transform(node, rename)


def _step(node: t.Declare, rule: Mapping[str, t.Function], states: Mapping[str, str]) -> t.Body:
    """The rule's step, and then its states, which all change at once."""
    assert isinstance(node.value, t.Call)
    goal, value, _ = node.value.arguments
    known = {
        "goal": goal,
        _VALUE: value,
        "time": parse_expression(_TIME),
        "change": t.Name(node.name),
    }
    known |= {state: _for_state(value, state, start) for state, start in states.items()}

    def call(name: str) -> t.Call:
        return t.Call(name, tuple(known.get(x.name, t.Name(x.name)) for x in rule[name].arguments))

    new = {state: f"{node.name.removesuffix('change')}new_{state}" for state in states}
    return (
        replace(node, value=call("rule_step")),
        *(t.Declare(node.type, new[state], call(f"next_{state}")) for state in states),
        *(t.Assign(known[state], "=", t.Name(new[state])) for state in states),
    )


def reading_columns(task: t.Program, columns: tuple[str, ...]) -> t.Program:
    """Make some arguments of a merged rule data, with a value for each trial."""
    each = {name: parse_expression(f"{name}[t]") for name in columns}
    declared = parse_data("".join(f"vector[n_trials] {name};" for name in columns))
    return replace(task, data=task.data + declared, model=t.substitute(task.model, each))


def merge(task: t.Program, rule: tuple[t.Function, ...], states: Mapping[str, str]) -> t.Program:
    """The task with the rule's functions, calls and states. Its parameters are the caller's to set.

    `states` gives each state with the parameter at which it starts.
    """
    by_name = {function.name: function for function in rule}

    def change(node: Any) -> Any:
        match node:
            case t.Declare(value=t.Call("rule_step")):
                return _step(node, by_name, states)
            case t.Declare(value=None) | t.Assign(t.Name()) if _holds_values(t.written_by(node)):
                if isinstance(node, t.Declare) or "q0" in t.names_in(node):
                    bare = replace(node, above=(), beside="")
                    return (node, *(_for_state(bare, *own) for own in states.items()))
        return node

    own = tuple(function for function in task.functions if function.name not in by_name)
    return replace(task, functions=rule + own, model=t.transform(task.model, change))
