"""What a task declares, beside its Stan program."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.grouping import codes, place_in_group
from qqw_bayes.data.trials import Trials
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.presets import Preset
from qqw_bayes.models.tasks.checks import Columns, Tally, Timeline
from qqw_bayes.models.tasks.environment import Environment

if TYPE_CHECKING:
    from qqw_bayes.models.model import Model

# For a parameter: another one, and a function of it which, added on the first one's link scale,
# straightens a curved ridge of their posterior. Samplers shape their proposals by it.
Ridges = Mapping[str, tuple[str, Callable[[NDArray], NDArray]]]


@dataclass(frozen=True)
class Prepared:
    """The data of a task's program, in the table's order.

    Attributes
    ----------
    rows : dict of arrays
        For each trial in use: those of `common_rows`, ``n_obs`` (its responses that are scored),
        and the program's other arrays.
    constants : dict
        The program's data that are the same for all trials.
    notes : tuple of str
        What users should know about how their trials are treated.
    """

    rows: Columns
    constants: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Arms:
    """The options of a table that pay: which one each trial took (from 0, or -1), and which other
    one's outcome it showed, and for each the column that may state its mean."""

    taken: NDArray
    also_shown: NDArray
    mean_columns: list[str]


class Task(ABC):
    """Everything that is particular to a task. Its mathematics is in its Stan program alone."""

    TITLE: ClassVar[str]
    OPTIONS: ClassVar[Mapping[str, str]]
    # The first is the default.
    ENVIRONMENTS: ClassVar[Mapping[str, Environment]]
    # The main response, the quantity that predicts it, and the columns that follow from responses.
    RESPONSE: ClassVar[str]
    EXPECTED: ClassVar[str]
    FOLLOWING: ClassVar[tuple[str, ...]] = ()
    WITHOUT_RULE: ClassVar[Mapping[str, str]] = {}
    # Settings of `Model` that only this task takes.
    SETTINGS: ClassVar[tuple[str, ...]] = ()
    RIDGES: ClassVar[Ridges] = {}
    # Data that only `consequences` need, as Stan declarations.
    WORLD: ClassVar[str] = ""

    @abstractmethod
    def parameters(self, model: Model) -> list[Parameter]:
        """The task's own parameters under this model's options."""

    @abstractmethod
    def published(self, learner: str, options: frozenset[str]) -> Preset:
        """The settings of LaFollette et al."""

    def implied_options(self, model: Model) -> set[str]:
        """Options that a model has without naming them."""
        return set()

    def check(self, model: Model) -> None:  # noqa: B027
        """Refuse options or settings that contradict each other."""

    def unidentified(self, model: Model) -> str | None:
        """Why no data could tell this model's free parameters apart, if that is so."""
        return None

    def incomparable(self, models: Mapping[str, Model], table: pd.DataFrame) -> str | None:
        """Why these models' likelihoods are not on one scale, if that is so."""
        return None

    def program_name(self, model: Model) -> str:
        """The file in stan_models/tasks."""
        return model.task

    @abstractmethod
    def held(self, model: Model, trials: Trials | None) -> dict[str, int | str]:
        """What is constant for this model and table, or for a plain table.

        It is folded into the program. Parameters that the model lacks are 0 unless given here.
        """

    @abstractmethod
    def prepare(self, trials: Trials, model: Model) -> Prepared:
        """Choose the trials that count, and make the program's data."""

    def arms(self, trials: Trials) -> Arms | None:
        """None if outcomes do not depend on responses."""
        return None

    def consequences(self, rows: Columns) -> dict[str, str]:
        """For a response, the Stan statements that follow its draw. Arm k pays ``payoff[t, k]``."""
        return {}

    def rounded(self, drawn: Columns) -> Columns:
        """Drawn responses, as an experiment would record them."""
        return drawn

    @abstractmethod
    def traced(self, model: Model) -> tuple[str, ...]:
        """What `quantities` needs of the program, as `readings.tracing` names it."""

    @abstractmethod
    def quantities(self, seen: Columns, scale: float) -> Columns:
        """Regressors in the outcomes' units, from traces and data by (replicate, trial, ...)."""

    @abstractmethod
    def checks(self, time: Timeline, history: Columns, response: Columns) -> Iterator[Tally]:
        """Predictive checks, which set each response against the history that led to it."""

    def design_sentence(self, rows: Columns) -> str:
        """Which trials were treated in some special way, for a methods section."""
        return ""

    @abstractmethod
    def response_sentence(self, model: Model, constants: Mapping[str, Any]) -> str:
        """How values became responses, for a methods section."""


def common_rows(trials: Trials) -> Columns:
    """What every task has: each trial's ``row`` in the table, its ``subject`` and ``sequence`` (a
    run of trials from fresh values) as codes, its ``time`` in that, and its outcome."""
    table = trials.table
    sequence = codes(table, ["subject", *trials.restarts])
    return with_blanks(table, "outcome") | {
        "row": np.arange(len(table)),
        "subject": codes(table, ["subject"]),
        "sequence": sequence,
        "time": place_in_group(sequence) + 1.0,
    }


def with_blanks(table: pd.DataFrame, column: str) -> Columns:
    """A column with 0 for each blank, and beside it where the blanks are."""
    values = table[column].to_numpy(float)
    return {column: np.nan_to_num(values), f"{column}_missing": np.isnan(values)}


def coded(table: pd.DataFrame, column: str, absent: int = 1) -> NDArray:
    """A column of codes from 1, with 0 for a blank."""
    if column not in table:
        return np.full(len(table), absent)
    return table[column].fillna(0).to_numpy(int)


def take(rows: Columns, which: NDArray) -> Columns:
    return {name: column[which] for name, column in rows.items()}


def entry(by_option: NDArray, option: NDArray) -> NDArray:
    """Each trial's entry for one option, which counts from 1, along the last axis."""
    return np.take_along_axis(by_option, option[..., None].astype(int) - 1, axis=-1)[..., 0]


def learning(
    suffix: str, goal: NDArray, before: NDArray, after: NDArray, shown: NDArray
) -> Columns:
    """The regressors of one update."""
    return {
        f"value{suffix}": before,
        f"prediction_error{suffix}": goal - before,
        f"value_change{suffix}": np.where(np.isnan(shown), np.nan, after - before),
    }
