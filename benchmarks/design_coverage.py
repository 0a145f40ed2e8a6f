"""How often do 90% intervals cover known effects, in simulated studies fitted with defaults?

    python benchmarks/design_coverage.py [effects] [retest]

Study k is simulated with seed k and fitted with seed 1000 + k. A fit that does not converge is
counted like any other. Finished studies are kept in results/, so an interrupted run resumes.
"""

import json
import sys
import warnings

import pandas as pd
from measuring import RESULTS, stopwatch

import qqw_bayes as qb

STUDIES = 100
LOG = RESULTS / "design_coverage.jsonl"


def effects(seed):
    """A bandit played twice by 40 people, half of them patients, at two like sites."""
    settings = {"formulas": {"beta": "~ group + age + site", "alpha": "~ group * C(block)"}}
    truth = {
        "group effect": ("beta:group=patient", -0.4),
        "covariate slope": ("beta:age", 0.03),
        "null effect": ("beta:site=south", 0.0),
        "condition effect": ("alpha:block=2", 0.3),
        "2 x 2 interaction": ("alpha:group=patient:block=2", 0.6),
    }
    population = {"alpha": 0.35, "alpha_spread": 0.6, "alpha:block=2_spread": 0.4}
    population |= {"beta": 5, "beta_spread": 0.4}
    table = qb.simulate(
        "rw",
        environment=qb.environments.Bandit(reverse_every=20, blocks=2),
        subjects=40,
        trials=120,
        covariates={
            "group": ["control", "patient"],
            "site": ["north", "south"],
            "age": "uniform(8, 25)",
        },
        population=population | dict(truth.values()),
        seed=seed,
        **settings,
    )
    fit = fitted(table, seed, settings)
    found = fit.effects.set_index(fit.effects["parameter"] + ":" + fit.effects["term"])
    return fit, {name: (value, found.loc[term]) for name, (term, value) in truth.items()}


def retest(seed):
    """Two sessions of 30 noisy probability reports by 40 people."""
    settings = {"retest": "block", "fixed": {"q0": 0.5, "autocorrelation": 0}}
    truth = {"alpha": 0.8, "sigma": 0.6}
    population = {"alpha": 0.25, "alpha_spread": 0.6, "sigma": 0.12, "sigma_spread": 0.3}
    table = qb.simulate(
        "rw",
        environment=qb.environments.Reports(drift=0.1, blocks=2),
        subjects=40,
        trials=60,
        population=population | {f"{name}_reliability": r for name, r in truth.items()},
        seed=seed,
        **settings,
    )
    fit = fitted(table, seed, settings)
    found = fit.reliability.set_index("parameter")
    return fit, {f"retest correlation of {k}": (r, found.loc[k]) for k, r in truth.items()}


def fitted(table, seed, settings):
    trials = qb.read_trials(table, quiet=True)
    return qb.fit(trials, "rw", seed=1000 + seed, cores=1, progress=False, **settings)


def finished():
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


def run(study):
    done = {row["seed"] for row in finished() if row["study"] == study.__name__}
    for seed in sorted(set(range(1, STUDIES + 1)) - done):
        with stopwatch() as taken:
            fit, figures = study(seed)
        about = {"study": study.__name__, "seed": seed, "converged": fit.converged} | taken
        rows = [
            about | {"figure": name, "truth": truth} | found[["mean", "lower", "upper"]].to_dict()
            for name, (truth, found) in figures.items()
        ]
        with LOG.open("a") as log:
            print(*map(json.dumps, rows), sep="\n", file=log)


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    RESULTS.mkdir(exist_ok=True)
    for name in sys.argv[1:] or ["effects", "retest"]:
        run({"effects": effects, "retest": retest}[name])
    results = pd.DataFrame(finished()).eval("width = upper - lower")
    results["covered"] = results["truth"].between(results["lower"], results["upper"])
    summary = results.groupby("figure", sort=False).agg(
        truth=("truth", "first"),
        studies=("seed", "size"),
        covered=("covered", "sum"),
        converged=("converged", "sum"),
        mean=("mean", "mean"),
        width=("width", "mean"),
        cpu=("cpu", "median"),
    )
    print(summary.to_string(float_format="{:.3g}".format))
