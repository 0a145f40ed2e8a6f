"""Experiments in which simulated subjects report a probability."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.environment import Environment, Schedule, require_within


@dataclass(frozen=True)
class Reports(Environment):
    """Binary outcomes at a hidden rate, which each subject reports after every outcome.

    Attributes
    ----------
    rate : float, optional
        The rate at the start. By default it is drawn for each subject, from 0.1 to 0.9.
    drift : float
        The SD of the rate's random step on each trial. The rate stops at 0 and at 1.
    unreported : sequence of int
        Trials on which the outcome is shown but no report is asked for.
    blocks, conditions
        The number of blocks, and further columns with their levels.

    Examples
    --------
    >>> Reports(rate=0.5, drift=0.025).drift
    0.025
    """

    task: ClassVar[str] = "report"
    rate: float | None = None
    drift: float = 0.0
    unreported: Sequence[int] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("drift", self.drift, 0, 1)
        if self.rate is not None:
            require_within("rate", self.rate, 0, 1)

    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Specification, rng: Any
    ) -> Schedule:
        rates = np.empty((place.max() + 1, run.max() + 1))
        rates[0] = rng.uniform(0.1, 0.9, len(rates[0])) if self.rate is None else self.rate
        for t in range(1, len(rates)):
            rates[t] = np.clip(rng.normal(rates[t - 1], self.drift), 0, 1)
        table["rate"] = rates[place, run]
        table["outcome"] = (rng.random(len(table)) < table["rate"]) * 1.0
        table["report"] = np.where(table["trial"].isin(self.unreported), np.nan, 0.5)
        return Schedule(Trials("report", table))
