"""Say in plain words whether a fit can be trusted, and if not, who is at fault and what to do."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import MAX_R_HAT, MIN_ESS
from qqw_bayes.models.coding import Coding
from qqw_bayes.models.problem import Problem

_NEARLY_ALWAYS = 0.95


def listed(names: Iterable[str], most: int = 8) -> str:
    """Join names for a sentence, cutting a long list short."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def sampling_faults(
    table: pd.DataFrame, diverging: NDArray | None, subjects: pd.Index
) -> list[str]:
    """What is wrong with an MCMC run. An empty list means that it has converged."""
    faults = [] if table["ok"].all() else _mixing_faults(table, len(subjects), diverging is None)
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


def _mixing_faults(table: pd.DataFrame, n_subjects: int, blocked: bool) -> list[str]:
    failed = table[~table["ok"]].sort_values("r_hat", ascending=False, na_position="first")
    by_subject: dict[str | None, list[str]] = {}
    for subject, parameter in zip(failed["subject"], failed["parameter"], strict=True):
        by_subject.setdefault(None if pd.isna(subject) else subject, []).append(parameter)
    faults = []
    if in_group := by_subject.pop(None, None):
        faults.append(f"Group-level parameters have not converged: {listed(in_group)}.")
    if by_subject:
        who = listed(f"{subject} ({', '.join(names)})" for subject, names in by_subject.items())
        faults.append(f"{len(by_subject):,} of {n_subjects:,} subjects have not converged: {who}.")
    ess = np.fmin(failed["ess_bulk"], failed["ess_tail"]).min()
    remedy = (
        "Raise budget= (--budget) or draws= (--draws) to sample for longer"
        if blocked
        else "Raise draws= (--draws), or use the default sampler, which crosses between modes"
    )
    return [
        *faults,
        f"Among them R-hat reaches {failed['r_hat'].max():.3f} (the limit is {MAX_R_HAT}) and "
        f"the effective sample size falls to {ess:.0f} (the least is {MIN_ESS}). {remedy}; or "
        "fix, or give narrower priors to, parameters that the data cannot tell apart.",
    ]


def optimisation_faults(unsettled: pd.Index) -> list[str]:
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


def design_notes(problem: Problem) -> list[str]:
    """How a fit read the columns of its design, which the formula alone does not show."""
    notes = [
        f"In the formula for {name}, {'; '.join(map(_reading, codings.values()))}."
        for name, codings in problem.design.codings.items()
    ]
    parts = problem.design.expansions.values()
    within = {k: c for part in parts for k, c in part.codings.items() if c.within}
    used = problem.trials.table.iloc[problem.rows["row"]]
    for column, coding in within.items():
        counts = used[column].groupby(problem.rows["subject"]).nunique().to_numpy()
        lacking = problem.subjects[counts < max(2, len(coding.levels))]
        varying = problem.subjects[counts > 1]
        if len(varying) < len(counts) / 2:
            notes.append(
                f'Column "{column}" is read as varying within subjects, but does so only for '
                f"subject(s) {listed(varying)}. If it describes subjects, correct those rows."
            )
        elif len(lacking):
            what = "did not meet every level" if coding.levels else "met only one value"
            notes.append(
                f'Subject(s) {listed(lacking)} {what} of "{column}". Their other trials count, '
                "but they say nothing about what they missed."
            )
    return notes


def _reading(coding: Coding) -> str:
    side = f"{coding.column} varies {'within' if coding.within else 'between'} subjects"
    if coding.levels:
        return f"{side}, with {coding.levels[0]} as its reference"
    return f"{side}, centred at {coding.centre:.4g} (SD {coding.scale:.3g})"
