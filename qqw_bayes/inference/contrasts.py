"""The population's median in given groups and conditions, and differences between them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.derived import typical_values
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.quantities import Quantity
from qqw_bayes.inference.summaries import summarise, summarise_signed
from qqw_bayes.models.coding import Coding, level_text
from qqw_bayes.models.problem import Problem

# One column, several, or several with the values to use.
type Columns = str | Sequence[str] | Mapping[str, Any]
type Cell = dict[str, Any]
type Grid = dict[str, list[Any]]


class Population:
    """A hierarchical fit's typical subject, whose every parameter is at the population's median."""

    def __init__(self, problem: Problem, draws: Draws, derived: Sequence[Quantity]) -> None:
        assert draws.group
        self._problem, self._effect = problem, draws.group.effect
        self._centre = typical_values(problem, draws)
        self._quantities = [*map(Quantity.plain, problem.design.expansions), *derived]

    def medians(self, over: Columns) -> pd.DataFrame:
        rows, medians = [], []
        for quantity, grid in self._grids(over):
            for cell in _cells(grid):
                rows.append({"parameter": quantity.name} | cell)
                medians.append(self._value(quantity, cell))
        # Joined side by side, since a user's column may be called "mean".
        return pd.concat([pd.DataFrame(rows), pd.DataFrame(summarise(np.dstack(medians)))], axis=1)

    def contrasts(self, between: Columns | None, at: Mapping[str, Any]) -> pd.DataFrame:
        if not isinstance(at, Mapping):
            raise QqwError(f'at takes a dict, as in at={{"group": "patient"}}; got {at!r}.')
        held = _as_lists(self._problem, at)
        rows, differences = [], []
        for quantity, grid in self._every_term(held) if between is None else self._grids(between):
            if both := grid.keys() & held:
                raise QqwError(f'"{both.pop()}" cannot be both compared and held. Keep one.')
            fixed = self._filled(quantity, held)
            pairs = {column: list(combinations(values, 2)) for column, values in grid.items()}
            for where, compared in product(_cells(fixed), _cells(pairs)):
                rows.append({"parameter": quantity.name, "contrast": _name(compared, where)})
                differences.append(self._difference(quantity, compared, where))
        if not rows:
            raise QqwError(
                "A contrast needs two or more values of a column that is not held by at=."
            )
        return pd.DataFrame(rows).assign(**summarise_signed(np.dstack(differences)))

    def _varying(self, quantity: Quantity) -> list[str]:
        return [name for name in self._problem.model.varying if name in quantity.sources]

    def _value(self, quantity: Quantity, cell: Cell) -> NDArray:
        """Shaped (chain, draw, 1). A column that the cell leaves out is at its centre."""
        moved = {name: self._median(name, cell)[..., None] for name in self._varying(quantity)}
        return quantity({**self._centre, **moved})

    def _median(self, parameter: str, cell: Cell) -> NDArray:
        """Subjects are normal on the link scale, so the median is the mean there, carried back."""
        design = self._problem.design
        part, first = design.expansions[parameter], design.owners.index(parameter)
        stated = [(c, pd.Series([cell[name]])) for name, c in part.codings.items() if name in cell]
        if parameter in self._problem.model.by:
            every = np.arange(len(part.coefficients))
            levels = stated[0][0].level_of(stated[0][1]) if stated else every
            return part.coefficients[0].constrain(self._effect[..., first + levels].mean(axis=-1))
        centred = {k: x[0] for coding, value in stated for k, x in coding.centred(value).items()}
        weights = [
            (design.owners[d] == parameter)
            * effect.per_unit
            * np.prod([centred.get(name, 0) for name in effect.parts])
            for d, effect in design.effects
        ]
        return part.coefficients[0].constrain(self._effect @ np.array(weights))

    def _difference(self, quantity: Quantity, compared: Cell, where: Cell) -> NDArray:
        """The second value minus the first and, with further columns, the difference of those."""
        if not compared:
            return self._value(quantity, where)
        (column, pair), *rest = compared.items()
        first, second = (self._difference(quantity, dict(rest), where | {column: x}) for x in pair)
        return second - first

    def _filled(self, quantity: Quantity, wanted: Grid) -> Grid:
        """Those of these columns on which a quantity depends, each with the values to use."""
        parts = [self._problem.design.expansions[name] for name in self._varying(quantity)]
        # If one parameter takes a column as a factor, only its levels will do for the others.
        every = sorted((c for x in parts for c in x.codings.values()), key=lambda c: len(c.levels))
        codings = {coding.column: coding for coding in every}
        return {
            column: values or _usual_values(self._problem, codings[column])
            for column, values in wanted.items()
            if column in codings
        }

    def _grids(self, columns: Columns) -> list[tuple[Quantity, Grid]]:
        """Each quantity that depends on all these columns."""
        wanted = _as_lists(self._problem, columns)
        grids = [(quantity, self._filled(quantity, wanted)) for quantity in self._quantities]
        grids = [(quantity, grid) for quantity, grid in grids if len(grid) == len(wanted) > 0]
        if not grids:
            raise QqwError(
                f"No one parameter depends on all of {list(wanted)}. Name one or more columns of a "
                "single formula."
            )
        return grids

    def _every_term(self, held: Grid) -> Iterator[tuple[Quantity, Grid]]:
        for quantity in self._quantities:
            terms = [t for name in self._varying(quantity) for t in self._problem.model.terms(name)]
            for term in {frozenset(term): term for term in terms}.values():
                if held.keys().isdisjoint(term):
                    yield quantity, self._filled(quantity, {column: [] for column in term})


def _name(compared: Cell, where: Cell) -> str:
    def shown(value: Any) -> str:
        text = level_text(value)
        return f"({text})" if text.startswith("-") else text

    each = [f"{column}: {shown(b)} - {shown(a)}" for column, (a, b) in compared.items()]
    name = each[0] if len(each) == 1 else " × ".join(f"({text})" for text in each)
    held = ", ".join(f"{column}={level_text(value)}" for column, value in where.items())
    return f"{name} at {held}" if held else name


def _cells(grid: Mapping[str, Sequence[Any]]) -> list[Cell]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _as_lists(problem: Problem, columns: Columns) -> Grid:
    """The values asked for in each column. None are listed where the usual ones will do."""
    named = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
    for column in named:
        require_known("column", column, problem.model.columns, " in this fit's design")
    given = columns if isinstance(columns, Mapping) else dict.fromkeys(named)
    return {
        column: [] if values is None else list(values) if np.ndim(values) else [values]
        for column, values in given.items()
    }


def _usual_values(problem: Problem, coding: Coding) -> list[Any]:
    """All levels, a covariate's only two values, or round values near an SD from its mean."""
    if coding.levels:
        return list(coding.levels)
    seen = np.unique(problem.trials.table[coding.column].iloc[problem.rows["row"]].astype(float))
    if len(seen) == 2:
        return seen.tolist()
    digits = 1 - int(np.floor(np.log10(coding.scale)))
    ends = np.round(coding.centre + np.array([-1, 1]) * coding.scale, digits)
    return np.clip(ends, seen[0], seen[-1]).tolist()
