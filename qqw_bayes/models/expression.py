"""Arithmetic in Q, r, t, columns and named parameters, parsed against a list of allowed forms.

The text is never run. Stan code is written from the parsed tree, so only numbers, checked names
and the forms listed here can reach a program. A column's name may be any text, so a program knows
it by number.
"""

import ast
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qqw_bayes.errors import QqwError
from qqw_bayes.language import tree as t

VARIABLES = {"r": "goal", "Q": "value", "t": "time"}

# The functions, each with its number of arguments.
FUNCTIONS = {
    "exp": 1, "log": 1, "sqrt": 1, "abs": 1, "tanh": 1, "logistic": 1, "min": 2, "max": 2,
}  # fmt: skip
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "negative": np.negative, "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "abs": np.abs,
    "tanh": np.tanh, "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "min": np.minimum, "max": np.maximum,
}  # fmt: skip
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 2, "^": 3}
_TYPESET = str.maketrans({"−": "-", "–": "-", "·": "*", "×": "*", "²": "^2", "³": "^3"})
_COLUMN = re.compile(r"`[^`]*`")
_LONGEST, _MOST_OPERATIONS = 1000, 200


@dataclass(frozen=True)
class Expression:
    """A number, a name, a column in its backticks, or an operator or function with operands."""

    head: str | float
    operands: tuple[Expression, ...] = ()

    def walk(self) -> Iterator[Expression]:
        """This expression and all its parts, from left to right."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def names(self) -> list[str]:
        """The variables, columns and parameters, in order of appearance."""
        leaves = (part.head for part in self.walk() if not part.operands)
        return list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, str)))

    @property
    def parameters(self) -> list[str]:
        return [name for name in self.names if name not in VARIABLES and name[0] != "`"]

    @property
    def columns(self) -> list[str]:
        """The columns, without their backticks."""
        return [name[1:-1] for name in self.names if name[0] == "`"]

    @property
    def summands(self) -> list[Expression]:
        """The terms of the outermost sum, without their signs."""
        if self.operands and self.head in ("+", "-", "negative"):
            return [term for operand in self.operands for term in operand.summands]
        return [self]

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The value for numbers or arrays by name; NaN or infinite where it is undefined."""
        if isinstance(self.head, float):
            return self.head
        if not self.operands:
            return values[self.head]
        with np.errstate(all="ignore"):
            return _ON_ARRAYS[self.head](*(operand.evaluate(values) for operand in self.operands))

    @property
    def _binding(self) -> int:
        return _BINDING.get(str(self.head), 4) if self.operands else 4

    def _within(self, binding: int) -> str:
        return f"({self})" if self._binding < binding else str(self)

    def __str__(self) -> str:
        if not self.operands:
            return self.head if isinstance(self.head, str) else repr(self.head).removesuffix(".0")
        if self.head in FUNCTIONS:
            return f"{self.head}({', '.join(map(str, self.operands))})"
        if self.head == "negative":
            return f"-{self.operands[0]._within(3)}"
        left, right = self.operands
        sign = f" {self.head} " if self._binding == 1 else self.head
        lead = left._within(self._binding + (self.head == "^"))
        return f"{lead}{sign}{right._within(self._binding + 1)}"


def parse(text: str) -> Expression:
    """Read an expression, or say what is wrong with it.

    Examples
    --------
    >>> print(parse("(a·r) − b * Q**2"))
    a*r - b*Q^2
    >>> parse("a * `stake (£)` * (r - Q)").columns
    ['stake (£)']
    """
    if not isinstance(text, str):
        raise QqwError(f'An equation is text, such as "a*r - b*Q^2"; got {text!r}.')
    columns = _COLUMN.findall(text)
    if text.count("`") % 2 or not all(name[1:-1] and name.isprintable() for name in columns):
        raise _unreadable(text, "write a column's name between two backticks, as in `stake`")
    plain = " ".join(_COLUMN.sub("`", text).translate(_TYPESET).split())
    if len(plain) > _LONGEST or len(re.findall(r"[-+*/^(]", plain)) > _MOST_OPERATIONS:
        raise _unreadable(plain[:40] + "...", "it is too long. Write the rule as a Stan file")
    if stray := re.search(r"[^A-Za-z0-9_.+\-*/^(),` ]", plain):
        advice = {
            "=": "Give only the right side: the change in Q on one trial",
            "|": "Write abs(x) for an absolute value",
            "<": "Write a branch with min and max",
            ">": "Write a branch with min and max",
        }.get(stray[0], "Use ASCII names, numbers, round brackets and + - * / ^")
        raise _unreadable(text, f"{stray[0]!r} is not allowed. {advice}")
    # The mark lets a parameter bear the name of a Python keyword, such as lambda.
    marked = re.sub(r"(?<!\w)(?<![0-9]\.)(?=[A-Za-z_])", "_", plain).replace("^", "**")
    if re.search(r"(?<![\w.])[0-9.]++(?![eE][-+]?[0-9])\w", marked):
        raise _unreadable(text, "a name follows a number. Write each product with *")
    for number in range(len(columns)):
        marked = marked.replace("`", f" c{number} ", 1)
    try:
        return _allowed(ast.parse(marked.strip(), mode="eval").body, text, columns)
    except SyntaxError:
        cause = "check its brackets, and write each product with *, as in a*r - b*Q^2"
        raise _unreadable(text, cause) from None


def _allowed(node: ast.expr, text: str, columns: Sequence[str]) -> Expression:
    head: str | float
    match node:
        case ast.Name(id=name) if name[0] == "c":
            return Expression(columns[int(name[1:])])
        case ast.Name(id=name) if name[1:] not in FUNCTIONS:
            return Expression(name[1:])
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _allowed(operand, text, columns)
        case ast.Constant(value=int() | float() as number):
            head, operands = float(str(number)), []
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            head, operands = "negative", [operand]
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            head, operands = _OPERATORS[type(operator)], [left, right]
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
            head = columns[int(name[1:])] if name[0] == "c" else name[1:]
            if head not in FUNCTIONS:
                known = ", ".join(FUNCTIONS)
                cause = f"{head} is not a function. For a product write {head}*(...); or use"
                raise _unreadable(text, f"{cause} {known}")
            if len(operands) != FUNCTIONS[head]:
                raise _unreadable(text, f"{head} takes {FUNCTIONS[head]} argument(s)")
        case _:
            forms = f"numbers, names, + - * / ^ and calls of {', '.join(FUNCTIONS)}"
            raise _unreadable(text, f"it may hold only {forms}")
    expression = Expression(head, tuple(_allowed(x, text, columns) for x in operands))
    if not expression.names and not math.isfinite(expression.evaluate({})):
        raise _unreadable(text, f"{expression} is not a finite number")
    if head == "/" and not (divisor := expression.operands[1]).names and not divisor.evaluate({}):
        raise _unreadable(text, "it divides by zero")
    return expression


def _unreadable(text: str, cause: str) -> QqwError:
    return QqwError(f"Cannot read the equation {text!r}: {cause}.")


def to_stan(expression: Expression, names: Mapping[str, str] = VARIABLES) -> t.Expression:
    """The expression in Stan, where what is undefined stays so, even inside ``min`` or ``max``.

    `names` has the Stan name of each variable, and of each column in its backticks.

    Examples
    --------
    >>> from qqw_bayes.language import printing
    >>> printing.expression(to_stan(parse("a*r - b*Q^2")))
    'a * goal - b * square(value)'
    """
    head = str(expression.head)
    if not expression.names:
        return t.Number.of(float(expression.evaluate({})))
    operands = tuple(to_stan(operand, names) for operand in expression.operands)
    match head, operands:
        case _, ():
            return t.Name(head if head in expression.parameters else names[head])
        case "negative", (x,):
            return t.Unary("-", x)
        case "^", (x, t.Number("2.0")):
            return t.Call("square", (x,))
        case "^", (x, t.Number() as power) if power.value % 1 == 0 and abs(power.value) < 100:
            return t.Binary("^", x, t.Number.of(int(power.value)))
        case "sqrt", (x,):
            # The offset keeps Stan's gradient finite at 0, where a clipped belief often sits.
            return t.Call("sqrt", (t.Binary("+", x, t.Number("1e-30")),))
        case "min" | "max", _:
            return t.Call(f"{head}_of", operands)
        case _, (x, y):
            return t.Binary(head, x, y)
    return t.Call("inv_logit" if head == "logistic" else head, operands)
