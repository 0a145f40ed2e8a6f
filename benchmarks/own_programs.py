"""Users' whole programs: their likelihoods, their speed and their posteriors.

python benchmarks/own_programs.py answers CASES.json FOLDER   other labs' programs, unchanged
python benchmarks/own_programs.py speed                       a built-in, passed back as a file
python benchmarks/own_programs.py cmdstan                     notebook 8 under both samplers

Each case gives a program's sha256, trials, other data, and log likelihoods from plain Python. The
programs belong to their authors, so they are looked for in FOLDER.
"""

import json
import os
import sys
import time
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import arviz_stats
import numpy as np
import pandas as pd

import qqw_bayes as qb

NOTEBOOK = Path(__file__).parents[1] / "notebooks" / "8-your-own-model.ipynb"


def answers(cases, folder):
    paths = {sha256(x.read_bytes()).hexdigest(): x for x in Path(folder).rglob("*.stan")}
    passed = True
    for case in json.loads(Path(cases).read_text(encoding="utf-8"))["cases"]:
        model = qb.Model(paths[case["sha256"]], data=case["scalars"])
        trials = model.read(pd.DataFrame(case["trials"]), quiet=True)
        error = max(
            np.abs(
                qb.log_likelihood(trials, model, point["parameters"])
                - list(point["log_likelihood"].values())
            ).max(skipna=False)
            for point in case["points"]
        )
        slow = model.settled_for(trials).task_for(trials).findings.slow
        print(f"{Path(case['path']).name:42} error {error:.0e}  {slow or 'on the kernel'}")
        passed &= bool(error < case["tolerance"] and not slow)
    return passed


def cpu_seconds(call):
    """With those of the child process in which Stan first checks a file."""
    start = time.process_time() + sum(os.times()[2:4])
    call()
    return time.process_time() + sum(os.times()[2:4]) - start


def speed(scratch):
    """A first call includes reading, checking and compiling the program."""
    warm = qb.simulate("rw_decay", "bandit", subjects=4, seed=1)
    qb.fit(warm, "rw_decay", seed=1, cores=1)
    for task in ("report", "bandit", "two_step"):
        table = qb.simulate("rw_decay", task, subjects=60, trials=150, seed=1)
        trials = qb.read_trials(table, quiet=True)
        (path := scratch / f"{task}.stan").write_text(qb.Model("rw", task).stan_code("none"))
        calls = {
            "mle": partial(qb.fit, trials, method="mle", seed=1, cores=1),
            "hierarchical": partial(qb.fit, trials, seed=1, cores=1),
            "simulate": partial(qb.simulate, environment=trials, seed=1),
        }
        for name, call in calls.items():
            for turn in ("first", "again")[: 1 if name == "hierarchical" else 2]:
                ours, file = (cpu_seconds(partial(call, x)) for x in ("rw", path))
                print(f"{task:9}{name:13}{turn:6}{ours:6.2f} s {file:6.2f} s {file / ours:5.2f}")
    return True


def cmdstan(scratch):
    cells = json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]
    (path := scratch / "advice.stan").write_text("".join(cells[1]["source"]).split('"""')[1])
    formulas = {"trust": "~ group"}
    table = qb.simulate(
        path,
        environment=qb.environments.Bandit(options=3, drift=0.08),
        subjects=20,
        trials=100,
        covariates={"group": ["1 child", "2 adult"]},
        population={"trust": 0.5, "trust:group=2 adult": 0.8, "trust_spread": 0.3},
        formulas=formulas,
        seed=1,
    )
    summaries = []
    for engine in ("embedded", "cmdstan"):
        fit = qb.fit(table, path, formulas=formulas, engine=engine, seed=1, cores=1)
        posterior = fit.idata["posterior"].to_dataset().drop_dims("subject")
        summaries.append(arviz_stats.summary(posterior, round_to="none"))
    ours, stans = summaries
    gap = (ours["mean"] - stans["mean"]).abs()
    errors = gap / np.hypot(ours["mcse_mean"], stans["mcse_mean"])
    gaps = pd.DataFrame({"mc_errors": errors, "sds": gap / stans["sd"], "r_hat": stans["r_hat"]})
    print(gaps.dropna().round(3), gaps.max().round(3), sep="\n")
    return gaps["mc_errors"].max() < 4


def main(part, *arguments):
    if part == "answers":
        return answers(*arguments)
    with TemporaryDirectory() as scratch:
        return {"speed": speed, "cmdstan": cmdstan}[part](Path(scratch))


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
