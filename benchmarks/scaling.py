"""How a hierarchical fit's cost grows with subjects and trials, and shrinks with cores.

    python benchmarks/scaling.py [growth] [cores] [memory]

Run it on an otherwise idle machine.
"""

import resource
import sys
import warnings

import numpy as np
from measuring import stopwatch

import qqw_bayes as qb
from qqw_bayes.inference.draws import Sampling
from qqw_bayes.inference.mcmc.chains import Chains
from qqw_bayes.inference.mcmc.schedule import warm_up
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem


def study(subjects, trials):
    table = qb.simulate("rw", "bandit", subjects=subjects, trials=trials, seed=7)
    return qb.read_trials(table[["subject", "choice", "outcome"]], quiet=True)


def milliseconds_per_sweep(subjects, trials):
    problem = Problem(study(subjects, trials), qb.Model("rw", "bandit"))
    chains = Chains(problem, np.arange(subjects), Sampling(8, 500, 100, 1, 0.9, 1), Workers(), True)
    warm_up(chains)
    chains.memory["n_steps"][:] = 2
    with stopwatch() as taken:
        chains.run(150)
    return 1000 * taken["cpu"] / 150


def growth():
    base = milliseconds_per_sweep(100, 100)
    print(f"100 subjects x 100 trials: {base:.1f} ms for a sweep of eight chains")
    for size in ((1000, 100), (100, 1000)):
        print(f"{size[0]} x {size[1]}: {milliseconds_per_sweep(*size) / base:.1f} times that")


def cores():
    for subjects in (500, 2000):
        trials, clock = study(subjects, 200), {}
        for count in (1, 2):
            with stopwatch() as clock[count]:
                qb.fit(trials, "rw", seed=1, cores=count, progress=False)
        one, two = (clock[count]["wall"] for count in (1, 2))
        print(
            f"{subjects} x 200: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f} times"
        )


def memory():
    trials = study(2000, 200)
    with stopwatch() as taken:
        fits = [qb.fit(trials, rule, seed=1, progress=False) for rule in ("rw", "rw_asym")]
        qb.compare(fits)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    print(f"2,000 subjects x 200 trials, two fits and their comparison: {peak:.2f} GB, {taken}")
    print("Converged:", [fit.converged for fit in fits])


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    for part in sys.argv[1:] or ["memory", "growth", "cores"]:
        {"growth": growth, "cores": cores, "memory": memory}[part]()
