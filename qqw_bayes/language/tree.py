"""The nodes of a Stan program, and the two ways to go through them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from operator import is_
from typing import Any


@dataclass(frozen=True)
class Node:
    """Any part of a program."""


@dataclass(frozen=True)
class Expression(Node):
    """Something that has a value."""


@dataclass(frozen=True)
class Number(Expression):
    """A literal. In Stan 1 and 1.0 differ, so it is kept as text."""

    text: str

    @classmethod
    def of(cls, value: float) -> Number:
        return cls(str(int(value)) if isinstance(value, int) else repr(float(value)))

    @property
    def value(self) -> float:
        return int(self.text) if self.text.lstrip("-").isdigit() else float(self.text)


@dataclass(frozen=True)
class Text(Expression):
    quoted: str


@dataclass(frozen=True)
class Name(Expression):
    name: str


@dataclass(frozen=True)
class Span(Expression):
    """A range of indices. An end that is left out is that of the container."""

    first: Expression | None
    last: Expression | None


@dataclass(frozen=True)
class Index(Expression):
    base: Expression
    indices: tuple[Expression, ...]


@dataclass(frozen=True)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Unary(Expression):
    """A sign, a negation or, with the operator ``'``, a transposition."""

    operator: str
    operand: Expression


@dataclass(frozen=True)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Conditional(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass(frozen=True)
class Listing(Expression):
    """A row, ``[a, b]``, or an array, ``{a, b}``."""

    brackets: str
    items: tuple[Expression, ...]


@dataclass(frozen=True)
class Type(Node):
    """A variable's type. The sizes of a function's argument are all None."""

    base: str
    array: tuple[Expression | None, ...] = ()
    sizes: tuple[Expression, ...] = ()
    lower: Expression | None = None
    upper: Expression | None = None

    @property
    def shape(self) -> tuple[Any, ...]:
        """The size of each axis. A square matrix is declared with only one."""
        square = len(self.sizes) == 1 and self.base.startswith(("cholesky", "corr", "cov"))
        return self.array + self.sizes * (2 if square else 1)

    @property
    def unsized(self) -> Type:
        return Type(self.base, (None,) * len(self.array))


@dataclass(frozen=True, kw_only=True)
class Statement(Node):
    """A statement, with its line in its source and the comments above and beside it.

    An empty comment stands for a blank line.
    """

    line: int = field(default=0, compare=False)
    above: tuple[str, ...] = field(default=(), compare=False)
    beside: str = field(default="", compare=False)


type Body = tuple[Statement, ...]


@dataclass(frozen=True)
class Declare(Statement):
    type: Type
    name: str
    value: Expression | None = None


@dataclass(frozen=True)
class Assign(Statement):
    target: Expression
    operator: str
    value: Expression


@dataclass(frozen=True)
class Tilde(Statement):
    """``left ~ distribution(arguments)``, and the two ends of a ``T[, ]`` after it."""

    left: Expression
    distribution: str
    arguments: tuple[Expression, ...]
    truncation: tuple[Expression | None, Expression | None] | None = None


@dataclass(frozen=True)
class Increment(Statement):
    """``target += value``."""

    value: Expression


@dataclass(frozen=True)
class For(Statement):
    """Without `last`, a loop over the elements of the container `first`."""

    name: str
    first: Expression
    last: Expression | None
    body: Body


@dataclass(frozen=True)
class While(Statement):
    condition: Expression
    body: Body


@dataclass(frozen=True)
class If(Statement):
    condition: Expression
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class Block(Statement):
    body: Body


@dataclass(frozen=True)
class Leave(Statement):
    """``continue``, ``break`` or ``return``."""

    keyword: str
    value: Expression | None = None


@dataclass(frozen=True)
class Perform(Statement):
    """A call that stands alone, such as ``reject``."""

    call: Call


@dataclass(frozen=True)
class Function(Statement):
    returns: Type
    name: str
    arguments: tuple[Declare, ...]
    body: Body


@dataclass(frozen=True)
class Program(Node):
    """A program's blocks, in Stan's order, and the comment that heads it."""

    functions: tuple[Function, ...] = ()
    data: tuple[Declare, ...] = ()
    transformed_data: Body = ()
    parameters: tuple[Declare, ...] = ()
    transformed_parameters: Body = ()
    model: Body = ()
    generated_quantities: Body = ()
    heading: tuple[str, ...] = field(default=(), compare=False)


_BRANCHES = (Node, tuple)


def walk(node: Any, kind: Any = Node) -> Iterator[Node]:
    """A node, or a tuple of them, and all that lies within, from the outside in.

    With a `kind`, only nodes of that kind are entered.
    """
    waiting = [node]
    while waiting:
        part = waiting.pop()
        if isinstance(part, tuple):
            waiting += reversed(part)
        elif isinstance(part, kind):
            yield part
            waiting += reversed(vars(part).values())


def statements(node: Any) -> Iterator[Statement]:
    """The statements of `walk`, without the time of going through their expressions."""
    return walk(tuple(vars(node).values()) if isinstance(node, Program) else node, Statement)  # type: ignore[return-value]


def transform[T](node: T, change: Callable[[Any], Any]) -> T:
    """Rebuild a tree from its leaves up. `change` may return a tuple in place of a statement.

    What does not change is shared with the original.
    """
    if isinstance(node, Node):
        changed = {}
        for name, part in vars(node).items():
            new = transform(part, change) if part and isinstance(part, _BRANCHES) else part
            if new is not part:
                changed[name] = new
        return change(replace(node, **changed) if changed else node)
    if not isinstance(node, tuple):
        return node
    parts: list[Any] = []
    for part in node:
        new = transform(part, change)
        parts += new if isinstance(new, tuple) else (new,)
    same = len(parts) == len(node) and all(map(is_, parts, node, strict=True))
    return node if same else tuple(parts)  # type: ignore[return-value]


def substitute[T](node: T, values: Mapping[str, Expression]) -> T:
    """Put expressions in the place of names."""
    return transform(node, lambda n: values.get(n.name, n) if isinstance(n, Name) else n)


def on_line[T](node: T, line: int) -> T:
    """With every statement on one line of the source."""
    return transform(node, lambda x: replace(x, line=line) if isinstance(x, Statement) else x)


def names_in(node: Any) -> set[str]:
    """The variables that a tree mentions, declarations aside."""
    return {part.name for part in walk(node) if isinstance(part, Name)}


def root_of(place: Expression) -> str | None:
    """The variable to which an indexed expression belongs."""
    while isinstance(place, Index):
        place = place.base
    return place.name if isinstance(place, Name) else None


def written_by(statement: Node) -> str | None:
    """The variable that a statement declares or assigns to."""
    if isinstance(statement, Declare):
        return statement.name
    return root_of(statement.target) if isinstance(statement, Assign) else None
