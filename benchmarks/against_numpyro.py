"""Effective draws per CPU second, against a well-written NumPyro model in the same run.

    python benchmarks/against_numpyro.py PYTHON_WITH_NUMPYRO [TABLE or MODEL ...]

Both sides fit `rw` to a published table, or one of the models in SIMULATED to 50 simulated
subjects, on one core and with the same priors. NumPyro's time leaves out its compiling. Ours counts
everything from the call to the result in a new process, with compiling the model, and is the median
of three seeds. A long run is thinned to 4,000 draws by default, which caps its rate, so a further
row keeps as many draws as NumPyro does, where that is more.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import HERE, hierarchical_summary, in_new_process, published_table, stopwatch

import qqw_bayes as qb

TABLES = ("lefebvre2017_exp1", "study2", "potter2017")
# NumPyro's warm-up and kept draws in each of four chains. Most need over 1,000 to converge.
RUNS = {
    "lefebvre2017_exp1": (1000, 2000), "study2": (1000, 1600), "potter2017": (1000, 2500),
    "gng_m3": (500, 2500), "igt_pvl_delta": (500, 1500), "rw+ddm": (500, 1500),
}  # fmt: skip
# Each model's task, its trials for each subject, and the columns that an experiment would record.
SIMULATED = {
    "gng_m3": ("go_no_go", 200, ["cue", "keyPressed", "outcome"]),
    "igt_pvl_delta": ("iowa", 100, ["choice", "gain", "loss"]),
    "rw+ddm": ("bandit", 200, ["choice", "outcome", "rt"]),
}


def table_for(name):
    if name not in SIMULATED:
        return published_table(name)
    task, trials, columns = SIMULATED[name]
    table = qb.simulate(name, task, subjects=50, trials=trials, seed=1)
    return table[["subject", "trial", *columns]]


def ours(path, model, seed, draws=None):
    # Only its model can read a classic task's table.
    trials = qb.read_trials(path, quiet=True) if model.startswith("rw") else pd.read_csv(path)
    with stopwatch() as taken:
        fit = qb.fit(
            trials, model, seed=int(seed), draws=draws and int(draws), cores=1, progress=False
        )
    z = fit.draws.z
    return hierarchical_summary(fit.draws.group_columns(), z.reshape(*z.shape[:2], -1), taken)


def figures(run):
    rates = {f"{level}_rate": run[f"{level}_ess"] / run["cpu"] for level in ("group", "subject")}
    return {"cpu": run["cpu"]} | rates | {x: run[x] for x in ("group_r_hat", "subject_r_hat")}


def main(python, *tables):
    for name in tables or TABLES:
        warmup, draws = RUNS.get(name, (1000, 1000))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            table_for(name).to_csv(path, index=False)
            baseline = HERE / "baselines" / "numpyro_baseline.py"
            length = f"--warmup={warmup}", f"--draws={draws}"
            theirs = in_new_process(python, baseline, path, *length)
            command = sys.executable, __file__, "--one", path, name if name in SIMULATED else "rw"
            runs = {seed: in_new_process(*command, str(seed)) for seed in (1, 2, 3)}
            if draws > 1000:
                runs["as many draws"] = in_new_process(*command, "1", str(draws // 2))
        table = pd.DataFrame(map(figures, [theirs, *runs.values()]), ["NumPyro", *runs])
        table.loc["ours"] = table[1:4].median()
        for row in table.index[4:]:
            table.loc[f"ratio, {row}"] = (table.loc[row] / table.loc["NumPyro"])[:3]
        gap = np.subtract(runs[1]["group_means"], theirs["group_means"]) / theirs["group_sds"]
        print(name, table.to_string(float_format="{:.4g}".format, na_rep=""), sep="\n")
        print(f"The groups' means differ by at most {np.abs(gap).max():.2f} SD.", end=" ")
        print({x: theirs[x] for x in ("divergences", "steps_per_draw", "versions")}, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        print(json.dumps(ours(*sys.argv[2:])))
    else:
        main(*sys.argv[1:])
