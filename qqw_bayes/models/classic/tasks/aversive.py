"""Choosing between two threats whose chances change (Browning et al. 2015)."""

import numpy as np
import pandas as pd

from qqw_bayes.models.classic.declaration import Classic, Curve, pay, start
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.tasks.options import Option, positive


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """One option is punished 3 times in 4. From trial 41 they swap places every 20 trials."""
    swapped = np.maximum(table["trial"].to_numpy() - 21, 0) // 20 % 2
    blue = rng.random(len(table)) < np.where(swapped, 0.25, 0.75)
    choice = rng.integers(2, size=len(table))
    table["choice"] = choice + 1
    table[["bluePunish", "orangePunish"]] = rng.integers(1, 100, (len(table), 2))
    if "apart" in options:
        pay(table, "outcome", 1 * np.c_[blue, ~blue], choice)
    else:
        table["outcome"] = 1 * blue


TASK = Classic(
    "aversive",
    "aversive learning",
    design,
    [
        Curve("P(blue)", lambda x: x["choice"] == 1),
        Curve(
            "P(smaller threat)",
            lambda x: (x["choice"] == 1) == (x["bluePunish"] < x["orangePunish"]),
        ),
    ],
    (
        start(0.5),
        positive("beta", "inverse temperature, per unit of threat", 0.1),
        Parameter("risk_stretch", "stretch of a risk around 0.5", 0, 10, 1, 1, knee=1),
    ),
    {
        "apart": Option(
            "each option has its own risk, learned when it is chosen", held={"apart": "1"}
        )
    },
    {"apart": "0"},
    ("outcome",),
    trials=180,
)
