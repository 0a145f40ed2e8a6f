"""Write LLVM's intermediate code with Python's operators.

A number is a Python constant or a `Value`. A value is one for all lanes, or a vector with an
element for each lane. Operators widen as Stan does, from truth to integer to real, and from one
value to lanes.
"""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any

TRUTH, INT, REAL = "i1", "i64", "double"
_KINDS = (TRUTH, INT, REAL)
_COMPARISONS = {
    "<": ("slt", "olt"), "<=": ("sle", "ole"), ">": ("sgt", "ogt"), ">=": ("sge", "oge"),
    "==": ("eq", "oeq"), "!=": ("ne", "une"),
}  # fmt: skip

MOST_STACK_BYTES = 2**20
_BRANCH_EFFORT, _LOOP_EFFORT = 5, 30

type Number = Any


class TooLargeError(Exception):
    """The code has passed its allowance."""


class Code:
    """The body of one function, for a number of lanes.

    Its `effort` foretells the time of compiling, in units of one plain instruction.
    """

    def __init__(self, width: int, allowance: float = math.inf) -> None:
        self.width, self._allowance = width, allowance
        self.effort, self.stack_bytes = 0.0, 0
        # Calls of these functions of the C library may be moved out of loops.
        self.pure: set[str] = set()
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._numbers = count()

    def charge(self, effort: float) -> None:
        self.effort += effort
        if self.effort > self._allowance or self.stack_bytes > MOST_STACK_BYTES:
            raise TooLargeError

    def fresh(self) -> str:
        self.charge(1)
        return f"v{next(self._numbers)}"

    def compute(self, instruction: str) -> str:
        name = "%" + self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def type_of(self, kind: str, lanes: bool) -> str:
        return f"<{self.width} x {kind}>" if lanes else kind

    def function(self, name: str, arguments: tuple[str, ...]) -> str:
        """The whole module, for a function of integers that returns 0 unless it stops early."""
        header = f"define i64 @{name}({', '.join(f'i64 %{x}' for x in arguments)}) #0 {{"
        # Without these, LLVM keeps to half of a 512-bit register.
        attributes = 'attributes #0 = { nounwind "prefer-vector-width"="512" }'
        body = [*self.entry, *self.lines, "ret i64 0", "}"]
        return "\n".join([header, *body, *self.declarations, attributes])


CODE: ContextVar[Code] = ContextVar("code")


def _arithmetic(name: str, swap: bool = False) -> Callable[[Value, Number], Value]:
    def operate(x: Value, y: Number) -> Value:
        x, y = alike(*((y, x) if swap else (x, y)), least=REAL if name == "div" else INT)
        return instruction(f"f{name} contract" if x.kind == REAL else name, x, y)

    return operate


@dataclass(frozen=True, eq=False)
class Value:
    """What a register holds. Division is always real."""

    name: str
    kind: str
    lanes: bool = False

    @property
    def type(self) -> str:
        return CODE.get().type_of(self.kind, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A value is not known until the code runs.")

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", swap=True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", swap=True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", swap=True)

    def __neg__(self) -> Value:
        return _result(f"fneg {self}", self) if self.kind == REAL else 0 - self

    def __lt__(self, other: Number) -> Value:
        return compare("<", self, other)

    def __le__(self, other: Number) -> Value:
        return compare("<=", self, other)

    def __gt__(self, other: Number) -> Value:
        return compare(">", self, other)

    def __ge__(self, other: Number) -> Value:
        return compare(">=", self, other)

    def __and__(self, other: Number) -> Value:
        return instruction("and", self, other)

    def __or__(self, other: Number) -> Value:
        return instruction("or", self, other)

    def __invert__(self) -> Value:
        return instruction("xor", self, True)


def _result(text: str, like: Value, kind: str | None = None) -> Value:
    return Value(CODE.get().compute(text), kind or like.kind, like.lanes)


def kind_of(x: Number) -> str:
    return x.kind if isinstance(x, Value) else {bool: TRUTH, int: INT}.get(type(x), REAL)


def has_lanes(x: Number) -> bool:
    return isinstance(x, Value) and x.lanes


def widest(*kinds: str) -> str:
    return max(kinds, key=_KINDS.index)


def widen(x: Number, kind: str, lanes: bool = False) -> Value:
    """A number as a value of this kind, in lanes if it has them or if they are asked for."""
    code = CODE.get()
    if not isinstance(x, Value):
        text = f"0x{struct.pack('>d', x).hex()}" if kind == REAL else str(int(x))
        return Value(f"splat ({kind} {text})" if lanes else text, kind, lanes)
    if x.kind != kind:
        cast = "zext" if kind == INT else "uitofp" if x.kind == TRUTH else "sitofp"
        x = _result(f"{cast} {x} to {code.type_of(kind, x.lanes)}", x, kind)
    if lanes and not x.lanes:
        wide, zeros = code.type_of(kind, True), f"{code.type_of('i32', True)} zeroinitializer"
        first = code.compute(f"insertelement {wide} poison, {x}, i64 0")
        return Value(
            code.compute(f"shufflevector {wide} {first}, {wide} poison, {zeros}"), kind, True
        )
    return x


def whole(x: Value) -> Value:
    """A real as an integer. One that is out of range gives some integer."""
    kind = CODE.get().type_of(INT, x.lanes)
    return _result(f"freeze {_result(f'fptosi {x} to {kind}', x, INT)}", x, INT)


def alike(*numbers: Number, least: str = TRUTH) -> list[Value]:
    kind, lanes = widest(least, *map(kind_of, numbers)), any(map(has_lanes, numbers))
    return [widen(x, kind, lanes) for x in numbers]


def instruction(name: str, x: Number, y: Number) -> Value:
    x, y = alike(x, y)
    return _result(f"{name} {x}, {y.name}", x)


def compare(operator: str, x: Number, y: Number) -> Value:
    x, y = alike(x, y, least=INT)
    whole, real = _COMPARISONS[operator]
    test = f"fcmp {real}" if x.kind == REAL else f"icmp {whole}"
    return _result(f"{test} {x}, {y.name}", x, TRUTH)


def truth(x: Number) -> Value:
    return widen(x, TRUTH) if kind_of(x) == TRUTH else compare("!=", x, 0)


def where(condition: Number, x: Number, y: Number) -> Value:
    condition, (x, y) = truth(condition), alike(x, y)
    x, y = (widen(z, z.kind, condition.lanes) for z in (x, y))
    return _result(f"select {condition}, {x}, {y}", x)


def any_lane(condition: Value) -> Value:
    if not condition.lanes:
        return condition
    code = CODE.get()
    return Value(code.compute(f"icmp ne i{code.width} {_packed(condition)}, 0"), TRUTH)


def _packed(condition: Value) -> str:
    return CODE.get().compute(f"bitcast {condition} to i{CODE.get().width}")


def reinterpret(x: Value) -> Value:
    """The bits of a real as an integer, or the other way round."""
    kind = INT if x.kind == REAL else REAL
    return _result(f"bitcast {x} to {CODE.get().type_of(kind, x.lanes)}", x, kind)


def call(function: str, *arguments: Number) -> Value:
    """A real function: one of LLVM's on all lanes at once, or the C library's on each in turn."""
    code, values = CODE.get(), alike(*arguments, least=REAL)
    first = values[0]
    if function.startswith("llvm."):
        function += f".v{code.width}f64" if first.lanes else ".f64"
    elif first.lanes:
        return from_lanes(
            [call(function, *(lane(x, k) for x in values)) for k in range(code.width)]
        )
    declared = f"declare {first.type} @{function}({', '.join(x.type for x in values)})"
    pure = " speculatable memory(none) nounwind willreturn" * (function in code.pure)
    code.declarations[declared + pure] = None
    return _result(f"call {first.type} @{function}({', '.join(map(str, values))})", first)


def lane(x: Value, k: int) -> Value:
    return Value(CODE.get().compute(f"extractelement {x}, i64 {k}"), x.kind) if x.lanes else x


def from_lanes(values: list[Value]) -> Value:
    """One value for each lane. A single lane needs no vector."""
    if len(values) == 1:
        return values[0]
    whole = Value("poison", values[0].kind, True)
    for k, x in enumerate(values):
        whole = _result(f"insertelement {whole}, {x}, i64 {k}", whole)
    return whole


@dataclass(frozen=True, eq=False)
class Cell:
    """A place in memory."""

    address: str
    kind: str
    lanes: bool = False

    @classmethod
    def on_stack(cls, kind: str, lanes: bool = False, size: int = 1) -> Cell:
        code = CODE.get()
        code.stack_bytes += max(64, 8 * size * (code.width if lanes else 1))
        address = "%" + code.fresh()
        code.entry.append(f"{address} = alloca [{size} x {code.type_of(kind, lanes)}], align 64")
        return cls(address, kind, lanes)

    @classmethod
    def holding(cls, x: Number) -> Cell:
        cell = cls.on_stack(kind_of(x), has_lanes(x))
        cell.store(x)
        return cell

    @classmethod
    def at(cls, address: Value, kind: str, lanes: bool = False) -> Cell:
        return cls(CODE.get().compute(f"inttoptr {address} to ptr"), kind, lanes)

    def place(self) -> Value:
        return Value(CODE.get().compute(f"ptrtoint ptr {self.address} to i64"), INT)

    def shifted(self, offset: Number) -> Cell:
        code = CODE.get()
        element, steps = code.type_of(self.kind, self.lanes), widen(offset, INT)
        address = code.compute(f"getelementptr {element}, ptr {self.address}, {steps}")
        return Cell(address, self.kind, self.lanes)

    def load(self) -> Value:
        code = CODE.get()
        name = code.compute(
            f"load {code.type_of(self.kind, self.lanes)}, ptr {self.address}, align 8"
        )
        return Value(name, self.kind, self.lanes)

    def store(self, x: Number) -> None:
        value = widen(x, self.kind, self.lanes)
        assert value.lanes == self.lanes, "Lanes would overrun a cell for one value."
        CODE.get().lines.append(f"store {value}, ptr {self.address}, align 8")


@contextmanager
def when(condition: Value, *, rarely: bool = False) -> Iterator[None]:
    """Run what is written inside only if a condition holds, which is one for all lanes."""
    code = CODE.get()
    code.charge(_BRANCH_EFFORT)
    inside, after = code.fresh(), code.fresh()
    weights = ', !prof !{!"branch_weights", i32 1, i32 1000}' * rarely
    code.lines += [f"br {condition}, label %{inside}, label %{after}{weights}", f"{inside}:"]
    yield
    code.lines += [f"br label %{after}", f"{after}:"]


@contextmanager
def loop(start: Number, stop: Number, wanted: Callable[[], Value] | None = None) -> Iterator[Value]:
    """Repeat what is written inside, from `start` to just before `stop`, while it is `wanted`."""
    code, counter = CODE.get(), Cell.holding(widen(start, INT))
    code.charge(_LOOP_EFFORT)
    test, inside, after = code.fresh(), code.fresh(), code.fresh()
    code.lines += [f"br label %{test}", f"{test}:"]
    index = counter.load()
    going_on = index < stop if wanted is None else (index < stop) & wanted()
    code.lines += [f"br {going_on}, label %{inside}, label %{after}", f"{inside}:"]
    yield index
    counter.store(index + 1)
    code.lines += [f"br label %{test}", f"{after}:"]


def finish(status: Number) -> None:
    """Return from the function."""
    code = CODE.get()
    code.lines += [f"ret {widen(status, INT)}", f"{code.fresh()}:"]
