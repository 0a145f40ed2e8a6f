"""Candidate terms, and the equations and rules that a choice among them gives."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.expression import Expression, parse
from qqw_bayes.models.rules import RULES, Rule

LIBRARIES = ("code", "text", "rw")
Weights = Mapping[Expression, float]


def library_terms(
    library: str | Iterable[str], further: Iterable[str] = (), elapsed: str = "(t - 1)"
) -> list[Expression]:
    """The terms of a named library or of a list, followed by any further ones."""
    if isinstance(library, str):
        require_known("library", library, LIBRARIES)
        u = elapsed
        factors = ("", "Q*", "r*", f"{u}*")
        code = ["r", "Q", u, "Q^2", f"{u}^2", "Q*r", f"Q*{u}", f"r*{u}"]
        code += [f"{x}exp(-{u}/{scale})" for scale in (30, 20, 10) for x in factors]
        text = [f"{x}/(t + 99)" for x in ("1", "Q", "r", u)] + ["abs(r - Q)", "abs(r - Q^2)"]
        library = {"code": code, "text": code + text, "rw": ["r - Q"]}[library]
    terms = [
        parse(term) for term in (*library, *([further] if isinstance(further, str) else further))
    ]
    for term in terms:
        if others := term.parameters + term.columns:
            raise QqwError(
                f"The term {str(term)!r} holds {others[0]!r}. A term is written in Q, r, "
                "t and numbers; the regression finds its weight."
            )
    if not terms:
        raise QqwError('The library is empty. List some terms, as in ["r", "Q", "Q^2"].')
    return terms


def columns(terms: Sequence[Expression], variables: Mapping[str, NDArray]) -> NDArray:
    """The design matrix, shaped (row, term)."""
    design = np.empty((len(variables["Q"]), len(terms)), order="F")
    for k, term in enumerate(terms):
        design[:, k] = term.evaluate(variables)
    return design


def predicted(weights: Weights, variables: Mapping[str, NDArray]) -> NDArray:
    """The value of an equation on each row."""
    return columns(list(weights), variables) @ np.array(list(weights.values()))


def everywhere(variables: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """A grid over all beliefs, and the outcomes and trials that occur."""
    real = variables["t"] > 0
    shares = np.linspace(0, 1, 7)
    r, t = (np.unique(np.quantile(variables[x][real], shares, method="nearest")) for x in "rt")
    grid = np.meshgrid(r, t, np.linspace(0, 1, 11), indexing="ij")
    return {name: values.ravel() for name, values in zip("rtQ", grid, strict=True)}


def distinct(
    terms: Sequence[Expression], variables: Mapping[str, NDArray]
) -> tuple[list[Expression], list[str]]:
    """Drop terms that are zero or a multiple of an earlier one, such as r^2 after r, and say so.

    A ridge would share one weight among duplicates, and make each look needed.
    """
    design = columns(terms, variables)
    anywhere = np.vstack([design, columns(terms, everywhere(variables))])
    kept: list[int] = []
    notes = []
    for k, term in enumerate(terms):
        if not (np.abs(anywhere[:, k]) < 1e100).all():
            raise QqwError(
                f"The term {str(term)!r} is not finite on every trial for every Q from 0 to 1. "
                "Remove it, or shift it, as in log(Q + 0.01)."
            )
        length = np.linalg.norm(design[:, k])
        design[:, k] /= length or 1
        column = design[:, k]
        cosines = column @ design[:, : k + 1]
        twins = [terms[j] for j in kept if abs(cosines[j]) > 1 - 1e-12]
        if length and not twins:
            kept.append(k)
        else:
            cause = f"repeats {twins[0]}" if twins else "is always 0"
            notes.append(f"The term {term} {cause} in these trials, and was left out.")
    if not kept:
        raise QqwError("Every term is 0 on all trials. Check the outcomes and the reports.")
    return [terms[k] for k in kept], notes


def is_curved(term: Expression, grid: Mapping[str, NDArray]) -> bool:
    """Whether a term is other than a straight line in Q, for some outcome and trial."""
    values = columns([term], grid).reshape(-1, 11)
    return bool(np.abs(np.diff(values, 2)).max() > 1e-9 * np.abs(values).max())


def _weight_names(count: int) -> list[str]:
    return ["a", "b", "c"][:count] if count <= 3 else [f"c{k + 1}" for k in range(count)]


def equation_text(weights: Weights, *, numbers: bool = False) -> str:
    """A sum of terms with their signs, weighted by letters or by the numbers themselves.

    Examples
    --------
    >>> weights = {parse("r"): 0.118, parse("Q^2"): -0.259}
    >>> equation_text(weights), equation_text(weights, numbers=True)
    ('a*r - b*Q^2', '0.118*r - 0.259*Q^2')
    """
    text = ""
    for name, (term, weight) in zip(_weight_names(len(weights)), weights.items(), strict=True):
        factor = f"({term})" if term.summands != [term] else str(term)
        product = factor[1:] if f"{factor}/".startswith("1/") else f"*{factor}"
        text += (
            f" {'-' if weight < 0 else '+'} {f'{abs(weight):.3g}' if numbers else name}{product}"
        )
    return text[3:] if text.startswith(" +") else f"-{text[3:]}"


def as_rule(weights: Weights, grid: Mapping[str, NDArray]) -> Rule:
    """A rule with these terms, whose weights keep their signs and are free for each subject.

    Each weight is bounded where its term alone could move a belief across the whole scale.
    """
    text = equation_text(weights)
    for rule in RULES.values():
        if text.replace("a*(", "alpha*(") == rule.summary:
            return rule
    bounds, typical = {}, {}
    reach = np.abs(columns(list(weights), grid)).max(axis=0)
    for name, weight, most in zip(
        _weight_names(len(weights)), weights.values(), reach, strict=True
    ):
        upper = float(f"{1 / (most or 1):.2g}")
        bounds[name] = (0.0, upper)
        typical[name] = float(f"{np.clip(abs(weight), upper / 50, upper / 2):.2g}")
    return Rule.from_equation(text, bounds=bounds, typical=typical)
