"""A program's parameters, as real numbers that each have bounds of their own."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import product

from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow, printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_expression, parse_statements

_ZERO, _ONE = t.Number("0"), t.Number("1")
_PLAIN = ("real", "vector", "row_vector", "matrix")
_VECTORS = ("simplex", "ordered", "positive_ordered")


@dataclass(frozen=True)
class Slot:
    """One number that a subject has.

    Attributes
    ----------
    name, stan : str
        What users call it, and what our rewritten program does.
    owner : str
        The parameter that the user declared.
    cell : Expression or None
        The element of that parameter which it is, unless it only helps to make one.
    """

    name: str
    stan: str
    owner: str
    line: int
    lower: t.Expression | None
    upper: t.Expression | None
    cell: t.Expression | None = None
    meaning: str = ""


def local(kind: t.Type) -> t.Type:
    """The type that a local variable with these values has."""
    if kind.base in ("int", *_PLAIN) or kind.base.startswith("complex"):
        return replace(kind, lower=None, upper=None)
    if kind.base.endswith(("vector", *_VECTORS)):
        return t.Type("vector", kind.array, kind.sizes)
    return t.Type("matrix", kind.array, (kind.sizes * 2)[:2])


def slots_of(
    parameter: t.Declare, shape: tuple[int, ...], moves: Callable[[t.Node], bool], as_is: bool
) -> tuple[list[Slot], t.Body]:
    """A parameter's numbers, and the statements that make it from them.

    A bound that `moves`, with the subject or with other parameters, is replaced by a share of the
    range, and the statements then give the prior its Jacobian. `as_is` drops such bounds instead.
    """
    name, kind, line = parameter.name, parameter.type, parameter.line
    if kind.base not in _PLAIN and kind.base not in _VECTORS:
        raise QqwError(
            f"Line {line} of the program: subjects cannot vary normally in a {kind.base}. Declare "
            "real numbers, and build it from them in transformed parameters."
        )
    moving = [end for end in (kind.lower, kind.upper) if end and moves(end)]
    lower, upper = (printing.expression(end) for end in (kind.lower, kind.upper))
    cells = [
        f"[{','.join(map(str, at))}]" * bool(at)
        for at in product(*(range(1, n + 1) for n in shape))
    ]
    slots, code = list[Slot](), ""

    def slot(role: str, at: str, *ends: t.Expression | None, meaning: str = "") -> str:
        suffix = role + at.replace("[", "_").replace(",", "_").rstrip("]")
        stan, cell = "qqw_" * bool(suffix) + name + suffix, parse_expression(name + at)
        own = Slot(name + role + at, stan, name, line, ends[0], ends[1], cell, meaning)
        slots.append(replace(own, cell=None) if role else own)
        return stan

    for k, at in enumerate(cells):
        cell, before = name + at, cells[k - k % (shape or (1,))[-1] : k]
        if as_is or not (moving or kind.base in _VECTORS):
            ends = (None if end in moving else end for end in (kind.lower, kind.upper))
            number = slot("", at, *ends)
            # A single number is its own slot.
            code += f"{cell} = {number};" if at else ""
        elif kind.base == "simplex":
            rest = " - ".join(["1", *(name + earlier for earlier in before)])
            if len(before) == shape[-1] - 1:
                code += f"{cell} = {rest};"
                continue
            share = slot("_share", at, _ZERO, _ONE, meaning=f"{cell}, as a share of what is left")
            code += f"{cell} = ({rest}) * {share};" + f"target += log({rest});" * bool(before)
        elif kind.base in _VECTORS and not before:
            code += f"{cell} = {slot('', at, _ZERO if kind.base != 'ordered' else None, None)};"
        elif kind.base in _VECTORS or not upper:
            floor = lower or name + cells[k - 1]
            excess = slot("_excess", at, _ZERO, None, meaning=f"how far {cell} exceeds {floor}")
            code += f"{cell} = ({floor}) + {excess};"
        elif not lower:
            gap = slot("_gap", at, _ZERO, None, meaning=f"how far {cell} lies below {upper}")
            code += f"{cell} = ({upper}) - {gap};"
        else:
            meaning = f"{cell}, as a share of the way from {lower} to {upper}"
            share = slot("_share", at, _ZERO, _ONE, meaning=meaning)
            code += f"{cell} = ({lower}) + (({upper}) - ({lower})) * {share};"
            code += f"qqw_volume(({upper}) - ({lower}));"
    if not code:
        return slots, ()
    return slots, t.on_line((t.Declare(local(kind), name), *parse_statements(code)), line)


def with_jacobians(body: t.Body, parameters: Collection[str]) -> t.Body:
    """A range that depends on other parameters weighs on their prior. Data alone do not."""
    sources, result = flow.Sources(body), []
    for node in body:
        if isinstance(node, t.Perform) and node.call.function == "qqw_volume":
            if sources(node).isdisjoint(parameters):
                continue
            node = t.Increment(replace(node.call, function="log"), line=node.line)
        result.append(node)
    return tuple(result)
