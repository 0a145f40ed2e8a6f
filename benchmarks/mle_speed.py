"""Maximum likelihood for 200 subjects x 100 trials, against cpm-toolbox with numba and five starts.

    pip install cpm-toolbox numba
    python benchmarks/mle_speed.py

Both fit the same model within cpm's default bounds. Both are run once beforehand on other data, so
that neither's imports or compilation count, and cpm computes its cheaper kind of Hessian.
"""

import warnings

import numba  # noqa: F401  cpm silently runs plain Python without it.
import numpy as np
import pandas as pd
from cpm.applications.reinforcement_learning import RLRW
from cpm.optimisation import FminBound, minimise
from measuring import stopwatch

import qqw_bayes as qb


def study(subjects, seed):
    rng = np.random.default_rng(seed)
    truth = {"alpha": rng.uniform(0, 1, subjects), "beta": rng.exponential(5, subjects)}
    table = qb.simulate("rw", "bandit", parameters=truth, trials=100, seed=seed)
    return table[["subject", "choice", "outcome"]]


def theirs(table):
    response = table["choice"].astype(int) - 1
    data = pd.DataFrame({"ppt": table["subject"].astype(int), "arm_left": 1, "arm_right": 2})
    data = data.assign(reward_left=table["outcome"], reward_right=table["outcome"])
    data = data.assign(response=response, observed=response)
    optimiser = FminBound(
        model=RLRW(data=data[data["ppt"] == 1], dimensions=2),
        data=data.groupby("ppt"),
        minimisation=minimise.LogLikelihood.bernoulli,
        number_of_starts=5,
        ppt_identifier="ppt",
        approx_grad=True,
        hessian="finite_differences",
    )
    optimiser.optimise(display=False)
    return np.array([[*fit["x"], -fit["fun"]] for fit in optimiser.fit]).T


def ours(table):
    trials = qb.read_trials(table, quiet=True)
    fit = qb.fit(trials, "rw", "mle", bounds={"beta": (0, 10)}, seed=1, progress=False)
    return fit.subjects[["alpha", "beta", "log_lik"]].to_numpy().T


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for fit in (theirs, ours):
        fit(study(3, 0))
    for seed in (11, 12, 13):
        table, rows, scores = study(200, seed), {}, {}
        for name, fit in {"cpm": theirs, "ours": ours}.items():
            with stopwatch() as rows[name]:
                alpha, beta, claimed = fit(table)
            values = {"alpha": alpha, "beta": beta}
            scores[name] = qb.log_likelihood(qb.read_trials(table, quiet=True), "rw", values)
            assert np.allclose(scores[name], claimed, atol=1e-4), "the two models differ"
        for name, score in scores.items():
            rows[name]["at_best"] = (score > np.maximum(*scores.values()) - 0.01).sum()
            rows[name]["times_faster"] = rows["cpm"]["cpu"] / rows[name]["cpu"]
        print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format))
