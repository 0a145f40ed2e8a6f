"""Each subject's BIC, AIC, LOO and WAIC under one fit."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.comparison.pointwise import Terms, pareto_k_limit, predictive_terms
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.likelihood import Likelihood, subject_groups
from qqw_bayes.inference.optimise import Optima, optimise
from qqw_bayes.inference.summaries import information_criteria
from qqw_bayes.inference.workers import Workers

# Draws times trials. A chunk of subjects aims at the first, to stay in the processor's cache. No
# matrix exceeds the second, however long one subject is.
_CELLS_PER_CHUNK = 500_000
_MOST_CELLS = 6_000_000


def bic_at_mode(fit: Fit) -> bool:
    """Whether BIC follows the published convention, and not maximum likelihood."""
    return fit.method == "map" and fit.model.settings["preset"] == "published"


def bic_by_subject(fit: Fit, workers: Workers) -> pd.DataFrame:
    """Each subject's ``n_obs``, ``bic`` and ``aic``, and whether their search ``settled``."""
    problem, optima = fit.problem, fit.result
    if not (isinstance(optima, Optima) and (fit.method == "mle" or bic_at_mode(fit))):
        # A saved fit must compare without CmdStan, but only CmdStan may be right for own Stan code.
        engine = fit.engine if fit.model.rule and fit.model.rule.own_code else "embedded"
        starts = fit.settings.get("starts")
        optima = optimise(
            problem, workers, with_prior=False, seed=fit.seed, starts=starts, engine=engine
        )
    criteria = information_criteria(problem, optima.log_lik)
    columns = {"n_obs": problem.n_obs, **criteria, "settled": optima.settled}
    return pd.DataFrame(columns, problem.subjects)


def predictive_by_trial(fit: Fit, workers: Workers) -> pd.DataFrame:
    """Each scored trial's `Terms` and ``high_k``, indexed by subject and place among theirs."""
    problem = fit.problem
    n_draws = math.prod(fit.draws.z.shape[:2])
    owner = problem.rows["subject"][problem.rows["n_obs"] > 0]
    sizes = fit.diagnostics.groupby("subject")["ess_bulk"].mean().reindex(problem.subjects)
    efficiency = np.clip(sizes.fillna(0).to_numpy() / n_draws, 1 / n_draws, 1)

    chunks = subject_groups(problem.n_rows, max(1, _CELLS_PER_CHUNK // n_draws))
    workers.stage("leaving out trials", len(problem.subjects))
    parts = workers.map(partial(_score_chunk, fit, owner, efficiency, workers), chunks)
    place = np.arange(len(owner)) - np.searchsorted(owner, owner)
    index = pd.MultiIndex.from_arrays([problem.subjects[owner], place])
    table = pd.DataFrame(np.concatenate(parts), index, list(Terms._fields))
    return table.assign(high_k=table["pareto_k"] > pareto_k_limit(n_draws))


def _score_chunk(
    fit: Fit, owner: NDArray, efficiency: NDArray, workers: Workers, subjects: NDArray
) -> NDArray:
    owner = owner[slice(*np.searchsorted(owner, [subjects[0], subjects[-1] + 1]))]
    parts = []
    for window, log_lik in _matrices(fit, subjects, len(owner), workers):
        whose = owner[window]
        terms = predictive_terms(log_lik, efficiency[whose])
        if len(impossible := whose[np.isnan(terms.elpd_loo)]):
            subject = fit.problem.subjects[impossible[0]]
            raise QqwError(
                f'Some draws of {fit.model.name} make a response of subject "{subject}" '
                "impossible, so it has no LOO or WAIC. Narrow the bounds, and fit it again."
            )
        parts.append(np.column_stack(terms))
    workers.advance(len(subjects))
    return np.concatenate(parts)


def _matrices(
    fit: Fit, subjects: NDArray, n_trials: int, workers: Workers
) -> Iterator[tuple[slice, NDArray]]:
    """Log-likelihoods shaped (draw, trial), for as many of these subjects' trials as fit."""
    likelihood = Likelihood(fit.problem, subjects)
    inputs = likelihood.inputs_of(np.concatenate(fit.draws.z[..., subjects]))
    n_calls = math.ceil(len(inputs) * fit.problem.n_rows[subjects].sum() / _MOST_CELLS)
    if n_calls == 1:
        yield slice(None), likelihood.pointwise(inputs)
        return
    width = max(1, _MOST_CELLS // len(inputs))
    for start in range(0, n_trials, width):
        window = slice(start, min(start + width, n_trials))
        log_lik = np.empty((len(inputs), window.stop - start), order="F")
        for batch in np.array_split(np.arange(len(inputs)), min(n_calls, len(inputs))):
            log_lik[batch] = likelihood.pointwise(inputs[batch])[:, window]
            workers.advance(0)
        yield window, log_lik
