"""Where a user's rule meets a table: the columns that it reads, and those it only seems to."""

from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.columns import known_keys, name_key
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.rules import Rule


def refuse_namesakes(rule: Rule, trials: Trials) -> None:
    """A parameter that is named like a column was most likely meant to be that column."""
    if not (rule.equation or rule.own_code):
        return
    by_key = {name_key(column): column for column in trials.table}
    for name in (parameter.name for parameter in rule.parameters):
        # A weight a has nothing to do with a column A.
        alike = by_key.get(name_key(name)) if len(name) > 1 else None
        if column := name if name in trials.table else alike:
            like = f'the column "{column}"'
            how = "write" if rule.equation else "give the rule as an equation, and write"
            way_in = f"For each trial's value of the column, {how} `{column}`, with the backticks."
        elif name_key(name) in known_keys({}):
            # Reading gives such a column its standard name, so the table no longer shows it.
            like = "a standard column"
            way_in = "The outcome is r in an equation, and goal in a Stan file."
        else:
            continue
        raise QqwError(
            f"In {rule.name}, {name} would be a free parameter, but it is named like {like}. "
            f"{way_in} For a parameter, choose another name."
        )


def column_values(rule: Rule, trials: Trials, rows: NDArray) -> dict[str, NDArray]:
    """The columns that a rule reads, at these positions, under their names in the program."""
    outcomes = trials.table.filter(["outcome", "outcome_unchosen"]).iloc[rows]
    teaches = outcomes.notna().any(axis=1).to_numpy()
    return {
        name: _numbers(rule, trials, column, rows, teaches) for name, column in rule.columns.items()
    }


def _numbers(rule: Rule, trials: Trials, column: str, rows: NDArray, needed: NDArray) -> NDArray:
    table = trials.table
    if column not in table:
        close = get_close_matches(column, list(table), n=1)
        hint = f" Did you mean `{close[0]}`?" if close else ""
        raise QqwError(
            f'{rule.name} reads the column "{column}", which these trials lack.{hint} They have: '
            f"{', '.join(table)}. In a simulation, add it with the environment's conditions= or "
            "with covariates=."
        )
    cells = table[column].iloc[rows]
    if cells.dtype.kind not in "biuf":
        raise QqwError(
            f'{rule.name} reads the column "{column}", which is not one of numbers. Recode it, or '
            "give a parameter one value for each of its levels with by=."
        )
    values = cells.to_numpy(float, na_value=np.nan)
    if (unusable := needed & ~np.isfinite(values)).any():
        place = trials.place(rows[unusable.argmax()])
        raise QqwError(
            f'{place}, column "{column}": {rule.name} needs a '
            f"finite number on every trial with an outcome, and {unusable.sum():,} lack one. Fill "
            "them in, or blank those outcomes."
        )
    return np.where(needed, values, 0)
