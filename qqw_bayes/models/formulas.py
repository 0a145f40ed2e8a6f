"""Let a parameter depend on covariates, as in ``"~ age + group * stake"``."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError
from qqw_bayes.models.coding import (
    Coding,
    covariate_coding,
    factor_coding,
    filled_column,
    is_mostly_numbers,
)
from qqw_bayes.models.expansion import Effect, Expansion
from qqw_bayes.models.formula_terms import Mention, terms_of
from qqw_bayes.models.parameters import Parameter


@dataclass(frozen=True)
class _Column:
    """One centred column of a design: a covariate, or one level of a factor against the first."""

    name: str
    values: NDArray
    coding: Coding


def _coding(mention: Mention, values: pd.Series, subject: NDArray, parameter: str) -> Coding:
    if values.nunique() < 2:
        raise QqwError(
            f'{parameter} cannot depend on column "{mention.column}", which has only one value. '
            "Remove it from the formula."
        )
    if mention.as_factor or not is_mostly_numbers(values):
        return factor_coding(values, subject, mention.reference)
    return covariate_coding(values, subject)


def _product(columns: list[_Column], count: int) -> NDArray:
    return np.prod([np.ones(count), *(column.values for column in columns)], axis=0)


def expand_formula(
    parameter: Parameter,
    text: str,
    table: pd.DataFrame,
    subject: NDArray,
    fitted: Mapping[str, Coding],
) -> Expansion:
    """A term's within-subject factors make a slope that each subject has, in the user's units.

    Its between-subject factors make an effect on the group's mean of that slope or, if it has no
    within-subject factor, of the parameter itself. Columns in `fitted` keep that coding.
    """
    name, first_rows = parameter.name, np.unique(subject, return_index=True)[1]
    terms = terms_of(name, text)
    codings, centred = {}, {}
    for mention in dict.fromkeys(mention for term in terms for mention in term):
        values = filled_column(table, mention.column, name)
        coding = fitted.get(mention.column) or _coding(mention, values, subject, name)
        codings[mention.column] = coding
        centred[mention] = [_Column(*named, coding) for named in coding.centred(values).items()]

    slopes = {"": np.ones(len(table))}
    coefficients, effects = [parameter], {"": [Effect((), np.ones(len(first_rows)))]}
    for columns in (own for term in terms for own in product(*map(centred.__getitem__, term))):
        within = sorted((c for c in columns if c.coding.within), key=lambda column: column.name)
        between = [c for c in columns if not c.coding.within]
        scale = math.prod(c.coding.scale for c in between)
        regressor = _product(between, len(table))[first_rows] / scale
        effect = Effect(tuple(c.name for c in columns), regressor, 1 / scale)
        slope = ":".join(c.name for c in within)
        if slope not in slopes:
            slopes[slope], effects[slope] = _product(within, len(table)), []
            unit = parameter.link_unit / math.prod(c.coding.scale for c in within)
            coefficients.append(Parameter(f"{name}:{effect.term}", doubt=unit, link_unit=unit))
        effects[slope].append(effect)

    # A subject's conditions are the distinct rows of its own design.
    design = np.column_stack([subject, *slopes.values()])
    distinct, level = np.unique(design, axis=0, return_inverse=True)
    owner = distinct[:, 0].astype(int)
    if not fitted:
        regressors = {
            effect.term: distinct[:, k] * effect.regressor[owner]
            for k, own in enumerate(effects.values(), start=1)
            for effect in own
        }
        _require_distinct(regressors, f"The terms of {text!r} for {name}")
    place = np.arange(len(owner)) - np.searchsorted(owner, owner)
    weights = np.zeros((place.max() + 1, len(slopes), len(first_rows)))
    weights[place, :, owner] = distinct[:, 1:]
    weights[:, 0] = 1  # also in the places left over by subjects with fewer conditions
    return Expansion(coefficients, weights, place[level], list(effects.values()), codings)


def _require_distinct(regressors: dict[str, NDArray], what: str) -> None:
    """Refuse the first term that adds nothing to those before it, and name those it repeats."""
    terms, matrix = list(regressors), np.column_stack(list(regressors.values()))
    matrix = matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    for k, term in enumerate(terms[1:], start=1):
        shares = np.linalg.lstsq(matrix[:, :k], matrix[:, k])[0]
        if np.linalg.norm(matrix[:, :k] @ shares - matrix[:, k]) < 1e-6:
            others = [terms[j] for j in np.flatnonzero(np.abs(shares) > 1e-6) if j]
            cause = f"follows from {', '.join(others)}" if others else "is constant"
            hint = " An interaction needs every combination of its levels." * (":" in term)
            raise QqwError(
                f"{what} cannot be told apart in this table: {term} {cause}. Drop one.{hint}"
            )
