"""A subject's density given the others, the slow way: fit the others again, and simulate."""

import numpy as np
from scipy.special import logsumexp

import qqw_bayes as qb
from qqw_bayes.inference.draws import evenly
from qqw_bayes.inference.group import Group
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.problem import Problem


def left_out_by_refit(table, subject, model, repeats=10, **settings):
    """The log density and its Monte Carlo error, in a bandit with equal starting values.

    The subject keeps its first choice, whose probability is 1/2 whatever the parameters. So it
    tells the refit nothing, while covariates are centred as in the whole study.
    """
    refit = qb.fit(table[(table["subject"] != subject) | (table["trial"] == 1)], model, **settings)
    problem = Problem(qb.read_trials(table, quiet=True), refit.model)
    place = problem.subjects.get_loc(subject)
    state = refit.draws.group.map(lambda draws: evenly(draws, None))
    location = Group(problem.design).location(state)[:, :, [place]]
    correlation = np.eye(state.spread.shape[1]) if state.correlation is None else state.correlation
    root = state.spread[..., None] * np.linalg.cholesky(correlation)
    likelihood, rng = Likelihood(problem, np.array([place])), np.random.default_rng(1)
    log_lik = [
        likelihood.of_coefficients(location + root @ rng.standard_normal(location.shape))[:, 0]
        for _ in range(repeats)
    ]
    batches = logsumexp(np.reshape(log_lik, (repeats, 20, -1)), axis=(0, 2))
    total = logsumexp(batches)
    return total - np.log(np.size(log_lik)), np.exp(batches - total).std(ddof=1) * np.sqrt(20)
