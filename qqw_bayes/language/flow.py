"""What depends on what in a program's statements."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from qqw_bayes.language import tree as t

DENSITY = ("_lpdf", "_lpmf", "_lupdf", "_lupmf")
_TAILS = ("_lcdf", "_lccdf")
_BODIES = ("body", "then", "otherwise")


def bodies(node: t.Statement) -> list[t.Body]:
    return [vars(node)[name] for name in _BODIES if name in vars(node)]


def with_bodies(node: t.Statement, change: Callable[[t.Body], t.Body]) -> t.Statement:
    return refilled(node, node, change)


def refilled(
    bare: t.Statement, node: t.Statement, change: Callable[[t.Body], t.Body]
) -> t.Statement:
    """`bare` with the changed bodies of `node`."""
    changed: dict[str, Any] = {k: change(vars(node)[k]) for k in _BODIES if k in vars(node)}
    return replace(bare, **changed)


def heading(node: t.Statement) -> tuple[t.Node, ...]:
    """A statement's own expressions: for a loop or a branch, those that control it."""
    parts = (x for name, x in vars(node).items() if name not in _BODIES)
    return tuple(x for x in parts if isinstance(x, t.Node | tuple))  # type: ignore[misc]


def leaves(body: t.Body, around: t.Body = ()) -> Iterator[tuple[t.Statement, t.Body]]:
    """Each simple statement in order, with the loops and branches around it."""
    for node in body:
        if not bodies(node):
            yield node, around
        for inner in bodies(node):
            yield from leaves(inner, (*around, node))


def is_term(node: t.Node) -> bool:
    """Whether a statement adds to the target."""
    return isinstance(node, t.Tilde | t.Increment) or (
        isinstance(node, t.Perform) and node.call.function.endswith("_lp")
    )


def term_value(term: t.Statement) -> t.Expression | None:
    """What a term of a discrete response adds, unless a function adds it unseen."""
    if isinstance(term, t.Tilde):
        return t.Call(f"{term.distribution}_lpmf", (term.left, *term.arguments))
    calls = (x.function for x in t.walk(term) if isinstance(x, t.Call))
    return None if any(name.endswith("_lp") for name in calls) else vars(term)["value"]


def terms_in(node: Any) -> list[Any]:
    return list(filter(is_term, t.statements(node)))


def keeping_terms(
    body: t.Body, keeps: Callable[[t.Statement, t.Body], bool], around: t.Body = ()
) -> t.Body:
    """With only those terms that pass a test, given the loops and branches around each."""
    return tuple(
        with_bodies(x, partial(keeping_terms, keeps=keeps, around=(*around, x)))
        for x in body
        if not is_term(x) or keeps(x, around)
    )


def density_of(term: t.Node) -> t.Tilde | None:
    """A term as a ``~`` statement, if it is one named density."""
    match term:
        case t.Increment(t.Call(function, (left, *rest))) if function.endswith(DENSITY):
            return t.Tilde(left, function.rpartition("_")[0], tuple(rest), line=term.line)
    return term if isinstance(term, t.Tilde) else None


def variates(node: Any) -> tuple[t.Expression, ...]:
    """What the densities and distribution functions in a tree are of."""
    return tuple(
        x.left if isinstance(x, t.Tilde) else x.arguments[0]
        for x in t.walk(node)
        if isinstance(x, t.Tilde)
        or (isinstance(x, t.Call) and x.function.endswith(DENSITY + _TAILS) and x.arguments)
    )


def assigned(node: Any) -> set[str]:
    return {str(t.written_by(x)) for x in t.statements(node) if isinstance(x, t.Assign)}


def declarations(node: Any) -> dict[str, t.Declare]:
    return {x.name: x for x in t.statements(node) if isinstance(x, t.Declare)}


def variables(node: Any) -> set[str]:
    """The names that are declared, those of loops included."""
    return {x.name for x in t.statements(node) if isinstance(x, t.Declare | t.For)}


def indices_of(node: t.Expression) -> tuple[t.Expression, ...]:
    return (*indices_of(node.base), *node.indices) if isinstance(node, t.Index) else ()


def reads(node: Any) -> Iterator[t.Name | t.Index]:
    """Each variable that is read, with all its indices."""
    match node:
        case t.Name() | t.Index() if t.root_of(node):
            yield node
            yield from reads(indices_of(node))
        case t.Assign(target, "=", value):
            yield from reads((indices_of(target), value))
        case t.Node() | tuple():
            for part in node if isinstance(node, tuple) else vars(node).values():
                yield from reads(part)


def indexed_sizes(program: t.Program) -> Iterator[tuple[str | None, t.Expression]]:
    """Each variable that serves as an index, with the size of the axis along which it does."""
    shapes = {name: x.type.shape for name, x in declarations(program).items()}
    for use in reads(program):
        indexers = map(t.root_of, indices_of(use))
        yield from zip(indexers, shapes.get(str(t.root_of(use)), ()), strict=False)


class Sources:
    """The names on which anything in some statements depends, whatever their order."""

    def __init__(self, body: t.Body) -> None:
        self._direct: dict[str | None, set[str]] = {}
        for node, around in leaves(body):
            if name := t.written_by(node):
                own = t.names_in((node, *map(heading, around)))
                self._direct.setdefault(name, set()).update(own)

    def __call__(self, node: Any) -> set[str]:
        found, waiting = set[str](), t.names_in(node)
        while waiting:
            found |= waiting
            waiting = set().union(*(self._direct.get(name, ()) for name in waiting)) - found
        return found


def uniquely_named(body: t.Body, taken: set[str]) -> t.Body:
    """Number any variable whose name is taken, so that statements can move between scopes."""

    def scope(statements: t.Body, outer: dict[str, t.Expression]) -> t.Body:
        names, result = dict(outer), []
        for node in statements:
            bare = t.substitute(with_bodies(node, lambda _: ()), names)
            own = names if isinstance(node, t.Declare) else dict(names)
            if isinstance(bare, t.Declare | t.For):
                numbered = (bare.name + f"_{k}" * (k > 1) for k in range(1, len(taken) + 2))
                taken.add(name := next(x for x in numbered if x not in taken))
                own[bare.name], bare = t.Name(name), replace(bare, name=name)
            result.append(refilled(bare, node, partial(scope, outer=own)))
        return tuple(result)

    return scope(body, {})


def carried(loop: t.For, lasting: Collection[str]) -> set[str]:
    """The variables through which one pass of a loop can affect the next."""
    found, written = set[str](), assigned(loop) & set(lasting)

    def passes(body: t.Body, known: set[Any]) -> set[Any]:
        for node in body:
            for read in reads(heading(node) if bodies(node) else node):
                if known.isdisjoint({place(read, loop.name), t.root_of(read)}):
                    found.add(str(t.root_of(read)))
            sides = [passes(inner, set(known)) for inner in bodies(node)]
            known |= set.intersection(*sides) if sides else set()
            if isinstance(node, t.Assign) and node.operator == "=":
                known.add(place(node.target, loop.name))
        return known

    passes(loop.body, set())
    places: dict[str, set[Any]] = {}
    for use in (*reads(loop), *(x.target for x in t.statements(loop) if isinstance(x, t.Assign))):
        places.setdefault(str(t.root_of(use)), set()).add(place(use, loop.name))
    return {name for name in found & written if len(places[name]) > 1 or name in places[name]}


def place(use: t.Expression, trial: str) -> Any:
    """A variable's name, and its first index too if that follows the trial."""
    first = indices_of(use)[:1]
    follows = t.names_in(first) == {trial} and not isinstance(first[0], t.Span)
    return (t.root_of(use), *first) if follows else t.root_of(use)
