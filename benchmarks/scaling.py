"""How a hierarchical fit's cost grows with subjects and trials, and shrinks with cores.

    python benchmarks/scaling.py [growth] [cores] [memory]

Run it on an otherwise idle machine.
"""

import resource
import sys
import threading
import time
import warnings
from contextlib import suppress

import psutil
from conventional import stopwatch

import qqw_bayes as qb
from qqw_bayes.inference.mcmc.draws import Sampling
from qqw_bayes.inference.mcmc.sampler import Sampler
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem


def study(subjects, trials):
    table = qb.simulate("rw", "bandit", subjects=subjects, trials=trials, seed=7)
    return qb.read_trials(table[["subject", "choice", "outcome"]], quiet=True)


def milliseconds_per_draw(subjects, trials):
    problem = Problem(study(subjects, trials), qb.Model("rw", "bandit"))
    sampler = Sampler(problem, Sampling(4, 1000, 100, 1, 0.9, 1), Workers())
    sampler.warm_up(100)
    with stopwatch() as taken:
        sampler.run(150)
    return 1000 * taken["cpu"] / 150


def growth():
    base = milliseconds_per_draw(100, 100)
    print(f"100 subjects x 100 trials: {base:.1f} ms for a draw of four chains")
    for size in ((1000, 100), (100, 1000)):
        print(f"{size[0]} x {size[1]}: {milliseconds_per_draw(*size) / base:.1f} times that")


def cores():
    trials, clock = study(500, 200), {}
    for count in (1, 2):
        with stopwatch() as clock[count]:
            qb.fit(trials, "rw", seed=1, cores=count, progress=False)
    one, two = (clock[count]["wall"] for count in (1, 2))
    print(f"500 x 200: {one:.1f} s on one core, {two:.1f} s on two: {one / two:.2f} times")


def watch_memory(readings):
    """Keep adding up the resident bytes of this process and its helpers."""
    me = psutil.Process()
    while True:
        with suppress(psutil.NoSuchProcess):
            readings.append(sum(each.memory_info().rss for each in [me, *me.children()]))
        time.sleep(0.05)


def memory():
    trials, readings = study(2000, 200), []
    threading.Thread(target=watch_memory, args=[readings], daemon=True).start()
    with stopwatch() as taken:
        fits = [qb.fit(trials, rule, seed=1, progress=False) for rule in ("rw", "rw_asym")]
        qb.compare(fits)
    peak = max(*readings, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 1e9
    print(f"2,000 subjects x 200 trials, two fits and their comparison: {peak:.2f} GB, {taken}")
    print("Converged:", [fit.converged for fit in fits])


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    for part in sys.argv[1:] or ["growth", "cores", "memory"]:
        {"growth": growth, "cores": cores, "memory": memory}[part]()
