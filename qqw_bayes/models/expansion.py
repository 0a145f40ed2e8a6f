"""The coefficients behind a parameter that depends on a column."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.models.coding import Coding, factor_coding, filled_column
from qqw_bayes.models.parameters import Parameter


@dataclass(frozen=True)
class Effect:
    """One term in the group's mean of a coefficient.

    Attributes
    ----------
    parts : tuple of str
        The centred columns whose product it is. A parameter's intercept has none.
    regressor : array
        Its value for each subject, as used in sampling.
    per_unit : float
        The factor that turns the sampled effect into one per unit of the user's covariates.
    """

    parts: tuple[str, ...]
    regressor: NDArray
    per_unit: float = 1.0

    @property
    def term(self) -> str:
        return ":".join(self.parts)


@dataclass(frozen=True)
class Expansion:
    """What one parameter becomes.

    Attributes
    ----------
    coefficients : list of Parameter
        What each subject has: the parameter itself, one copy per level, or it and its slopes.
    weights : array, shaped (level, coefficient, subject)
        The link-scale value in each of a subject's conditions, as a sum over coefficients.
    level : array of int
        The condition of each trial.
    effects : list of list of Effect
        For each coefficient, its intercept and then its other group-level terms.
    codings : dict
        How each column that it depends on was coded.
    """

    coefficients: list[Parameter]
    weights: NDArray
    level: NDArray
    effects: list[list[Effect]]
    codings: dict[str, Coding]


def expand_by(
    parameter: Parameter, column: str | None, table: pd.DataFrame, subject: NDArray
) -> Expansion:
    """One coefficient for each level of a column or, without one, just the parameter."""
    level, names, codings = np.zeros(len(table), dtype=int), [parameter.name], {}
    if column is not None:
        values = filled_column(table, column, parameter.name)
        codings[column] = coding = factor_coding(values, subject)
        level = coding.level_of(values)
        names = [f"{parameter.name}[{coding.label(text)}]" for text in coding.levels]
    n_subjects = subject.max() + 1
    return Expansion(
        [replace(parameter, name=name) for name in names],
        np.repeat(np.eye(len(names))[:, :, None], n_subjects, axis=2),
        level,
        [[Effect((), np.ones(n_subjects))] for _ in names],
        codings,
    )
