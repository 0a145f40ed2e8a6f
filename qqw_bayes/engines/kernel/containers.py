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

# Stops the kernel unless a condition holds, with a message and the two numbers that fill it in.
REQUIRE: ContextVar[Callable[[Value, str, Number, Number], None]] = ContextVar("require")


class UnsupportedError(Exception):
    """Valid Stan that the kernel cannot run. The emitter adds the line."""


@dataclass(frozen=True)
class Container:
    """A size, and the element at any place from 0. A matrix is a container of its rows."""

    size: Number
    at: Callable[[Number], Any]


def laid_out(first: Cell, shape: Sequence[Number]) -> Any:
    """The cells of a variable in memory, in row-major order."""
    if not shape:
        return first
    stride = math.prod(shape[1:])
    return Container(shape[0], lambda k: laid_out(first.shifted(k * stride), shape[1:]))


def listed(items: Sequence[Any]) -> Container:
    def at(k: Number) -> Any:
        if isinstance(k, int):
            return items[k]
        chosen = items[0]
        for place, item in enumerate(items[1:], start=1):
            chosen = elementwise(ir.where, ir.compare("==", k, place), item, chosen)
        return chosen

    return Container(len(items), at)


def shape_of(x: Any) -> list[Number]:
    return [x.size, *shape_of(x.at(0))] if isinstance(x, Container) else []


def first_element(x: Any) -> Any:
    return first_element(x.at(0)) if isinstance(x, Container) else x


def common_size(values: Sequence[Any]) -> Number | None:
    """The size of those values that are containers, which must agree."""
    sizes = [x.size for x in values if isinstance(x, Container)]
    for other in sizes[1:]:
        if other is not sizes[0]:
            same = ir.compare("==", sizes[0], other)
            REQUIRE.get()(same, "the sizes {} and {} do not match", sizes[0], other)
    return min(sizes, key=lambda size: not isinstance(size, int), default=None)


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
    result = Cell.holding(ir.alike(empty, first_element(x), least=ir.INT)[0])
    for_each(lambda element: result.store(combine(result.load(), element)), x)
    return result.load()


def position(index: Number, size: Number) -> Number:
    """Stan's index as a place from 0, once it is known to lie inside."""
    if ir.has_lanes(index):
        raise UnsupportedError("an index cannot depend on a parameter. Use if, or ? :")
    if isinstance(index, int) and isinstance(size, int) and 1 <= index <= size:
        return index - 1
    place = ir.widen(index, ir.INT) - 1
    inside = (place >= 0) & (place < size)
    REQUIRE.get()(inside, "the index {} lies outside 1 to {}", index, size)
    # The kernel goes on if the index is in a branch that no lane takes.
    return ir.where(inside, place, 0)


def select(x: Any, indices: Sequence[Any]) -> Any:
    """Index by numbers, by containers of them, or by slices with Stan's inclusive ends."""
    if not indices:
        return x
    index, *rest = indices
    if isinstance(index, slice):
        first = 1 if index.start is None else index.start
        size = (x.size if index.stop is None else index.stop) - first + 1
        size = max(size, 0) if isinstance(size, int) else ir.where(size > 0, size, 0)
        if ir.has_lanes(size):
            raise UnsupportedError("a range cannot depend on a parameter")
        index = Container(size, lambda k: first + k)
    if isinstance(index, Container):
        return Container(index.size, lambda k: select(x, [index.at(k), *rest]))
    return select(x.at(position(index, x.size)), rest)
