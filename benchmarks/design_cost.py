"""What does a formula cost, in CPU time to convergence, beside the same fit without it?

    python benchmarks/design_cost.py [bandit] [two_step]

Each study is simulated with all the effects, and fitted with defaults on one core. The time
depends on how long the sampler must run, so ratios are of totals over several studies.
"""

import json
import sys
import warnings

import numpy as np
import pandas as pd
from measuring import RESULTS, stopwatch

import qqw_bayes as qb

LOG = RESULTS / "design_cost.jsonl"


def bandit(seed):
    how = {"environment": qb.environments.Bandit(reverse_every=20, blocks=2), "seed": seed}
    design = qb.simulate("rw", subjects=40, trials=160, **how)
    design["arousal"] = np.random.default_rng(seed).standard_normal(len(design))
    table = qb.simulate(
        "rw",
        environment=design,
        covariates={"age": "uniform(8, 25)"},
        formulas={"alpha": "~ C(block)", "beta": "~ age + arousal"},
        population={"beta": 5, "beta:age": 0.03, "alpha:block=2": 0.4, "beta:arousal": 0.1}
        | {"alpha:block=2_spread": 0.4, "beta:arousal_spread": 0.1},
        seed=seed,
    )
    formulas = {"between": {"beta": "~ age"}, "within, by block": {"alpha": "~ C(block)"}}
    return table, "rw", formulas | {"within, continuous by trial": {"beta": "~ arousal"}}


def two_step(seed):
    table = qb.simulate(
        "rw+weighted",
        "two_step",
        subjects=40,
        trials=200,
        covariates={"age": "uniform(8, 25)"},
        formulas={"w": "~ age + stake"},
        population={"w:age": 0.05, "w:stake": 0.15},
        seed=seed,
    )
    return table, "rw+weighted", {"between": {"w": "~ age"}, "within, by trial": {"w": "~ stake"}}


def finished():
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


def run(study, seed):
    table, model, cases = study(seed)
    trials = qb.read_trials(table, quiet=True)
    # Imports and Stan's first load belong to neither side.
    qb.fit(trials, model, formulas=cases["between"], draws=20, warmup=50, budget=1, progress=False)
    for case, formulas in ({"none": None} | cases).items():
        row = {"study": study.__name__, "seed": seed, "formula": case}
        if not any(row.items() <= done.items() for done in finished()):
            with stopwatch() as taken:
                fit = qb.fit(trials, model, formulas=formulas, seed=seed, cores=1, progress=False)
            with LOG.open("a") as log:
                print(json.dumps(row | taken | {"converged": fit.converged}), file=log)


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    RESULTS.mkdir(exist_ok=True)
    for name in sys.argv[1:] or ["bandit", "two_step"]:
        study, count = {"bandit": (bandit, 4), "two_step": (two_step, 2)}[name]
        for seed in range(1, count + 1):
            run(study, seed)
    results = pd.DataFrame(finished()).groupby(["study", "formula"], sort=False)
    summary = results.agg(fits=("cpu", "size"), converged=("converged", "sum"), cpu=("cpu", "mean"))
    summary["ratio"] = summary["cpu"] / summary["cpu"].xs("none", level="formula")
    print(summary.to_string(float_format="{:.2f}".format))
