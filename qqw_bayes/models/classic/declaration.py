"""What a classic task declares, beside its Stan program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.trials import Trials
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.checks import Columns
from qqw_bayes.models.tasks.environment import Environment, Schedule
from qqw_bayes.models.tasks.options import Option

# Adds the task's columns to a table of subjects and trials, given the model's options.
type Design = Callable[[pd.DataFrame, np.random.Generator, frozenset[str]], None]


@dataclass(frozen=True)
class Curve:
    """A predictive check: the mean of something over trials.

    Attributes
    ----------
    value : callable
        From the table's columns, with the drawn ones in their place, shaped (trial, replicate).
    panels : str, optional
        A column, each of whose levels gets a curve of its own.
    within : str, optional
        A column. Trials are counted within each of its levels.
    """

    label: str
    value: Callable[[Columns], NDArray]
    panels: str | None = None
    within: str | None = None


@dataclass(frozen=True)
class Classic:
    """A task whose program is ``stan_models/classic/<name>.stan``.

    Attributes
    ----------
    parameters : tuple of Parameter
        What it adds to any rule. Without them it takes no rule, and has only named models.
    held : mapping
        What the program's other names are, as Stan expressions. A parameter is otherwise 0.
    outcomes : tuple of str
        The columns that depend on the choice.
    data : mapping
        Defaults for ``data=``.
    trials : int
        The usual length of its experiment.
    tidy : callable
        Recodes a table as people type it, or refuses one whose meaning is in doubt.
    """

    name: str
    title: str
    design: Design
    curves: Sequence[Curve]
    parameters: tuple[Parameter, ...] = ()
    options: Mapping[str, Option] = field(default_factory=dict)
    held: Mapping[str, str] = field(default_factory=dict)
    outcomes: tuple[str, ...] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    trials: int = 100
    tidy: Callable[[Trials], Trials] = lambda trials: trials


@dataclass(frozen=True, kw_only=True)
class Experiment(Environment):
    """A classic task as it is usually run."""

    task = OWN
    name: str
    design: Design = field(repr=False)
    trials: int = field(repr=False)

    @property
    def task_name(self) -> str:
        return self.name

    @property
    def usual_trials(self) -> int:
        return self.trials

    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Specification, rng: Any
    ) -> Schedule:
        self.design(table, rng, model.options)
        return Schedule(Trials(OWN, table))


def shuffled(table: pd.DataFrame, count: int, rng: np.random.Generator) -> NDArray:
    """Each trial's level from 0, in rounds that show every level once."""
    visit, slot = np.divmod(table["trial"].to_numpy() - 1, count)
    subject = table["subject"].factorize()[0]
    rounds = np.tile(np.arange(count), (subject.max() + 1, visit.max() + 1, 1))
    return rng.permuted(rounds, axis=2)[subject, visit, slot]


def pay(table: pd.DataFrame, name: str, amounts: NDArray, taken: NDArray) -> None:
    """Add what each option pays, and what the one that stands in for the choice, from 0, does."""
    table[name] = amounts[np.arange(len(table)), taken]
    table[[f"{name}_{k + 1}" for k in range(amounts.shape[1])]] = amounts


def start(value: float) -> Parameter:
    return Parameter("q0", "starting value", -1, 1, value, 1, value=value)
