"""Say in plain words whether a fit can be trusted, and if not, who is at fault and what to do."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import MAX_R_HAT, MIN_ESS
from qqw_bayes.models.problem import Problem

_NEARLY_ALWAYS = 0.95


def listed(names: Iterable[str], most: int = 8) -> str:
    """Join names for a sentence, cutting a long list short."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _by_subject(table: pd.DataFrame) -> str:
    grouped = table.groupby("subject", sort=False)["parameter"]
    return listed(f"{subject} ({', '.join(names)})" for subject, names in grouped)


def sampling_faults(
    table: pd.DataFrame, diverging: NDArray | None, subjects: pd.Index
) -> list[str]:
    """What is wrong with an MCMC run. An empty list means that it has converged."""
    faults = []
    failed = table[~table["ok"]].sort_values("r_hat", ascending=False, na_position="first")
    in_group = failed["subject"].isna()
    if in_group.any():
        names = listed(failed.loc[in_group, "parameter"])
        faults.append(f"Group-level parameters have not converged: {names}.")
    if not in_group.all():
        own = failed[~in_group]
        count = f"{own['subject'].nunique():,} of {len(subjects):,} subjects"
        faults.append(f"{count} have not converged: {_by_subject(own)}.")
    if len(failed):
        ess = failed[["ess_bulk", "ess_tail"]].min(axis=None)
        remedy = (
            "Raise budget= (--budget) or draws= (--draws) to sample for longer"
            if diverging is None
            else "Raise draws= (--draws), or use the default sampler, which crosses between modes"
        )
        faults.append(
            f"Among them R-hat reaches {failed['r_hat'].max():.3f} (the limit is {MAX_R_HAT}) and "
            f"the effective sample size falls to {ess:.0f} (the least is {MIN_ESS}). {remedy}; or "
            "fix, or give narrower priors to, parameters that the data cannot tell apart."
        )
    if diverging is not None and diverging.any():
        who = (
            f", for subjects {listed(subjects[diverging.any(axis=(0, 1))])}"
            if diverging.ndim > 2
            else ""
        )
        faults.append(
            f"{int(diverging.sum()):,} transition(s) diverged{who}, so part of the posterior may "
            "be missed. Raise target_accept= (--target-accept), or use the default sampler."
        )
    return faults


def optimisation_faults(table: pd.DataFrame) -> list[str]:
    unsettled = table.loc[~table["ok"], "subject"].unique()
    if not len(unsettled):
        return []
    return [
        f"The search was still gaining when it stopped for {len(unsettled):,} subject(s): "
        f"{listed(unsettled)}. Raise starts= (--starts), or use method='map'."
    ]


def bound_notes(table: pd.DataFrame) -> list[str]:
    on_bound = table[table["on_bound"]]
    if not len(on_bound):
        return []
    counts = on_bound["parameter"].value_counts(sort=False)
    which = ", ".join(f"{name} for {count:,}" for name, count in counts.items())
    return [
        f"{on_bound['subject'].nunique():,} subject(s) have an estimate on a bound ({which}); the "
        'column "on_bound" names them. The bound sets such a value, not the data.'
    ]


def unvarying_subjects(problem: Problem) -> pd.Index:
    """Subjects who gave one and the same response on nearly every one of at least ten trials."""
    if not problem.task.RESPONSE:
        return pd.Index([])
    counts = problem.trials.table.groupby(["subject", problem.task.RESPONSE], sort=False).size()
    by_subject = counts.groupby("subject", sort=False)
    total = by_subject.sum()
    return total.index[(by_subject.max() >= _NEARLY_ALWAYS * total) & (total >= 10)]


def data_notes(problem: Problem) -> list[str]:
    """What users should know about their subjects, whatever the model."""
    notes, trials, fitted = [], problem.trials, problem.subjects
    silent = trials.subjects[~np.isin(trials.subjects, fitted)]
    if len(silent):
        notes.append(
            f"Left out, since they have no response to score: subject(s) {listed(silent)}."
        )
    if len(brief := fitted[problem.n_obs <= problem.n_parameters]):
        notes.append(
            f"Subject(s) {listed(brief)} have no more responses than parameters, so their data "
            "cannot determine their estimates."
        )
    unvarying = unvarying_subjects(problem)
    if len(unvarying):
        notes.append(
            f"Subject(s) {listed(unvarying)} gave the same response on nearly every trial, which "
            "says little about how they learn."
        )
    return notes
