"""Time every public call and command against release 0.1.0, on simulated report studies.

    python benchmarks/every_call.py PYTHON_WITH_0.1.0 [small] [large]

Each side runs in a process of its own, on the same table, and on one core where the system lets us
choose. Times are CPU seconds. The first call to need a model pays for compiling it, though not for
compiling the sampler, and a command pays for its imports too.
"""

import io
import json
import math
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from measuring import stopwatch, without_compiled_models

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
    command(f"simulate --task report --model qqw {size} --seed 9 --out simulated.csv")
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
    try:
        timed("sensitivity", fit.sensitivity)
    except TypeError:
        if qb.__version__ != "0.1.0":
            raise
        # The release's fails with ArviZ 1.4.
        times["sensitivity"] = {"cpu": math.nan}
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
    if (subjects, trials) == SIZES["small"]:
        command("demo")
    for line in ("--help", "models", "stan-code qqw --task report", "doctor"):
        command(line)
    return {name: taken["cpu"] for name, taken in times.items()}


def one_side(python, size, table):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder) / "t.csv", index=False)
        side = [python, __file__, "--side", size, folder]
        subprocess.run(side, env=without_compiled_models(), check=True)
        return json.loads((Path(folder) / "times.json").read_text())


def main(release, *sizes):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for size in sizes or SIZES:
        subjects, trials = SIZES[size]
        table = qb.simulate("qqw", subjects=subjects, trials=trials, seed=9)
        sides = {"0.1.0": release, "now": sys.executable}
        times = pd.DataFrame({name: one_side(x, size, table) for name, x in sides.items()})
        times["times as fast"] = times["0.1.0"] / times["now"]
        print(f"{size}: {subjects} subjects x {trials} trials, in CPU seconds")
        print(times.to_string(float_format="{:.2f}".format), flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--side", size, folder]:
            warnings.simplefilter("always", qb.ConvergenceWarning)
            times = timed_calls(*SIZES[size], Path(folder))
            (Path(folder) / "times.json").write_text(json.dumps(times))
        case [release, *sizes] if release not in SIZES and set(sizes) <= set(SIZES):
            main(release, *sizes)
        case _:
            sys.exit(__doc__)
