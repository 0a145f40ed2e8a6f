"""Read Stan code into a tree, with its comments."""

import re
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import lark

from qqw_bayes.cache import cache_root
from qqw_bayes.errors import QqwError
from qqw_bayes.language import tree as t

# Whatever goes through a tree recurses, and takes several of Python's frames for each level.
_MOST_NESTED = 120


@cache
def _parser() -> lark.Lark:
    """Building it takes a tenth of a second. Lark rebuilds a copy that is stale or damaged."""
    build = partial(
        lark.Lark.open,
        "stan.lark",
        __file__,
        parser="lalr",
        start="program",
        propagate_positions=True,
    )
    try:
        (folder := cache_root()).mkdir(parents=True, exist_ok=True)
    except OSError:
        return build()
    return build(cache=str(folder / "stan-parser"))


def _body(statement: t.Statement | None) -> t.Body:
    if isinstance(statement, t.Block):
        return statement.body
    return (statement,) if statement else ()


def _starts_line(before: str) -> bool:
    return before.rpartition("\n")[2].strip() in ("", "functions {")


class _Builder:
    """Turns lark's tree into ours. A comment belongs to the statement below it or before it."""

    def __init__(self, code: str) -> None:
        self._code = code
        found = re.finditer(r'"[^"\n]*"|(//[^\n]*|/\*.*?\*/)', code, re.DOTALL)
        self._comment_ending = {x.start() + len(x[0].rstrip()): x for x in found if x[1]}

    def build(self, node: Any, depth: int = 0) -> list[Any]:
        """Mostly one node, but one for each name in a declaration."""
        if not isinstance(node, lark.Tree):
            return [node and str(node)]
        if depth > _MOST_NESTED and not node.meta.empty:
            raise RecursionError(node.meta.line)
        parts = [x for child in node.children for x in self.build(child, depth + 1)]
        built = self._node(node.data, parts)
        nodes = built if isinstance(built, list) else [built]
        if nodes and isinstance(nodes[0], t.Statement):
            nodes = [replace(x, line=node.meta.line) for x in nodes]
            nodes[0] = replace(nodes[0], **self._comments(node.meta))
        return nodes

    def _comments(self, span: Any) -> dict[str, Any]:
        above: list[str] = []
        before = self._code[: span.start_pos]
        while True:
            rest = before.rstrip()
            above[:0] = [""] * (before[len(rest) :].count("\n") > 1)
            comment = self._comment_ending.get(len(rest))
            if comment is None or not _starts_line(before := rest[: comment.start()]):
                break
            above[:0] = re.sub(r"\n[ \t]*", "\n ", comment[0].rstrip()).split("\n")
        after = self._code[span.end_pos :].partition("\n")[0].strip()
        return {"above": tuple(above), "beside": after if after.startswith("//") else ""}

    def _node(self, rule: str, parts: list[Any]) -> Any:
        match rule, parts:
            case "program", blocks:
                return t.Program(**dict(blocks))
            case "block_of_program", [name, *body]:
                return "_".join(name.split()), tuple(body)
            case "function", [returns, name, *arguments, t.Block() as body]:
                returns = t.Type("void") if returns == "void" else returns
                return t.Function(returns, name, tuple(filter(None, arguments)), body.body)
            case "function", _:
                return []  # Stan needs no forward declaration.
            case "declare", [kind, *declared]:
                return [t.Declare(kind, *own) for own in declared]
            case "number", [text]:
                return t.Number(text.replace("_", ""))
            case "argument", [kind, name]:
                return t.Declare(kind, name)
            case "unsized", [commas, base]:
                return t.Type(base, () if commas is None else (None,) * (len(commas) + 1))
            case "type", [array, base, bounds, sizes]:
                limits = dict(bounds or ())
                return t.Type(
                    base, array or (), sizes or (), limits.get("lower"), limits.get("upper")
                )
            case "block", body:
                return t.Block(tuple(body))
            case "loop", [name, first, last, body]:
                return t.For(name, first, last, _body(body))
            case "branch", [condition, then, otherwise]:
                return t.If(condition, _body(then), _body(otherwise))
            case "give_back", [value]:
                return t.Leave("return", value)
            case "perform", call:
                return t.Perform(t.Call(*call))
            case "binary", [left, operator, right]:
                return t.Binary(operator, left, right)
            case "indexed", [base, *indices]:
                return t.Index(base, tuple(indices))
            case "transposed", [operand]:
                return t.Unary("'", operand)
            case "current_target", _:
                return t.Call("target", ())
            case "row" | "array", [items]:
                return t.Listing("[]" if rule == "row" else "{}", items)
        return _PLAIN[rule](*parts) if rule in _PLAIN else tuple(filter(None, parts))


_PLAIN = {
    "assign": t.Assign, "tilde": t.Tilde, "increment": t.Increment,
    "leave": t.Leave, "conditional": t.Conditional, "unary": t.Unary, "span": t.Span,
    "name": t.Name, "text": t.Text, "call": t.Call,
}  # fmt: skip


@lru_cache(maxsize=512)
def _parsed(code: str, place: str) -> t.Program:
    try:
        parsed = _parser().parse(code)
        return _Builder(code).build(parsed)[0]
    except lark.UnexpectedInput as error:
        found = getattr(error, "token", None) or getattr(error, "char", "")
        what = f"cannot read {str(found)!r}" if found else "the code ends too soon"
        raise QqwError(
            f"{place}, line {error.line}: {what}. Check the brackets and semicolons up to there. "
            "Some of Stan, such as while, tuples and truncation, cannot be used.\n"
            + error.get_context(code, 60).rstrip()
        ) from None
    except RecursionError as error:
        raise QqwError(f"{place}, line {error}: this is nested too deeply. Split it.") from None


def parse_program(code: str, place: str = "The program") -> t.Program:
    """A whole program. `place` names it in messages.

    Examples
    --------
    >>> parse_program("parameters { real<lower=0> beta; }").parameters[0].name
    'beta'
    """
    lines = code.split("\n")
    heading = lines[: next((k for k, x in enumerate(lines) if not x.startswith("//")), 0)]
    return replace(_parsed(code, place), heading=tuple(heading))


def parse_functions(code: str, place: str = "The code") -> tuple[t.Function, ...]:
    """Function definitions, without a block around them."""
    program = _parsed(f"functions {{{code}\n}}", place)
    if program != t.Program(program.functions):
        raise QqwError(f"{place} holds more than functions.")
    return program.functions


def parse_statements(code: str) -> t.Body:
    return _parsed(f"model {{\n{code}\n}}", "The code").model


def parse_data(code: str) -> tuple[t.Declare, ...]:
    return _parsed(f"data {{\n{code}\n}}", "The code").data


def parse_expression(code: str) -> t.Expression:
    return vars(parse_statements(f"target += {code};")[0])["value"]
