"""Long runs of CmdStan's NUTS, to which the tests hold the default sampler.

    python tests/nuts_references.py [CASE ...]

That rewrites nuts_references.json, which is needed only if a model or a default prior changes.
These small posteriors have funnels, such as a stickiness that an inverse temperature multiplies. At
Stan's usual acceptance rate a chain can stick in one. So steps are short, and a run counts only if
its R-hats and sample sizes pass, and at most one transition in 200 diverged.
"""

import json
import sys
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats

import qqw_bayes as qb
from qqw_bayes.data.columns import COLUMNS

FILE = Path(__file__).with_suffix(".json")
APART, AGE = {"correlated": False}, "~ age"
PRIORS = {"a": "beta(2, 6)", "q0_spread": "exponential(3)"}
CASES = {
    "priors": ("report", "qqw", {"priors": PRIORS} | APART),
    "correlated": ("bandit", "rw", {"correlated": True}),
    "formulas": ("bandit", "rw", {"formulas": {"beta": "~ age + C(block)"}} | APART),
    "retest": ("bandit", "rw", {"retest": "block"}),
    "weighted": ("two_step", "rw+weighted", APART),
    "each": ("bandit", "qqw", {"pooling": "none", "priors": {"beta": "gamma(3, 1)"}}),
    "report": ("report", "rw", {"formulas": {"alpha": AGE}}),
    "bandit": ("bandit", "rw", {"formulas": {"alpha": "~ age + C(block)"}}),
    "two_step": ("two_step", "rw", {"formulas": {"beta_mb": AGE}}),
}


def moments(fit):
    """Means and SDs on the link scale, each with its Monte Carlo error by ArviZ."""
    z = fit.draws.z
    draws = np.concatenate([fit.draws.group_columns(), z.reshape(*z.shape[:2], -1)], axis=2)
    errors = [array_stats.mcse(draws, 0, 1, method=method) for method in ("mean", "sd")]
    return np.array([draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))]), np.array(errors)


def reference(name):
    task, model, settings = CASES[name]
    table = qb.simulate(model, task, subjects=6, trials=50, seed=4).filter(COLUMNS[task])
    table = table.assign(age=table["subject"].astype(int) ** 2, block=1 + (table["trial"] > 25))
    # In these the Monte Carlo errors share one direction, and so do not average out.
    draws = {"correlated": 10_000, "formulas": 3500}.get(name, 2000)
    long = {"warmup": 500, "draws": draws, "target_accept": 0.99}
    fit = qb.fit(table, model, engine="cmdstan", seed=1, cores=1, **long, **settings)
    found, errors = (x.round(6).tolist() for x in moments(fit))
    return {
        "engine": fit.versions["engine"],
        "passed": bool(fit.diagnostics["ok"].all()),
        "diverged": float(fit.draws.stats["diverging"].mean()),
        "moments": found,
        "errors": errors,
        "table": table.to_csv(index=False),
    }


if __name__ == "__main__":
    stored = json.loads(FILE.read_text()) if FILE.exists() else {}
    for name in sys.argv[1:] or CASES:
        stored[name] = reference(name)
        lines = [f"{json.dumps(key)}: {json.dumps(run)}" for key, run in stored.items()]
        FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
