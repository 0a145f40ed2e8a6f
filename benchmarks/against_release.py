"""Scoring, compiling and maximum likelihood, against release 0.1.0 in the same run.

    python benchmarks/against_release.py PYTHON_WITH_0.1.0 [score|mle] [TASK ...]

Each side runs in a process of its own, on one core and on the same simulated table of 240 subjects
and 150 trials, and the two take turns. Times are CPU seconds.
"""

import inspect
import json
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import qqw_bayes as qb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.problem import Problem

CASES = [
    ("report", "rw"),
    ("report", "qqw"),
    ("bandit", "rw_asym"),
    ("bandit", "qqw"),
    ("two_step", "rw"),
    ("two_step", "qqw"),
]
LANES = 16


def settings(task):
    """The release kept these two weights positive, so both sides do."""
    positive = dict.fromkeys(("beta_mb", "beta_mf"), (0, None))
    return {"bounds": positive} if task == "two_step" else {}


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def score(trials, model):
    problem = Problem(trials, model)
    takes_lanes = "replicates" in inspect.signature(Likelihood).parameters
    likelihood = Likelihood(problem, **({"replicates": LANES} if takes_lanes else {}))
    links = problem.design.coefficients
    shares = np.random.default_rng(1).uniform(0.2, 0.8, (LANES, len(links.names), 240))
    inputs = links.constrain(links.each("prior_quantile", shares))
    first, totals = timed(lambda: likelihood(inputs))
    best = min(timed(lambda: likelihood(inputs))[0] for _ in range(30))
    return {"cpu": best, "first": first - best, "totals": totals.ravel().tolist()}


def mle(trials, model):
    """The first fit in a process also compiles its model."""
    work = partial(qb.fit, trials, model, "mle", seed=1, cores=1, progress=False)
    cpu, fit = timed(work)
    return {"cpu": cpu, "again": timed(work)[0], "totals": fit.subjects["log_lik"].tolist()}


def one_side(python, *arguments):
    command = [python, "-P", __file__, "--side", *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main(release, *chosen):
    for what in [x for x in ("score", "mle") if x in chosen] or ["score", "mle"]:
        for task, rule in [case for case in CASES if case[0] in chosen] or CASES:
            with tempfile.TemporaryDirectory() as folder:
                path = str(Path(folder) / "table.csv")
                table = qb.simulate(rule, task, subjects=240, trials=150, seed=3, **settings(task))
                table.to_csv(path, index=False)
                old, new = (one_side(x, what, path, rule) for x in (release, sys.executable))
            gain = np.subtract(new["totals"], old["totals"])
            line = f"{what:5} {task:8} {rule:7} {old['cpu'] / new['cpu']:5.1f} times as fast: "
            if what == "score":
                per = 1e9 / (LANES * len(table))
                line += f"{new['cpu'] * per:.2f} against {old['cpu'] * per:.1f} ns; "
                line += f"compiles in {new['first']:.2f} s; differs by {np.abs(gain).max():.0e}"
            else:
                line += f"{new['cpu']:.2f} against {old['cpu']:.1f} s; "
                line += f"{old['again'] / new['again']:.1f} times in a second fit; "
                line += "optima better by 0.01 for "
                line += f"{(gain > 0.01).sum()} and worse for {(gain < -0.01).sum()}"
                line += f" ({gain.sum():+.2f} in all)"
            print(line, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--side":
        warnings.simplefilter("ignore")
        what, path, rule = sys.argv[2:]
        trials = qb.read_trials(path, quiet=True)
        model = qb.Model(rule, trials.task, **settings(trials.task))
        print(json.dumps({"score": score, "mle": mle}[what](trials, model)))
    else:
        main(*sys.argv[1:])
