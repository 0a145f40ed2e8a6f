"""Go/no-go with gains and losses (Guitart-Masip et al. 2012)."""

import numpy as np
import pandas as pd

from qqw_bayes.models.classic.declaration import Classic, Curve, pay, shuffled, start
from qqw_bayes.models.classic.tables import numbered
from qqw_bayes.models.tasks.options import FORGETTING, LAPSE, SENSITIVITY, Option, positive, weight


def design(table: pd.DataFrame, rng: np.random.Generator, options: frozenset[str]) -> None:
    """Cues 1 and 3 call for a press, and 1 and 2 can win. The right action works 4 times in 5."""
    cue, pressed = shuffled(table, 4, rng), rng.integers(2, size=len(table))
    right = np.equal.outer(1 - cue % 2, [0, 1])
    works = rng.random(right.shape) < np.where(right, 0.8, 0.2)
    table["cue"], table["keyPressed"] = cue + 1, pressed
    pay(table, "outcome", works - 1.0 * (cue[:, None] > 1), pressed)


TASK = Classic(
    "go_no_go",
    "go/no-go",
    design,
    [Curve("P(press)", lambda x: x["keyPressed"], panels="cue", within="cue")],
    (start(0), positive("beta", "inverse temperature", 4)),
    {
        "bias": Option(
            "a constant tendency to press", (weight("bias", "extra utility of pressing"),)
        ),
        "pavlovian": Option(
            "cues that promise gains invite a press (Guitart-Masip et al., 2012)",
            (weight("pavlovian_weight", "weight of the cue's own value"),),
        ),
        "sensitivity": SENSITIVITY,
        "forgetting": FORGETTING,
        "lapse": LAPSE,
    },
    {"loss_weight": "1"},
    ("outcome",),
    trials=240,
    tidy=lambda trials: numbered(trials, "cue"),
)
