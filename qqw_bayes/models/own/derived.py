"""The parameters that a program derives from those that it declares."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

from qqw_bayes.language import flow, printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT
from qqw_bayes.language.parse import parse_expression
from qqw_bayes.models.own.layout import Layout, needed

_MOST_ELEMENTS = 12
WHICH = "qqw_which"


@dataclass(frozen=True)
class Derivation:
    """A program whose target is the quantity that its last parameter picks, from 0.

    `quantities` gives each one's name with the parameters on which it depends.
    """

    code: str
    quantities: dict[str, set[str]]


def _is_random(node: t.Node) -> bool:
    return isinstance(node, t.Call) and node.function.endswith("_rng")


@lru_cache(maxsize=64)
def derivation(
    layout: Layout, constants: tuple[tuple[str, int], ...], data: frozenset[str]
) -> Derivation:
    """Transformed parameters and generated quantities that no trial changes, if they are small."""
    source = layout.source.program
    program = layout.followed_by(source.generated_quantities)
    body = t.transform(
        program.model, lambda x: () if flow.is_term(x) or isinstance(x, t.Perform) else x
    )
    sources, slots = flow.Sources(body), {x.stan: x.name for x in layout.slots}
    unsteady = {
        name
        for node, around in flow.leaves(body)
        if (name := t.written_by(node))
        and sources(node) & slots.keys()
        and (flow.variates(node) or TRIAL_COUNT in t.names_in(tuple(map(flow.heading, around))))
    }
    unsteady |= {
        str(t.written_by(x)) for x, _ in flow.leaves(body) if any(map(_is_random, t.walk(x)))
    }
    unsteady |= {x.name for x in program.data} - data
    reported = source.transformed_parameters + source.generated_quantities
    owners = {x.owner for x in layout.slots if not x.cell}
    names = owners | {x.name for x in reported if isinstance(x, t.Declare)}
    quantities, terms = dict[str, set[str]](), list[t.Statement]()
    for node in (x for x in body if isinstance(x, t.Declare) and x.name in names):
        read, sizes = sources(t.Name(node.name)), node.type.shape
        shape = [
            x.value if isinstance(x, t.Number) else dict(constants).get(vars(x).get("name", ""))
            for x in sizes
        ]
        if read & unsteady or read.isdisjoint(slots) or None in shape or len(shape) > 1:
            continue
        if node.type.base == "int" or any(n > _MOST_ELEMENTS for n in shape):  # type: ignore[operator]
            continue
        for at in product(*(range(1, int(n or 0) + 1) for n in shape)):
            name = node.name + "".join(f"[{k}]" for k in at)
            if name not in slots.values():
                picked = parse_expression(f"{WHICH} == {len(quantities)}")
                terms.append(t.If(picked, (t.Increment(parse_expression(name)),)))
                quantities[name] = {slots[x] for x in read & slots.keys()}
    parameters = (*program.parameters, t.Declare(t.Type("real"), WHICH))
    program = needed(replace(program, parameters=parameters, model=(*body, *terms)))
    return Derivation(printing.program(program), quantities)
