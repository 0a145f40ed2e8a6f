"""Learning an action for each of a few stimuli (Collins and Frank 2012)."""

import numpy as np
import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.classic.declaration import Classic, Curve, pay, start
from qqw_bayes.models.classic.tables import numbered
from qqw_bayes.models.parameters import Parameter, rate
from qqw_bayes.models.tasks.options import LAPSE, Option


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """Blocks of 2 to 6 stimuli in turn, each shown 12 times. One of three actions is rewarded."""
    sizes = np.tile([3, 6, 2, 5, 4], table["trial"].max() // 240 + 1)
    subject, trial = table["subject"].factorize()[0], table["trial"].to_numpy() - 1
    block = np.repeat(np.arange(len(sizes)), 12 * sizes)
    orders = [
        np.concatenate([rng.permutation(size) for size in np.repeat(sizes, 12)])
        for _ in range(subject.max() + 1)
    ]
    stimulus = np.array(orders)[subject, trial]
    right = rng.integers(3, size=(len(orders), len(sizes), 6))[subject, block[trial], stimulus]
    choice = rng.integers(3, size=len(table))
    table["block"], table["set_size"] = block[trial] + 1, sizes[block[trial]]
    table["stimulus"], table["choice"] = stimulus + 1, choice + 1
    pay(table, "reward", 1 * np.equal.outer(right, np.arange(3)), choice)


def tidy(trials: Trials) -> Trials:
    table = trials.table
    if (
        "set_size" in table
        and (table.groupby(["subject", "block"])["set_size"].nunique() > 1).any()
    ):
        raise QqwError(
            '"set_size" changes within a block. Each set of stimuli is learned afresh, so it needs '
            'its own value in a column "block".'
        )
    return numbered(trials, "stimulus")


TASK = Classic(
    "working_memory",
    "working memory",
    design,
    [Curve("P(right)", lambda x: x["reward"], panels="set_size", within="stimulus")],
    (
        start(1 / 3),
        Parameter("beta", "inverse temperature", 0, typical=25, doubt=0.5, value=25, limit=200),
        rate("reliance", "weight of working memory within its capacity", 0.8),
        Parameter("capacity", "stimuli that working memory holds", 2, 5, 3.5),
        rate("fading", "share of a memory that is lost on each trial", 0.15),
        *LAPSE.parameters,
    ),
    {
        "neglect": Option(
            "errors teach less than successes, in each system",
            (
                rate("error_memory", "share of an error that memory takes in", 0.5),
                rate("error_learning", "share of an error that the rule takes in", 0.5),
            ),
        ),
        "sticky": Option(
            "a tendency to repeat the last action",
            (Parameter("stickiness", "its extra value", -1, 1, 0, 0.2, link_unit=0.2),),
        ),
    },
    {"error_memory": "1", "error_learning": "1"},
    ("reward",),
    trials=720,
    tidy=tidy,
)
