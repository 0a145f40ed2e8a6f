"""The population's median in given groups and conditions, and differences between them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.summaries import summarise, summarise_signed
from qqw_bayes.models.coding import Coding, level_text
from qqw_bayes.models.problem import Problem

# One column, several, or several with the values to use.
type Columns = str | Sequence[str] | Mapping[str, Any]
type Cell = dict[str, Any]


def median_draws(problem: Problem, draws: Draws, parameter: str, cell: Cell) -> NDArray:
    """Shaped (chain, draw). A column that the cell leaves out is at its centre.

    Subjects are normal on the link scale, so their median is the mean there, carried back.
    """
    assert draws.group
    design, part = problem.design, problem.design.expansions[parameter]
    stated = [(c, pd.Series([cell[name]])) for name, c in part.codings.items() if name in cell]
    if parameter in problem.model.by:
        ((coding, value),) = stated
        place = design.owners.index(parameter) + coding.level_of(value)[0]
        return part.coefficients[0].constrain(draws.group.effect[..., place])
    centred = {k: x[0] for coding, value in stated for k, x in coding.centred(value).items()}
    weights = [
        (design.owners[d] == parameter)
        * effect.per_unit
        * np.prod([centred.get(name, 0) for name in effect.parts])
        for d, effect in design.effects
    ]
    return part.coefficients[0].constrain(draws.group.effect @ np.array(weights))


def median_table(problem: Problem, draws: Draws, over: Columns) -> pd.DataFrame:
    rows, medians = [], []
    for parameter, grid in _grids(problem, over):
        for cell in _cells(grid):
            rows.append({"parameter": parameter} | cell)
            medians.append(median_draws(problem, draws, parameter, cell))
    # Joined side by side, since a user's column may be called "mean".
    return pd.concat([pd.DataFrame(rows), pd.DataFrame(summarise(np.dstack(medians)))], axis=1)


def contrast_table(
    problem: Problem, draws: Draws, between: Columns | None, at: Mapping[str, Any]
) -> pd.DataFrame:
    if not isinstance(at, Mapping):
        raise QqwError(f'at takes a dict, as in at={{"group": "patient"}}; got {at!r}.')
    held = _as_lists(problem, at)
    grids = _every_term(problem, held) if between is None else _grids(problem, between)
    rows, differences = [], []
    for parameter, grid in grids:
        if both := grid.keys() & held:
            raise QqwError(f'"{both.pop()}" cannot be both compared and held. Keep one.')
        codings = problem.design.expansions[parameter].codings
        fixed = {
            k: v or _usual_values(problem, codings[k]) for k, v in held.items() if k in codings
        }
        pairs = {column: list(combinations(values, 2)) for column, values in grid.items()}
        for where, compared in product(_cells(fixed), _cells(pairs)):
            rows.append({"parameter": parameter, "contrast": _name(compared, where)})
            differences.append(_difference(problem, draws, parameter, compared, where))
    if not rows:
        raise QqwError("A contrast needs two or more values of a column that is not held by at=.")
    return pd.DataFrame(rows).assign(**summarise_signed(np.dstack(differences)))


def _difference(
    problem: Problem, draws: Draws, parameter: str, compared: Cell, where: Cell
) -> NDArray:
    """The second value minus the first and, with further columns, the difference of those."""
    if not compared:
        return median_draws(problem, draws, parameter, where)
    (column, pair), *rest = compared.items()
    first, second = (
        _difference(problem, draws, parameter, dict(rest), where | {column: x}) for x in pair
    )
    return second - first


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


def _as_lists(problem: Problem, columns: Columns) -> dict[str, list[Any]]:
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


def _grids(problem: Problem, columns: Columns) -> list[tuple[str, dict[str, list[Any]]]]:
    """Each parameter that depends on all these columns, with the values to use."""
    wanted = _as_lists(problem, columns)
    grids = [
        (name, {k: v or _usual_values(problem, part.codings[k]) for k, v in wanted.items()})
        for name, part in problem.design.expansions.items()
        if wanted and wanted.keys() <= part.codings.keys()
    ]
    if not grids:
        raise QqwError(
            f"No one parameter depends on all of {list(wanted)}. Name one or more columns of a "
            "single formula."
        )
    return grids


def _every_term(problem: Problem, held: Cell) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    for name, part in problem.design.expansions.items():
        for term in problem.model.terms(name):
            if held.keys().isdisjoint(term):
                yield name, {k: _usual_values(problem, part.codings[k]) for k in term}
