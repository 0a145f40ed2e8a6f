"""Write a tree as Stan code."""

from collections.abc import Iterable, Iterator

from qqw_bayes.language import tree as t

_WIDTH = 100
_LEVELS = (
    ("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="), ("+", "-"),
    ("*", "/", ".*", "./", "%"), ("%/%", "\\"), ("sign",), ("^", ".^"), ("postfix",),
)  # fmt: skip
_BINDING = {operator: level for level, own in enumerate(_LEVELS, start=1) for operator in own}
_GIVEN = ("_lpdf", "_lpmf", "_lupdf", "_lupmf", "_lcdf", "_lccdf", "_cdf")


def _binding(node: t.Expression) -> int:
    match node:
        case t.Conditional():
            return 0
        case t.Binary(operator):
            return _BINDING[operator]
        case t.Unary("+" | "-" | "!"):
            return _BINDING["sign"]
        case t.Number(text) if text.startswith("-"):
            return _BINDING["sign"]
    return _BINDING["postfix"]


def _within(node: t.Expression, binding: int) -> str:
    return f"({expression(node)})" if _binding(node) < binding else expression(node)


def _listed(nodes: Iterable[t.Expression | None]) -> str:
    return ", ".join(map(expression, nodes))


def expression(node: t.Expression | None) -> str:
    """An expression, with only the brackets that it needs."""
    match node:
        case t.Number(text) | t.Name(text) | t.Text(text):
            return text
        case t.Span(first, last):
            return ":".join("" if end is None else _within(end, 1) for end in (first, last))
        case t.Index(t.Unary("'") as base, indices):
            return f"({expression(base)})[{_listed(indices)}]"
        case t.Index(base, indices):
            return f"{_within(base, _binding(node))}[{_listed(indices)}]"
        case t.Call(function, (first, *rest)) if rest and function.endswith(_GIVEN):
            return f"{function}({expression(first)} | {_listed(rest)})"
        case t.Call(function, arguments):
            return f"{function}({_listed(arguments)})"
        case t.Unary("'", operand):
            return f"{_within(operand, _binding(node))}'"
        case t.Unary(operator, operand):
            return operator + _within(operand, _binding(node) + 1)
        case t.Binary("^" | ".^" as operator, left, right):
            tight = _BINDING["postfix"]
            return f"{_within(left, tight)} {operator} {_within(right, tight)}"
        case t.Binary(operator, left, right):
            own = _binding(node)
            return f"{_within(left, own)} {operator} {_within(right, own + 1)}"
        case t.Conditional(condition, then, otherwise):
            return f"{_within(condition, 1)} ? {_within(then, 1)} : {expression(otherwise)}"
        case t.Listing(brackets, items):
            return brackets[0] + _listed(items) + brackets[1]
    return ""


def _type(kind: t.Type) -> str:
    ends = {"lower": kind.lower, "upper": kind.upper}
    bounds = ", ".join(f"{k}={_within(x, _BINDING['+'])}" for k, x in ends.items() if x)
    array = _listed(kind.array) if any(kind.array) else "," * (len(kind.array) - 1)
    return "".join([
        f"array[{array}] " * bool(kind.array),
        kind.base,
        f"<{bounds}>" * bool(bounds),
        f"[{_listed(kind.sizes)}]" * bool(kind.sizes),
    ])  # fmt: skip


def _opening(node: t.Statement) -> str:
    """A statement, or what stands before its braces."""
    match node:
        case t.Declare(kind, name, value):
            return f"{_type(kind)} {name}" + f" = {expression(value)}" * bool(value)
        case t.Assign(target, operator, value):
            return f"{expression(target)} {operator} {expression(value)}"
        case t.Tilde(left, distribution, arguments, ends):
            truncation = f" T[{_listed(ends)}]" if ends else ""
            return f"{expression(left)} ~ {distribution}({_listed(arguments)}){truncation}"
        case t.Increment(value):
            return f"target += {expression(value)}"
        case t.Leave(keyword, value):
            return f"{keyword} {expression(value)}".strip()
        case t.Perform(call):
            return expression(call)
        case t.For(name, first, last):
            return f"for ({name} in {expression(t.Span(first, last) if last else first)}) "
        case t.While(condition):
            return f"while ({expression(condition)}) "
        case t.If(condition):
            return f"if ({expression(condition)}) "
        case t.Function(returns, name, arguments):
            return f"{_type(returns)} {name}({', '.join(map(_opening, arguments))}) "
    return ""


def _wrapped(line: str) -> Iterator[str]:
    """Break a long line at its outermost sums and commas."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    while len(line) > _WIDTH and '"' not in line:
        depth, breaks = 0, []
        for k, character in enumerate(line[:_WIDTH]):
            depth += (character in "([{") - (character in ")]}")
            at_joint = line[k : k + 3] in (" + ", " - ", " ? ") or line[k - 1 : k + 1] == ", "
            if at_joint and k > _WIDTH // 3:
                breaks.append((depth, -k))
        if not breaks:
            break
        cut = -min(breaks)[1]
        yield line[:cut]
        line = indent + line[cut + 1 :]
    yield line


def _lines(body: t.Body, indent: str) -> Iterator[str]:
    for place, node in enumerate(body):
        yield from (x and indent + x for x in node.above if x or place)
        opening = indent + _opening(node)
        if not isinstance(node, t.For | t.While | t.If | t.Block | t.Function):
            *first, last = _wrapped(opening + ";")
            yield from [*first, f"{last}  {node.beside}".rstrip()]
            continue
        yield from _wrapped(opening + "{")
        while isinstance(node, t.If) and node.otherwise:
            yield from _lines(node.then, indent + "  ")
            chained = len(node.otherwise) == 1 and isinstance(node.otherwise[0], t.If)
            node = node.otherwise[0] if chained else t.Block(node.otherwise)
            yield f"{indent}}} else {_opening(node)}{{"
        yield from _lines(
            node.then if isinstance(node, t.If) else vars(node)["body"], indent + "  "
        )
        yield indent + "}"


def statements(body: t.Body) -> str:
    return "\n".join(_lines(body, ""))


def program(node: t.Program) -> str:
    """A whole program.

    Examples
    --------
    >>> from qqw_bayes.language.parse import parse_program
    >>> print(program(parse_program("model { if (1) target += (2 * (3 + 4)); }")), end="")
    model {
      if (1) {
        target += 2 * (3 + 4);
      }
    }
    """
    lines = list(node.heading)
    for name, body in vars(node).items():
        if body and name != "heading":
            lines += [name.replace("_", " ") + " {", *_lines(body, "  "), "}"]
    return "\n".join(lines) + "\n"
