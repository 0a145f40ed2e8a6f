"""The gap between two models, and the subjects on whom it rests."""

import math
from dataclasses import dataclass, replace

import pandas as pd

from qqw_bayes.inference.diagnostics import listed

# Differences this small come from the optimiser's tolerance, not from the models.
TIE = 1e-3
# Models whose log densities differ by less predict alike, and the standard error of so small a
# difference is too low (Sivula et al., 2025). ArviZ's compare draws the line at the same place.
LARGE = 4.0
_MOST_NAMED = 5


def large_lead(criterion: str) -> float:
    """The least lead that can be clear. BIC and AIC count each unit of log density twice."""
    return 2 * LARGE if criterion.lower() in ("bic", "aic") else LARGE


@dataclass(frozen=True)
class Gap:
    """How far one model leads another.

    Attributes
    ----------
    leads : Series
        Its lead in each independent unit, which is a subject unless there is only one.
    large : float
        The least total that can be clear.
    """

    leads: pd.Series
    large: float = LARGE

    @property
    def total(self) -> float:
        return float(self.leads.sum())

    @property
    def se(self) -> float:
        return math.sqrt(len(self.leads)) * float(self.leads.std())

    @property
    def margin(self) -> float:
        """Half the width of a 95% t interval, or NaN if there is a single unit."""
        from scipy.special import stdtrit

        return float(stdtrit(len(self.leads) - 1, 0.975)) * self.se

    @property
    def clear(self) -> bool:
        return self.total > self.margin and self.total >= self.large

    @property
    def reading(self) -> str:
        """Whether the lead is clear and, if not, why."""
        if self.total <= self.margin:
            return "within its error"
        if self.total < self.large:
            return f"too small to count (under {self.large:g})"
        return "large and beyond its error" if self.clear else "without a standard error"

    def without(self, subjects: pd.Index) -> Gap:
        return replace(self, leads=self.leads.drop(subjects))

    def __str__(self) -> str:
        error = "" if math.isnan(self.se) else f" (SE {self.se:,.1f})"
        return f"{abs(self.total):,.1f}{error}"


def influence(gap: Gap, leader: str, rival: str, unvarying: pd.Index) -> str | None:
    """Name the few subjects, if there are any, without whom this gap would read otherwise."""
    if len(gap.leads) < 3 or gap.total <= TIE:
        return None
    for suspects in (_outlier(gap), *_largest_leads(gap), unvarying):
        if not 0 < len(suspects) < len(gap.leads) - 1:
            continue
        rest = gap.without(suspects)
        share = 1 - rest.total / gap.total
        # Anybody's lead is a large share of a total near 0, so it must also rival the error.
        large_share = max(1 / 3, 5 * len(suspects) / len(gap.leads), gap.se / 2 / gap.total)
        if rest.total < 0:
            effect = f"the ranking flips, and {rival} leads by {rest}"
        elif share >= large_share:
            effect = f"the lead shrinks by {share:.0%}, to {rest}"
        elif rest.clear != gap.clear and (suspects is unvarying or share < 0):
            effect = f"the lead is {rest}, which is {rest.reading}"
        else:
            continue
        named = (f"{s} (nearly constant responses)" if s in unvarying else s for s in suspects)
        who = f"subject{'s' * (len(suspects) > 1)} {listed(named)}"
        return f"{leader} leads {rival} by {gap}, but without {who} {effect}."
    return None


def _largest_leads(gap: Gap) -> list[pd.Index]:
    """The one, two and so on who favour the leader most, up to one subject in twenty."""
    largest = gap.leads.nlargest(min(max(len(gap.leads) // 20, 1), _MOST_NAMED)).index
    return [largest[: count + 1] for count in range(len(largest))]


def _outlier(gap: Gap) -> pd.Index:
    """A subject who makes much of the standard error, and so can hide what the others agree on."""
    squares = ((gap.leads - gap.leads.mean()) ** 2).sort_values(ascending=False)
    return squares.index[squares > max(1 / 4, 6 / len(squares)) * squares.sum()]
