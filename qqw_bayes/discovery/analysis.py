"""Find an update equation in reports, and test whether it is real."""

import math
import secrets
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from qqw_bayes.data.read import read_trials
from qqw_bayes.discovery import resampling, verdicts
from qqw_bayes.discovery.changes import binned_changes
from qqw_bayes.discovery.instruments import Instrumented
from qqw_bayes.discovery.library import as_rule, equation_text, everywhere
from qqw_bayes.discovery.nulls import simulated_evidence
from qqw_bayes.discovery.refit import Contest
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.result import Discovery
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.discovery.sparse import PUBLISHED_RIDGE, sindy_path, with_change
from qqw_bayes.discovery.stable_point import QUADRATIC, point_intervals, stable_point_test
from qqw_bayes.errors import QqwError, require_count, require_known
from qqw_bayes.inference.workers import working

_RECIPES = {"default": "clean", "published": "historical"}


# On these tall, thin matrices BLAS threads only spin, and take cores from the fits.
@threadpool_limits.wrap(limits=1, user_api="blas")
def discover(
    trials: Any,
    *,
    recipe: str = "default",
    library: str | Iterable[str] = "code",
    terms: Iterable[str] = (),
    ridge: float = PUBLISHED_RIDGE,
    resamples: int = 300,
    simulations: int = 40,
    starts: int | None = None,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Discovery:
    """Find an update equation in probability reports by SINDy, and test whether it is real.

    Noisy reports bend the regression: it finds ``a*r - b*Q^2`` in plain Rescorla-Wagner learners
    too. So its equations are fitted again as models of a hidden belief, against the standard
    linear rules, and that contest decides ``result.rule``.

    Parameters
    ----------
    trials : Trials, DataFrame or path
        Reports from three or more subjects.
    recipe : {"default", "published"}
        The default pairs adjacent reports. ``"published"`` builds the rows and scores R² exactly
        as LaFollette et al. did. The checks are the same.
    library : {"code", "text", "rw"} or list of str
        The 20 terms of the published code, the 26 of the article's text, ``r - Q`` alone, or your
        own terms in Q, r and t.
    terms : list of str
        Further terms, such as ``["Q^3", "1"]``.
    ridge : float
        The penalty on the weights of terms scaled to unit length.
    resamples : int
        Bootstrap resamples of the subjects, and draws at each smaller sample size.
    simulations : int
        Studies to simulate from each fitted linear rule, from qqw and from the supported rule.
    starts : int, optional
        Starting points for each subject's fit of each model. By default 8, and up to 48 in studies
        of under 20,000 trials.
    seed : int, optional
        By default one is drawn, and kept in ``result.settings``.
    cores : int, optional
        By default, all.
    progress : bool
        Show progress bars in terminals and notebooks.

    Returns
    -------
    Discovery

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = qb.simulate("rw", subjects=5, trials=50, parameters={"alpha": 0.2}, seed=1)
    >>> discover(table, library=["r", "Q", "Q^2"], simulations=2, starts=4, seed=1).rule
    <Rule rw: alpha*(r - Q)>
    """
    require_known("recipe", recipe, _RECIPES)
    seed = secrets.randbelow(2**31) if seed is None else seed
    for name, count, least in (
        ("resamples", resamples, 10),
        ("simulations", simulations, 2),
        ("seed", seed, 0),
    ):
        require_count(name, count, least)
    if not (isinstance(ridge, Real) and 1e-6 <= ridge < math.inf):
        raise QqwError(f"ridge must be a number, 1e-6 or more; got {ridge!r}.")
    trials = read_trials(trials)
    regression = Regression(trials, _RECIPES[recipe], library, terms, ridge)
    contest = regression.contest(starts, seed=seed, cores=cores, progress=progress)
    sampling_rng, null_rng = np.random.default_rng(seed).spawn(2)

    rows, path, weights = regression.rows, regression.path, regression.weights
    grams = resampling.subject_grams(regression.table, rows.subject)
    sizes = _path_table(regression, resampling.held_out_errors(grams, ridge, sampling_rng))
    resampled = resampling.bootstrap(grams, ridge, resamples, sampling_rng)
    inclusion = _inclusion(regression, resampled)
    mirror = sindy_path(with_change(regression.terms, rows.mirrored()), ridge)

    clean = regression_rows(trials)
    instrumented = Instrumented(trials, clean, list(weights))
    with working("discover", cores, progress) as workers:
        names = _simulated_models(contest)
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
    return Discovery(
        conclusion=verdicts.conclude(regression, contest, judged, nulls),
        supported_equation=contest.winner.equation,
        sparse_equation=equation_text(weights),
        sparse_fit=equation_text(weights, numbers=True),
        mirror_equation=equation_text(mirror.equation(regression.terms, mirror.size), numbers=True),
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
        notes=(*regression.notes, *_fitting_notes(contest)),
        model=contest.winner.model,
        sparse_rule=as_rule(weights, everywhere(rows.variables)) if learns else None,
        simulations=simulated,
        fits=contest.fits,
        trials=trials,
    )


def _simulated_models(contest: Contest) -> list[str]:
    """The linear rules show what noise alone can do, and the others what a real curve would."""
    rivals = (rival.name for rival in contest.rivals)
    return list(dict.fromkeys([*rivals, "qqw", contest.winner.name]))


def _fitting_notes(contest: Contest) -> list[str]:
    return [f"{name}: {fit.verdict}" for name, fit in contest.fits.items() if not fit.converged]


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
