"""The sparse regression on one table of reports, and the contest that it leads to."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qqw_bayes.data.trials import Trials
from qqw_bayes.discovery.duels import require_subjects
from qqw_bayes.discovery.library import Weights, distinct, everywhere, library_terms
from qqw_bayes.discovery.refit import Contest, challengers
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.discovery.sparse import PUBLISHED_RIDGE, sindy_path, with_change
from qqw_bayes.errors import QqwError

# The published code scored each change as if a trial lasted this many time steps.
_PUBLISHED_TIME_STEP = 1.01


class Regression:
    """The sparse regression of each change in a report on a library of terms."""

    def __init__(
        self,
        trials: Trials,
        row_set: str = "clean",
        library: str | Iterable[str] = "code",
        further: Iterable[str] = (),
        ridge: float = PUBLISHED_RIDGE,
    ) -> None:
        self.trials, self.ridge, self.rows = trials, ridge, regression_rows(trials, row_set)
        require_subjects(self.rows.n_subjects, "adjacent reports")
        clean = regression_rows(trials)
        if not np.ptp(clean.change) or not np.ptp(clean.r):
            what = "change in the report" if np.ptp(clean.r) else "outcome"
            raise QqwError(
                f"Every {what} is the same, so no rule can be found. Check that the right "
                "columns were read."
            )
        self.terms, self.notes = distinct(library_terms(library, further), self.rows.variables)
        self.table = with_change(self.terms, self.rows)
        self.path = sindy_path(self.table, ridge)
        self.weights = self.path.equation(self.terms, self.path.size)

    @property
    def published_r2(self) -> float:
        change = self.rows.change / _PUBLISHED_TIME_STEP
        residuals = change - self.table[:, :-1] @ self.path.chosen
        return float(1 - np.mean(residuals**2) / change.var())

    @property
    def mirrored_weights(self) -> Weights:
        """The sparse equation for 1 - Q and 1 - r."""
        path = sindy_path(with_change(self.terms, self.rows.mirrored()), self.ridge)
        return path.equation(self.terms, path.size)

    def contest(self, starts: int | None = None, **fitting: Any) -> Contest:
        """Refit this path's equations against the linear rules."""
        if starts is None:
            # One poor optimum can sway a small study, which can also afford more starts.
            starts = int(np.clip(160_000 // len(self.trials.table), 8, 48))
        grid = everywhere(self.rows.variables)
        entered = challengers(self.path, self.terms, grid)
        return Contest(self.trials, entered, grid, starts=starts, **fitting)
