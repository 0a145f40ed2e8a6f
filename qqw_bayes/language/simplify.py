"""Fold constants into a program, and drop what then has no effect."""

import math
import operator
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from qqw_bayes.language import flow
from qqw_bayes.language import tree as t

_ZERO, _ONE = t.Number("0"), t.Number("1")
_OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "<": operator.lt, ">": operator.gt,
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_REAL_DIVISION = "real /"
_OF_REALS = ("softmax", "inv_logit", "exp", "log", "sqrt")
_DENSITY = ("_lpdf", "_lpmf", "_rng")


def _folded_expression(node: Any) -> Any:
    """Holds for any finite operands, which is all that the parts of an option need."""
    match node:
        case t.Binary(sign, t.Number() as x, t.Number() as y) if sign in _OPERATORS:
            result = _OPERATORS[sign](x.value, y.value)
            return t.Number.of(result) if math.isfinite(result) else node
        case t.Binary("*" | ".*" | "/" | "&&", t.Number("0"), _) | t.Binary("*", _, t.Number("0")):
            return _ZERO
        case t.Binary("||", t.Number("1"), _):
            return _ONE
        case t.Conditional(_, t.Number() as x, y) if x == y:
            return x
        case (
            t.Binary("*" | ".*", t.Number("1"), kept)
            | t.Binary("*" | "/", kept, t.Number("1"))
            | t.Binary("+", t.Number("0"), kept)
            | t.Binary("+" | "-", kept, t.Number("0"))
            | t.Binary(
                "||", t.Number("0"), t.Binary("==" | "!=") | t.Unary("!") | t.Number() as kept
            )
            | t.Binary("||", t.Unary("!") as kept, t.Number("0"))
            | t.Binary("&&", t.Number("1"), t.Unary("!") as kept)
            | t.Binary("&&", kept, t.Number("1"))
            | t.Conditional(t.Number("1"), kept, _)
            | t.Conditional(t.Number("0"), _, kept)
            | t.Index(t.Number() as kept)
        ):
            return kept
        case t.Unary("!", t.Number() as x):
            return t.Number.of(not x.value)
        case t.Call("log", (t.Number("1"),)):
            return _ZERO
    return node


def _folded_statement(node: Any) -> Any:
    match node:
        case t.If(t.Number() as holds, then, otherwise):
            kept = then if holds.value else otherwise
            return (replace(kept[0], above=node.above + kept[0].above), *kept[1:]) if kept else ()
        case t.Assign(_, "+=" | "-=", t.Number("0" | "0.0")):
            return ()
        case t.Tilde(_, "categorical", (t.Call("softmax", utilities),)):
            return replace(node, distribution="categorical_logit", arguments=utilities)
    return node


def _integers(program: t.Program) -> set[str]:
    declared = (x for x in t.statements(program) if isinstance(x, t.Declare | t.For))
    return {x.name for x in declared if isinstance(x, t.For) or x.type.base == "int"}


def _is_real(node: t.Expression, integers: set[str]) -> bool:
    """Whether it is sure not to be an integer, which Stan divides without a remainder."""
    match node:
        case t.Number():
            return isinstance(node.value, float)
        case t.Name(name):
            return name not in integers
        case t.Index(inner) | t.Unary("+" | "-" | "'", inner):
            return _is_real(inner, integers)
        case t.Binary("+" | "-" | "*" | "/" | ".*" | "./", x, y) | t.Conditional(_, x, y):
            return _is_real(x, integers) or _is_real(y, integers)
        case t.Call(function):
            return function in _OF_REALS
    return isinstance(node, t.Binary) and node.operator in ("^", ".^")


def fold(program: t.Program, constants: Mapping[str, t.Expression]) -> t.Program:
    """Hold some data or parameters constant. A container then has that value in every element.

    Functions are left as they are, so a rule keeps its own arithmetic.
    """
    integers = _integers(program)

    def mark(node: Any) -> Any:
        divides = isinstance(node, t.Binary) and node.operator == "/" and _is_real(node, integers)
        return replace(node, operator=_REAL_DIVISION) if divides else node

    def change(node: Any) -> Any:
        match node:
            case t.Binary(sign, x, y) if sign == _REAL_DIVISION:
                node = t.Binary("/", x, y)
                if x != _ZERO and not _is_real(node, integers):
                    node = t.Binary("/", _folded_expression(t.Binary("*", t.Number("1.0"), x)), y)
            case t.Binary("+" | "-", x, t.Number("0.0")) if _is_real(x, integers):
                return x
            case t.Name(name) if name in constants:
                return constants[name]
            case t.Index(t.Name() as base) if any(base is x for x in constants.values()):
                return base
        return _folded_statement(_folded_expression(node))

    folded = t.transform(t.transform(replace(program, functions=()), mark), change)
    return replace(
        folded,
        functions=program.functions,
        data=tuple(x for x in folded.data if x.name not in constants),
        parameters=tuple(x for x in folded.parameters if x.name not in constants),
    )


def without_zeros(program: t.Program) -> t.Program:
    """Fold away the vectors that start at zero and are only ever multiplied."""
    zeros, changed = set(), set()
    for node in t.statements(program.model):
        match node:
            case t.Declare(name=name, value=t.Call("rep_vector", (t.Number("0"), _))):
                zeros.add(name)
            case t.Declare() | t.Assign() if vars(node).get("operator") != "*=":
                changed.add(t.written_by(node))
    zeros -= changed
    model = t.transform(program.model, lambda x: () if t.written_by(x) in zeros else x)
    return fold(replace(program, model=model), dict.fromkeys(zeros, _ZERO)) if zeros else program


def answer[T](node: T, function: str, value: int) -> T:
    """Put a value in the place of calls without arguments, and settle the branches on it."""
    question = t.Call(function, ())
    return t.transform(
        node, lambda x: t.Number.of(value) if x == question else _folded_statement(x)
    )


def _passed_on(function: t.Function) -> int | None:
    """Which of its arguments a function returns, if that is all that it does."""
    names = [t.Leave("return", t.Name(argument.name)) for argument in function.arguments]
    plain = len(function.body) == 1 and all(x.type == function.returns for x in function.arguments)
    return names.index(function.body[0]) if plain and function.body[0] in names else None


def _called(node: Any) -> set[str]:
    names = set()
    for part in t.walk(node):
        if isinstance(part, t.Call):
            names.add(part.function)
        elif isinstance(part, t.Tilde):
            names.update(part.distribution + suffix for suffix in _DENSITY)
    return names


def with_functions(program: t.Program, library: tuple[t.Function, ...] = ()) -> t.Program:
    """Keep the functions that are called, and take those that are missing from a library."""
    own = {function.name for function in program.functions}
    functions = tuple(x for x in library if x.name not in own) + program.functions
    passing = {x.name: k for x in functions if (k := _passed_on(x)) is not None}
    passing.pop("rule_step", None)
    program = replace(program, functions=functions)
    integers = _integers(program)

    def skip(node: Any) -> Any:
        if not isinstance(node, t.Call) or node.function not in passing:
            return node
        argument = node.arguments[passing[node.function]]
        return argument if _is_real(argument, integers) else node

    program = t.transform(program, skip) if passing else program
    needed: set[str] = set()
    found = _called(replace(program, functions=()))
    while found - needed:
        needed |= found
        found = _called(tuple(x for x in program.functions if x.name in needed))
    kept = (x for x in program.functions if x.name in needed)
    spaced = (replace(x, above=("", *filter(None, x.above))) for x in kept)
    return replace(program, functions=tuple(spaced))


def prune(program: t.Program, keep: tuple[str, ...] = ()) -> t.Program:
    """Drop the variables and data on which neither the target nor those in `keep` depend."""
    body = program.data + program.transformed_data + program.parameters
    body += program.transformed_parameters + program.model + program.generated_quantities
    # A `while` stays whole, and so does any statement that sets no variable.
    effects: list[Any] = [x for x in t.statements(body) if isinstance(x, t.While)]
    for node, around in flow.leaves(body):
        if t.written_by(node) is None or t.While in map(type, around):
            effects += (node, *map(flow.heading, around))
    kept = map(t.Name, (*keep, *flow.variables(program.parameters)))
    live = flow.Sources(body)((*effects, *kept))

    def drop(node: Any) -> Any:
        empty = isinstance(node, t.If) and not node.then + node.otherwise
        empty |= isinstance(node, t.For | t.Block) and not node.body
        name = t.written_by(node)
        return () if empty or (name and name not in live) else node

    pruned = t.transform(replace(program, functions=()), drop)
    return replace(pruned, functions=program.functions)
