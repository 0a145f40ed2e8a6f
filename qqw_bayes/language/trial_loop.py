"""Gather what a program does on each trial into one loop, however it was written.

These rewrites suit most programs and are sure to suit none, so callers hold each result to the
original's likelihood.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT
from qqw_bayes.language.parse import parse_expression, parse_statements
from qqw_bayes.language.terms import per_trial

_ONE, _COUNT = t.Number("1"), t.Name(TRIAL_COUNT)
_ALL_BUT_ONE = t.Binary("-", _COUNT, _ONE)
_TRIAL = t.Name("qqw_trial")
_OF_ALL_TRIALS = frozenset(
    "cumulative_sum dot_product dot_self log_softmax log_sum_exp max mean min prod reverse sd "  # noqa: SIM905
    "softmax sum variance append_row head tail segment".split()
)
_CONVERSIONS = ("to_vector", "to_array_1d", "to_row_vector")


def _is_over_trials(node: t.Node, whole: Collection[str]) -> bool:
    if not isinstance(node, t.For) or node.last is None:
        return False
    rows = (flow.indices_of(x)[:1] for x in flow.reads(node.body) if t.root_of(x) in whole)
    return TRIAL_COUNT in t.names_in(node.last) or (t.Name(node.name),) in rows


def _only_if(condition: t.Expression, body: t.Body) -> Iterator[t.Statement]:
    """These statements under a condition, with their variables declared outside it."""
    for node in body:
        if isinstance(node, t.Declare):
            yield replace(node, value=None)
            if node.value:
                setting = t.Assign(t.Name(node.name), "=", node.value, line=node.line)
                yield t.If(condition, (setting,), line=node.line)
        elif isinstance(node, t.For):
            yield replace(node, body=(t.If(condition, node.body, line=node.line),))
        else:
            yield t.If(condition, (node,), line=node.line)


def _opened(body: t.Body, whole: Collection[str]) -> Iterator[t.Statement]:
    """Bring loops over trials out of the braces and switches around them."""
    for node in body:
        loops = any(_is_over_trials(x, whole) for x in t.statements(node))
        if isinstance(node, t.Block):
            yield from _opened(node.body, whole)
        elif isinstance(node, t.For) and node.first == node.last == _ONE and loops:
            # What is left of a loop over subjects.
            yield from _opened(t.substitute(node.body, {node.name: _ONE}), whole)
        elif isinstance(node, t.If) and (loops or flow.terms_in(node)):
            sides = (node.condition, node.then), (t.Unary("!", node.condition), node.otherwise)
            for condition, side in sides:
                yield from _only_if(condition, tuple(_opened(side, whole)))
        else:
            yield node


def _shifted(index: t.Expression, plus: t.Expression, minus: t.Expression) -> t.Expression:
    if plus == minus:
        return index
    if isinstance(plus, t.Number) and isinstance(minus, t.Number):
        gap = int(plus.value - minus.value)
        return t.Binary("+-"[gap < 0], index, t.Number.of(abs(gap)))
    return t.Binary("-", t.Binary("+", index, plus), minus)


def _as_loop(node: t.Statement, program: t.Program, whole: Collection[str]) -> t.Body:
    """A statement about all trials at once, as a loop."""
    spans = (x for x in t.walk(node) if isinstance(x, t.Span))
    span = next(spans, t.Span(None, None))
    first, last = span.first or _ONE, span.last or _COUNT

    def one(x: Any) -> Any:
        match x:
            case t.Name(name) if name in whole:
                return t.Index(x, (_shifted(_TRIAL, _ONE, first),))
            case t.Index(t.Name(name) as base, (t.Span(start), *rest)) if name in whole:
                return t.Index(base, (_shifted(_TRIAL, start or _ONE, first), *rest))
            case t.Index(t.Name() as base, indices):
                return t.Index(base, one(indices))
            case t.Call(function) if function in _OF_ALL_TRIALS:
                return x
            case t.Call(function, (inner,)) if function in _CONVERSIONS:
                if (each := one(inner)) == inner:
                    return x
                known = flow.declarations((program.data, program.model)).get(str(t.root_of(inner)))
                is_whole = not known or known.type.base == "int"
                return t.Binary("*", t.Number("1.0"), each) if is_whole else each
            case t.Call("rep_vector" | "rep_array", (inner, size)) if size == _COUNT:
                return inner
            case t.Binary(operator, left, right):
                sides = one(left), one(right)
                return x if sides == (left, right) else t.Binary(operator.lstrip("."), *sides)
            case tuple():
                return tuple(map(one, x))
        if isinstance(x, t.Node):
            return replace(x, **{name: one(part) for name, part in vars(x).items()})
        return x

    before: t.Body = ()
    name, inner = t.written_by(node), node
    own = {x.name for x in program.functions}
    if isinstance(node, t.Declare) and node.value:
        before = (replace(node, value=None),)
        inner = t.Assign(t.Name(node.name), "=", node.value, line=node.line)
    elif isinstance(node, t.Increment) and isinstance(call := node.value, t.Call):
        inner = replace(node, value=call.arguments[0]) if call.function == "sum" else node
    if isinstance(inner, t.Assign):
        others = (x for x in t.statements(program.model) if x is not node)
        writers = [x for x in others if t.written_by(x) == name]
        sliced = isinstance(inner.target, t.Name) or t.Span in map(type, t.walk(inner.target))
        plain = name in whole and sliced and not any(vars(x)["value"] for x in writers)
        if not plain or t.names_in(inner.value).isdisjoint(whole):
            return (node,)
    elif not (flow.is_term(inner) or (isinstance(node, t.If) and flow.terms_in(node))):
        return (node,)
    if own & {x.function for x in t.walk(node) if isinstance(x, t.Call)} or one(inner) == inner:
        return (node,)
    return *before, t.For(_TRIAL.name, first, last, (one(inner),), line=node.line)


def _pass_of(loop: t.For, trial: t.Name, columns: Collection[str]) -> t.Body:
    """A loop's statements for one trial, which may be none of its own."""
    first, last, own = loop.first, loop.last, t.Name(loop.name)
    following = t.Binary("+", own, _ONE)
    scored = {flow.indices_of(x)[:1] for x in flow.variates(loop) if t.root_of(x) in columns}
    body = loop.body
    if last == _ALL_BUT_ONE and scored == {(following,)}:
        marked = t.transform(body, lambda x: _TRIAL if x == following else x)
        body = t.substitute(marked, {loop.name: t.Binary("-", own, _ONE), _TRIAL.name: own})
        first, last = _shifted(first, _ONE, t.Number("0")), _COUNT
    body = t.substitute(body, {loop.name: trial})
    if first != _ONE:
        body = (t.If(t.Binary(">=", trial, first), body, line=loop.line),)
    if last and last not in (_COUNT, t.Binary("+", _COUNT, _ONE)):
        body = (t.If(t.Binary("<=", trial, last), body, line=loop.line),)
    return body


def _on_trial(node: Any, trial: t.Name, whole: Collection[str]) -> Any:
    if isinstance(node, t.Index) and isinstance(node.base, t.Name) and node.base.name in whole:
        return replace(node, indices=(trial, *node.indices[1:]))
    return node


def _skips(node: t.Node) -> bool:
    return isinstance(node, t.Leave) and node.keyword != "return"


def gathered(program: t.Program, *, fuse: bool) -> t.Body:
    """The model block with loops from 1 to ``n_trials``, which `fuse` joins where it can."""
    columns, whole = per_trial(program.data), per_trial((program.data, program.model))
    program = replace(program, model=tuple(_opened(program.model, whole)))
    body = [part for node in program.model for part in _as_loop(node, program, whole)]
    named = (x.name for x in body if isinstance(x, t.For) and _is_over_trials(x, whole))
    trial = t.Name(next(named, _TRIAL.name))
    done: list[t.Statement] = []
    inside: list[t.Statement] = []
    after: list[t.Statement] = []

    def close() -> None:
        if inside:
            done.append(t.For(trial.name, _ONE, _COUNT, tuple(inside), line=inside[0].line))
        done.extend(after)
        inside.clear()
        after.clear()

    def touches(node: t.Statement, others: list[t.Statement]) -> bool:
        written = flow.assigned(tuple(others)) | flow.declarations(tuple(others)).keys()
        return bool(t.names_in(node) & written or flow.assigned(node) & t.names_in(tuple(others)))

    for node in body:
        rows = {flow.indices_of(x)[:1] for x in flow.reads(node) if t.root_of(x) in whole}
        if isinstance(node, t.For) and _is_over_trials(node, whole):
            if not fuse or touches(node, after) or any(map(_skips, t.walk(tuple(inside)))):
                close()
            inside += _pass_of(node, trial, columns)
        elif flow.is_term(node) and rows == {(_ONE,)} and not touches(node, after):
            own = t.transform(node, lambda x: _on_trial(x, trial, whole))
            inside.append(t.If(t.Binary("==", trial, _ONE), (own,), line=node.line))
        else:
            (after if touches(node, inside + after) else done).append(node)
    close()
    return tuple(done)


def without_blocks(program: t.Program, blocks: t.Expression, length: str) -> t.Program:
    """Data by block and trial become columns, and a loop over each becomes one over all trials."""
    shape = (blocks, t.Name(length))
    columns = {x.name for x in program.data if x.type.shape[:2] == shape}

    def flat(node: t.Declare) -> t.Declare:
        base = "int" if node.type.base == "int" else "real"
        sizes = (_COUNT, *node.type.shape[2:])
        return replace(node, type=replace(node.type, base=base, array=sizes, sizes=()))

    def change(node: Any) -> Any:
        if isinstance(node, t.Index) and t.root_of(node) in columns:
            if len(indices := flow.indices_of(node)) < 2:
                return node
            at_row = parse_expression(f"(qqw_block - 1) * {length} + qqw_place")
            at_row = t.substitute(at_row, {"qqw_block": indices[0], "qqw_place": indices[1]})
            return t.Index(t.Name(str(t.root_of(node))), (at_row, *indices[2:]))
        if not isinstance(node, t.For) or (node.first, node.last) != (_ONE, blocks):
            return node
        inner = [x for x in node.body if isinstance(x, t.For) and x.last == shape[1]]
        if len(inner) != 1 or inner[0].first != _ONE:
            return node
        (loop,), at = inner, node.body.index(inner[0])
        row, trial = f"{node.name}_{loop.name}", loop.name
        here = parse_expression(f"({node.name} - 1) * {length} + {trial}")
        counting = parse_statements(
            f"int {node.name} = ({row} - 1) %/% {length} + 1;"
            f"int {trial} = ({row} - 1) % {length} + 1;"
        )
        start = tuple(_only_if(parse_expression(f"{trial} == 1"), node.body[:at]))
        end = tuple(_only_if(parse_expression(f"{trial} == {length}"), node.body[at + 1 :]))
        lasting = tuple(x for x in start + end if isinstance(x, t.Declare))
        body = t.transform(start + loop.body + end, lambda x: t.Name(row) if x == here else x)
        body = (*t.on_line(counting, node.line), *(x for x in body if x not in lasting))
        return *lasting, t.For(row, _ONE, _COUNT, body, line=node.line)

    data = tuple(flat(x) if x.name in columns else x for x in program.data)
    count = t.Declare(t.Type("int"), TRIAL_COUNT)
    return t.transform(replace(program, data=(count, *data)), change)
