"""The parameter recovery and the two confusion matrices of Wilson & Collins (2019), timed.

python benchmarks/recovery_wilson_collins.py [CORES]
"""

import sys
import time

import numpy as np
import psutil
from scipy import stats

import qqw_bayes as qb

DESIGN = {"environment": qb.environments.Bandit([0.2, 0.8]), "trials": 1000}
# The authors used one start. The default, 44 for the largest model, is meant for short sessions.
STARTS = 12
ATTRACTS = {"kernel_weight": (0, None)}
MODELS = [
    "random",
    "wsls",
    "rw",
    qb.Model("kernel", "bandit", bounds=ATTRACTS),
    qb.Model("rw+kernel", "bandit", bounds=ATTRACTS),
]
SHARES = dict.fromkeys(["p_first", "epsilon", "alpha", "kernel_rate"], (0, 1))
# Their Figure 5, by the least inverse temperature. Each cell must come within 0.2.
PUBLISHED = {
    0: [
        [1, 0, 0, 0, 0],
        [0.01, 0.99, 0, 0, 0],
        [0.34, 0.12, 0.54, 0, 0],
        [0.35, 0.09, 0, 0.54, 0.01],
        [0.14, 0.04, 0.26, 0.26, 0.30],
    ],
    1: [
        [0.97, 0.03, 0, 0, 0],
        [0.04, 0.96, 0, 0, 0],
        [0.06, 0, 0.94, 0, 0],
        [0.06, 0, 0.01, 0.93, 0],
        [0.03, 0, 0.10, 0.15, 0.72],
    ],
}


def timed(*models: object, **settings: object) -> qb.Recovery:
    """Run a study and count its CPU time, with that of its workers, running or ended."""

    def cpu() -> float:
        own = psutil.Process()
        spent = [process.cpu_times() for process in (own, *own.children(recursive=True))]
        return sum(t.user + t.system + t.children_user + t.children_system for t in spent)

    used, began = cpu(), time.perf_counter()
    result = qb.recover(list(models), **DESIGN, **settings, starts=STARTS, seed=1)
    print(f"\n{time.perf_counter() - began:.0f} s, {cpu() - used:.0f} CPU s", *result.cautions)
    return result


def main() -> None:
    cores = int(sys.argv[1]) if len(sys.argv) > 1 else None
    truth = {"alpha": (0, 1), "beta": "exponential(0.1)"}
    result = timed("rw", parameters=truth, subjects=1000, cores=cores)
    print(result.parameters.set_index("parameter").loc[:, "correlation":].round(3).T)
    alpha = result.estimates.query("parameter == 'alpha'")
    print(
        f"alpha errors above 0.25: {((alpha['estimate'] - alpha['true']).abs() > 0.25).mean():.1%}"
    )
    for least, published in PUBLISHED.items():
        weights = dict.fromkeys(["beta", "kernel_weight"], stats.expon(loc=least))
        result = timed(*MODELS, parameters=SHARES | weights, subjects=100, cores=cores)
        print(f"Inverse temperatures from {least} + Exponential(1)\n{result.confusion.round(2)}")
        gap = np.abs(result.confusion.to_numpy() - published).max()
        print(f"Largest gap to the published matrix: {gap:.2f}")


if __name__ == "__main__":
    main()
