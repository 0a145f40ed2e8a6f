"""Default hierarchical fits of the published tables, and release 0.1.0's if it is given.

    python benchmarks/default_convergence.py [--release PYTHON_WITH_0.1.0] [TABLE[:RULE] ...]

Each fit has a process of its own and one core, and its time includes compiling the model. ArviZ
judges the draws. The release would take hours, so it fits only the pairs in SAMPLE. Each finished
pair is kept in results/, so an interrupted run resumes. Delete its file to restart.
"""

import json
import sys
import warnings

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from measuring import RESULTS, TIDY, in_new_process, mixing, stopwatch

import qqw_bayes as qb

LOG = RESULTS / "default_convergence.jsonl"
RULES = ("rw", "rw_asym", "qqw", "linear", "rw_decay", "qqw_free_exponent", "kalman")
SAMPLE = {
    "study1": ("rw", "rw_asym"),
    "study2": ("rw_asym", "qqw", "kalman"),
    "lefebvre2017_exp1": ("rw", "qqw"),
    "palminteri2017_exp1": ("qqw",),
    "chambon2020_exp4": ("rw_asym",),
    "potter2017": ("rw",),
    "decker2016": ("rw",),
}


def measure(name, rule):
    trials = qb.read_trials(TIDY / f"{name}.csv", quiet=True)
    with stopwatch() as taken:
        fit = qb.fit(trials, rule, seed=1, cores=1, progress=False)
    arrays = (x.to_numpy() for x in fit.idata.posterior.data_vars.values())
    draws = np.concatenate([x.reshape(*x.shape[:2], -1) for x in arrays], axis=2)
    bulk, r_hat = mixing(draws)
    tail = array_stats.ess(draws, 0, 1, method="tail", prob=(0.05, 0.95))
    worst = {"r_hat": r_hat.max(), "ess": min(bulk.min(), tail.min())}
    return {"cpu": taken["cpu"], "converged": fit.converged} | worst


def finished():
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


def main(release, *wanted):
    RESULTS.mkdir(exist_ok=True)
    for own in wanted or sorted(path.stem for path in TIDY.glob("*.csv")):
        name, *rules = own.split(":")
        for rule in rules or (RULES if name.startswith("study") else RULES[:3]):
            if any((row["table"], row["rule"]) == (name, rule) for row in finished()):
                continue
            job = __file__, "--one", name, rule
            row = {"table": name, "rule": rule} | in_new_process(sys.executable, *job)
            if release and rule in SAMPLE.get(name, ()):
                row["release_cpu"] = in_new_process(release, *job)["cpu"]
            with LOG.open("a") as log:
                print(json.dumps(row), file=log)
    table = pd.DataFrame(finished())
    table["share"] = table["cpu"] / table.get("release_cpu", np.nan)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    passed = table["converged"] & (table["r_hat"] <= 1.01) & (table["ess"] >= 400)
    print(f"{passed.sum()} of {len(table)} pass.")
    if release:
        typical, most = np.exp(np.log(table["share"]).mean()), table["share"].max()
        print(f"Of the release's time they take {typical:.3f}, and at most {most:.3f}.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    match sys.argv[1:]:
        case ["--one", *job]:
            print(json.dumps(measure(*job)))
        case ["--release", release, *wanted]:
            main(release, *wanted)
        case wanted:
            main(None, *wanted)
