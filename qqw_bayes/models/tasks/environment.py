"""What all experiments for simulated subjects share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import COLUMNS
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_count
from qqw_bayes.models.specification import Specification


@dataclass(frozen=True)
class Schedule:
    """An environment's trials with random responses, and what each option pays on each.

    `constants` are data of the program that the task would otherwise guess from the table.
    """

    trials: Trials
    outcomes: NDArray | None = None
    constants: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Environment(ABC):
    """What all environments have.

    Attributes
    ----------
    blocks : int
        Into how many blocks a subject's trials are split. Each starts afresh.
    conditions : dict
        Further columns, each with the levels from which every trial draws one.
    """

    task: ClassVar[str]
    blocks: int = 1
    conditions: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_count("blocks", self.blocks)
        for name, levels in self.conditions.items():
            if name in COLUMNS[self.task] or np.ndim(levels) != 1 or not len(levels):
                raise QqwError(
                    f"The condition {name!r} needs a name that no standard column has, and a "
                    'list of levels, as in conditions={"stake": [1, 5]}.'
                )

    @property
    def task_name(self) -> str:
        """The task, as users call it."""
        return self.task

    @property
    def usual_trials(self) -> int:
        return 100

    def suiting(self, models: Sequence[Specification]) -> Environment:
        """The same, with any optional columns that some of these models need."""
        return self

    def schedule(
        self, subjects: pd.Index, n_trials: int, model: Specification, rng: np.random.Generator
    ) -> Schedule:
        if n_trials < self.blocks:
            raise QqwError(f"{n_trials} trials cannot fill {self.blocks} blocks. Ask for more.")
        who, trial = np.divmod(np.arange(len(subjects) * n_trials), n_trials)
        block = trial * self.blocks // n_trials
        table = pd.DataFrame({"subject": subjects[who], "block": block + 1, "trial": trial + 1})
        for name, levels in self.conditions.items():
            table[name] = rng.choice(levels, len(table))
        place = trial - np.searchsorted(block[:n_trials], block)
        return self._fill(table, who * self.blocks + block, place, model, rng)

    @abstractmethod
    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Specification, rng: Any
    ) -> Schedule:
        """Add the task's columns. A run is one subject's block, and `place` counts within it."""


def bouncing_walk(
    start: NDArray, step: float, span: tuple[float, float], walk: NDArray, place: NDArray, rng: Any
) -> NDArray:
    """Each row's place in its random walk. Folding a free walk makes it bounce off the ends."""
    steps = rng.normal(0, step, (place.max() + 1, *start.shape))
    steps[0] = start
    low, high = span
    return high - np.abs(
        (steps.cumsum(axis=0)[place, walk] - low) % (2 * (high - low)) - high + low
    )


def require_within(name: str, value: Any, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise QqwError(f"{name} must be a number from {low:g} to {high:g}; got {value}.")
