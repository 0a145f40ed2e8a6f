"""Vectors, matrices and arrays, whose elements are computed only when they are needed."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import reduce
from typing import Any

from qqw_bayes.engines.kernel import ir
from qqw_bayes.engines.kernel.ir import Cell, Number, Value

_MOST_UNROLLED = 6
# Containers of constants emit nothing, but can still keep Python busy without end.
_LAZY_EFFORT = 0.05

# Stops the kernel unless a condition holds, with a message and the two numbers that fill it in.
REQUIRE: ContextVar[Callable[[Value, str, Number, Number], None]] = ContextVar("require")
# Counts a loop's steps from a first to a last, and stops the kernel once they are too many.
SPEND: ContextVar[Callable[[Number, Number], None]] = ContextVar("spend", default=lambda *_: None)


class UnsupportedError(Exception):
    """Valid Stan that the kernel cannot run. `study.emit` adds the line as a second argument."""


@dataclass(frozen=True)
class Container:
    """A size, and the element at any place from 0. A matrix is a container of its rows."""

    size: Number
    at: Callable[[Number], Any]

    def __post_init__(self) -> None:
        ir.CODE.get().charge(_LAZY_EFFORT)
        if ir.has_lanes(self.size):
            raise UnsupportedError("a size or a range cannot depend on a parameter")


def laid_out(first: Cell, shape: Sequence[Number]) -> Any:
    """The cells of a variable in memory, in row-major order."""
    if not shape:
        return first
    stride = math.prod(shape[1:])
    return Container(shape[0], lambda k: laid_out(first.shifted(k * stride), shape[1:]))


def listed(items: Sequence[Any]) -> Container:
    if not items:
        raise UnsupportedError("an empty list cannot be used")

    def at(k: Number) -> Any:
        if isinstance(k, int):
            return items[k]
        chosen = items[0]
        for place, item in enumerate(items[1:], start=1):
            chosen = elementwise(ir.where, ir.compare("==", k, place), item, chosen)
        return chosen

    return Container(len(items), at)


def _any_item(x: Container) -> Any:
    """One that is as wide as the widest. Its value is never used, so it need not exist."""
    with REQUIRE.set(lambda *_: None), SPEND.set(lambda *_: None):
        return x.at(ir.widen(0, ir.INT))


def shape_of(x: Any) -> list[Number]:
    return [x.size, *shape_of(_any_item(x))] if isinstance(x, Container) else []


def specimen(x: Any) -> Any:
    """A number that shows the kind of all elements, and whether any has lanes."""
    return specimen(_any_item(x)) if isinstance(x, Container) else x


def _lesser(x: Number, y: Number) -> Number:
    known = isinstance(x, int) and isinstance(y, int)
    return min(x, y) if known else ir.where(ir.compare("<", x, y), x, y)


def common_size(values: Sequence[Any]) -> Number | None:
    """The size of those values that are containers, which must agree."""
    size, *others = [x.size for x in values if isinstance(x, Container)] or [None]
    for other in others:
        if other is not size:
            same = ir.compare("==", size, other)
            REQUIRE.get()(same, "the sizes {} and {} do not match", size, other)
            # The kernel goes on if they differ in a branch that no lane takes.
            size = _lesser(size, other)
    return size


def elements_at(values: Sequence[Any], k: Number) -> list[Any]:
    """A number stands for every element of a container."""
    return [x.at(k) if isinstance(x, Container) else x for x in values]


def elementwise(function: Callable[..., Any], *values: Any) -> Any:
    size = common_size(values)
    if size is None:
        return function(*values)
    return Container(size, lambda k: elementwise(function, *elements_at(values, k)))


def repeat(size: Number, body: Callable[[Number], Any]) -> None:
    if isinstance(size, int) and size <= _MOST_UNROLLED:
        for k in range(size):
            body(k)
    else:
        SPEND.get()(1, size)
        with ir.loop(0, size) as index:
            body(index)


def for_each(action: Callable[..., Any], *values: Any) -> None:
    """Act on the matching elements of containers, of any depth."""
    size = common_size(values)
    if size is None:
        action(*values)
    else:
        repeat(size, lambda k: for_each(action, *elements_at(values, k)))


def fold(combine: Callable[[Number, Number], Number], x: Any, empty: Number) -> Number:
    """Combine all elements. Combining `empty` with an element must give that element."""
    if not isinstance(x, Container):
        return x
    if isinstance(x.size, int) and 0 < x.size <= _MOST_UNROLLED:
        return reduce(combine, [fold(combine, x.at(k), empty) for k in range(x.size)])
    result = Cell.holding(ir.alike(empty, specimen(x), least=ir.INT)[0])
    for_each(lambda element: result.store(combine(result.load(), element)), x)
    return result.load()


def kept(x: Container) -> Container:
    """A short vector's elements, computed once however often they are read."""
    if not (isinstance(x.size, int) and 0 < x.size <= _MOST_UNROLLED):
        return x
    items = ir.alike(*map(x.at, range(x.size)))
    cells = laid_out(Cell.on_stack(items[0].kind, items[0].lanes, x.size), [x.size])
    for_each(Cell.store, cells, listed(items))
    return Container(x.size, lambda k: items[k] if isinstance(k, int) else cells.at(k).load())


def position(index: Number, size: Number) -> Number:
    """Stan's index as a place from 0, once it is known to lie inside."""
    if ir.has_lanes(index):
        raise UnsupportedError("this index cannot depend on a parameter. Use if, or ? :")
    if isinstance(index, int) and isinstance(size, int) and 1 <= index <= size:
        return index - 1
    place = ir.widen(index, ir.INT) - 1
    inside = (place >= 0) & (place < size)
    REQUIRE.get()(inside, "the index {} lies outside 1 to {}", index, size)
    # The kernel goes on if the index is in a branch that no lane takes.
    return ir.where(inside, place, 0)


def _by_lane(x: Container, index: Value) -> Any:
    """Each lane's own element, out of all of them. A lane whose index lies outside is ruled out."""
    like = _any_item(x)
    if isinstance(like, Container):
        return Container(
            like.size, lambda j: _by_lane(Container(x.size, lambda k: x.at(k).at(j)), index)
        )
    REQUIRE.get()((index >= 1) & (index <= x.size), "", 0, 0)
    found = Cell.holding(ir.widen(0, ir.kind_of(like), lanes=True))
    repeat(
        x.size,
        lambda k: found.store(ir.where(ir.compare("==", index, k + 1), x.at(k), found.load())),
    )
    return found.load()


def select(x: Any, indices: Sequence[Any]) -> Any:
    """Index by numbers, by containers of them, or by slices with Stan's inclusive ends."""
    if not indices:
        return x
    ir.CODE.get().charge(_LAZY_EFFORT)
    index, *rest = indices
    if isinstance(index, slice):
        first = 1 if index.start is None else index.start
        size = (x.size if index.stop is None else index.stop) - first + 1
        size = max(size, 0) if isinstance(size, int) else ir.where(size > 0, size, 0)
        index = Container(size, lambda k: first + k)
    if isinstance(index, Container):
        return Container(index.size, lambda k: select(x, [index.at(k), *rest]))
    if ir.has_lanes(index) and not isinstance(specimen(x), Cell):
        return select(_by_lane(x, index), rest)
    return select(x.at(position(index, x.size)), rest)
