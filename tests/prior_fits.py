"""Hierarchical fits whose draws come from the priors, so that tests of tables need no sampler."""

import numpy as np

import qqw_bayes as qb
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.prior_draws import prior_draws
from qqw_bayes.models.problem import Problem


def study(subjects=12):
    """Three arms, two sites and ages between subjects; blocks and stakes within them."""
    covariates = {"arm": ["placebo", "low", "high"], "site": ["a/b", "$c$"]}
    return qb.simulate(
        "rw",
        environment=qb.environments.Bandit(blocks=3, conditions={"stake": [1, 5]}),
        subjects=subjects,
        trials=30,
        covariates=covariates | {"age in years": 10.0 + np.arange(subjects) ** 1.5},
        seed=1,
    )


def prior_fit(table, draws=100, **settings):
    problem = Problem(qb.read_trials(table, quiet=True), qb.Model("rw", "bandit", **settings))
    drawn = prior_draws(problem, "hierarchical", draws, np.random.default_rng(1))

    def in_two_chains(x):
        return np.concatenate([x[:, ::2], x[:, 1::2]])

    both = Draws(in_two_chains(drawn.z), drawn.group.map(in_two_chains))
    return qb.Fit(problem, both, "mcmc", "hierarchical", "embedded", 1, {"sampler": "blocked"})
