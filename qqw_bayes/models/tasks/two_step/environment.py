"""Two-step experiments for simulated subjects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.environment import Environment, Schedule, bouncing_walk, require_within

USUAL_TRANSITION = 0.7


@dataclass(frozen=True)
class TwoStep(Environment):
    """A first choice leads to one of two states, whose payoffs drift.

    In the usual design, an option leads to its own state with the model's ``transition``
    probability (0.7). Each state has two options, whose reward rates drift from 0.25 to 0.75.

    Attributes
    ----------
    deterministic : bool
        Use two start states, certain transitions, no second choice, and 0 to 9 points.
    drift : float, optional
        The SD of a payoff's random step: by default 0.025, or 2 points if `deterministic`.
    stakes, sides : bool
        Add a random ``stake`` of 1 or 5, and ``left1``, the option shown on the left. A model that
        needs either column gets it anyway.
    blocks, conditions
        The number of blocks, and further columns with their levels.

    Examples
    --------
    >>> TwoStep(deterministic=True, stakes=True).sides
    False
    """

    task: ClassVar[str] = "two_step"
    deterministic: bool = False
    drift: float | None = None
    stakes: bool = False
    sides: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.drift is not None:
            require_within("drift", self.drift, 0, 9 if self.deterministic else 1)

    def transition(self, model: Specification) -> float:
        """The probability of the usual state that the model plans with."""
        return model.transition or (1.0 if self.deterministic else USUAL_TRANSITION)

    def suiting(self, models: Sequence[Specification]) -> TwoStep:
        sides = self.sides or any("side" in model.options for model in models)
        stakes = self.stakes or any("stake" in model.columns_read for model in models)
        return replace(self, sides=sides, stakes=stakes)

    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Specification, rng: Any
    ) -> Schedule:
        n_rows = len(table)
        span, drift = ((0.0, 9.0), 2.0) if self.deterministic else ((0.25, 0.75), 0.025)
        names = ["1", "2"] if self.deterministic else ["1_1", "1_2", "2_1", "2_2"]
        start = rng.uniform(*span, (run.max() + 1, len(names)))
        drift = drift if self.drift is None else self.drift
        means = bouncing_walk(start, drift, span, run, place, rng)
        choice, other, left = rng.integers(2, size=(3, n_rows))
        if self.deterministic:
            state, outcomes = choice, np.repeat(means.round(), 2, axis=1)
        else:
            state = choice ^ (rng.random(n_rows) >= self.transition(model))
            outcomes = (rng.random(means.shape) < means) * 1.0
        table["choice1"], table["state2"] = choice + 1.0, state + 1.0
        table["state1" if self.deterministic else "choice2"] = other + 1.0
        table["outcome"] = outcomes[np.arange(n_rows), 2 * state + other]
        suited = self.suiting([model])
        if suited.sides:
            table["left1"] = left + 1.0
        if "stake" not in table and suited.stakes:
            table["stake"] = rng.choice([1, 5], n_rows)
        table[[f"mean_{name}" for name in names]] = means
        trials = Trials("two_step", table, ("1", "2"), math.ceil(span[1]) * 1.0)
        return Schedule(trials, outcomes, {"transition": self.transition(model)})
