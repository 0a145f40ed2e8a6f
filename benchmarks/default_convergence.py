"""Fit the published tables hierarchically with default settings, and report convergence.

    python benchmarks/default_convergence.py [TABLE[:RULE] ...]

Each finished fit is kept in results/, so an interrupted run resumes. Delete its file to restart.
"""

import json
import sys
import warnings

import pandas as pd
from conventional import RESULTS, TIDY, stopwatch

import qqw_bayes as qb
from qqw_bayes.models.rules import RULES

LOG = RESULTS / "default_convergence.jsonl"


def measure(trials, rule):
    with stopwatch() as taken:
        fit = qb.fit(trials, rule, seed=1, cores=1, progress=False)
    checks = fit.diagnostics
    passes = (checks["r_hat"] <= 1.01) & (checks["ess_bulk"] >= 400)
    in_group = checks["subject"].isna()
    failing = checks[~passes]
    return taken | {
        "converged": fit.converged,
        "group_r_hat": checks["r_hat"][in_group].max(),
        "group_ess": checks["ess_bulk"][in_group].min(),
        "subject_share": passes[~in_group].mean(),
        "failing": " ".join(failing["subject"].fillna("group") + ":" + failing["parameter"]),
    }


def finished():
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    RESULTS.mkdir(exist_ok=True)
    for wanted in sys.argv[1:] or sorted(path.stem for path in TIDY.glob("*.csv")):
        name, *rules = wanted.split(":")
        trials = qb.read_trials(TIDY / f"{name}.csv", quiet=True)
        for rule in rules or (RULES if trials.task == "report" else ("rw", "rw_asym", "qqw")):
            if not any((row["table"], row["rule"]) == (name, rule) for row in finished()):
                row = {"table": name, "rule": rule} | measure(trials, rule)
                with LOG.open("a") as log:
                    print(json.dumps(row), file=log)
    print(pd.DataFrame(finished()).to_string(index=False, float_format="{:.4g}".format))
