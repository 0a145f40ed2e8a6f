"""The rows of the regression: each change in a report, with what came before it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.grouping import previous
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.tasks.base import common_rows

_ASSUMED_START = 0.5


@dataclass(frozen=True)
class Rows:
    """Pairs of reports, as pointers into the table, so that simulated reports can stand in.

    Attributes
    ----------
    subject : array of int
        Rising codes, from 0 without a gap.
    r, t : arrays
        The outcome and the trial, counted within its block, of the later report.
    at, earlier, later : arrays of int
        The table's rows that give Q and the two ends of the change; -1 is the assumed start.
    reports : array
        The table's reports.
    """

    subject: NDArray
    r: NDArray
    t: NDArray
    at: NDArray
    earlier: NDArray
    later: NDArray
    reports: NDArray

    @property
    def variables(self) -> dict[str, NDArray]:
        return {"Q": self._report(self.at), "r": self.r, "t": self.t}

    @property
    def change(self) -> NDArray:
        return self._report(self.later) - self._report(self.earlier)

    @property
    def n_subjects(self) -> int:
        return int(self.subject[-1]) + 1

    def _report(self, positions: NDArray) -> NDArray:
        return np.append(self.reports, _ASSUMED_START)[positions]

    def mirrored(self) -> Rows:
        """The same trials, had people been asked about the other outcome."""
        return replace(self, reports=1 - self.reports, r=np.where(self.t > 0, 1 - self.r, self.r))


def regression_rows(trials: Trials, row_set: str = "clean") -> Rows:
    """Pair the reports within each block.

    ``clean`` pairs adjacent trials. ``initial`` adds a step from an assumed report of 0.5.
    ``historical`` also jumps blank reports, and ends each block with the stray row, at r = -1 and
    t = 0, that the published analysis had.
    """
    if trials.options:
        raise QqwError(
            f"This needs a report on each trial, and these are {trials.task} trials. To try an "
            'equation on them, fit it: fit(trials, "a*r - b*Q^2").'
        )
    common = common_rows(trials)
    reports = trials.table["report"].to_numpy(float)
    position, reported = common["row"], ~np.isnan(reports)
    before = np.nan_to_num(previous(position, common["sequence"], reported), nan=-1).astype(int)
    usable = (before >= 0) & (before == position - 1)
    if row_set != "clean":
        usable |= common["time"] == 1
    if row_set == "historical":
        usable[:] = True
    later = position[usable & reported & ~common["outcome_missing"]]
    pairs = pd.DataFrame(
        {
            "r": common["outcome"][later],
            "t": common["time"][later],
            "at": before[later],
            "earlier": before[later],
            "later": later,
        }
    )
    if row_set == "historical":
        last = pairs.groupby(common["sequence"][later]).tail(1)
        pairs = pd.concat([pairs, last.assign(r=-1.0, t=0.0, at=last["later"])])
        pairs = pairs.sort_values("later", kind="stable")
    if pairs.empty:
        raise QqwError(
            "No two adjacent trials both have a report, so no change can be measured. Fit rules "
            "to these trials and compare them instead."
        )
    subject = pd.factorize(common["subject"][pairs["later"]])[0]
    return Rows(subject, reports=reports, **{name: pairs[name].to_numpy() for name in pairs})
