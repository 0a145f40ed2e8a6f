"""Do one piece of a study: simulate its subjects, and fit every model to them.

Inside a piece, a subject's id is its row in the cell's true values.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from qqw_bayes.data.journal import Tables
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import ConvergenceWarning
from qqw_bayes.inference.fitting import fit
from qqw_bayes.inference.workers import one_blas_thread
from qqw_bayes.models.problem import Problem
from qqw_bayes.recovery import measuring
from qqw_bayes.recovery.effects import regress_estimates
from qqw_bayes.recovery.study import FAILED, NOT_CONVERGED, OK, Piece, Study
from qqw_bayes.simulation.population import true_parameters
from qqw_bayes.simulation.simulate import simulate_trials

# What a diverging rule or a degenerate posterior can raise. A QqwError is a ValueError.
_NUMERICAL = (ValueError, ArithmeticError, RuntimeError)
_DIVERGED = "The simulated rule diverged. Draw true values at which it is stable."


def run_piece(study: Study, piece: Piece) -> tuple[int, Tables]:
    """The piece's number, and its tables as plain columns."""
    # A cluster's workers inherit neither setting. One thread sums in the same order anywhere.
    with one_blas_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tables = _tables(study, piece)
    joined = {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if parts}
    return piece.number, {name: table.to_dict("list") for name, table in joined.items()}


def _tables(study: Study, piece: Piece) -> dict[str, list[pd.DataFrame]]:
    everyone, count = piece.truth.subjects.index, piece.cell.n_subjects
    batches = [everyone]
    if not study.subjects_apart:
        batches = [everyone[k : k + count] for k in range(0, len(everyone), count)]
    lost: dict[int, str] = {}
    # They are fitted as one table, so their values must all start at one level.
    first = _simulate(study, piece, batches[0], lost, ())
    others = (_simulate(study, piece, rows, lost, first.outcome_range) for rows in batches[1:])
    experiments = [first, *others]
    trials = replace(
        experiments[0], table=pd.concat([e.table for e in experiments], ignore_index=True)
    )
    if lost and study.hierarchical:
        lost = dict.fromkeys(everyone.tolist(), next(iter(lost.values())))

    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for label in study.fitted:
        work = partial(_fit, study, piece, label, trials)
        parts, reasons = _isolating(work, everyone[~everyone.isin(lost)], not study.hierarchical)
        if reasons := lost | reasons:
            columns = {"row": list(reasons), "status": FAILED, "reason": list(reasons.values())}
            parts.append({"fits": pd.DataFrame(columns)})
        for part in parts:
            part["fits"].insert(0, "fitted", label)
            for name, table in part.items():
                tables[name].append(table)
    if study.ranked:
        return tables

    fits = pd.concat(tables["fits"])
    status = fits[fits["fitted"] == piece.cell.model].set_index("row")["status"]
    estimates = _beside(true_parameters(trials).rename(index=int), tables["estimates"], status)
    group = piece.truth.group.set_axis(piece.truth.group.index * count)
    if group.size and not study.hierarchical:
        model = study.simulated[piece.cell.model]
        tables["group"] = [regress_estimates(Problem(e, model), estimates) for e in experiments]
        failed = (status == FAILED).groupby(status.index // count * count).any()
        status = failed.map({True: FAILED, False: OK})
    return tables | {"estimates": [estimates], "group": [_beside(group, tables["group"], status)]}


def _beside(truth: pd.DataFrame, found: list[pd.DataFrame], status: pd.Series) -> pd.DataFrame:
    """Every true value with its estimate, which is blank where the fit failed."""
    table = truth.rename_axis(index="row", columns="parameter").stack().rename("true").reset_index()
    table = table.join(status.rename("status"), on="row")
    if not found:
        return table
    table = table.merge(pd.concat(found), "left", on=["row", "parameter"], indicator="met")
    # What a sound fit lacks is a condition that the subject never met.
    return table[(table.pop("met") == "both") | (table["status"] == FAILED)]


def _isolating[Result](
    work: Callable[[pd.Index], Result], rows: pd.Index, divisible: bool
) -> tuple[list[Result], dict[int, str]]:
    """Results, and the reasons of those who failed. Halving the rows finds the ones at fault."""
    results, pending = [], [rows] if len(rows) else []
    reasons: dict[int, str] = {}
    while pending:
        rows = pending.pop()
        try:
            results.append(work(rows))
        except _NUMERICAL as error:
            if divisible and len(rows) > 1:
                pending += [rows[len(rows) // 2 :], rows[: len(rows) // 2]]
            else:
                reasons |= dict.fromkeys(rows.tolist(), str(error) or type(error).__name__)
    return results, reasons


def _simulate(
    study: Study,
    piece: Piece,
    rows: pd.Index,
    lost: dict[int, str],
    outcome_range: tuple[float, ...],
) -> Trials:
    """Simulate these rows, and add to `lost` those whose rule diverges."""
    cell, world, given = piece.cell, study.environment, piece.truth.subjects.loc[rows]
    real, diverged = isinstance(world, Trials), dict[str, str]()
    trials = simulate_trials(
        study.simulated[cell.model],
        subjects=None if real else len(rows),
        trials=None if real else cell.n_trials,
        parameters={name: given[name].to_numpy() for name in given},
        population=study.populations.get(cell.model),
        covariates=study.covariates,
        environment=world,
        rounded=False,
        seed=study.rng(cell, "simulation", rows[0]),
        on_divergence=diverged.__setitem__,
        outcome_range=outcome_range,
    )
    row = pd.Series(rows, trials.subjects)
    lost |= {int(row[subject]): _DIVERGED for subject in diverged}
    ids = trials.table["subject"].map(row.astype(str))
    return replace(trials, table=trials.table.assign(subject=ids))


def _fit(
    study: Study, piece: Piece, label: str, trials: Trials, rows: pd.Index
) -> dict[str, pd.DataFrame]:
    rng = study.rng(piece.cell, f"fitting {label}", rows[0])
    seed, model = int(rng.integers(2**31)), study.fitted[label]
    own = trials.select(list(rows.astype(str)))
    fitted = fit(own, model, **study.how, seed=seed, cores=1, progress=False)

    converged = fitted.subjects["converged"] & (fitted.converged or not study.hierarchical)
    fits = pd.DataFrame({"status": np.where(converged, OK, NOT_CONVERGED)}, converged.index)
    if study.criterion:
        fits = fits.join(measuring.subject_scores(fitted, study.criterion))
    tables = {"fits": fits.reset_index()}
    if study.ranked:
        truth = piece.truth.subjects.rename(index=str)
        tables["ranks"] = measuring.true_ranks(fitted, truth, piece.truth.group.iloc[0], rng)
    elif label == piece.cell.model:
        tables["estimates"] = measuring.subject_estimates(fitted)
        if study.hierarchical:
            tables["group"] = measuring.group_estimates(fitted).assign(subject=rows[0])
    return {
        name: table.drop(columns="subject").assign(row=table["subject"].astype(int))
        for name, table in tables.items()
    }
