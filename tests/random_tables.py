"""Seeded tables of arbitrary responses, with all the irregularities that real ones have."""

from itertools import zip_longest

import numpy as np
import pandas as pd

import qqw_bayes as qb
from qqw_bayes.models.rules import RULES

OPTIONS = {
    "report": ["+gain+bias", "+iid", "+logit", "", "+iid+logit", "+gain"],
    "bandit": ["", "+lapse", "+kernel", "+kernel+bias+lapse", "", "+bias"],
    "two_step": ["", "+side", "+weighted", "+weighted+side"],
}
# Every rule in every task, and every option at least once.
MODELS = [
    *(
        (task, rule + option)
        for task, options in OPTIONS.items()
        for rule, option in zip_longest(RULES, options, fillvalue="")
    ),
    ("report", "kalman+probability"),
    ("bandit", "random"),
    ("bandit", "wsls"),
    ("bandit", "kernel"),
]


def random_table(task, seed=0, lengths=(90, 47, 3), n_options=2):
    """Subjects of unequal length, with two blocks, missed responses and missing outcomes."""
    rng = np.random.default_rng(seed)
    count = sum(lengths)

    def codes(most=2):
        return rng.integers(1, most + 1, count).astype(float)

    def blank(values, share=0.08):
        return np.where(rng.random(count) < share, np.nan, values)

    trial = np.concatenate([np.arange(length) for length in lengths]) + 1
    table = pd.DataFrame({"subject": np.repeat([f"s{k}" for k in range(len(lengths))], lengths)})
    table = table.assign(trial=trial, block=1 + (trial > 60), stake=4 * codes() - 3)
    table["outcome"] = blank(codes() - 1, 0.03)
    if task == "report":
        return table.assign(report=blank(np.clip(rng.normal(0.5, 0.35, count), 0, 1).round(2)))
    if task == "bandit":
        table = table.assign(context=1 + (rng.random(count) < 0.2), choice=blank(codes(n_options)))
        return table.assign(outcome=table["outcome"].where(table["choice"].notna()))
    first = codes()
    state = np.where(rng.random(count) < 0.7, first, 3 - first)
    table = table.assign(choice1=first, state2=state, choice2=blank(codes()), left1=codes())
    return table.assign(outcome=table["outcome"].where(table["choice2"].notna()))


def random_values(model, task, seed=0):
    """A value for each free parameter, from the middle of its prior."""
    rng, parameters = np.random.default_rng(seed), qb.Model(model, task).parameters
    return {
        name: float(p.constrain(p.prior_quantile(rng.uniform(0.1, 0.9))))
        for name, p in parameters.items()
        if p.value is None
    }
