"""Compare fits of different models to the same trials."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from qqw_bayes.comparison.comparable import admitted, unshared_group_terms
from qqw_bayes.comparison.criteria import bic_by_subject, predictive_by_trial
from qqw_bayes.comparison.evidence import log_evidence
from qqw_bayes.comparison.ranking import Scores, by_figure
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.workers import working

# A fit never changes, and in a notebook it enters one comparison after another.
_BIC: WeakKeyDictionary[Fit, pd.DataFrame] = WeakKeyDictionary()
_PREDICTIVE: WeakKeyDictionary[Fit, pd.DataFrame] = WeakKeyDictionary()
_SUBJECT_FIGURES = {
    "log_evidence": "elpd_loo_subject",
    "mcse": "elpd_loo_subject_mcse",
    "pareto_k": "subject_pareto_k",
    "reliable": "subject_reliable",
}


def compare(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit], cores: int | None = None, progress: bool = True
) -> Comparison:
    """Rank fits of the same trials by BIC and, if all used MCMC, by LOO and WAIC.

    Hierarchical fits are ranked by leaving out one subject, other MCMC fits by leaving out one
    trial, and the rest by BIC. BIC fits each subject alone, so it is blank if the models differ in
    a term between subjects or in correlations.

    Parameters
    ----------
    *fits : Fit
        The fits, or one list of them, or one dict of them by label.
    cores : int, optional
        By default, all.
    progress : bool
        Show a progress bar in terminals and notebooks.

    Returns
    -------
    Comparison
        Printing it gives the conclusion and the table. It can be indexed like a DataFrame.

    Raises
    ------
    QqwError
        If the fits have different data, score different trials, or are not on one scale; or if only
        BIC could rank them, and it cannot see how they differ.

    Warns
    -----
    ConvergenceWarning
        If any of the fits has not converged.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> trials = qb.read_trials(qb.simulate("rw", "bandit", subjects=8, seed=1), quiet=True)
    >>> result = compare([qb.fit(trials, model, "mle", seed=1) for model in ("random", "rw")])
    >>> result["model"].tolist(), float(result.loc["rw", "bic_diff"])
    (['rw', 'random'], 0.0)
    """
    labelled = admitted(fits, cores, "compare")
    sampled = all(fit.method == "mcmc" for fit in labelled.values())
    grouped = sampled and any(fit.pooling == "hierarchical" for fit in labelled.values())
    unseen = unshared_group_terms(labelled.values())
    if unseen and not sampled:
        raise QqwError(
            f"These models differ in {listed(unseen)}, which BIC cannot see, since it fits each "
            'subject alone. Fit every model with method="mcmc", so that subject LOO ranks them.'
        )
    evidence, by_trial = (
        {},
        sampled and all(x.problem.task.has_trial_terms for x in labelled.values()),
    )
    for label, fit in labelled.items():
        with working(label, cores, progress) as workers:
            if not unseen and fit not in _BIC:
                _BIC[fit] = bic_by_subject(fit, workers)
            if by_trial and fit not in _PREDICTIVE:
                _PREDICTIVE[fit] = predictive_by_trial(fit, workers)
            if grouped:
                evidence[label] = log_evidence(fit, workers).rename(columns=_SUBJECT_FIGURES)
    bic = {label: _no_bic(fit) if unseen else _BIC[fit] for label, fit in labelled.items()}
    scores = _scores(labelled, by_trial, bic, evidence)
    return Comparison({name: labelled[name] for name in scores.order(scores.criterion)}, scores)


def _no_bic(fit: Fit) -> pd.DataFrame:
    columns = {"n_obs": fit.problem.n_obs, "bic": np.nan, "settled": True}
    return pd.DataFrame(columns, fit.problem.subjects)


def _scores(
    fits: dict[str, Fit],
    sampled: bool,
    bic: dict[str, pd.DataFrame],
    evidence: dict[str, pd.DataFrame],
) -> Scores:
    tables = dict(bic)
    for label, figures in evidence.items():
        tables[label] = tables[label].join(figures)
    by_trial = {}
    if sampled:
        for label, fit in fits.items():
            sums = _PREDICTIVE[fit].drop(columns="pareto_k").groupby("subject").sum()
            tables[label] = tables[label].join(sums.rename(columns={"high_k": "n_high_k"}))
        kept = ["elpd_loo", "elpd_waic", "high_k"]
        by_trial = by_figure({label: _PREDICTIVE[fit][kept] for label, fit in fits.items()})
    return Scores(by_figure(tables), by_trial)
