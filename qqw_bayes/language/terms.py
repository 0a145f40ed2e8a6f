"""Bring a program's terms into the open, and tell its prior from its likelihood."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT

_MOST_INLINED = 50
_SIZES = ("size", "num_elements", "rows")


def per_trial(node: Any) -> set[str]:
    """The variables that are declared with an element for each trial, or one more."""
    declared = flow.declarations(node).items()
    return {k for k, x in declared if TRIAL_COUNT in t.names_in(x.type.shape[:1])}


def _whole_call(node: t.Statement, own: Collection[str]) -> t.Call | None:
    """The call of one of these functions, if that is all that a statement computes."""
    if isinstance(node, t.Tilde):
        names = (node.distribution + suffix for suffix in flow.DENSITY[:2])
        return next((t.Call(x, (node.left, *node.arguments)) for x in names if x in own), None)
    call = vars(node).get("call", vars(node).get("value"))
    if not isinstance(call, t.Call):
        return None
    name = call.function.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")
    return replace(call, function=name) if name in own else None


def inlined(program: t.Program) -> t.Program:
    """Put the functions that go through all trials, or add to the target, where they are called."""
    names = [x.name for x in program.functions]
    own = {
        x.name: x
        for x in program.functions
        if names.count(x.name) == 1
        and not any(isinstance(y, t.Leave) and y.keyword == "return" for y in t.walk(x.body[:-1]))
        and (x.returns.base == "void" or (x.body and isinstance(x.body[-1], t.Leave)))
    }
    outer = (program.data, program.parameters, program.model)
    taken = flow.variables(outer)
    whole, count = per_trial(outer) | {TRIAL_COUNT}, 0

    def change(node: Any) -> Any:
        nonlocal count
        call = _whole_call(node, own) if isinstance(node, t.Statement) else None
        if not call or count == _MOST_INLINED:
            return node
        passes_trials = any(isinstance(x, t.Name) and x.name in whole for x in call.arguments)
        if not passes_trials and not call.function.endswith("_lp"):
            return node
        count, function = count + 1, own[call.function]
        arguments = {x.name: y for x, y in zip(function.arguments, call.arguments, strict=True)}
        taken.update(arguments)
        body = _counted(t.substitute(flow.uniquely_named(function.body, taken), arguments), whole)
        whole.update(per_trial(body))
        if body and isinstance(last := body[-1], t.Leave):
            result = t.Increment(t.Number("0"), line=node.line) if flow.is_term(node) else node
            given = (replace(result, value=last.value),) if last.value else ()
            body = body[:-1] + given
        return t.transform(body, change)

    return replace(program, model=t.transform(_counted(program.model, whole), change))


def _counted(body: t.Body, columns: Collection[str]) -> t.Body:
    """Call the number of trials by its one name."""
    count = t.Name(TRIAL_COUNT)
    sizes = {t.Call(size, (t.Name(name),)) for size in _SIZES for name in columns}
    longer = {k for k, x in flow.declarations(body).items() if count not in x.type.shape}
    sizes = {x for x in sizes if t.names_in(x).isdisjoint(longer)}
    body = t.transform(body, lambda x: count if isinstance(x, t.Call) and x in sizes else x)
    copies = {k for k, x in flow.declarations(body).items() if x.value == count}
    return t.substitute(body, dict.fromkeys(copies - flow.assigned(body), count))


def _is_zero(node: t.Expression | None) -> bool:
    repeated = isinstance(node, t.Call) and node.function.startswith("rep_")
    node = vars(node)["arguments"][0] if repeated else node
    return node is None or (isinstance(node, t.Number) and node.value == 0)


def _summed(node: t.Node) -> str | None:
    """The variable that a statement adds to the target, whole."""
    match node:
        case t.Increment(t.Name(name) | t.Call("sum", (t.Name(name),))):
            return name
    return None


def _as_term(node: t.Statement, name: str) -> t.Body | None:
    """What a statement does to the target through a running total, or None if it does more."""
    match node:
        case t.Declare(_, _, value) | t.Assign(_, "=", value) if _is_zero(value):
            return ()
        case t.Assign(target, "=", t.Binary("+", left, value)) if left == target:
            pass
        case t.Assign(_, "+=", value) | t.Assign(t.Index(), "=", value):
            pass
        case t.Assign(_, "-=", subtracted):
            value = t.Unary("-", subtracted)
        case t.Declare(t.Type(), _, value) if value:
            pass
        case _:
            return None
    return None if name in t.names_in(value) else (t.Increment(value, line=node.line),)


def without_totals(body: t.Body) -> t.Body:
    """Add to the target at once what a variable only collects for it."""
    for last in [x for x in body if _summed(x)]:
        name = str(_summed(last))
        uses = [x for x, _ in flow.leaves(body) if name in {*t.names_in(x), t.written_by(x)}]
        terms = {x: _as_term(x, name) for x in uses[:-1] if t.written_by(x) == name}
        controls = tuple(flow.heading(x) for _, around in flow.leaves(body) for x in around)
        collects = terms and all(terms.get(x) is not None for x in uses[:-1])
        if collects and uses[-1] is last and name not in t.names_in(controls):
            terms[last] = ()
            body = _replacing(body, terms)
    return body


def _replacing(body: t.Body, statements: Mapping[t.Statement, Any]) -> t.Body:
    return t.transform(body, lambda x: statements.get(x, x) if isinstance(x, t.Statement) else x)


def _summands(node: t.Expression) -> Iterator[t.Expression]:
    if isinstance(node, t.Binary) and node.operator in ("+", "-"):
        yield from _summands(node.left)
        yield node.right if node.operator == "+" else t.Unary("-", node.right)
    else:
        yield node


def _one_by_one(node: t.Statement) -> t.Body:
    """A sum of densities, as a statement for each."""
    parts = list(_summands(node.value)) if isinstance(node, t.Increment) else []
    if len(parts) > 1 and all(flow.variates(x) or not t.names_in(x) for x in parts):
        return tuple(t.Increment(x, line=node.line) for x in parts)
    return (node,)


def separated(program: t.Program) -> tuple[t.Body, t.Body]:
    """The model block with the terms that score data alone, and with the others alone."""
    body = tuple(part for node in program.model for part in _one_by_one(node))
    sources, declared = flow.Sources(body), flow.declarations((program.parameters, body))
    parameters, columns = {x.name for x in program.parameters}, per_trial(program.data)
    data, single = {x.name for x in program.data}, declared.keys() - per_trial(body)

    def scores_data(node: t.Statement, around: t.Body) -> bool:
        controls = tuple(map(flow.heading, around))
        scored, read = sources(flow.variates(node)), sources((node, controls))
        if flow.density_of(node) and scored & parameters:
            left, *_ = flow.variates(node)
            return bool(scored & columns and (around or t.root_of(left) not in single))
        if flow.density_of(node) and scored & data:
            return True
        if flow.variates(node) and not scored and not around and read.isdisjoint(parameters):
            # The constant of a truncated prior, whose scale may come from the data.
            return False
        return bool(read & columns) or (TRIAL_COUNT in read and read.isdisjoint(parameters))

    prior = flow.keeping_terms(body, lambda node, around: not scores_data(node, around))
    return flow.keeping_terms(body, scores_data), prior
