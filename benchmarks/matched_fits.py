"""Our side of mcmc_speed.py: fits with the baselines' data, likelihoods and priors."""

import json
import sys

import numpy as np
import pandas as pd
from conventional import RESULTS, hierarchical_summary, published_table, stopwatch

import qqw_bayes as qb

GOALS = {"study2": 100, "lefebvre2017_exp1": 30, "reversal": 30, "potter2017": 20}


def table_for(case):
    if case != "reversal":
        return published_table(case)
    table = qb.simulate("rw", "bandit", environment="reversing", subjects=100, trials=200, seed=1)
    return table[["subject", "trial", "choice", "outcome"]]


def report_settings(sd):
    centres = {"a": -1.5, "b": -1, "q0": 0, "sigma": -1.7}
    priors = {name: f"link_normal({centre}, {sd})" for name, centre in centres.items()}
    return {"priors": priors, "bounds": {"sigma": (0.003, None)}}


def matched_model(task):
    if task == "report":
        return qb.Model("qqw+iid", correlated=False, **report_settings(1))
    priors = dict.fromkeys(qb.Model("rw", task).free, "link_normal(0, 1)")
    two_step = {"fixed": {"q0": 0}, "bounds": dict.fromkeys(("beta_mb", "beta_mf"), (0, None))}
    return qb.Model(
        "rw", task, priors=priors, correlated=False, **(two_step if task == "two_step" else {})
    )


def fit_case(case, seed):
    with stopwatch() as taken:
        trials = qb.read_trials(RESULTS / f"{case}.csv", quiet=True)
        fit = qb.fit(trials, matched_model(trials.task), seed=seed, progress=False)
    z = fit.draws.z
    return hierarchical_summary(fit.draws.group_columns(), z.reshape(*z.shape[:2], -1), taken)


def report():
    """The baseline, then the median of our runs, with the ratios of their rates."""
    rows = []
    for case, runs in json.loads((RESULTS / "mcmc_speed.json").read_text()).items():
        table = pd.DataFrame([runs["baseline"], *runs["ours"]])
        for level in ("group", "subject"):
            table[f"{level}_rate"] = table[f"{level}_ess"] / table["cpu"]
            table[f"{level}_ratio"] = table[f"{level}_rate"] / table[f"{level}_rate"][0]
        means, sds = (np.array(table.pop(f"group_{part}").tolist()) for part in ("means", "sds"))
        table["gap_in_sds"] = (np.abs(means - means[0]) / sds).max(axis=1)
        ours = table[1:].median().rename(f"{case}, ours (goal {GOALS[case]})")
        rows += [table.iloc[0].rename(f"{case}, baseline"), ours]
    return pd.DataFrame(rows).to_string(float_format="{:.4g}".format)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["table", case]:
            table_for(case).to_csv(RESULTS / f"{case}.csv", index=False)
            print(RESULTS / f"{case}.csv")
        case ["fit", case, seed]:
            print(json.dumps(fit_case(case, int(seed))))
        case ["report"]:
            print(report())
