"""What a study keeps of each fit: estimates, scores, and the ranks of the true values."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.comparison.criteria import bic_by_subject, predictive_by_trial
from qqw_bayes.comparison.evidence import log_evidence, prior_evidence
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.inference.profile import profile_intervals
from qqw_bayes.inference.summaries import group_draws, summarise
from qqw_bayes.inference.workers import Workers
from qqw_bayes.recovery.confusion import CRITERIA, UNDER_PRIORS
from qqw_bayes.recovery.effects import direction, group_labels
from qqw_bayes.recovery.ranks import fractional_ranks

LOG_LIKELIHOOD = "log-likelihood"
ESTIMATE = ["estimate", "lower", "upper"]


def subject_estimates(fit: Fit) -> pd.DataFrame:
    """Each coefficient of each subject, with its 90% interval and whether the data bear on it."""
    problem, names = fit.problem, fit.problem.design.coefficients.names
    if isinstance(fit.result, Optima):
        ends = profile_intervals(
            problem, fit.result, with_prior=fit.method == "map", engine=fit.engine
        )
        figures = [fit.result.values, *ends]
    else:
        suffixes = ("", "_lower", "_upper")
        figures = [fit.subjects[[name + end for name in names]].to_numpy().T for end in suffixes]
    used = problem.uses_coefficient.ravel()
    index = pd.MultiIndex.from_product([names, problem.subjects], names=["parameter", "subject"])
    table = pd.DataFrame(np.reshape(figures, (3, -1)).T, index, ESTIMATE)
    return table[used].reset_index()


def group_estimates(fit: Fit) -> pd.DataFrame:
    """Each group-level variable of a hierarchical fit, and the ``direction`` that it is sure of."""
    draws = np.stack(list(group_draws(fit.problem, fit.draws).values()), axis=2)
    table = pd.DataFrame(summarise(draws)).rename(columns={"median": "estimate"})[ESTIMATE]
    return table.assign(
        parameter=group_labels(fit.problem), direction=direction((draws > 0).mean(axis=(0, 1)))
    )


def subject_scores(fit: Fit, criterion: str) -> pd.DataFrame:
    """Each subject's score by this criterion, and by the others that cost little."""
    scores = bic_by_subject(fit, Workers())[["bic"]]
    if fit.method == "mcmc":
        by_trial = predictive_by_trial(fit, Workers())[["elpd_loo", "elpd_waic"]]
        scores = scores.join(by_trial.groupby("subject").sum())
    if CRITERIA[criterion].column not in scores:
        scores = scores.join(log_evidence(fit)["log_evidence"])
        if fit.pooling == "hierarchical":
            scores[UNDER_PRIORS] = prior_evidence(fit)["log_evidence"]
    return scores


def true_ranks(
    fit: Fit, subjects: pd.DataFrame, group: pd.Series, rng: np.random.Generator
) -> pd.DataFrame:
    """The ranks of true values, chosen so that those of one quantity are independent.

    The log-likelihood is ranked too: draws from the prior would pass on every parameter, but not
    on that.
    """
    problem, z = fit.problem, fit.draws.z
    links, likelihood = problem.design.coefficients, Likelihood(problem)
    true = subjects.loc[problem.subjects, links.names].to_numpy().T
    fitted = likelihood.of_coefficients(np.concatenate(z)).reshape(*z.shape[:2], 1, -1)
    actual = likelihood.of_coefficients(links.unconstrain(true[None]))
    values = links.constrain(z)
    names, ids = [*links.names, LOG_LIKELIHOOD], problem.subjects
    if fit.pooling == "hierarchical":
        # Subjects who share a group err together, so one stands for all. The likelihood is joint.
        one = rng.integers(len(ids), size=1)
        upper = group_draws(problem, fit.draws)
        names, ids = [*upper, *names], ids[one]
        shared = np.stack(list(upper.values()), axis=2)[..., None]
        draws = [shared, values[..., one], fitted.sum(axis=3, keepdims=True)]
        truths = [group[list(upper)].to_numpy()[:, None], true[:, one], actual.sum(keepdims=True)]
    else:
        draws, truths = [values, fitted], [true, actual]
    stacked: NDArray = np.concatenate(draws, axis=2).reshape(*z.shape[:2], -1)
    ranks = fractional_ranks(stacked, np.concatenate(truths).ravel(), rng)
    index = pd.MultiIndex.from_product([names, ids], names=["quantity", "subject"])
    return pd.DataFrame({"rank": ranks}, index).reset_index()
