"""Find a learning rule in reports or in choices."""

import math
import secrets
from collections.abc import Iterable
from numbers import Real
from typing import Any

from qqw_bayes.data.read import standard_trials
from qqw_bayes.discovery import reports
from qqw_bayes.discovery.choices import analysis as choices
from qqw_bayes.discovery.choices.library import can_search
from qqw_bayes.discovery.result import Discovery
from qqw_bayes.discovery.sparse import PUBLISHED_RIDGE
from qqw_bayes.errors import QqwError, require_count, require_known
from qqw_bayes.inference.workers import one_blas_thread


@one_blas_thread()
def discover(
    trials: Any,
    *,
    recipe: str = "default",
    library: str | Iterable[str] | None = None,
    terms: Iterable[str] = (),
    ridge: float = PUBLISHED_RIDGE,
    resamples: int = 300,
    simulations: int | None = None,
    starts: int | None = None,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Discovery:
    """Find a learning rule in probability reports or bandit choices, and test whether it is real.

    Reports go through SINDy's sparse regression. Noise bends that: it finds ``a*r - b*Q^2`` in
    plain Rescorla-Wagner learners too. So its equations are fitted again as models of a hidden
    belief, against the standard linear rules, and that contest decides ``result.model``.

    Choices show no value to regress on. Terms are added to Rescorla-Wagner and dropped one at a
    time, and each model is judged by its hierarchical evidence.

    Parameters
    ----------
    trials : Trials, DataFrame or path
        Reports or bandit choices, from three or more subjects.
    recipe : {"default", "published"}
        Reports only. The default pairs adjacent reports. ``"published"`` builds the rows and
        scores R² exactly as LaFollette et al. did. The checks are the same.
    library : str or list of str, optional
        Your own terms in Q, r and t in place of the usual ones, or ``"rw"`` for ``r - Q`` alone.
        For reports, also ``"code"``, the default 20 of the published code, or ``"text"``, the 26 of
        the article. For choices, a term may read a column between backticks, or name a built-in
        term; the terms for choice itself are always tried.
    terms : list of str
        Further terms, such as ``["Q^3"]``.
    ridge : float
        Reports only. The penalty on the weights of terms scaled to unit length.
    resamples : int
        Bootstrap resamples of the subjects and, for reports, draws at each smaller sample size.
    simulations : int, optional
        For reports, studies from each fitted rule: by default 40. For choices, studies that lack
        each supported term: by default 20, and a quarter as many that have each other term.
    starts : int, optional
        Starting points for each subject in ``result.fits``. For reports the default is 8, and up
        to 48 in studies of under 20,000 trials.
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
    require_known("recipe", recipe, reports.RECIPES)
    seed = secrets.randbelow(2**31) if seed is None else seed
    require_count("resamples", resamples, 10)
    require_count("seed", seed, 0)
    for name, count, least in (
        ("simulations", simulations, 2),
        ("starts", starts, 2),
        ("cores", cores, 1),
    ):
        if count is not None:
            require_count(name, count, least)
    if not (isinstance(ridge, Real) and 1e-6 <= ridge < math.inf):
        raise QqwError(f"ridge must be a number, 1e-6 or more; got {ridge!r}.")
    trials = standard_trials(trials)
    how: dict[str, Any] = {"starts": starts, "seed": seed, "cores": cores, "progress": progress}
    if not trials.options:
        library = "code" if library is None else library
        simulations = simulations or reports.SIMULATIONS
        return reports.from_reports(
            trials, recipe, ridge, library, terms, resamples, simulations, **how
        )
    if not can_search(trials.task):
        raise QqwError(
            f"Discovery takes reports or bandit choices, and these are {trials.task} trials. To "
            'try an equation on them, fit it: fit(trials, "a*r - b*Q^2").'
        )
    if recipe != "default" or ridge != PUBLISHED_RIDGE:
        raise QqwError("recipe and ridge are for reports, and these are choices. Leave them out.")
    simulations = simulations or choices.SIMULATIONS
    return choices.from_choices(trials, library, terms, resamples, simulations, **how)
