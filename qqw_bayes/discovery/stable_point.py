"""Where the quadratic rule comes to rest, and how reports move on either side of that point."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.read import read_trials
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.fit import Fit

QUADRATIC = "a*r - b*Q^2"


def point_intervals(a: NDArray, b: NDArray, probability: float = 0.95) -> pd.DataFrame:
    """The median and the central interval of both points, from draws of a and b."""
    shares = [0.5, (1 - probability) / 2, (1 + probability) / 2]
    crossing = np.quantile(a / b, shares)
    index = pd.Index(["stable_point", "crossing_point"], name="point")
    return pd.DataFrame([np.sqrt(crossing), crossing], index, ["median", "lower", "upper"])


def stable_points(fit: Fit, *, by_subject: bool = False, probability: float = 0.95) -> pd.DataFrame:
    """The quadratic rule's stable point and crossing point, with posterior intervals.

    Under constant reward the value settles at the stable point, sqrt(a/b). Reward rates below the
    crossing point, a/b, are overestimated and those above it underestimated. Both are shares of
    the outcome scale, and a point above 1 is never reached by a probability.

    Parameters
    ----------
    fit : Fit
        An MCMC fit of ``qqw``, or of the same equation.
    by_subject : bool
        Give each subject's points. Otherwise they are those of the group's median a and b.
    probability : float
        The share of the posterior in each interval.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = qb.simulate("qqw", subjects=1, parameters={"a": 0.1, "b": 0.4}, seed=1)
    >>> fit = qb.fit(table, "qqw", seed=1)
    >>> float(stable_points(fit).loc["stable_point", "median"].round(1))
    0.5
    """
    model = fit.model
    if not (model.rule and model.rule.summary == QUADRATIC and fit.method == "mcmc"):
        raise QqwError(
            f"Stable points need the posterior of {QUADRATIC}, and this is {model.name} by "
            f'{fit.method}. Use fit(trials, "qqw").'
        )
    if not {"a", "b"} <= set(model.free) - set(model.varying):
        raise QqwError("Stable points need a and b to be free, with one value for each subject.")
    if not 0 < probability < 1:
        raise QqwError(f"probability lies between 0 and 1; got {probability!r}.")
    if not by_subject:
        return point_intervals(fit.median_draws("a"), fit.median_draws("b"), probability)
    a, b = (fit.idata["posterior"][name].to_numpy() for name in "ab")
    subjects = enumerate(fit.problem.subjects)
    tables = {who: point_intervals(a[..., k], b[..., k], probability) for k, who in subjects}
    return pd.concat(tables, names=["subject"])


def stable_point_test(trials: Any, threshold: float) -> pd.DataFrame:
    """Test whether reports change differently below a threshold than above it.

    After rewards and after none, the change is regressed on whether the earlier report was below
    the threshold, with a random intercept for each subject, by REML. Noise alone makes high
    reports fall and low ones rise, so this describes the data and cannot choose a rule.

    Parameters
    ----------
    trials : Trials, DataFrame or path
    threshold : float
        Usually the stable point.

    Returns
    -------
    DataFrame
        For each outcome, the mean change ``above`` the threshold and what being ``below`` adds.
        An outcome with reports on one side only has NaN.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> test = stable_point_test(qb.simulate("qqw", subjects=10, seed=1), 0.7)
    >>> bool(test.loc[(1, "below"), "estimate"] > 0)
    True
    """
    from statsmodels.regression.linear_model import OLS
    from statsmodels.regression.mixed_linear_model import MixedLM

    if not 0 < threshold < 1:
        raise QqwError(f"The threshold is a report, between 0 and 1; got {threshold!r}.")
    rows = regression_rows(read_trials(trials), "initial")
    below, tables = rows.variables["Q"] < threshold, {}
    for outcome in (1, 0):
        these = (rows.r > 0.5) == outcome
        table = pd.DataFrame(np.nan, ["above", "below"], ["estimate", "se", "p"])
        if below[these].any() and not below[these].all():
            design = np.column_stack([np.ones(these.sum()), below[these]])
            with warnings.catch_warnings():
                # It warns of any variance below 0.01, which is large for a change in a probability.
                warnings.simplefilter("ignore")
                model = MixedLM(rows.change[these], design, rows.subject[these])
                # The gradient methods can step to a variance of 0, and stall or end there.
                fitted = model.fit(reml=True, method="powell")
                if not np.isfinite(fitted.bse_fe).all():
                    # Subjects do not differ. At a variance of 0 the model is least squares.
                    fitted = OLS(rows.change[these], design).fit(use_t=False)
                table[:] = np.column_stack([fitted.params, fitted.bse, fitted.pvalues])[:2]
        tables[outcome] = table
    return pd.concat(tables, names=["outcome", "effect"])
