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
MOST_NESTED = 120
MOST_CHARACTERS = 100_000


def refuse_if_long(length: int, place: str = "The program") -> None:
    if length > MOST_CHARACTERS:
        raise QqwError(
            f"{place} has {length:,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Use loops, and pass long lists of numbers as data."
        )


def too_deep(place: str, line: object) -> QqwError:
    return QqwError(f"{place}, line {line}: this is nested too deeply. Split it.")


@cache
def _parser() -> lark.Lark:
    """Building it takes a tenth of a second. Lark rebuilds a copy that is stale or damaged."""
    build = partial(
        lark.Lark.open,
        "stan.lark",
        __file__,
        parser="lalr",
        start="program",
        # They tell where each statement lies. Lark's own positions would double the time.
        keep_all_tokens=True,
    )
    try:
        (folder := cache_root()).mkdir(parents=True, exist_ok=True)
    except OSError:
        return build()
    return build(cache=str(folder / "stan-parser"))


def _body(statement: t.Statement) -> t.Body:
    return statement.body if isinstance(statement, t.Block) else (statement,)


# The terminals that the grammar names. The rest are punctuation and keywords.
_MEANINGFUL = {
    "FUNCTIONS", "BLOCK", "BASE", "VOID", "LEAVE", "EQUALS", "COMPOUND", "OR", "AND", "NOT",
    "EQUALITY", "LESS", "MORE", "ORDER", "SIGN", "TIMES", "TIGHT_DIVISION", "POWER", "NAME",
    "NUMBER", "STRING",
}  # fmt: skip
_BESIDE = re.compile(r"[ \t\r]*(//[^\n]*)")
_COMMENT = re.compile(
    r'"[^"\n]*"|(^(?:[ \t]*+functions \{)?[ \t]*+)?(//[^\n]*|/\*(?s:.*?)\*/)', re.M
)


class _Builder:
    """Turns lark's tree into ours. A comment belongs to the statement below it or before it."""

    def __init__(self, code: str) -> None:
        self._code = code
        self._tokens: list[Any] = []
        # Where each comment that starts a line ends, with its start and its text.
        self._comment_ending = {
            x.start(2) + len(x[2].rstrip()): (x.start(2), x[2].rstrip())
            for x in _COMMENT.finditer(code)
            if x[1] is not None
        }

    def build(self, node: Any, depth: int = 0) -> list[Any]:
        """Mostly one node, but one for each name in a declaration."""
        if node is None:
            return [None]
        if isinstance(node, lark.Token):
            self._tokens.append(node)
            return [str(node)] if node.type in _MEANINGFUL else []
        if depth > MOST_NESTED:
            raise RecursionError(self._tokens[-1].line)
        rule, place, parts = str(node.data), len(self._tokens), list[Any]()
        for child in node.children:
            own = self.build(child, depth + 1)
            parts += [t.Block(tuple(own))] if len(own) > 1 and rule in _CONTROLS else own
        built = self._node(rule, parts)
        nodes = built if isinstance(built, list) else [built]
        if nodes and isinstance(nodes[0], t.Statement):
            first, last = self._tokens[place], self._tokens[-1]
            comments = self._comments(first.start_pos, last.end_pos)
            others = (replace(x, line=first.line) for x in nodes[1:])
            return [replace(nodes[0], line=first.line, **comments), *others]
        return nodes

    def _comments(self, start: int, stop: int) -> dict[str, Any]:
        above: list[str] = []
        while True:
            end = start
            while end and self._code[end - 1].isspace():
                end -= 1
            above += [""] * (self._code.count("\n", end, start) > 1)
            if end not in self._comment_ending:
                break
            start, comment = self._comment_ending[end]
            above += re.sub(r"\n[ \t]*", "\n ", comment).split("\n")[::-1]
        beside = _BESIDE.match(self._code, stop)
        return {"above": tuple(above[::-1]), "beside": beside[1].rstrip() if beside else ""}

    def _node(self, rule: str, parts: list[Any]) -> Any:
        if rule in _PLAIN:
            return _PLAIN[rule](*parts)
        match rule, parts:
            case "inner", [part]:
                return part
            case "program", blocks:
                return t.Program(**dict(blocks))
            case "block_of_program", [name, *body]:
                return "_".join(name.split()), tuple(x for x in body if x != t.Block(()))
            case "function", [returns, name, *arguments, t.Block() as body]:
                returns = t.Type("void") if returns == "void" else returns
                return t.Function(returns, name, tuple(arguments), body.body)
            case "function", _:
                return []  # Stan needs no forward declaration.
            case "declare", [kind, *declared]:
                return [t.Declare(kind, name, *rest[1:]) for name, *rest in declared]
            case "number", [text] if text.endswith("i"):
                return t.Call("to_complex", (t.Number("0"), self._node(rule, [text[:-1]])))
            case "number", [text]:
                return t.Number(text.replace("_", ""))
            case "argument", [kind, name]:
                return t.Declare(kind, name)
            case "unsized", [dimensions, base]:
                return t.Type(base, dimensions or ())
            case "dimensions", extra:
                return (None, *extra)
            case "another", _:
                return None
            case "type", [array, base, bounds, sizes]:
                limits = {name: end for name, _, end in (bounds or ())[1:-1]}
                return t.Type(
                    base, array or (), sizes or (), limits.get("lower"), limits.get("upper")
                )
            case "block", body:
                return t.Block(tuple(body))
            case "loop", [name, first, last, body]:
                return t.For(name, first, last, _body(body))
            case "repeat", [condition, body]:
                return t.While(condition, _body(body))
            case "profile", [_, body]:
                return body
            case "everything", _:
                return t.Span(None, None)
            case "branch", [condition, *sides]:
                return t.If(condition, *map(_body, sides))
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
        return tuple(parts)


_CONTROLS = ("loop", "repeat", "branch")
_PLAIN = {
    "assign": t.Assign, "tilde": t.Tilde, "increment": t.Increment,
    "leave": t.Leave, "conditional": t.Conditional, "unary": t.Unary, "span": t.Span,
    "name": t.Name, "text": t.Text, "call": t.Call,
}  # fmt: skip


@lru_cache(maxsize=512)
def _parsed(code: str, place: str) -> t.Program:
    refuse_if_long(len(code), place)
    try:
        parsed = _parser().parse(code)
        return _Builder(code).build(parsed)[0]
    except lark.UnexpectedInput as error:
        found = getattr(error, "token", None) or getattr(error, "char", "")
        what = f"cannot read {str(found)!r}" if found else "the code ends too soon"
        raise QqwError(
            f"{place}, line {error.line}: {what}. Check the brackets and semicolons up to there. "
            "Of Stan, only tuples cannot be used.\n" + error.get_context(code, 60).rstrip()
        ) from None
    except RecursionError as error:
        raise too_deep(place, error) from None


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


@lru_cache(maxsize=512)
def _of_ours(code: str) -> t.Program:
    """Code that we add to a program, and that is on none of its lines."""
    return t.on_line(_parsed(code, "The code"), 0)


def parse_statements(code: str) -> t.Body:
    return _of_ours(f"model {{\n{code}\n}}").model


def parse_data(code: str) -> tuple[t.Declare, ...]:
    return _of_ours(f"data {{\n{code}\n}}").data


def parse_expression(code: str) -> t.Expression:
    return vars(parse_statements(f"target += {code};")[0])["value"]
