"""Compare fits of different models to the same trials."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import pandas as pd

from qqw_bayes.comparison.comparable import admitted
from qqw_bayes.comparison.criteria import bic_by_subject, predictive_by_trial
from qqw_bayes.comparison.evidence import log_evidence
from qqw_bayes.comparison.ranking import Scores, by_figure
from qqw_bayes.comparison.result import Comparison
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
    trial, and the rest by BIC.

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
        If the fits have different data, score different trials, or are not on one scale.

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
    evidence = {}
    for label, fit in labelled.items():
        with working(label, cores, progress) as workers:
            if fit not in _BIC:
                _BIC[fit] = bic_by_subject(fit, workers)
            if sampled and fit not in _PREDICTIVE:
                _PREDICTIVE[fit] = predictive_by_trial(fit, workers)
            if grouped:
                evidence[label] = log_evidence(fit, workers).rename(columns=_SUBJECT_FIGURES)
    scores = _scores(labelled, sampled, evidence)
    return Comparison({name: labelled[name] for name in scores.order(scores.criterion)}, scores)


def _scores(fits: dict[str, Fit], sampled: bool, evidence: dict[str, pd.DataFrame]) -> Scores:
    tables = {label: _BIC[fit] for label, fit in fits.items()}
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
