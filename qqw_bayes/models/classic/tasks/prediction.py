"""Predicting a binary input whose rate changes (Mathys et al. 2011)."""

import numpy as np
import pandas as pd

from qqw_bayes.models.classic.declaration import Classic, Curve


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """The rate swaps between 0.8 and 0.2: every 40 trials, and every 10 in the middle of 200."""
    place = (table["trial"].to_numpy() - 1) % 200
    swapped = np.where((place >= 80) & (place < 160), place // 10, place // 40) % 2
    table["u"] = 1 * (rng.random(len(table)) < np.where(swapped, 0.2, 0.8))
    table["y"] = rng.integers(2, size=len(table))


TASK = Classic(
    "prediction", "binary prediction", design, [Curve("P(y = 1)", lambda x: x["y"])], trials=320
)
