"""The Iowa gambling task (Bechara et al. 1994)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.models.classic.declaration import Classic, Curve, pay, start
from qqw_bayes.models.classic.tables import with_both_amounts
from qqw_bayes.models.parameters import Parameter, rate
from qqw_bayes.models.tasks.options import (
    BONUS,
    FORGETTING,
    LAPSE,
    SENSITIVITY,
    Option,
    positive,
    weight,
)


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """Decks 1 and 2 pay more, and lose 25 a card in the long run. Decks 3 and 4 gain as much."""
    choice, shape = rng.integers(4, size=len(table)), (len(table), 4)
    table["choice"] = choice + 1
    pay(table, "gain", np.broadcast_to([100.0, 100, 50, 50], shape), choice)
    loses = rng.random(shape) < [0.5, 0.1, 0.5, 0.1]
    pay(table, "loss", loses * [-250, -1250, -50, -250], choice)


def tidy(trials: Trials) -> Trials:
    """The decks are also known as A to D."""
    if "choice" in trials.table:
        letters = trials.table["choice"].astype("str").str.strip().str.upper()
        if letters.dropna().isin([*"ABCD"]).all():
            decks = letters.map({"A": 1.0, "B": 2.0, "C": 3.0, "D": 4.0})
            trials = replace(trials, table=trials.table.assign(choice=decks))
    return with_both_amounts(trials)


TASK = Classic(
    "iowa",
    "Iowa gambling",
    design,
    [
        Curve("P(deck 3 or 4)", lambda x: x["choice"] > 2),
        Curve("P(deck 2 or 4)", lambda x: x["choice"] % 2 == 0),
    ],
    (
        start(0),
        positive("beta", "inverse temperature", 2),
        Parameter("curvature", "power of an amount in its utility", 0, 2, 0.5, 1),
        *SENSITIVITY.parameters,
    ),
    {
        "perseverance": Option(
            "a fading pull to repeat a deck, after a gain and after a loss (Worthy et al., 2013)",
            (
                rate("trace_retention", "share of the pull that lasts a trial", 0.5),
                weight("gain_pull", "pull after a gain"),
                weight("loss_pull", "pull after a loss"),
            ),
        ),
        "forgetting": FORGETTING,
        "bonus": BONUS,
        "lapse": LAPSE,
    },
    outcomes=("gain", "loss"),
    data={"payscale": 100},
    tidy=tidy,
)
