"""Catch a program that reads what it never set.

A variable without a value is filled with a pattern of bits that no arithmetic gives. Its last bits
say which variable that is, so a copy of the pattern still names its origin.
"""

from qqw_bayes.engines.kernel import ir
from qqw_bayes.engines.kernel.containers import REQUIRE
from qqw_bayes.engines.kernel.ir import INT, REAL, Cell, Value
from qqw_bayes.language import tree as t

MESSAGE = "{} is read before it is set"
# As a real it is NaN, and as an integer it is far beyond Stan's.
_PATTERN, _MOST_NAMES = 0x7FFC_5E7A_0000_0000, 2**20


def names(program: t.Program) -> list[str]:
    """The variables, in the order of their numbers."""
    return sorted({x.name for x in t.walk(program) if isinstance(x, t.Declare)})


def blank(number: int, kind: str) -> Value:
    bits = ir.widen(_PATTERN + number, INT)
    return ir.reinterpret(bits) if kind == REAL else bits


def checked_load(cell: Cell) -> Value:
    value = cell.load()
    number = (ir.reinterpret(value) if value.kind == REAL else value) - _PATTERN
    REQUIRE.get()((number < 0) | (number >= _MOST_NAMES), MESSAGE, number, 0)
    return value
