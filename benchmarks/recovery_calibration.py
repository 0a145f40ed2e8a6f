"""Simulation-based calibration of rw and qqw in every task, per subject and hierarchically.

python benchmarks/recovery_calibration.py FOLDER [CORES]

Run it again to resume. Each study's ranks and report are left in the folder.
"""

import sys
import time
from itertools import product
from pathlib import Path

import qqw_bayes as qb

SIZES = {
    "none": {"subjects": 500, "draws": 250, "budget": 4},
    "hierarchical": {"subjects": 6, "replications": 100, "draws": 250, "budget": 1},
}


def main() -> None:
    folder, cores = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else None
    studies = product(SIZES, ("bandit", "report", "two_step"), ("rw", "qqw"))
    for seed, (pooling, task, model) in enumerate(studies, start=1):
        own, began = folder / f"{pooling}-{task}-{model}", time.process_time()
        result = qb.calibrate(
            model,
            task,
            pooling=pooling,
            trials=40,
            warmup=150,
            seed=seed,
            folder=own,
            cores=cores,
            **SIZES[pooling],
        )
        print(f"{result}\n{time.process_time() - began:.0f} CPU s in this process\n", flush=True)
        qb.report(result, own, force=True)


if __name__ == "__main__":
    main()
