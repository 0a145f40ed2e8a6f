"""Let parameters take another value on each trial, and programs start afresh in each session."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_data, parse_expression, parse_statements

TRIAL_COUNT = "n_trials"
# For each trial, the number of trials in its run.
RUN_LENGTH = "qqw_run_length"
_ROW = "qqw_trial_in_run"


def is_trial_loop(node: t.Node) -> bool:
    return isinstance(node, t.For) and (node.last == t.Name(TRIAL_COUNT) or node.name == _ROW)


def is_per_trial(datum: t.Declare) -> bool:
    return (datum.type.array + datum.type.sizes)[:1] == (t.Name(TRIAL_COUNT),)


def _at(names: Collection[str], trial: str) -> dict[str, t.Expression]:
    return {name: parse_expression(f"{name}[level_{name}[{trial}]]") for name in names}


def _written(node: t.Statement) -> set[str]:
    return flow.assigned(node) | ({node.name} if isinstance(node, t.Declare) else set())


def _is_check(node: t.Statement) -> bool:
    return all(isinstance(x, t.Perform) and not flow.is_term(x) for x, _ in flow.leaves((node,)))


def _derived(body: t.Body, parameters: Collection[str]) -> set[str]:
    """These parameters, and the variables that follow from them and that no trial changes."""
    found = set(parameters)
    learned = flow.assigned(tuple(filter(is_trial_loop, body)))
    others = [node for node in body if not is_trial_loop(node)]
    while (
        more := {k for x in others if t.names_in(x) & found for k in _written(x)} - learned - found
    ):
        found |= more
    return found


def only_starts(program: t.Program, parameter: str) -> bool:
    """Whether a parameter sets nothing but the values from which the trials start."""
    loops = tuple(filter(is_trial_loop, program.model))
    return bool(loops) and t.names_in(loops).isdisjoint(_derived(program.model, [parameter]))


def _late_learning(loop: t.For, program: t.Program) -> list[t.Statement]:
    """The statements with which a trial learns from the trial before, and from nothing newer."""
    columns = {x.name for x in program.data if is_per_trial(x)}
    previous = t.Binary("-", t.Name(loop.name), t.Number("1"))
    lasting = flow.declarations(program).keys() - flow.declarations(loop).keys()
    carried = flow.carried(loop, lasting)
    taught = flow.Sources(loop.body)(tuple(map(t.Name, carried)))
    # An array of each trial's prediction error, say, belongs to its trial as a column does.
    columns |= {
        str(t.written_by(x))
        for x in t.walk(loop.body)
        if isinstance(x, t.Assign) and flow.indices_of(x.target)[:1] == (t.Name(loop.name),)
        if x.operator == "=" and t.names_in(x.value) & columns
        if t.written_by(x) not in t.names_in(x.value)
    }
    # For each variable that a trial makes afresh, the trials whose data it holds.
    holds: dict[str | None, set[t.Expression]] = {}

    def trials_read(node: Any) -> set[t.Expression]:
        uses = [(t.root_of(x), flow.indices_of(x)[:1]) for x in flow.reads(node)]
        return {x for name, at in uses for x in (at if name in columns else holds.get(name, ()))}

    found = []
    for node, around in flow.leaves(loop.body):
        nearest_first = (node, *map(flow.heading, reversed(around)))
        read = next(filter(None, map(trials_read, nearest_first)), set())
        if (name := t.written_by(node)) and name not in carried:
            holds.setdefault(name, set()).update(read)
        if name in taught and read == {previous}:
            found.append(node)
    return found


def _levelled(
    loop: t.For, program: t.Program, varying: Collection[str], again: t.Body, derived: set[str]
) -> t.Body:
    """A loop's statements under the trial's levels, or under those of the trial they learn from."""
    own, previous = _at(varying, loop.name), _at(varying, f"max({loop.name} - 1, 1)")
    late = [x for x in _late_learning(loop, program) if t.names_in(x) & derived]

    def levelled(body: t.Body) -> t.Body:
        result: list[t.Statement] = []
        for node in body:
            if any(node is x for x in late):
                result += t.substitute((*again, node), previous) + t.substitute(again, own)
            else:
                bare = t.substitute(flow.with_bodies(node, lambda _: ()), own)
                result.append(flow.refilled(bare, node, levelled))
        return tuple(result)

    return levelled(loop.body)


def with_levels(program: t.Program, varying: Collection[str]) -> t.Program:
    """Give each of these parameters a vector of levels, and data that say which a trial has.

    In the loop over trials a parameter is that trial's level, and so is whatever was derived from
    it before. A variable that the loop goes on to change starts from the first trial's level.
    """
    if not varying:
        return program
    body = program.transformed_parameters + program.model
    derived = _derived(body, varying)
    checks = tuple(x for x in body if _is_check(x) and t.names_in(x) & derived)
    again: list[t.Statement] = []
    rewritten: list[t.Statement] = []
    for place, node in enumerate(body):
        if isinstance(node, t.For) and is_trial_loop(node):
            inside = t.substitute((*again, *checks), _at(varying, node.name))
            inside += _levelled(node, program, varying, tuple(again), derived)
            rewritten.append(replace(node, body=inside))
            continue
        own = _written(node) & derived
        if not own and t.names_in(node).isdisjoint(derived):
            rewritten.append(node)
            continue
        changes = flow.assigned(body[place + 1 :]) - derived
        repeatable = own == _written(node) - flow.declarations(flow.bodies(node) and node).keys()
        repeatable &= t.names_in(node).isdisjoint(changes)
        late = node not in checks and any(map(is_trial_loop, rewritten))
        if flow.terms_in(node) or late or (own and not repeatable):
            raise QqwError(
                f"Line {node.line} of the program uses a parameter that differs between trials, "
                "but belongs to no trial. Move it into the loop over trials."
            )
        if isinstance(node, t.Declare):
            node = replace(node, type=replace(node.type, lower=None, upper=None))
            again += [
                t.Assign(t.Name(node.name), "=", x, line=node.line)
                for x in [node.value]
                if x and own
            ]
        elif own:
            again.append(node)
        rewritten.append(t.substitute(node, _at(varying, "1")))
    levels = "".join(
        f"int<lower=1> n_level_{name}; array[{TRIAL_COUNT}] int level_{name};" for name in varying
    )
    parameters = tuple(
        replace(x, type=replace(x.type, base="vector", sizes=(t.Name(f"n_level_{x.name}"),)))
        if x.name in varying
        else x
        for x in program.parameters
    )
    return replace(
        program,
        data=program.data + parse_data(levels),
        parameters=parameters,
        transformed_parameters=(),
        model=tuple(rewritten),
    )


def in_runs(program: t.Program) -> t.Program:
    """Run the model block on each run of trials in turn, as if it were all that a subject did."""
    columns = {x.name for x in program.data if is_per_trial(x)}
    before, length = t.Name("qqw_before"), t.Name("qqw_length")
    rows = t.Span(t.Binary("+", before, t.Number("1")), t.Binary("+", before, length))

    def change(node: Any) -> Any:
        match node:
            case t.Name(name) if name in columns:
                return t.Index(node, (rows,))
            case t.Index(t.Index(column, (span,)), (first, *rest)) if span == rows:
                if not isinstance(first, t.Span) and t.names_in(first).isdisjoint(columns):
                    return t.Index(column, (t.Binary("+", before, first), *rest))
            case t.For(name, first, last, body) if last == length:
                trial = t.Declare(t.Type("int"), name, t.Binary("-", t.Name(_ROW), before))
                start = t.Binary("+", before, first)
                return t.For(_ROW, start, rows.last, (trial, *body), line=node.line)
        return length if node == t.Name(TRIAL_COUNT) else node

    start, measuring, moving = parse_statements(
        f"int qqw_before = 0; int qqw_length = {RUN_LENGTH}[qqw_before + 1];"
        "qqw_before += qqw_length;"
    )
    runs = t.While(
        t.Binary("<", before, t.Name(TRIAL_COUNT)),
        (measuring, t.Block(t.transform(program.model, change)), moving),
    )
    lengths = parse_data(f"array[{TRIAL_COUNT}] int {RUN_LENGTH};")
    return replace(program, data=program.data + lengths, model=(start, runs))
