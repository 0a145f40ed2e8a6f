"""Which fits may stand in one table."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import COLUMNS, OWN
from qqw_bayes.errors import ConvergenceWarning, QqwError
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import by_label, is_uncorrelated
from qqw_bayes.models.problem import Problem

_CORRELATIONS = "correlations"


def admitted(arguments: Sequence[object], cores: int | None, caller: str) -> dict[str, Fit]:
    """The fits that a user passed, by label, once they are known to be comparable."""
    fits = by_label(arguments, caller)
    if cores is not None and not (isinstance(cores, Integral) and cores >= 1):
        raise QqwError(f"cores must be a whole number, 1 or more; got {cores!r}.")
    require_comparable({label: fit.problem for label, fit in fits.items()})
    warn_unconverged(fits, stacklevel=4)
    return fits


def warn_unconverged(fits: Mapping[str, Fit], stacklevel: int) -> None:
    if failed := [label for label, fit in fits.items() if not fit.converged]:
        message = f"This comparison rests on fits that have NOT CONVERGED: {', '.join(failed)}."
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


def require_comparable(problems: Mapping[str, Problem]) -> None:
    """Refuse models that do not score the same responses on the same scale."""
    (first, reference), *others = problems.items()
    for label, problem in others:
        if reference.task.findings or problem.task.findings:
            if difference := _other_responses(reference, problem):
                raise QqwError(
                    f"{first} and {label} do not score the same responses: {difference}. Fit every "
                    "model to the same trials, and leave out the same ones."
                )
            continue
        ours, theirs = _scored_table(reference), _scored_table(problem)
        if difference := _difference(ours, theirs):
            raise QqwError(
                f"{first} and {label} were fitted to different data: {difference}. Fit every "
                "model to the same trials."
            )
        if not ours["n_obs"].equals(theirs["n_obs"]):
            raise QqwError(
                f"{first} and {label} score different trials ({ours['n_obs'].sum():,} and "
                f"{theirs['n_obs'].sum():,} responses). Give both the same burn_in= (--burn-in)."
            )
    models = {label: problem.model for label, problem in problems.items()}
    reference = next((x for x in problems.values() if x.trials.task != OWN), reference)
    if reason := reference.task.incomparable(models, reference.trials.table):
        raise QqwError(reason)


def _responses(problem: Problem) -> pd.DataFrame:
    """The scored rows' ``subject``, ``n_obs`` and responses, whatever the subjects' order."""
    rows, task = problem.rows, problem.task
    scored = problem.trials.table.iloc[rows["row"][rows["n_obs"] > 0]]
    names = task.responses or [
        x for x in (task.RESPONSE, "choice2", "rt") if x in rows and x in scored
    ]
    table = scored[
        ["subject", *names, *["context"] * bool(problem.trials.options and "context" in scored)]
    ]
    table = table.assign(n_obs=rows["n_obs"][rows["n_obs"] > 0]).dropna(axis=1, how="all")
    return table.sort_values("subject", kind="stable", ignore_index=True)


def _other_responses(one: Problem, other: Problem) -> str | None:
    """A program may code choices in its own way. A density changes with its response's unit."""
    ours, theirs = _responses(one), _responses(other)
    if difference := _difference(ours[["subject", "n_obs"]], theirs[["subject", "n_obs"]]):
        return difference
    if not (one.task.has_trial_terms and other.task.has_trial_terms):
        return None
    mine, yours = (
        table.columns.drop(["subject", "n_obs", "context"], errors="ignore")
        for table in (ours, theirs)
    )
    if len(mine) != len(yours) or not ours["n_obs"].equals(theirs["n_obs"]):
        return f"one scores {' and '.join(mine)}, and the other {' and '.join(yours)}"
    within = [
        ours["subject"],
        *(table["context"] for table in (ours, theirs) if "context" in table),
    ]
    for x, y in zip(mine, yours, strict=True):
        pairs = ((ours[x], theirs[y]), (theirs[y], ours[x]))
        recoded = all(a.groupby([*within, b]).nunique().max() == 1 for a, b in pairs)
        whole = all((a.dropna() % 1 == 0).all() for a, _ in pairs)
        if _differs(ours[x], theirs[y]).any() and not (whole and recoded):
            return f'"{x}" in the one is not "{y}" in the other, in the same unit'
    return None


def _scored_table(problem: Problem) -> pd.DataFrame:
    """The standard columns and each row's scored responses, whatever the subjects' order."""
    table = problem.trials.table
    n_obs = np.zeros(len(table), dtype=int)
    n_obs[problem.rows["row"]] = problem.rows["n_obs"]
    names = [*filter(problem.trials.has, COLUMNS[problem.trials.task]), *problem.trials.offers]
    standard = table[names].assign(n_obs=n_obs)
    return standard.sort_values("subject", kind="stable", ignore_index=True)


def _difference(ours: pd.DataFrame, theirs: pd.DataFrame) -> str | None:
    if columns := sorted(set(ours) ^ set(theirs)):
        return f'only one has the column "{columns[0]}"'
    if subjects := sorted(set(ours["subject"].unique()) ^ set(theirs["subject"].unique())):
        return f'only one has subject "{subjects[0]}"'
    if len(ours) != len(theirs):
        return f"they have {len(ours):,} and {len(theirs):,} trials"
    for name in ours.columns.drop("n_obs"):
        differs = _differs(ours[name], theirs[name])
        if differs.any():
            row = ours[differs].iloc[0]
            if name == "subject":
                who = min(row["subject"], theirs.loc[row.name, "subject"])
                return f'subject "{who}" has more trials in one'
            return f'column "{name}" differs for subject "{row["subject"]}", trial {row["trial"]}'
    return None


def _differs(ours: pd.Series, theirs: pd.Series) -> NDArray:
    if ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf":
        # A table that went through a text file, or through percentages, differs in its last digit.
        return ~np.isclose(ours, theirs, rtol=1e-12, atol=1e-12, equal_nan=True)
    return (ours.astype(str).fillna("") != theirs.astype(str).fillna("")).to_numpy()


def group_terms(fit: Fit) -> frozenset[str]:
    """What a fit says of how subjects differ, which no figure for a subject alone can see."""
    if fit.pooling != "hierarchical":
        return frozenset()
    design = fit.problem.design
    terms = [f"{design.owners[d]}:{e.term}" for d, e in design.effects[len(design.owners) :]]
    terms += [
        f"{name} by {column}"
        for name, column in fit.model.by.items()
        if not design.expansions[name].codings[column].within
    ]
    if design.correlated:
        terms.append(_CORRELATIONS if fit.model.retest is None else "test-retest correlations")
    return frozenset(terms)


def shared_group_terms(fits: Iterable[Fit]) -> list[str]:
    """The `group_terms` that all these fits have."""
    return sorted(frozenset.intersection(*map(group_terms, fits)))


def unshared_group_terms(fits: Collection[Fit]) -> list[str]:
    """The `group_terms` that some of these fits have, and others lack.

    Correlations come with pooling, so a fit with no group, or with one coefficient, lacks none.
    """
    terms = frozenset().union(*map(group_terms, fits)).difference(shared_group_terms(fits))
    return sorted(terms if any(map(is_uncorrelated, fits)) else terms - {_CORRELATIONS})
