"""A user's own statistics in a predictive check: functions of a table of trials."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError
from qqw_bayes.models.tasks.checks import Columns
from qqw_bayes.simulation.replications import Replications

type Statistics = Mapping[str, Callable[[pd.DataFrame], Any]]


def checked(statistics: object) -> Statistics:
    given = {} if statistics is None else statistics
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and name and callable(function) for name, function in given.items()
    ):
        raise QqwError(
            "statistics takes a dict from names to functions of a table of trials, as in "
            'statistics={"mean outcome": lambda table: table["outcome"].mean()}.'
        )
    return given


class OwnStatistic:
    """One statistic of some of the trials. `observed` has a row for each number that it gives."""

    def __init__(
        self, name: str, function: Callable[..., Any], source: Replications, rows: NDArray | slice
    ) -> None:
        self._name, self._function, self._rows = name, function, rows
        self._table, self._changing = source.table.iloc[rows], source.changing
        self._scored = source.scored[rows]
        real = self._of(self._table)
        self._index = index = real.index
        self._require_responses(real)
        is_curve = len(index) > 1 and index.dtype.kind in "iuf"
        conditions = [", ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in index]
        self.observed = pd.DataFrame(
            {
                "check": name,
                "condition": str(index.name or "") if is_curve else conditions,
                "position": index.to_numpy(float) if is_curve else np.nan,
                "observed": real.to_numpy(),
                "n": np.where(real.notna(), self._scored.sum(), 0),
            }
        )

    def _of(self, table: pd.DataFrame) -> pd.Series:
        try:
            # A shallow copy keeps a function that adds columns from changing our table.
            found = self._function(table.copy(deep=False))
        except KeyError as error:
            raise QqwError(
                f'The statistic "{self._name}" looked for {error}, and did not find it. Its table '
                f"is laid out as fit.trials.table, with the columns {', '.join(map(str, table))}."
            ) from error
        with suppress(TypeError, ValueError):
            values = found if isinstance(found, pd.Series | Mapping) else {"": float(found)}
            series = pd.Series(values, dtype=float)
            if series.index.is_unique:
                return series
        raise QqwError(
            f'The statistic "{self._name}" must return a number, or a Series or dict of numbers '
            f"with a label for each; got {type(found).__name__}."
        )

    def _require_responses(self, real: pd.Series) -> None:
        """A column such as "correct", computed from the real choices, would pass every check."""
        try:
            blind = self._of(self._table.drop(columns=self._changing))
        except Exception:  # However a function fails without these columns, it needs one of them.
            return
        if blind.equals(real):
            raise QqwError(
                f'The statistic "{self._name}" reads none of the columns that the model draws '
                f"({', '.join(self._changing)}), so it could never fail. Other columns keep their "
                "real values: compute what you need from these inside the function."
            )

    def replicated(self, batch: Columns) -> NDArray:
        """Shaped (row of `observed`, repeat)."""
        # A trial that is not scored, such as a forced choice, may have had nothing drawn.
        drawn, width = {}, batch["log_probability"].shape[1]
        for name in self._changing:
            values, real = batch[name][self._rows], self._table[name].to_numpy(float)
            kept = np.isnan(values) & ~self._scored[:, None]
            drawn[name] = np.where(kept, real[:, None], values)
        tables = (
            self._table.assign(**{name: x[:, k] for name, x in drawn.items()}) for k in range(width)
        )
        return np.column_stack([self._of(table).reindex(self._index) for table in tables])
