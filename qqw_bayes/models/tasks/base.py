"""The shape that every task has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.packing import Cells, place_in_group
from qqw_bayes.data.trials import Trials
from qqw_bayes.models.parameters import Parameter

if TYPE_CHECKING:
    from qqw_bayes.models.model import Model

Columns = dict[str, NDArray]
# For a parameter: another one, and a function of it which, added on the first one's link scale,
# straightens a curved ridge of their posterior. Samplers shape their proposals by it.
Ridges = Mapping[str, tuple[str, Callable[[NDArray], NDArray]]]

START = Parameter("q0", "starting value, as a share of the outcome scale", 0, 1, 0.5, 1, value=0.5)


@dataclass(frozen=True)
class Prepared:
    """The trials that a task uses, as arrays in the table's order.

    Attributes
    ----------
    rows : dict of arrays
        Always ``row`` (the position in the table), ``subject`` and ``sequence`` (codes), ``time``,
        ``outcome`` (scaled, 0 if blank), ``learns`` and ``n_obs`` (responses scored).
    constants : dict
        Stan data that do not depend on the lanes.
    notes : tuple of str
        What users should know about how their trials are treated.
    """

    rows: Columns
    constants: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Task(Protocol):
    """What is learned, when, and how values become a response. Each task is a module."""

    OPTIONS: Mapping[str, str]
    WITHOUT_RULE: Mapping[str, str]
    DOMAINS: tuple[str, ...]
    RIDGES: Ridges

    def parameters(self, model: Model) -> list[Parameter]:
        """The task's own parameters under this model's options."""

    def check(self, model: Model) -> None:
        """Refuse options or settings that contradict each other."""

    def unidentified(self, model: Model) -> str | None:
        """Why no data could tell this model's free parameters apart, if that is so."""

    def features(self, trials: Trials, model: Model) -> frozenset[str]:
        """What this table has or lacks that changes the Stan program."""

    def template_context(self, model: Model) -> dict[str, Any]:
        """What the task's Stan templates need beyond the common context."""

    def prepare(self, trials: Trials, model: Model) -> Prepared:
        """Choose the trials that count, and derive what does not depend on parameters."""

    def pack(self, rows: Columns, cells: Cells, model: Model) -> tuple[dict[str, Any], Columns]:
        """Stan data for some lanes, and the rows behind each domain of the task's own."""


def codes(table: pd.DataFrame, columns: list[str]) -> NDArray:
    """Number the distinct combinations of some columns in order of appearance."""
    return table.groupby(columns, sort=False, dropna=False).ngroup().to_numpy()


def common_rows(trials: Trials, restarts: list[str]) -> Columns:
    """The columns that every task needs. Values start afresh in each group of `restarts`."""
    table = trials.table
    sequence = codes(table, ["subject", *trials.restarts])
    outcome = table["outcome"].to_numpy(float) / trials.outcome_scale
    return {
        "row": np.arange(len(table)),
        "subject": codes(table, ["subject"]),
        "sequence": sequence,
        "time": place_in_group(sequence) + 1.0,
        "outcome": np.nan_to_num(outcome),
        "learns": ~np.isnan(outcome),
    }


def from_zero(table: pd.DataFrame, column: str) -> NDArray:
    """A column of codes counted from 0, with -1 for a blank and 0 if the column is absent."""
    if column not in table:
        return np.zeros(len(table), dtype=int)
    return table[column].fillna(0).to_numpy(int) - 1


def take(rows: Columns, which: NDArray) -> Columns:
    return {name: column[which] for name, column in rows.items()}


def previous(values: NDArray, sequence: NDArray, counts: NDArray) -> NDArray:
    """Each row's latest earlier value in its sequence among the rows that count, or NaN."""
    kept = pd.Series(np.where(counts, values, np.nan))
    return kept.groupby(sequence).shift().groupby(sequence).ffill().to_numpy()
