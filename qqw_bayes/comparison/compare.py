"""Compare fits of different models to the same trials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from qqw_bayes.comparison.caching import once_per_fit
from qqw_bayes.comparison.comparable import admitted, unshared_group_terms, warn_unconverged
from qqw_bayes.comparison.criteria import bic_by_subject, predictive_by_trial
from qqw_bayes.comparison.evidence import log_evidence
from qqw_bayes.comparison.perseveration import offers_kernel, perseveration_in, refitted
from qqw_bayes.comparison.ranking import Scores, by_figure
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import numbered
from qqw_bayes.inference.workers import working

_bic, _predictive = once_per_fit(bic_by_subject), once_per_fit(predictive_by_trial)
_SUBJECT_FIGURES = {
    "log_evidence": "elpd_loo_subject",
    "mcse": "elpd_loo_subject_mcse",
    "pareto_k": "subject_pareto_k",
    "reliable": "subject_reliable",
}


def compare(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    perseveration: bool = True,
    cores: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Rank fits of the same trials by BIC and AIC and, if all used MCMC, by LOO and WAIC.

    Hierarchical fits are ranked by leaving out one subject, other MCMC fits by leaving out one
    trial, and the rest by BIC. BIC fits each subject alone, so it is blank if the models differ in
    a term between subjects or in correlations.

    Parameters
    ----------
    *fits : Fit
        The fits, or one list of them, or one dict of them by label.
    perseveration : bool
        A tendency to repeat choices can pass for a learning rule. So if a bandit's choices show one
        that no model has, refit the models with ``+kernel``, and conclude from those fits. Whole
        programs cannot be refitted, so there the conclusion has a reservation, and no winner.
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
    result = _ranked(admitted(fits, cores, "compare"), cores, progress)
    has_lead = not result.scores.is_tied(result.criterion, result.best)
    test = perseveration_in(result.fits) if perseveration and has_lead else None
    if not (test and test.found and offers_kernel(result.fits[test.model])):
        return replace(result, perseveration=test)
    refits = {label: refitted(fit, cores, progress) or fit for label, fit in result.fits.items()}
    labels = numbered([_relabelled(k, result.fits[k], fit) for k, fit in refits.items()])
    again = dict(zip(labels, refits.values(), strict=True))
    new = {label: fit for label, fit in again.items() if fit not in result.fits.values()}
    warn_unconverged(new, stacklevel=3)
    return replace(
        result,
        perseveration=test,
        with_kernel=_ranked(again, cores, progress) if new else None,
        origins=dict(zip(labels, refits, strict=True)),
    )


def _relabelled(label: str, fit: Fit, refit: Fit) -> str:
    if refit is fit or f"{label} ".startswith(f"{fit.model.name} "):
        return label.replace(fit.model.name, refit.model.name, 1)
    return f"{label}+kernel"


def _ranked(fits: dict[str, Fit], cores: int | None, progress: bool) -> Comparison:
    sampled = all(fit.method == "mcmc" for fit in fits.values())
    grouped = sampled and any(fit.pooling == "hierarchical" for fit in fits.values())
    by_trial = sampled and all(fit.problem.task.has_trial_terms for fit in fits.values())
    unseen = unshared_group_terms(fits.values())
    if unseen and not sampled:
        raise QqwError(
            f"These models differ in {listed(unseen)}, which BIC cannot see, since it fits each "
            'subject alone. Fit every model with method="mcmc", so that subject LOO ranks them.'
        )
    subjects, trials = {}, {}
    for label, fit in fits.items():
        with working(label, cores, progress) as workers:
            table = _no_bic(fit) if unseen else _bic(fit, workers)
            if grouped:
                table = table.join(log_evidence(fit, workers).rename(columns=_SUBJECT_FIGURES))
            if by_trial:
                terms = _predictive(fit, workers)
                sums = terms.drop(columns="pareto_k").groupby("subject").sum()
                table = table.join(sums.rename(columns={"high_k": "n_high_k"}))
                trials[label] = terms[["elpd_loo", "elpd_waic", "high_k"]]
        subjects[label] = table
    scores = Scores(by_figure(subjects), by_figure(trials) if trials else {})
    return Comparison({label: fits[label] for label in scores.order(scores.criterion)}, scores)


def _no_bic(fit: Fit) -> pd.DataFrame:
    columns = {"n_obs": fit.problem.n_obs, "bic": np.nan, "aic": np.nan, "settled": True}
    return pd.DataFrame(columns, fit.problem.subjects)
