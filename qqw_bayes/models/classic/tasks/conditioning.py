"""Pavlovian conditioning with a continuous response, such as skin conductance (Li et al. 2011)."""

import numpy as np
import pandas as pd

from qqw_bayes.models.classic.declaration import Classic, Curve, shuffled, start
from qqw_bayes.models.classic.tables import numbered
from qqw_bayes.models.tasks.options import Option, positive, weight


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """One of two cues is followed by a shock 4 times in 10. They swap every 40 trials."""
    cue = shuffled(table, 2, rng)
    threatens = cue == (table["trial"].to_numpy() - 1) // 40 % 2
    shock = threatens & (rng.random(len(table)) < 0.4)
    table["cue"], table["outcome"] = cue + 1, 1 * shock
    table["response"] = np.where(shock & ("every_trial" not in options), np.nan, 0)


TASK = Classic(
    "conditioning",
    "conditioning",
    design,
    [Curve("mean response", lambda x: x["response"], panels="cue", within="cue")],
    (
        start(0.5),
        weight("baseline", "response to a cue of no value"),
        weight("value_weight", "response to a cue's value"),
        positive("sigma", "SD of the response", 0.25),
    ),
    {
        "associability": Option(
            "the response follows the associability of pearce_hall too",
            (weight("attention_weight", "response to a cue's associability"),),
            {"attention": "associability[cue[t]]"},
        ),
        "every_trial": Option(
            "responses on trials with a shock count too, as ratings do", held={"every_trial": "1"}
        ),
    },
    {"every_trial": "0"},
    trials=160,
    tidy=lambda trials: numbered(trials, "cue"),
)
