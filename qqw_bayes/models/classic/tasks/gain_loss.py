"""A bandit in which a choice can bring both a gain and a loss (Seymour et al. 2012)."""

import numpy as np
import pandas as pd

from qqw_bayes.models.classic.declaration import Classic, pay, start
from qqw_bayes.models.classic.tables import with_both_amounts
from qqw_bayes.models.tasks.environment import bouncing_walk
from qqw_bayes.models.tasks.options import FORGETTING, LAPSE, SENSITIVITY, positive


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """Four options, whose chances of a gain and of a loss drift independently."""
    subject, trial = table["subject"].factorize()[0], table["trial"].to_numpy() - 1
    choice = rng.integers(4, size=len(table))
    table["choice"] = choice + 1
    for name, sign in (("gain", 1), ("loss", -1)):
        first = rng.uniform(0, 0.8, (subject.max() + 1, 4))
        chance = bouncing_walk(first, 0.07, (0, 0.8), subject, trial, rng)
        pay(table, name, sign * (rng.random(chance.shape) < chance), choice)


TASK = Classic(
    "gain_loss",
    "gain-and-loss bandit",
    design,
    (),
    (start(0), positive("beta", "inverse temperature", 5)),
    {"sensitivity": SENSITIVITY, "forgetting": FORGETTING, "lapse": LAPSE},
    {"loss_weight": "1", "loss_forgetting_rate": "forgetting_rate"},
    ("gain", "loss"),
    trials=200,
    tidy=with_both_amounts,
)
