"""Read a program as a record of what it holds on each trial.

The result writes to arrays of its data, so only our engines run it.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial, is_trial_loop
from qqw_bayes.language.parse import parse_statements
from qqw_bayes.language.roles import Roles, scored_by, with_loop

# The arrays that readings add to a program's data are named with this.
RECORD = "record_"
# With a response's name: the records of its terms, and of whether it had any.
TERM, COUNTED = "qqw_term_", "qqw_counted_"


def record(name: str, sizes: tuple[Any, ...] = ()) -> t.Declare:
    return t.Declare(t.Type("real", (t.Name(TRIAL_COUNT), *sizes)), RECORD + name)


def _note(name: str, indices: tuple[t.Expression, ...], value: t.Expression) -> t.Assign:
    return t.Assign(t.Index(t.Name(RECORD + name), indices), "=", value)


def _chances(node: t.Tilde, column: t.Declare) -> Iterator[t.Statement]:
    assert isinstance(node.left, t.Index)
    assert column.type.upper
    each = t.Name("each_category")
    chance = t.Call("exp", (t.Call(f"{node.distribution}_lpmf", (each, *node.arguments)),))
    note = _note(f"{column.name}_probability", (*node.left.indices, each), chance)
    yield t.For(each.name, t.Number("1"), column.type.upper, (note,))


def tracing(program: t.Program, wanted: Collection[str]) -> t.Program:
    """Record those of these quantities that the program has, on each trial.

    ``x`` is a variable of the trial, or one that outlasts it, as the trial first reads it.
    ``x_after`` is the latter as the trial leaves it. ``y_probability`` holds the probability of
    each category of the response ``y``, which counts from 1.
    """
    columns, records = {x.name: x for x in program.data if is_per_trial(x)}, {}
    loop = next(x for x in program.model if isinstance(x, t.For) and is_trial_loop(x))
    trial = (t.Name(loop.name),)

    def noted(name: str, variable: t.Declare) -> Iterator[t.Statement]:
        if name in wanted:
            records[name] = record(name, variable.type.array + variable.type.sizes)
            yield _note(name, trial, t.Name(variable.name))

    def change(node: Any) -> Any:
        if isinstance(node, t.Declare) and node.value:
            return node, *noted(node.name, node)
        column = columns.get(str(t.root_of(node.left))) if isinstance(node, t.Tilde) else None
        if column and (name := f"{column.name}_probability") in wanted:
            records[name] = record(name, (column.type.upper,))
            return node, *_chances(node, column)
        return node

    lasting = [x for x in program.model if isinstance(x, t.Declare)]
    unread, body = list(lasting), list[t.Statement]()
    for node in loop.body:
        own = (x for x, _ in flow.leaves((node,)))
        read = t.names_in(tuple(vars(x).get("value", x) for x in own))
        for variable in [x for x in unread if x.name in read]:
            unread.remove(variable)
            body += noted(variable.name, variable)
        body += t.transform((node,), change)
    body += [note for variable in lasting for note in noted(f"{variable.name}_after", variable)]
    return with_loop(program, loop, tuple(body), records.values())


def _may_be_off(term: t.Increment, known: set[str]) -> bool:
    """Whether data may switch a term off, as in ``valid[t] * term`` or ``valid[t] ? term : 0``."""
    match flow.term_value(term):
        case t.Conditional():
            return True
        case t.Binary("*", left, right):
            return any(set() < t.names_in(factor) <= known for factor in (left, right))
    return False


def counting(roles: Roles) -> t.Program:
    """Record which trials score each response. Under the name "" are terms that score none."""
    loop, records = roles.loop, {}
    known = {x.name for x in roles.program.data} | {loop.name}

    def change(node: Any) -> Any:
        if not flow.is_term(node):
            return node
        names = [COUNTED + name for name in scored_by(node) or [""]]
        records.update({name: record(name) for name in names})
        notes: t.Body = tuple(_note(name, (t.Name(loop.name),), t.Number("1")) for name in names)
        if isinstance(node, t.Increment) and _may_be_off(node, known):
            notes = (t.If(t.Binary("!=", node.value, t.Number("0")), notes, line=node.line),)
        return *notes, node

    return with_loop(roles.program, loop, t.transform(loop.body, change), records.values())


def watching(roles: Roles) -> t.Program:
    """Record every variable that a trial sets, and the terms of each discrete response.

    One that outlasts the trial is recorded where the trial first uses it, and as ``x_after`` where
    the trial leaves it. An array of trials gives each trial its own element.
    """
    program, loop = roles.program, roles.loop
    trial, known = (t.Name(loop.name),), {x.name for x in program.data} - {TRIAL_COUNT}
    declared, records = flow.declarations(program.model), dict[str, t.Declare]()

    def noted(variable: str, suffix: str = "") -> Iterator[t.Statement]:
        shape = declared[variable].type.shape
        by_trial = TRIAL_COUNT in t.names_in(shape[:1])
        sizes, value = shape[by_trial:], t.Name(variable)
        plain = all(isinstance(x, t.Number) or vars(x).get("name") in known for x in sizes)
        if plain and not variable.startswith("qqw_"):
            records[variable + suffix] = record(variable + suffix, sizes)
            note = _note(variable + suffix, trial, t.Index(value, trial) if by_trial else value)
            inside = t.Binary("<=", *trial, shape[0]) if by_trial else t.Number("1")
            yield t.If(inside, (note,)) if by_trial else note

    assigned = flow.assigned(loop)
    written = [x for x in declared if x in assigned]
    arrays = [x for x in written if TRIAL_COUNT in t.names_in(declared[x].type)]
    lasting = [x for x in written if x in roles.carried and x not in arrays]

    def change(node: Any) -> Any:
        name = t.written_by(node)
        if name and vars(node)["value"] and name in declared and name not in arrays + lasting:
            return node, *noted(name)
        responses = [roles.responses[x] for x in scored_by(node)]
        if len(responses) != 1 or not responses[0].is_whole or not flow.term_value(node):
            return node
        own, value = TERM + responses[0].name, flow.term_value(node)
        records[own], cell = record(own), f"{RECORD}{own}[{loop.name}]"
        start, adding = parse_statements(f"if (is_nan({cell})) {cell} = 0; {cell} += 0;")
        return node, start, replace(adding, value=value)  # type: ignore[call-arg]

    uses = [t.names_in(x) - flow.assigned(x) for x in loop.body]
    first_use = {name: next((k for k, x in enumerate(uses) if name in x), 0) for name in lasting}
    body: list[t.Statement] = []
    for place, node in enumerate(loop.body):
        body += [note for name in lasting if first_use[name] == place for note in noted(name)]
        body += t.transform((node,), change)
    body += [note for name in arrays for note in noted(name)]
    body += [note for name in lasting for note in noted(name, "_after")]
    return with_loop(program, loop, tuple(body), records.values())
