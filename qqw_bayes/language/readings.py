"""Read a program as a simulator, and as a record of what it holds on each trial.

Both are rewrites. The result writes to arrays of its data, so only the kernel runs it.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial, is_trial_loop
from qqw_bayes.language.parse import parse_statements

# The arrays that readings add to a program's data are named with this.
RECORD = "record_"


def _record(name: str, sizes: tuple[Any, ...]) -> t.Declare:
    return t.Declare(t.Type("real", (t.Name(TRIAL_COUNT), *sizes)), RECORD + name)


def _note(name: str, indices: tuple[t.Expression, ...], value: t.Expression) -> t.Assign:
    return t.Assign(t.Index(t.Name(RECORD + name), indices), "=", value)


def responses(program: t.Program) -> dict[str, t.Declare]:
    """The columns that a program scores."""
    scored = {t.root_of(x.left) for x in t.walk(program.model) if isinstance(x, t.Tilde)}
    return {x.name: x for x in program.data if x.name in scored and is_per_trial(x)}


def drawing(program: t.Program, consequences: Mapping[str, str] | None) -> t.Program:
    """Draw each response just before it is scored, and record it under its name.

    Without `consequences` the program goes on from the real response. With them it goes on from its
    own, after running the statements that they give for that column.
    """
    columns = responses(program)

    def change(node: Any) -> Any:
        if not isinstance(node, t.Tilde) or (name := t.root_of(node.left)) not in columns:
            return node
        assert isinstance(node.left, t.Index)
        draw = t.Call(f"{node.distribution}_rng", node.arguments)
        record = t.Index(t.Name(RECORD + name), node.left.indices)
        # A noise of 0 can be drawn from, though it has no density. NaN still reaches the target.
        whole = columns[name].type.base == "int"
        scored = node if whole else t.Increment(t.Binary("*", t.Number("0"), record))
        if consequences is None:
            return t.Assign(record, "=", draw), scored
        follows = parse_statements(consequences.get(name, ""))
        return t.Assign(node.left, "=", draw), t.Assign(record, "=", node.left), scored, *follows

    records = tuple(_record(name, ()) for name in columns)
    return replace(program, data=program.data + records, model=t.transform(program.model, change))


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
    columns, records = responses(program), {}
    loop = next(x for x in program.model if isinstance(x, t.For) and is_trial_loop(x))
    trial = (t.Name(loop.name),)

    def noted(name: str, variable: t.Declare) -> Iterator[t.Statement]:
        if name in wanted:
            records[name] = _record(name, variable.type.array + variable.type.sizes)
            yield _note(name, trial, t.Name(variable.name))

    def change(node: Any) -> Any:
        if isinstance(node, t.Declare) and node.value:
            return node, *noted(node.name, node)
        column = columns.get(str(t.root_of(node.left))) if isinstance(node, t.Tilde) else None
        if column and (name := f"{column.name}_probability") in wanted:
            records[name] = _record(name, (column.type.upper,))
            return node, *_chances(node, column)
        return node

    lasting = [x for x in program.model if isinstance(x, t.Declare)]
    unread, body = list(lasting), list[t.Statement]()
    for node in loop.body:
        values = tuple(x.value if isinstance(x, t.Assign | t.Declare) else x for x in _leaves(node))
        for variable in [x for x in unread if x.name in t.names_in(values)]:
            unread.remove(variable)
            body += noted(variable.name, variable)
        body += t.transform((node,), change)
    body += [note for variable in lasting for note in noted(f"{variable.name}_after", variable)]
    model = tuple(replace(loop, body=tuple(body)) if x is loop else x for x in program.model)
    return replace(program, data=(*program.data, *records.values()), model=model)


def _leaves(node: t.Statement) -> Iterator[t.Node]:
    return (x for x in t.walk(node) if isinstance(x, t.Assign | t.Declare | t.Tilde | t.Increment))
