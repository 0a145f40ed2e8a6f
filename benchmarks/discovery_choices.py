"""How often discovery from choices finds the structure of learners whose rule is known.

    python benchmarks/discovery_choices.py [STUDIES [LEARNERS ...]]
    python benchmarks/discovery_choices.py time

Each study has 60 subjects and 300 trials of a drifting two-armed bandit. The learners are played by
the plain loop below, and share no code with the package. Only the search is run: the simulated
studies of a whole discovery report on its result, and do not change it. With
"time", whole discoveries are timed instead, each in a new process that has compiled no model.
"""

import json
import sys
from collections import Counter

import numpy as np
import pandas as pd
from measuring import in_new_process, stopwatch
from scipy.special import expit, logit

import qqw_bayes as qb
from qqw_bayes.discovery.choices.analysis import searched
from qqw_bayes.inference.workers import working

LEARNERS = {
    "plain": set(),
    "forgetting": {"forgetting"},
    "sticky": {"kernel"},
    "asymmetric": {"asymmetry"},
    "fictive": {"fictive"},
    "sticky+asymmetric": {"kernel", "asymmetry"},
    "sticky+forgetting": {"kernel", "forgetting"},
    "plain,wide": set(),
    "sticky,wide": {"kernel"},
}
TIMED = [
    ("sticky+forgetting", "60"),
    ("sticky+asymmetric", "60"),
    ("plain", "60"),
    ("plain", "240"),
]


def population(kind, count, rng):
    """Each subject's parameters. A wide group is uniform, and so not what the search assumes."""
    terms = LEARNERS[kind]

    def share(median, spread=0.5):
        return expit(rng.normal(logit(median), spread, count))

    rate, beta = share(0.3), rng.lognormal(np.log(5), 0.4, count)
    trace, weight = share(0.4), rng.normal(1, 0.5, count)
    if kind.endswith("wide"):
        rate, trace = rng.uniform(0.02, 0.98, (2, count))
        beta, weight = rng.uniform(0.5, 15, count), rng.uniform(-1, 3, count)
    good, bad = (share(0.4), share(0.2)) if "asymmetry" in terms else (rate, rate)
    return (
        good,
        bad,
        beta,
        trace,
        weight * ("kernel" in terms),
        share(0.1) * ("forgetting" in terms),
    )


def study(kind, seed, subjects=60, trials=300):
    rng = np.random.default_rng([seed, list(LEARNERS).index(kind)])
    good, bad, beta, trace, weight, decay = population(kind, subjects, rng)
    value, kernel = np.full((subjects, 2), 0.5), np.zeros((subjects, 2))
    mean, each, rows = rng.uniform(0.2, 0.8, (subjects, 2)), np.arange(subjects), []
    for trial in range(trials):
        utility = beta[:, None] * value + weight[:, None] * kernel
        choice = (rng.random(subjects) < expit(utility[:, 1] - utility[:, 0])).astype(int)
        outcome = (rng.random(subjects) < mean[each, choice]).astype(int)
        error, other = outcome - value[each, choice], value[each, 1 - choice]
        value[each, choice] += np.where(error > 0, good, bad) * error
        fictive = good * (1 - outcome - other) * ("fictive" in LEARNERS[kind])
        value[each, 1 - choice] += decay * (0.5 - other) + fictive
        kernel += trace[:, None] * (np.eye(2)[choice] - kernel)
        mean = 0.9 - np.abs(0.8 - np.abs(mean + rng.normal(0, 0.05, mean.shape) - 0.1))
        rows.append(pd.DataFrame({"trial": trial + 1, "choice": choice + 1, "outcome": outcome}))
    table = pd.concat(rows).rename_axis("subject").sort_values(["subject", "trial"]).reset_index()
    return qb.read_trials(table, quiet=True)


def main(studies=20, *kinds):
    for kind in kinds or LEARNERS:
        found, false = Counter(), 0
        with stopwatch() as taken, working("", 1, False) as workers:
            for seed in range(1, int(studies) + 1):
                search = searched(study(kind, seed), None, (), seed, workers)
                found[search.winner] += 1
                extra = search.library.ordered(search.winner - LEARNERS[kind])
                false += any(term.part != "choice" for term in extra)
        right = found.pop(frozenset(LEARNERS[kind]), 0)
        others = {search.label(names): count for names, count in found.items()}
        print(f"{kind}: {right} of {studies} right, {false} with a false learning term", others)
        print(f"  {taken['cpu'] / int(studies):.1f} CPU s for each search", flush=True)


def timed(kind, subjects):
    trials = study(kind, 0, int(subjects))
    with stopwatch() as taken:
        result = qb.discover(trials, seed=1, cores=1, progress=False)
    return {"model": result.model.name, "cpu": round(taken["cpu"], 1)}


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--one", *which]:
            print(json.dumps(timed(*which)))
        case ["time"]:
            for which in TIMED:
                print(*which, in_new_process(sys.executable, __file__, "--one", *which), flush=True)
        case arguments:
            main(*arguments)
