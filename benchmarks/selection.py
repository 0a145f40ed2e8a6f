"""How often the intervals of `select` cover the truth, how precise its figures are, and its cost.

The evidence is calibrated: each subject gives a unit normal for every model, shifted for the one
that it follows, and the evidence is the true likelihood of that. Frequencies come from the prior.
"""

import time

import numpy as np

from qqw_bayes.comparison.selection import random_effects

STUDIES = 400
# Subjects, models, and the shift in SDs.
DESIGNS = [(30, 2, 0.5), (30, 2, 1.0), (30, 3, 2.0), (100, 2, 0.5), (100, 4, 1.0)]
LARGER = [(30, 3, 1.0), (200, 5, 0.5), (200, 10, 1.0), (1000, 4, 0.5)]


def study(rng, subjects, models, shift):
    truth = rng.dirichlet(np.ones(models))
    followed = np.eye(models)[rng.choice(models, subjects, p=truth)]
    return truth, shift * (rng.normal(size=followed.shape) + shift * followed)


def coverage(design):
    rng, covered = np.random.default_rng(1), []
    for _ in range(STUDIES):
        truth, evidence = study(rng, *design)
        found = random_effects(evidence)
        covered.append(found.lower[0] < truth[0] < found.upper[0])
    print(f"{design}: {np.mean(covered):.1%} of {STUDIES} intervals cover", flush=True)


def precision(design):
    evidence, started = study(np.random.default_rng(1), *design)[1], time.process_time()
    runs = [random_effects(evidence, seed=seed) for seed in range(8)]
    seconds = (time.process_time() - started) / len(runs)
    errors = ", ".join(
        f"{name} {np.std([getattr(run, name) for run in runs], axis=0, ddof=1).max():.4f}"
        for name in ("frequencies", "upper", "protected_exceedance", "omnibus_risk")
    )
    print(f"{design}: {seconds:.2f} CPU s; largest SD over seeds: {errors}", flush=True)


if __name__ == "__main__":
    for design in LARGER:
        precision(design)
    for design in DESIGNS:
        coverage(design)
