"""Read a formula such as ``"~ age + C(group, 'control') * stake"``.

formulaic only splits it into terms. Their factors must be plain columns or match one pattern, so
nothing in a formula is ever evaluated.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import combinations

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError

from qqw_bayes.errors import QqwError

_LEVEL = r"""(?:'([^']*)'|"([^"]*)"|([\w.+-]+))"""
# C(column), with any reference level on its own or as patsy and formulaic write it.
_AS_FACTOR = re.compile(
    r"C\((?:([\w.]+)|`([^`]+)`)"
    r"(?:, (?P<call>(?:Treatment|contr\.treatment)\()?(?:(?:reference|ref|base)=)?"
    rf"{_LEVEL}(?(call)\)))?\)"
)


@dataclass(frozen=True)
class Mention:
    """A column in a formula, which ``C()`` makes a factor even if it holds numbers."""

    column: str
    as_factor: bool = False
    reference: str | None = None


@cache
def terms_of(parameter: str, text: str) -> tuple[tuple[Mention, ...], ...]:
    """The formula's terms other than the intercept.

    Examples
    --------
    >>> terms_of("beta", "~ C(`drug arm`, 'placebo')")
    ((Mention(column='drug arm', as_factor=True, reference='placebo'),),)
    """

    def refusal(cause: str) -> QqwError:
        return QqwError(
            f"Cannot use the formula {text!r} for {parameter}: {cause}. Write column names joined "
            'by +, * or :, as in "~ age + group * C(stake)", with `backticks` around a name that '
            "has spaces or signs. Each subject gets its own intercept and slopes without asking; "
            "make any other transformation in the table."
        )

    try:
        formula = Formula(re.sub(rf"^\s*{re.escape(parameter)}\s*~", "~", text))
    except FormulaicError, SyntaxError, ValueError, RecursionError:
        raise refusal("it cannot be parsed") from None
    if not isinstance(formula, SimpleFormula):
        raise refusal("it has a left side, or parts")
    if "1" not in map(str, formula):
        raise refusal("it has no intercept")
    mentions: dict[str, Mention] = {}
    terms = []
    for term in (term for term in formula if str(term) != "1"):
        own = []
        for factor in term.factors:
            if factor.eval_method.value == "lookup":
                mention = Mention(factor.expr)
            elif wrapped := _AS_FACTOR.fullmatch(factor.expr):
                reference = next((x for x in wrapped.groups()[3:] if x is not None), None)
                mention = Mention(wrapped[1] or wrapped[2], True, reference)
            else:
                raise refusal(f"{factor.expr} is not a column")
            if mentions.setdefault(mention.column, mention) != mention:
                raise refusal(f"{mention.column} is written in two ways that cannot be told apart")
            own.append(mention)
        terms.append(tuple(own))
    if not terms:
        raise refusal("it names no column")
    present = {frozenset(), *map(frozenset, terms)}
    if any(set(map(frozenset, combinations(own, len(own) - 1))) - present for own in terms):
        raise refusal("an interaction lacks one of the terms within it, which * would add")
    return tuple(terms)
