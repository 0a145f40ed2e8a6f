"""What a ``~`` statement means: the name of its density, and its truncation written out."""

import re
from collections.abc import Mapping
from dataclasses import replace

from qqw_bayes.language import axes
from qqw_bayes.language import tree as t

DISCRETE = re.compile(
    r"bernoulli|binomial|poisson|categorical|ordered|multinomial|hypergeometric|discrete_range"
    r"|yule_simon"
)
_ELEMENT, _ONE = t.Name("truncated_element_"), t.Number("1")


def suffix_of(distribution: str, program: t.Program) -> str:
    """``_lpmf`` or ``_lpdf``."""
    own = {function.name for function in program.functions}
    if f"{distribution}_lpmf" in own:
        return "_lpmf"
    return (
        "_lpmf" if f"{distribution}_lpdf" not in own and DISCRETE.search(distribution) else "_lpdf"
    )


def _correction(node: t.Tilde, discrete: bool, known: Mapping[str, axes.Axes]) -> t.Statement:
    assert node.truncation
    given, (low, high) = (node.left, *node.arguments), node.truncation
    several = [x for x in given if axes.of(x, known)]
    y, *arguments = (t.Index(x, (_ELEMENT,)) if x in several else x for x in given)

    def tail(suffix: str, end: t.Expression) -> t.Call:
        return t.Call(node.distribution + suffix, (end, *arguments))

    outside = [t.Binary(sign, y, end) for sign, end in (("<", low), (">", high)) if end]
    below = t.Binary("-", low, _ONE) if low and discrete else low
    if below and high:
        share = t.Call("log_diff_exp", (tail("_lcdf", high), tail("_lcdf", below)))
    else:
        share = tail("_lccdf", below) if below else tail("_lcdf", high or _ONE)
    scored = t.If(
        t.Binary("||", *outside) if low and high else outside[0],
        (t.Increment(t.Call("negative_infinity", ()), line=node.line),),
        (t.Increment(t.Unary("-", share), line=node.line),),
        line=node.line,
    )
    count = t.Call("num_elements", tuple(several[:1]))
    return t.For(_ELEMENT.name, _ONE, count, (scored,), line=node.line) if several else scored


def without_truncation(program: t.Program) -> t.Program:
    """Each ``T[, ]`` becomes statements that add to the target what Stan would."""
    known, corrections = axes.of_program(program), list[t.Body]()
    for node in t.statements(program):
        match node:
            case t.Declare(kind, name):
                known[name] = axes.declared(kind)
            case t.For(name, first):
                known[name] = axes.of_each(first, known)
            case t.Tilde(distribution=name, truncation=ends) if ends:
                discrete = suffix_of(name, program) == "_lpmf"
                corrections.append((_correction(node, discrete, known),) if any(ends) else ())
    # Both ways through a tree meet these statements in the same order.
    following = iter(corrections)

    def change(node: t.Node) -> t.Node | t.Body:
        if isinstance(node, t.Tilde) and node.truncation:
            return replace(node, truncation=None), *next(following)
        return node

    return t.transform(program, change) if corrections else program
