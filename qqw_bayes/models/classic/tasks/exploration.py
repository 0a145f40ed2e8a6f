"""A bandit with graded rewards, in which uncertainty guides choice (Daw et al. 2006)."""

import numpy as np
import pandas as pd

from qqw_bayes.models.classic.declaration import Classic, Curve, pay
from qqw_bayes.models.tasks.environment import bouncing_walk
from qqw_bayes.models.tasks.options import Option


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """Four means that drift from 0 to 100 or, under ``probit``, two new ones every 10 trials."""
    subject, trial = table["subject"].factorize()[0], table["trial"].to_numpy() - 1
    if "probit" in options:
        table["block"] = trial // 10 + 1
        by_block = rng.normal(0, 10, (subject.max() + 1, trial.max() // 10 + 1, 2))
        means = by_block[subject, trial // 10]
    else:
        first = rng.uniform(20, 80, (subject.max() + 1, 4))
        means = bouncing_walk(first, 2.8, (10, 90), subject, trial, rng)
    choice = rng.integers(means.shape[1], size=len(table))
    table["choice"] = choice + 1
    pay(table, "reward", rng.normal(means, 10**0.5 if "probit" in options else 4).round(), choice)


TASK = Classic(
    "exploration",
    "exploration",
    design,
    [Curve("mean reward", lambda x: x["reward"])],
    options={"probit": Option("two options, and a normal choice rule", held={"probit": "1"})},
    held={"probit": "0", "retention": "1"},
    outcomes=("reward",),
    trials=200,
)
