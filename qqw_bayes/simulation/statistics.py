"""A user's own statistics in a predictive check: functions of a table of trials."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.grouping import codes
from qqw_bayes.errors import QqwError
from qqw_bayes.models.tasks.checks import Columns
from qqw_bayes.simulation.replications import Replications

# A count of stays can come out unchanged by chance, but hardly in every shuffle.
_SHUFFLES = 6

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
        if not source.free:
            self._require_single_trials(
                real, [x for x in source.dependent if x not in self._changing]
            )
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

    def _require_single_trials(self, real: pd.Series, kept: list[str]) -> None:
        """Refuse what even the true model would fail, one step ahead.

        A drawn response follows from the real trials before it. It has no bearing on the `kept`
        columns, such as its outcome, nor on the next drawn response.
        """
        table, rng = self._table, np.random.default_rng(0)

        def changes(shuffled: Callable[[], pd.DataFrame]) -> bool:
            return any(_differ(real, self._aligned(shuffled())) for _ in range(_SHUFFLES))

        if kept and changes(lambda: self._shuffled(kept, rng)):
            raise QqwError(
                f'The statistic "{self._name}" reads {" or ".join(kept)}, which "one_step" keeps '
                "from the real response, so even the true model could fail it. Use "
                'kind="free_running". For the trial before, add its value to your table as a '
                "column, and read that."
            )
        # A median does not depend on the order of the trials, nor a curve of medians on whose
        # each trial is, and a curve of means adds up.
        shared = table.duplicated(["block", "trial"], keep=False).mean() > 0.5
        if (
            changes(lambda: _exchanged(table, ["subject", "block"], rng))
            and (not shared or changes(lambda: _exchanged(table, ["block", "trial"], rng)))
            and not all(self._adds_up(real, rng) for _ in range(_SHUFFLES))
        ):
            raise QqwError(
                f'The statistic "{self._name}" seems to relate trials to each other. Under '
                '"one_step" a drawn response follows the real trial before it, and not the drawn '
                'one, so even the true model would fail. Use kind="free_running". Or add the last '
                "response to your table as a column, and compare with that."
            )

    def _shuffled(self, names: list[str], rng: np.random.Generator) -> pd.DataFrame:
        """The table with the values of these columns dealt out anew among the scored trials."""
        columns = {name: self._table[name].to_numpy(float, copy=True) for name in names}
        for values in columns.values():
            filled = self._scored & ~np.isnan(values)
            values[filled] = rng.permutation(values[filled])
        return self._table.assign(**columns)

    def _adds_up(self, real: pd.Series, rng: np.random.Generator) -> bool:
        """Whether new responses on half of the trials have the same effect, whatever the rest."""
        table, other = self._table, self._shuffled(self._changing, rng)
        half = rng.random(len(table)) < 0.5
        first, second = (
            self._aligned(
                table.assign(**{x: np.where(rows, other[x], table[x]) for x in self._changing})
            )
            for rows in (half, ~half)
        )
        return not _differ(first + second, real + self._aligned(other))

    def _aligned(self, table: pd.DataFrame) -> pd.Series:
        return self._of(table).reindex(self._index)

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
        return np.column_stack([self._aligned(table) for table in tables])


def _differ(one: pd.Series, other: pd.Series) -> bool:
    return bool(((one - other).abs() > 1e-9 * (one.abs().max() + other.abs().max())).any())


def _exchanged(table: pd.DataFrame, within: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """As if the trials that agree in these columns had taken each other's places."""
    group = codes(table, within)
    order = np.empty(len(table), dtype=int)
    order[np.argsort(group, stable=True)] = np.lexsort((rng.random(len(table)), group))
    moved = table.iloc[order].set_axis(table.index)
    return moved.assign(subject=table["subject"], trial=table["trial"])
