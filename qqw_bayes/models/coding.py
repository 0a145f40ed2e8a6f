"""How a column that a parameter depends on becomes numbers: as a covariate, or as a factor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.names import storable

_MAX_LEVELS = 20
_NAMED_SUBJECTS = 5


@dataclass(frozen=True)
class Coding:
    """What a table taught about one column. A fit keeps it, so that other tables are coded alike.

    Attributes
    ----------
    column : str
    within : bool
        Whether it varies within any subject.
    levels : tuple of str
        A factor's levels, the reference first. A covariate has none.
    centre, scale : float
        A covariate's mean and SD.
    """

    column: str
    within: bool
    levels: tuple[str, ...] = ()
    centre: float = 0.0
    scale: float = 1.0

    @property
    def name(self) -> str:
        return storable(self.column)

    def label(self, value: Any) -> str:
        """A name such as ``stake=5``."""
        return storable(f"{self.column}={level_text(value)}")

    def level_of(self, values: pd.Series) -> NDArray:
        """Each value's place among a factor's levels."""
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        texts = [level_text(value) for value in distinct]
        for text in texts:
            require_known("level", text, self.levels, f' in column "{self.column}"')
        return np.array([self.levels.index(text) for text in texts])[codes]

    def centred(self, values: pd.Series) -> dict[str, NDArray]:
        """By name: a covariate in its own units, or each level against the reference."""
        if self.levels:
            level, count = self.level_of(values), len(self.levels)
            return {self.label(self.levels[k]): (level == k) - 1 / count for k in range(1, count)}
        numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
        if not (finite := np.isfinite(numbers)).all():
            raise QqwError(
                f'Column "{self.column}" is a covariate, so it takes finite numbers only; got '
                f'"{values[~finite].iloc[0]}". Correct that value, or write C(...) around the '
                "column's name to make it a factor."
            )
        return {self.name: numbers - self.centre}


def level_text(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def filled_column(table: pd.DataFrame, column: str, parameter: str) -> pd.Series:
    """A column that a parameter depends on, which must be filled on every trial that is used."""
    require_known("column", column, map(str, table.columns), f" for {parameter} to depend on")
    if column == "subject":
        raise QqwError(f'Every subject has its own {parameter} already. Leave "subject" out.')
    blank = table[column].isna()
    if not blank.any():
        return table[column]
    start = f'{parameter} depends on column "{column}", which is blank'
    if (blank == blank.groupby(table["subject"]).transform("all")).all():
        who = table.loc[blank, "subject"].unique()
        names = ", ".join(who[:_NAMED_SUBJECTS]) + ", ..." * (len(who) > _NAMED_SUBJECTS)
        raise QqwError(
            f"{start} for {len(who):,} subject(s): {names}. Fill it in, or leave them out, as "
            f"table.dropna(subset={column!r}) does."
        )
    first = table[blank].iloc[0]
    raise QqwError(
        f'{start} on {blank.sum():,} trial(s), first for subject "{first["subject"]}" on trial '
        f"{first['trial']}. Fill those cells: removing the rows would also remove what was "
        "learned there."
    )


def factor_coding(values: pd.Series, subject: NDArray, reference: str | None = None) -> Coding:
    """Levels in sorted order, except that a given reference comes first."""
    column = str(values.name)
    levels = list(dict.fromkeys(map(level_text, pd.factorize(values, sort=True)[1])))
    if len(levels) > _MAX_LEVELS:
        raise QqwError(
            f'Column "{column}" has {len(levels):,} levels, too many to give a parameter a value '
            f"for each (at most {_MAX_LEVELS})."
        )
    if reference is not None:
        require_known("level", reference, levels, f' in column "{column}"')
        levels.sort(key=lambda level: level != reference)
    return Coding(column, _varies_within(values, subject), tuple(levels))


def covariate_coding(values: pd.Series, subject: NDArray) -> Coding:
    """Every subject counts alike in the mean and SD, however many trials it has."""
    (numbers,) = Coding(str(values.name), False).centred(values).values()
    weight = 1 / np.bincount(subject)[subject]
    centre = float(np.average(numbers, weights=weight))
    scale = math.sqrt(np.average((numbers - centre) ** 2, weights=weight))
    return Coding(str(values.name), _varies_within(values, subject), (), centre, scale)


def is_mostly_numbers(values: pd.Series) -> bool:
    """A stray word among ages should be reported, and not turn them into a factor."""
    if pd.api.types.is_numeric_dtype(values):
        return True
    numeric = pd.to_numeric(pd.Series(values.unique()), errors="coerce").notna()
    return bool(numeric.sum() > max(2, (~numeric).sum()))


def _varies_within(values: pd.Series, subject: NDArray) -> bool:
    return bool((values.groupby(subject).nunique() > 1).any())
