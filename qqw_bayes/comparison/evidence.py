"""Each subject's marginal likelihood: the likelihood with its parameters integrated out."""

import math
from functools import partial

import numpy as np
import pandas as pd

from qqw_bayes.comparison.caching import once_per_fit
from qqw_bayes.comparison.importance import integrate
from qqw_bayes.comparison.moment_matching import Matcher
from qqw_bayes.comparison.pointwise import pareto_k_limit
from qqw_bayes.comparison.populations import Estimate, FixedPriors, GroupDraws
from qqw_bayes.inference.draws import evenly
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.workers import Workers

_MOST_ERROR = 0.25
_WORTH_REPAIR = 0.04
# The batches of points that all subjects together keep for repairs.
_KEPT_BATCHES = 100
_SUBJECTS_PER_TASK = 48
_GROUP_DRAWS = 1000


def log_evidence(fit: Fit, workers: Workers | None = None) -> pd.DataFrame:
    """Each subject's ``log_evidence``, its Monte Carlo error ``mcse``, and if it is ``reliable``.

    A per-subject fit, by any method, gives the log marginal likelihood under the model's priors. A
    hierarchical fit gives it under the group that the other subjects imply, which is that
    subject's leave-one-subject-out term. ``pareto_k`` belongs to that reweighting of the group, and
    is blank if the weights were flat. The same fit always gives the same figures.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = pd.DataFrame({"subject": "A", "choice": [1, 1, 1, 2], "outcome": [1, 0, 1, 0]})
    >>> fit = qb.fit(table, "random", "map", priors={"p_first": "beta(1, 1)"}, seed=1)
    >>> round(float(np.exp(log_evidence(fit).loc["A", "log_evidence"])), 2)  # 3! 1! / 5!
    0.05
    """
    evidence = _group_evidence if fit.pooling == "hierarchical" else prior_evidence
    return evidence(fit, workers).copy()


@once_per_fit
def _group_evidence(fit: Fit, workers: Workers | None) -> pd.DataFrame:
    return _evidence(fit, _group_draws(fit), workers or Workers())


@once_per_fit
def prior_evidence(fit: Fit, workers: Workers | None = None) -> pd.DataFrame:
    """As `log_evidence`, but under the model's priors even if the fit is hierarchical.

    Its group was learned as if everyone followed its model, and so predicts badly the few who do.
    """
    return _evidence(fit, FixedPriors(fit.problem.design), workers or Workers())


def _evidence(fit: Fit, population: FixedPriors | GroupDraws, workers: Workers) -> pd.DataFrame:
    count = len(fit.problem.subjects)
    kept = max(1, _KEPT_BATCHES // count) if isinstance(population, GroupDraws) else 0
    tasks = np.array_split(np.arange(count), math.ceil(count / _SUBJECTS_PER_TASK))
    workers.stage("integrating over subjects' parameters", count)
    parts = workers.map(partial(integrate, fit, population, kept=kept, workers=workers), tasks)
    estimates = [estimate for part in parts for estimate, _ in part]
    limit = math.inf
    if isinstance(population, GroupDraws):
        limit = pareto_k_limit(len(population.state.spread))
        points = [own for part in parts for _, own in part]
        estimates = _repaired(estimates, Matcher(population, points, workers), limit, workers)
    rows = [
        (e.log_evidence, e.error, e.pareto_k, _doubt(e, limit) <= _MOST_ERROR) for e in estimates
    ]
    return pd.DataFrame(
        rows, fit.problem.subjects, ["log_evidence", "mcse", "pareto_k", "reliable"]
    )


def _group_draws(fit: Fit) -> GroupDraws:
    assert fit.draws.group
    state = fit.draws.group.map(partial(evenly, count=_GROUP_DRAWS))
    # No likelihood has features much finer than its posterior, so this floor costs no accuracy.
    least_spread = fit.draws.evenly(200).std(axis=0).min(axis=1) / 4
    return GroupDraws(fit.problem.design, state, least_spread)


def _doubt(estimate: Estimate, limit: float) -> float:
    """The error or, if the weights' tail is too heavy for that to be believed, far more."""
    return estimate.error + (estimate.pareto_k if estimate.pareto_k > limit else 0)


def _repaired(
    estimates: list[Estimate], matcher: Matcher, limit: float, workers: Workers
) -> list[Estimate]:
    """Try again for the subjects who sway the group most, and keep the sounder estimate."""
    worst = sorted(range(len(estimates)), key=lambda k: -_doubt(estimates[k], limit))
    # Each repair goes through every subject's points, so a large study can afford only a few.
    failed = [k for k in worst if _doubt(estimates[k], limit) > _MOST_ERROR]
    uneven = [k for k in worst if estimates[k].outer_error > _WORTH_REPAIR]
    suspects = {*failed[: max(3, 2000 // len(worst))], *uneven[: 200 // len(worst)]}
    workers.stage("leaving out influential subjects", len(suspects))
    repaired = list(estimates)
    for k in suspects:
        matched = matcher.estimate(k)
        # Uneven weights understate their own error, so the first estimate must be much the better.
        if _doubt(matched, limit) < max(2 * _doubt(estimates[k], limit), _MOST_ERROR):
            repaired[k] = matched
        workers.advance()
    return repaired
