"""Whether the default comparison takes perseveration for a learning rule, and finds a true one.

Each study is a reversing bandit, to which `rw`, `rw_asym` and `qqw` are fitted with the defaults.
"""

import time
import warnings

import pandas as pd

import qqw_bayes as qb

SEEDS, SUBJECTS, TRIALS = range(101, 121), 24, 100
RULES = ("rw", "rw_asym", "qqw")
# The groups' medians. The rates of rw_asym are far apart, since qqw mimics a milder asymmetry.
TRUTHS = {
    "rw+kernel": {"alpha": 0.5, "beta": 4, "kernel_rate": 0.1, "kernel_weight": 3},
    "rw_asym": {"alpha_pos": 0.6, "alpha_neg": 0.1, "beta": 6},
}
SPREAD = 0.3


def study(truth, seed):
    group = TRUTHS[truth] | {f"{name}_spread": SPREAD for name in TRUTHS[truth]}
    table = qb.simulate(
        truth, "bandit", subjects=SUBJECTS, trials=TRIALS, population=group, seed=seed
    )
    trials = qb.read_trials(table, quiet=True)
    fits = [qb.fit(trials, rule, seed=seed) for rule in RULES]
    plain, default = qb.compare(fits, perseveration=False), qb.compare(fits)
    last = default.with_kernel or default
    return {
        "truth": truth,
        "seed": seed,
        "plain winner": plain.winner,
        "rw clearly beaten": plain.scores.gap(plain.criterion, plain.best, "rw").clear,
        "refitted": default.with_kernel is not None,
        "winner": default.winner,
        # There is no winner without convergence, which must not hide a wrong lead.
        "converged": default.converged,
        "clear leader": last.best if last.scores.is_clear(last.criterion) else None,
        "gross miss": not default.misses.empty,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    rows = []
    for seed in SEEDS:
        for truth in TRUTHS:
            rows.append(study(truth, seed))
            print(*rows[-1].values(), flush=True)
    for truth, own in pd.DataFrame(rows).fillna("none").groupby("truth"):
        print(f"\n{len(own)} studies of {truth} learners")
        for name in own.columns.drop(["truth", "seed"]):
            print(f"  {name}: {own[name].value_counts().to_dict()}")
    print(f"\n{time.process_time() / 60:.1f} CPU minutes")
