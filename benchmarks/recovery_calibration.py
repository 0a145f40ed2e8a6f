"""Simulation-based calibration in every task, with the sampler's default settings.

python benchmarks/recovery_calibration.py FOLDER [POOLING-TASK-MODEL ...]

`hierarchical-bandit-broken` is the control, in which the move that carries subjects along with
their group leaves out a Jacobian. It should fail. Run again to resume. Each study's ranks and
report are left in the folder.
"""

import sys
import time
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from unittest.mock import patch

import qqw_bayes as qb
from qqw_bayes.inference.mcmc import chains

SIZES = {"none": {"subjects": 500}, "hierarchical": {"subjects": 6, "replications": 500}}
# A broken sampler often spends the whole of its budget, so the control has fewer studies.
CONTROL = {"replications": 120}
TASKS = ("bandit", "report", "two_step")
STUDIES = [f"none-{task}-{model}" for task, model in product(TASKS, ("rw", "qqw"))]
STUDIES += [f"hierarchical-{task}-rw" for task in TASKS] + ["hierarchical-bandit-broken"]


def without_a_jacobian():
    source = chains.source
    change = "group_log_ratio = log_jacobian +", "group_log_ratio ="
    assert change[0] in source("propose")
    return patch.object(chains, "source", lambda name: source(name).replace(*change))


def main(folder, *wanted):
    for name in wanted or STUDIES:
        (pooling, task, model), began = name.split("-"), time.process_time()
        with without_a_jacobian() if model == "broken" else nullcontext():
            result = qb.calibrate(
                model.replace("broken", "rw"),
                task,
                pooling=pooling,
                trials=40,
                seed=STUDIES.index(name) + 1,
                folder=Path(folder) / name,
                cores=1,
                **SIZES[pooling] | (CONTROL if model == "broken" else {}),
            )
        print(f"{name}\n{result}\n{time.process_time() - began:.0f} CPU s\n", flush=True)
        qb.report(result, Path(folder) / name, force=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
