"""Effective draws per CPU second, against a well-written NumPyro model in the same run.

    python benchmarks/against_numpyro.py PYTHON_WITH_NUMPYRO [TABLE ...]

Both sides fit `rw` to a published table's complete trials, on one core and with the same priors.
NumPyro's time leaves out its compiling. Ours counts everything from the call to the result.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from conventional import HERE, hierarchical_summary, published_table, stopwatch

import qqw_bayes as qb


def ours(path):
    trials = qb.read_trials(path, quiet=True)
    positive = {"beta_mb": (0, None), "beta_mf": (0, None)} if "choice1" in trials.table else {}
    with stopwatch() as taken:
        fit = qb.fit(trials, "rw", bounds=positive, seed=1, cores=1, progress=False)
    z = fit.draws.z
    return hierarchical_summary(fit.draws.group_columns(), z.reshape(*z.shape[:2], -1), taken)


def main(python, *tables):
    for name in tables or ("lefebvre2017_exp1", "potter2017"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            published_table(name).to_csv(path, index=False)
            command = [python, HERE / "baselines" / "numpyro_baseline.py", path]
            theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            sides = {"NumPyro": theirs, "ours": ours(path)}
        for side, run in sides.items():
            rates = [run[f"{level}_ess"] / run["cpu"] for level in ("group", "subject")]
            print(
                f"{name} {side:7} {run['cpu']:6.1f} s; rates {rates[0]:.1f} and {rates[1]:.0f}; "
                f"R-hat {run['group_r_hat']:.3f} and {run['subject_r_hat']:.3f}"
            )
        means, sds = (list(theirs[f"location_{x}"].values()) for x in ("means", "sds"))
        gap = np.abs(np.subtract(sides["ours"]["group_means"][: len(means)], means) / sds).max()
        print(f"  means differ by at most {gap:.2f} SD; {theirs['versions']}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
