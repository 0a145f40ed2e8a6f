"""Put what a model did into the table of the trials that it played."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import COLUMNS, free_name
from qqw_bayes.models.problem import Problem
from qqw_bayes.simulation.population import TRUE

# The model's own quantities, in the order in which tables show them.
_QUANTITIES = (
    *(
        name + stage
        for stage in ("", "1", "2", "_unchosen")
        for name in ("value", "prediction_error", "value_change", "choice_probability")
    ),
    *("belief", "expected_report", "value_mb_lead", "value_mf_lead"),
)
_OF_AN_OPTION = re.compile(r"(value|kernel|probability)_\d+")


def quantities(names: list[str]) -> list[str]:
    """Those of some columns that hold a model's values, errors and probabilities."""
    return [n for n in _QUANTITIES if n in names] + [n for n in names if _OF_AN_OPTION.fullmatch(n)]


def is_simulated(table: pd.DataFrame) -> bool:
    has_truth = any(name.startswith(TRUE) for name in table)
    return has_truth and not {"probability_1", "expected_report"}.isdisjoint(table)


def tabulate(problem: Problem, played: dict[str, NDArray], values: NDArray) -> pd.DataFrame:
    """Trials that the model does not describe, such as a burn-in, stay as they were."""
    table = problem.trials.table
    if is_simulated(table):
        stale = [name for name in table if name.startswith(TRUE)] + quantities(list(table))
        table = table.drop(columns=stale)
    standard = [name for name in COLUMNS[problem.model.task] if name in table]

    added = {name: table[name].to_numpy(float, copy=True) for name in standard if name in played}
    added |= {name: np.full(len(table), np.nan) for name in quantities(list(played))}
    for name, column in added.items():
        column[problem.rows["row"]] = played[name][:, 0]
    codes, ids = table["subject"].factorize()
    subject = problem.subjects.get_indexer(ids)[codes]
    values = np.where(problem.uses_coefficient, values, np.nan)
    for name, by_subject in zip(problem.design.coefficients.names, values, strict=True):
        added[TRUE + name] = np.append(by_subject, np.nan)[subject]

    columns = {name: added.pop(name, table[name]) for name in standard}
    for name in table.columns.difference(standard, sort=False):
        columns[free_name(f"{name}_original", table) if name in added else name] = table[name]
    return pd.DataFrame(columns | added, index=table.index, copy=False)
