"""How the fits in this folder were made. It needs release 0.1.0, and no later one will do.

Their tables have covariates whose names have since gained a meaning, and one has a parameter that
is named like a column. Each NAME.csv holds the subjects' table as that release gave it, and
comparison.csv its comparison of the two bandit fits.

    python freeze.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import qqw_bayes as qb


def table(task, columns):
    simulated = qb.simulate("rw", task, subjects=3, trials=30, seed=1)[["subject", *columns]]
    levels = np.random.default_rng(1).integers(2, size=(3, len(simulated)))
    if task == "bandit":
        return simulated.assign(forced=levels[0], option1=levels[1] + 1, stake=levels[2])
    return simulated.assign(context=levels[0])


if __name__ == "__main__":
    if qb.__version__ != "0.1.0":
        sys.exit(f"This needs qqw-bayes 0.1.0, not {qb.__version__}.")
    choices = table("bandit", ["choice", "outcome"])
    cases = {
        "bandit": (choices, "rw+bias", {"alpha": "forced", "bias": "option1"}),
        "equation": (choices, "stake*(r - Q)", {}),
        "report": (table("report", ["outcome", "report"]), "rw", {"alpha": "context"}),
        "two_step": (table("two_step", ["choice1", "state2", "choice2", "outcome"]), "rw", {}),
    }
    for name, (trials, model, by) in cases.items():
        fit = qb.fit(trials, model, "map", by=by, seed=1, starts=4, cores=1)
        fit.save(Path(sys.argv[1], f"{name}.nc"))
        fit.subjects.to_csv(Path(sys.argv[1], f"{name}.csv"))
    saved = {name: qb.load(Path(sys.argv[1], f"{name}.nc")) for name in ("bandit", "equation")}
    qb.compare(saved).table.to_csv(Path(sys.argv[1], "comparison.csv"))
