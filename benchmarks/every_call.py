"""Time every public call and command, on a small and a large simulated report study.

python benchmarks/every_call.py [small] [large]
"""

import io
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from conventional import stopwatch

import qqw_bayes as qb

SIZES = {"small": (15, 60), "large": (240, 150)}


def timed_calls(subjects, trials, folder):
    times = {}

    def timed(name, call, *arguments, **keywords):
        with stopwatch() as times[name]:
            return call(*arguments, **keywords)

    def drawn(plot, *arguments):
        plot(*arguments).savefig(io.BytesIO())

    def command(line):
        words = [sys.executable, "-m", "qqw_bayes", *line.split()]
        label = " ".join(["qqw", *line.split()[:1], *["--method mle"] * ("mle" in line)])
        timed(label, subprocess.run, words, cwd=folder, check=True, capture_output=True)

    size = f"--subjects {subjects} --trials {trials}"
    command(f"simulate --task report --model qqw {size} --seed 9 --out t.csv")
    timed("simulate", qb.simulate, "qqw", subjects=subjects, trials=trials, seed=9)
    table = timed("read_trials", qb.read_trials, folder / "t.csv", quiet=True)
    best = timed("fit, mle", qb.fit, table, "qqw", "mle", seed=1)
    timed("fit, map", qb.fit, table, "qqw", "map", seed=1)
    timed("log_likelihood", qb.log_likelihood, table, "qqw", best.subjects)
    timed("fit, per-subject MCMC", qb.fit, table, "qqw", pooling="none", seed=1)
    fit = timed("fit, hierarchical", qb.fit, table, "qqw", seed=1)
    rival = qb.fit(table, "rw", "mle", seed=1)
    timed("select, two models", qb.select, best, rival)
    timed("subjects and group", lambda: (fit.subjects, fit.group))
    timed("compare: BIC, LOO, WAIC of one fit", qb.compare, fit)
    timed("regressors", qb.regressors, fit)
    timed("predictive", qb.predictive, fit)
    timed("prior_predictive", qb.prior_predictive, table, "qqw", seed=1)
    timed("sensitivity", fit.sensitivity)
    timed("recover", qb.recover, best, seed=1)
    timed("save", fit.save, folder / "fit.nc")
    timed("load", qb.load, folder / "fit.nc")
    timed("plot.posteriors", drawn, qb.plot.posteriors, fit)
    timed("plot.subjects", drawn, qb.plot.subjects, fit)
    timed("plot.trajectory", drawn, qb.plot.trajectory, fit)
    timed("report", qb.report, fit, folder / "report.html")
    timed("discover", qb.discover, table, seed=1)
    command("fit t.csv --model rw --seed 1 --out fitted")
    command("compare t.csv --model rw --model qqw --method mle --seed 1 --out compared")
    command(f"recover --model qqw {size} --seed 1 --out recovered")
    command("discover t.csv --seed 1 --out found")
    for line in ("--help", "models", "stan-code qqw --task report", "doctor"):
        command(line)
    return pd.DataFrame(times).T


if __name__ == "__main__":
    warnings.simplefilter("always", qb.ConvergenceWarning)
    for size in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as folder:
            table = timed_calls(*SIZES[size], Path(folder))
        print(f"{size}: {SIZES[size][0]} subjects x {SIZES[size][1]} trials, in seconds")
        print(table.to_string(float_format="{:.2f}".format), flush=True)
