"""Stan's functions for which it matters which way a vector lies. To add one, add a row.

Each takes a way to allocate memory, and then its arguments with their axes.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from qqw_bayes.engines.kernel import ir
from qqw_bayes.engines.kernel.containers import (
    Container,
    UnsupportedError,
    elementwise,
    for_each,
    laid_out,
    listed,
    repeat,
    select,
    shape_of,
    specimen,
)
from qqw_bayes.engines.kernel.functions import OF_CONTAINERS, Table, transposed
from qqw_bayes.engines.kernel.ir import INT, REAL, Cell, Number
from qqw_bayes.engines.kernel.maths import at_least, real
from qqw_bayes.language import axes
from qqw_bayes.language.axes import ACROSS, ARRAY, DOWN, MATRIX, Axes

type Allocate = Callable[[str, bool, list[Number]], Cell]


class Oriented:
    """A value, with what each of its indices runs along."""

    def __init__(self, value: Any, along: Axes) -> None:
        self.value, self.axes, self.shape = value, along, shape_of(value)
        if len(self.axes) != len(self.shape):
            raise UnsupportedError("it is not clear which way a vector lies. Put it in a variable")

    def as_matrix(self) -> Container:
        if ARRAY in self.axes:
            raise UnsupportedError("an array cannot be used here")
        rows = self.value if DOWN in self.axes else listed([self.value])
        if ACROSS in self.axes:
            return rows
        return Container(rows.size, lambda k: listed([rows.at(k)]))


def _from_matrix(x: Container, wanted: Axes) -> Any:
    return select(x, [slice(None) if axis in wanted else 1 for axis in MATRIX])


def _cells(allocate: Allocate, shape: list[Number], *held: Any, least: str = REAL) -> Any:
    """Memory that is wide enough for the elements of these containers."""
    specimens = [specimen(x) for x in held]
    kind = ir.widest(least, *map(ir.kind_of, specimens))
    return laid_out(allocate(kind, any(map(ir.has_lanes, specimens)), shape), shape)


def product(allocate: Allocate, left: Oriented, right: Oriented) -> Any:
    rows, columns = left.as_matrix(), transposed(right.as_matrix())
    cells = _cells(allocate, [rows.size, columns.size], rows, columns)

    def fill(i: Number, j: Number) -> None:
        cells.at(i).at(j).store(OF_CONTAINERS["dot_product"](rows.at(i), columns.at(j)))

    repeat(rows.size, lambda i: repeat(columns.size, partial(fill, i)))
    return _from_matrix(elementwise(Cell.load, cells), axes.of_product(left.axes, right.axes))


def _appended(along: str, allocate: Allocate, one: Oriented, two: Oriented) -> Any:
    turned = transposed if along == ACROSS else lambda x: x
    top, bottom = turned(one.as_matrix()), turned(two.as_matrix())
    above, below = (
        max(x.size, 0) if isinstance(x.size, int) else at_least(0, x.size) for x in (top, bottom)
    )
    cells = _cells(allocate, [above + below, shape_of(top)[1]], top, bottom)
    for_each(Cell.store, Container(above, cells.at), top)
    for_each(Cell.store, Container(below, lambda k: cells.at(above + k)), bottom)
    joined = turned(elementwise(Cell.load, cells))
    return _from_matrix(joined, axes.of_joined(along, one.axes, two.axes))


def _cumulative_sum(allocate: Allocate, x: Oriented) -> Container:
    cells = _cells(allocate, [x.value.size], x.value, least=INT)
    like = specimen(cells)
    running = Cell.holding(ir.widen(0, like.kind, like.lanes))

    def add(cell: Cell, element: Number) -> None:
        running.store(running.load() + element)
        cell.store(running.load())

    for_each(add, cells, x.value)
    return elementwise(Cell.load, cells)


def _flat(x: Oriented) -> Container:
    """Stan goes down the columns of a matrix, and along the rows of an array."""
    if ARRAY in x.axes and set(x.axes) != {ARRAY}:
        raise UnsupportedError("an array of vectors cannot be flattened")
    if len(x.shape) == 1:
        return x.value
    value, shape = (transposed(x.value), x.shape[::-1]) if x.axes == MATRIX else (x.value, x.shape)

    def at(place: Number) -> Any:
        indices: list[Number] = []
        for size in reversed(shape):
            indices.insert(0, ir.instruction("urem", place, at_least(1, size)) + 1)
            place = ir.instruction("udiv", place, at_least(1, size))
        return select(value, indices)

    return Container(math.prod(shape), at)


def _rep_matrix(_: Allocate, x: Oriented, *sizes: Oriented) -> Container:
    repeated = OF_CONTAINERS["rep_array"](elementwise(real, x.value), *(n.value for n in sizes))
    return transposed(repeated) if x.axes == (DOWN,) else repeated


OF_MATRICES: Table = {
    "append_col": partial(_appended, ACROSS),
    "append_row": partial(_appended, DOWN),
    "cols": lambda _, x: shape_of(x.as_matrix())[1],
    "cumulative_sum": _cumulative_sum,
    "rep_matrix": _rep_matrix,
    "rows": lambda _, x: x.as_matrix().size,
    "size": lambda _, x: x.value.size if ARRAY in x.axes else math.prod(x.shape),
    "to_array_1d": lambda _, x: _flat(x),
    "to_row_vector": lambda _, x: elementwise(real, _flat(x)),
    "to_vector": lambda _, x: elementwise(real, _flat(x)),
}
