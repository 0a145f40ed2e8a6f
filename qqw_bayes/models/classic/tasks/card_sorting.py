"""The Wisconsin card sorting test (Berg 1948)."""

import numpy as np
import pandas as pd

from qqw_bayes.models.classic.declaration import Classic, Curve, pay


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """Each card matches three piles. The rule that is right moves on every 16 trials."""
    piles = rng.permuted(np.tile(np.arange(4), (len(table), 1)), axis=1)[:, :3]
    right = piles[np.arange(len(table)), (table["trial"].to_numpy() - 1) // 16 % 3]
    table[["color", "form", "number"]] = piles + 1
    choice = rng.integers(4, size=len(table))
    table["choice"] = choice + 1
    pay(table, "outcome", 1 * np.equal.outer(right, np.arange(4)), choice)


def _matches(feature: str) -> Curve:
    return Curve(f"P({feature} matches)", lambda x: x["choice"] == x[feature])


TASK = Classic(
    "card_sorting",
    "card sorting",
    design,
    [_matches(name) for name in ("color", "form", "number")],
    outcomes=("outcome",),
    trials=128,
)
