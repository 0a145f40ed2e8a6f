"""What a default discovery costs, and what an equation costs against the built-in rule.

python benchmarks/discovery_speed.py study1.csv [further tables for the equation's cost]
"""

import sys
import time

import numpy as np

import qqw_bayes as qb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.problem import Problem


def gradient_seconds(trials: qb.Trials, names: list[str]) -> np.ndarray:
    """The least CPU time of one gradient for each model, taken in turns."""
    likelihoods = [Likelihood(Problem(trials, qb.Model(name, trials.task))) for name in names]
    first = likelihoods[0]
    z = np.full((1, len(first.problem.model.free), len(first.subjects)), -1.0)
    seconds = np.empty((50, len(names)))
    for repeat, k in np.ndindex(seconds.shape):
        began = time.process_time()
        likelihoods[k].gradient_of_coefficients(z)
        seconds[repeat, k] = time.process_time() - began
    return seconds.min(axis=0)


def main() -> None:
    tables = {path: qb.read_trials(path, quiet=True) for path in sys.argv[1:]}
    for path, trials in tables.items():
        for options in ("", "+iid", "+iid+logit") if trials.task == "report" else ("",):
            names = [f"qqw{options}", f"[a*r - b*Q^2]{options}"]
            built_in, equation = gradient_seconds(trials, names)
            print(f"{path}, {names[0]}: the equation costs {equation / built_in:.2f} times as much")
    wall, cpu = time.perf_counter(), time.process_time()
    result = qb.discover(tables[sys.argv[1]], seed=1)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{result}\n\ndiscover: {wall:.0f} s, {cpu:.0f} CPU s")


if __name__ == "__main__":
    main()
