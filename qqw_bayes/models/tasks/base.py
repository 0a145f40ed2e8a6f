"""What a task declares, beside its Stan program."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.grouping import codes, place_in_group
from qqw_bayes.data.trials import Trials
from qqw_bayes.engines.kernel import Kernel
from qqw_bayes.language import readings
from qqw_bayes.language import tree as t
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.presets import Preset
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.checks import PLACE, Columns, Tally, Timeline
from qqw_bayes.models.tasks.environment import Environment

# What each arm pays, in a built-in task.
PAYOFF = "payoff"
# The built-in models' own quantities, in the order in which tables show them.
_QUANTITIES = (
    *(
        name + stage
        for stage in ("", "1", "2", "_unchosen")
        for name in ("value", "prediction_error", "value_change", "choice_probability")
    ),
    *("belief", "expected_report", "value_mb_lead", "value_mf_lead", "drift"),
)
_OF_AN_OPTION = re.compile(r"(value|kernel|probability)_\d+")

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
    recipe : optional
        The program, if that depends on more than the model can tell.
    """

    rows: Columns
    constants: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    recipe: Any = None


@dataclass(frozen=True)
class Arms:
    """The options of a table that pay: which one each trial took (from 0, or -1), and which other
    one's outcome it showed, and for each the column that may state its mean.

    `trials` has their outcomes, if the table has not under that name. `known` has what each arm
    would have paid on each trial, if the table says. With `kinds`, an outcome is the position of
    a row of several amounts.
    """

    taken: NDArray
    also_shown: NDArray
    mean_columns: list[str]
    trials: Trials | None = None
    known: NDArray | None = None
    kinds: NDArray | None = None


class Task(ABC):
    """What fitting and simulation need to know of a task. Its mathematics is in its program alone.

    Attributes
    ----------
    RESPONSE : str
        The main response.
    findings
        For a user's program, what running it on the table showed.
    """

    TITLE: str
    RESPONSE: str
    RIDGES: ClassVar[Ridges] = {}
    has_trial_terms = True
    findings: Any = None

    @abstractmethod
    def prepare(self, trials: Trials, model: Specification) -> Prepared:
        """Choose the trials that count, and make the program's data."""

    def unidentified(self, model: Specification) -> str | None:
        """Why no data could tell this model's free parameters apart, if that is so."""
        return None

    def incomparable(self, models: Mapping[str, Specification], table: pd.DataFrame) -> str | None:
        """Why these models' likelihoods are not on one scale, if that is so."""
        return None

    def kernel(self, code: str, *arguments: Any, **options: Any) -> Kernel:
        return Kernel(code, *arguments, **options)

    def where(self, code: str, line: int) -> str | None:
        """The place in a user's file that became this line of some code."""
        return None

    def derivation(self, data: Mapping[str, Any]) -> Any:
        """How to compute any parameters that the program derives."""
        return None

    @property
    def responses(self) -> tuple[str, ...]:
        """The columns that are scored, unless the program plainly shows them."""
        return ()

    @abstractmethod
    def drawn_columns(self, free: bool) -> tuple[str, ...]:
        """The responses and, if the model runs `free`, the columns that follow from them."""

    @abstractmethod
    def payers(self, trials: Trials, free: bool) -> dict[str, Arms]:
        """The arms behind each array of payoffs that `following` declares."""

    @abstractmethod
    def following(self, rows: Columns) -> tuple[str, dict[str, str]]:
        """Stan declarations of further data and, for a response, the statements after its draw."""

    def bounded(self, drawn: Columns) -> Columns:
        """Drawn responses, kept within the range that an experiment can record."""
        return drawn

    def rounded(self, drawn: Columns) -> Columns:
        """Drawn responses, as an experiment would record them."""
        return drawn

    def require_normalised(self, records: Columns) -> None:  # noqa: B027
        """Refuse draws that were made from terms which are not log probabilities."""

    @abstractmethod
    def tracing(self, program: t.Program, model: Specification) -> t.Program:
        """The program, recording what `quantities` needs."""

    @abstractmethod
    def quantities(self, seen: Columns, scale: float) -> Columns:
        """Regressors in the outcomes' units, from traces and data by (replicate, trial, ...)."""

    def regressor_names(self, played: list[str]) -> list[str]:
        """Those of some columns that are `quantities`, in the order in which tables show them."""
        return usual_regressors(played)

    @abstractmethod
    def checks(self, time: Timeline, history: Columns, response: Columns) -> Iterator[Tally]:
        """Predictive checks, which set each response against the history that led to it."""

    def design_sentence(self, rows: Columns) -> str:
        """Which trials were treated in some special way, for a methods section."""
        return ""

    def mechanism(
        self, model: Specification, rows: Columns, constants: Mapping[str, Any]
    ) -> list[str]:
        """What the task's program does under this model's options, as clauses of a methods text."""
        return []


class RuleTask(Task):
    """A built-in task, in which any rule can learn."""

    OPTIONS: ClassVar[Mapping[str, str]]
    # The first is the default.
    ENVIRONMENTS: ClassVar[Mapping[str, Environment]]
    # The quantity that predicts the main response, and the columns that follow from responses.
    EXPECTED: ClassVar[str]
    FOLLOWING: ClassVar[tuple[str, ...]] = ()
    WITHOUT_RULE: ClassVar[Mapping[str, str]] = {}
    # Settings of `Model` that only this task takes.
    SETTINGS: ClassVar[tuple[str, ...]] = ()
    # Data that only `consequences` need, as Stan declarations.
    WORLD: ClassVar[str] = ""

    @property
    def usual_environment(self) -> Environment:
        return next(iter(self.ENVIRONMENTS.values()))

    @abstractmethod
    def parameters(self, model: Specification) -> list[Parameter]:
        """The task's own parameters under this model's options."""

    @abstractmethod
    def published(self, learner: str, options: frozenset[str]) -> Preset:
        """The settings of LaFollette et al."""

    def implied_options(self, model: Specification) -> set[str]:
        """Options that a model has without naming them."""
        return set()

    def check(self, model: Specification) -> None:
        """Refuse options or settings that contradict each other."""

    def uninformed(self, trials: Trials) -> tuple[str, ...]:
        """Parameters that act on nothing in these trials."""
        return ()

    def suited(self, trials: Trials, model: Specification) -> Trials:
        """The trials, with any column that only this model reads in its standard form."""
        return trials

    def censors(self, model: Specification) -> bool:
        """Whether some responses score a probability, where others score a density."""
        return False

    def program_name(self, model: Specification) -> str:
        """The file in stan_models/tasks."""
        return model.task

    @abstractmethod
    def held(
        self, options: frozenset[str], burn_in: int, trials: Trials | None
    ) -> dict[str, int | str]:
        """What is constant for a model and a table, or for a plain table.

        It is folded into the program. Parameters that the model lacks are 0 unless given here.
        """

    def arms(self, trials: Trials) -> Arms | None:
        """None if outcomes do not depend on responses."""
        return None

    def consequences(self, rows: Columns) -> dict[str, str]:
        """For a response, the Stan statements that follow its draw. Arm k pays ``payoff[t, k]``."""
        return {}

    @abstractmethod
    def traced(self, model: Specification) -> tuple[str, ...]:
        """What `quantities` needs of the program, as `readings.tracing` names it."""

    def drawn_columns(self, free: bool) -> tuple[str, ...]:
        return self.RESPONSE, *self.FOLLOWING

    def payers(self, trials: Trials, free: bool) -> dict[str, Arms]:
        return {PAYOFF: arms} if (arms := self.arms(trials)) else {}

    def following(self, rows: Columns) -> tuple[str, dict[str, str]]:
        return self.WORLD, self.consequences(rows)

    def tracing(self, program: t.Program, model: Specification) -> t.Program:
        return readings.tracing(program, self.traced(model))


def usual_regressors(names: list[str]) -> list[str]:
    """Those of some columns that hold a built-in model's values, errors and probabilities."""
    return [n for n in _QUANTITIES if n in names] + [n for n in names if _OF_AN_OPTION.fullmatch(n)]


def common_rows(trials: Trials) -> Columns:
    """What every task has: each trial's ``row`` in the table, its ``subject`` and ``sequence`` (a
    run of trials from fresh values) as codes, its ``time`` in that, and its outcome."""
    table = trials.table
    sequence = codes(table, ["subject", *trials.restarts])
    time = place_in_group(sequence) + 1.0
    return with_blanks(table, "outcome") | {
        "row": np.arange(len(table)),
        "subject": codes(table, ["subject"]),
        "sequence": sequence,
        "time": time,
        PLACE: time,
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
