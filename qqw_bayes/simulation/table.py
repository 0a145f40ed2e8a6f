"""Put what a model did into the table of the trials that it played."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import COLUMNS, free_name
from qqw_bayes.data.simulated import TRUE, is_simulated
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.tasks.base import usual_regressors


def tabulate(problem: Problem, played: dict[str, NDArray], values: NDArray) -> pd.DataFrame:
    """Trials that the model does not describe, such as a burn-in, stay as they were."""
    table = problem.trials.table
    regressors = problem.task.regressor_names(list(played))
    if is_simulated(table.columns):
        stale = usual_regressors(list(table))
        stale += [
            x for x in table if x.startswith(TRUE) or (x in regressors and problem.task.findings)
        ]
        # A user's program may read columns such as value_1 and value_2.
        read = [x for x in table if re.sub(r"_\d+$", "", x) in problem.rows]
        table = table.drop(columns=[x for x in stale if x not in read])
    standard = [*COLUMNS[problem.trials.task], *(x for x in played if x not in regressors)]
    standard = [name for name in dict.fromkeys(standard) if name in table]

    added = {name: table[name].to_numpy(float, copy=True) for name in standard if name in played}
    added |= {name: np.full(len(table), np.nan) for name in regressors}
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
