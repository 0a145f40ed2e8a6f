"""Find an update equation in reports, and test whether it is real."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.discovery import resampling, verdicts
from qqw_bayes.discovery.changes import binned_changes
from qqw_bayes.discovery.instruments import Instrumented
from qqw_bayes.discovery.library import as_rule, equation_text, everywhere
from qqw_bayes.discovery.nulls import simulated_evidence
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.result import ReportDiscovery
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.discovery.stable_point import QUADRATIC, point_intervals, stable_point_test
from qqw_bayes.inference.workers import working

RECIPES = {"default": "clean", "published": "historical"}
SIMULATIONS = 40


def from_reports(
    trials: Trials,
    recipe: str,
    ridge: float,
    library: str | Iterable[str],
    terms: Iterable[str],
    resamples: int,
    simulations: int,
    **how: Any,
) -> ReportDiscovery:
    """The work of `discover` on reports. `how` has the starts, seed, cores and progress."""
    regression = Regression(trials, RECIPES[recipe], library, terms, ridge)
    contest, seed, starts = regression.contest(**how), how["seed"], how["starts"]
    sampling_rng, null_rng = np.random.default_rng(seed).spawn(2)

    rows, path, weights = regression.rows, regression.path, regression.weights
    grams = resampling.subject_grams(regression.table, rows.subject)
    sizes = _path_table(regression, resampling.held_out_errors(grams, ridge, sampling_rng))
    resampled = resampling.bootstrap(grams, ridge, resamples, sampling_rng)
    inclusion = _inclusion(regression, resampled)

    clean = regression_rows(trials)
    instrumented = Instrumented(trials, clean, list(weights))
    # The linear rules show what noise alone can do, and the others what a real curve would.
    names = list(dict.fromkeys([*(x.name for x in contest.rivals), "qqw", contest.winner.name]))
    with working("discover", how["cores"], how["progress"]) as workers:
        workers.stage("simulating fitted learners", len(names) * simulations)
        studies = workers.map(
            lambda job: simulated_evidence(
                regression, instrumented, contest.fits[job[0]], simulations, job[1], workers
            ),
            list(zip(names, null_rng.spawn(len(names)), strict=True)),
        )
    simulated = pd.concat(studies, ignore_index=True)
    nulls = verdicts.summarise_nulls(simulated)
    judged = verdicts.judge_terms(
        regression, contest, inclusion, instrumented.estimate(clean), simulated
    )
    points, test = _around_stable_point(regression, resampled)
    learns = {"Q", "r"} & {name for term in weights for name in term.names}
    failed = [f"{name}: {fit.verdict}" for name, fit in contest.fits.items() if not fit.converged]
    return ReportDiscovery(
        conclusion=verdicts.conclude(regression, contest, judged, nulls),
        supported_equation=contest.winner.equation,
        sparse_equation=equation_text(weights),
        sparse_fit=equation_text(weights, numbers=True),
        mirror_equation=equation_text(regression.mirrored_weights, numbers=True),
        r2=float(sizes["r2"][path.size]),
        r2_held_out=float(sizes["r2_held_out"][path.size]),
        r2_published=regression.published_r2 if recipe == "published" else None,
        terms=judged,
        path=sizes,
        inclusion=inclusion,
        sample_size=resampling.by_sample_size(grams, ridge, path.chosen, resamples, sampling_rng),
        refits=contest.table,
        tests=contest.tests,
        nulls=nulls,
        changes=binned_changes(regression_rows(trials, "initial")),
        stable_point=points,
        stable_point_test=test,
        settings={
            "recipe": recipe,
            "library": [str(term) for term in regression.terms],
            "ridge": float(ridge),
            "resamples": int(resamples),
            "simulations": int(simulations),
            "starts": starts and int(starts),
            "seed": int(seed),
            "subjects": rows.n_subjects,
            "rows": len(rows.r),
        },
        notes=(*regression.notes, *failed),
        model=contest.winner.model,
        sparse_rule=as_rule(weights, everywhere(rows.variables)) if learns else None,
        simulations=simulated,
        fits=contest.fits,
        trials=trials,
    )


def _path_table(regression: Regression, held_out: NDArray) -> pd.DataFrame:
    path, change = regression.path, regression.rows.change
    sizes = pd.RangeIndex(1, len(regression.terms) + 1, name="size")
    total = change.var() * len(change)
    table = {
        "equation": [
            equation_text(path.equation(regression.terms, m), numbers=True) for m in sizes
        ],
        "squared_error": path.errors,
        "r2": 1 - path.errors / total,
        "r2_held_out": 1 - held_out / total,
        "chosen": sizes == path.size,
    }
    return pd.DataFrame(table, index=sizes)


def _inclusion(regression: Regression, resampled: NDArray) -> pd.DataFrame:
    """Intervals count a dropped term as 0, so they show the doubt about its place too."""
    lower, upper = np.quantile(resampled, [0.025, 0.975], axis=0)
    return pd.DataFrame(
        {"inclusion": (resampled != 0).mean(axis=0), "lower": lower, "upper": upper},
        index=pd.Index(map(str, regression.terms), name="term"),
    )


def _around_stable_point(
    regression: Regression, resampled: NDArray
) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    chosen = regression.path.chosen
    alike = resampled[resampling.has_same_terms(resampled, chosen)]
    if equation_text(regression.weights) != QUADRATIC or not len(alike):
        return None, None
    where = [regression.terms.index(term) for term in regression.weights]
    a, b = np.abs(chosen[where])
    points = point_intervals(*np.abs(alike[:, where]).T).drop(columns="median")
    points.insert(0, "estimate", [math.sqrt(a / b), a / b])
    return points, stable_point_test(regression.trials, math.sqrt(a / b)) if a < b else None
