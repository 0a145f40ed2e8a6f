"""Each subject's marginal likelihood: the likelihood with its parameters integrated out."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from qqw_bayes.comparison.importance import integrate
from qqw_bayes.comparison.pointwise import pareto_k_limit
from qqw_bayes.comparison.populations import FixedPriors, GroupDraws
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.mcmc.draws import evenly
from qqw_bayes.inference.workers import Workers

MOST_ERROR = 0.25
_SUBJECTS_PER_TASK = 24
_GROUP_DRAWS = 1000
_EVIDENCE: WeakKeyDictionary[Fit, pd.DataFrame] = WeakKeyDictionary()


def log_evidence(fit: Fit, workers: Workers | None = None) -> pd.DataFrame:
    """Each subject's ``log_evidence``, its Monte Carlo error ``mcse``, and if it is ``reliable``.

    A per-subject fit, by any method, gives the log marginal likelihood under the model's priors. A
    hierarchical fit gives it under the group that the other subjects imply, which is that
    subject's leave-one-subject-out term. The same fit always gives the same figures.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = pd.DataFrame({"subject": "A", "choice": [1, 1, 1, 2], "outcome": [1, 0, 1, 0]})
    >>> fit = qb.fit(table, "random", "map", priors={"p_first": "beta(1, 1)"}, seed=1)
    >>> round(float(np.exp(log_evidence(fit).loc["A", "log_evidence"])), 2)  # 3! 1! / 5!
    0.05
    """
    if fit not in _EVIDENCE:
        _EVIDENCE[fit] = _evidence(fit, workers or Workers())
    return _EVIDENCE[fit].copy()


def _evidence(fit: Fit, workers: Workers) -> pd.DataFrame:
    subjects, design = fit.problem.subjects, fit.problem.design
    population = _group_draws(fit) if fit.pooling == "hierarchical" else FixedPriors(design)
    tasks = np.array_split(np.arange(len(subjects)), -(-len(subjects) // _SUBJECTS_PER_TASK))
    workers.stage("integrating subjects", len(subjects))
    parts = workers.map(partial(integrate, fit, population, kept=0, workers=workers), tasks)
    found = pd.DataFrame([estimate for part in parts for estimate, _ in part], subjects)
    found.insert(1, "mcse", np.hypot(found["inner_error"], found["outer_error"]))
    heavy = found["pareto_k"] > pareto_k_limit(_GROUP_DRAWS)
    return found.assign(reliable=(found["mcse"] <= MOST_ERROR) & ~heavy)


def _group_draws(fit: Fit) -> GroupDraws:
    assert fit.draws.group
    state = fit.draws.group.map(partial(evenly, count=_GROUP_DRAWS))
    return GroupDraws(fit.problem.design, state, fit.draws.evenly(200).std(axis=0).min(axis=1) / 4)
