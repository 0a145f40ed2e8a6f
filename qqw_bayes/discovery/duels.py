"""When one model beats another, and which of several the evidence supports."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qqw_bayes.comparison.gaps import LARGE
from qqw_bayes.errors import QqwError

LEVEL = 0.05
_FEWEST_SUBJECTS = 3


class Duel(NamedTuple):
    """A model's lead over all subjects, its z, and whether it is large and beyond its error."""

    lead: float
    z: float
    beaten: bool


def require_subjects(count: int, having: str) -> None:
    if count < _FEWEST_SUBJECTS:
        raise QqwError(
            f"Discovery tests an equation across subjects, so it needs {_FEWEST_SUBJECTS} or more "
            f"with {having}; these trials have {count}. For so few, fit and compare rules instead."
        )


@cache
def critical_z(n_subjects: int) -> float:
    """The one-sided 5% point of Student's t, which is near 1.645 unless subjects are few."""
    from scipy.special import stdtrit

    return -stdtrit(n_subjects - 1, LEVEL)


def duel(scores: ArrayLike, rival: ArrayLike, winsorised: float = 0) -> Duel:
    """Set two models' scores against each other, subject by subject.

    For z, the share `winsorised` of the leads that are largest are lowered to the next (Dixon &
    Tukey, 1968).
    """
    lead = np.asarray(scores) - np.asarray(rival)
    count = len(lead)
    kept = count - math.ceil(winsorised * count)
    lowered = np.minimum(lead, np.sort(lead)[kept - 1])
    error = lowered.std(ddof=1) / math.sqrt(count) * (count - 1) / (kept - 1)
    # The floor keeps two forms of one model from being told apart by rounding.
    z = float(lowered.mean() / max(error, 1e-3))
    return Duel(float(lead.sum()), z, bool(z > critical_z(kept) and lead.sum() >= LARGE))


def simplest_unbeaten(scores: ArrayLike, sizes: Sequence[Any], test: Callable[..., Duel]) -> int:
    """Which row of scores is the smallest model that the best does not beat. Ties go by score."""
    table = np.asarray(scores)
    ranked = np.argsort(-table.sum(axis=1), kind="stable").tolist()
    by_size = sorted(ranked, key=sizes.__getitem__)
    return next(k for k in by_size if not test(table[ranked[0]], table[k]).beaten)
