"""Write study.csv, the guide's simulated study, as a lab's software might have written it.

python docs/guide/make_study.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

import qqw_bayes as qb

PRACTICE, PER_BLOCK, TIMEOUTS = 5, 40, 0.01
POPULATION = {"alpha_pos": 0.5, "alpha_neg": 0.2, "beta": 5, "alpha_pos:group=patient": -1.2}

rng = np.random.default_rng(1)
groups = {"subjects": 40, "covariates": {"group": ["control", "patient"]}}
main = qb.simulate(
    "rw_asym",
    "bandit",
    trials=3 * PER_BLOCK,
    formulas={"alpha_pos": "~ group"},
    population=POPULATION,
    seed=4,
    **groups,
)
main = main.assign(phase="main", block=(main["trial"] - 1) // PER_BLOCK + 1)
practice = qb.simulate("random", "bandit", trials=PRACTICE, seed=2, **groups)
practice = practice.assign(
    phase="practice",
    block=0,
    group=practice["subject"].map(main.groupby("subject")["group"].first()),
)

table = pd.concat([practice, main], ignore_index=True)
in_time = rng.random(len(table)) > TIMEOUTS
raw = table[["group", "phase", "block", "trial"]].assign(
    key=table["choice"].map({1: "f", 2: "j"}).where(in_time, "timeout"),
    points=(10 * table["outcome"]).where(in_time, 0).astype(int),
)
raw.insert(0, "participant", "P" + table["subject"].astype(str).str.zfill(2))
raw = raw.sort_values("participant", kind="stable")
raw.to_csv(Path(__file__).with_name("study.csv"), index=False)
