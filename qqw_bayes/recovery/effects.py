"""A population's known effects, and how often studies find them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.summaries import group_names
from qqw_bayes.models.problem import Problem
from qqw_bayes.recovery.study import CELL, FAILED
from qqw_bayes.simulation.drawing import complete_values, population_of

_TAIL = 0.025


def effect_names(problem: Problem) -> list[str]:
    design = problem.design
    return [f"{design.owners[d]}:{effect.term}" for d, effect in design.effects if effect.term]


def group_labels(problem: Problem) -> list[str]:
    """The group-level variables. The median of subjects' slopes goes by its effect's name."""
    medians = {f"{name}_median": name for name in effect_names(problem)}
    return [medians.get(name, name) for name in group_names(problem)]


def stated_population(
    problem: Problem, population: Any, given: list[str], hierarchical: bool
) -> dict[str, float]:
    """A checked population that states every effect, so that none is drawn from a prior."""
    design = problem.design
    if design.sloped and not hierarchical:
        raise QqwError(
            f"The formula for {design.sloped[0]} varies within subjects, so its effect needs a "
            'hierarchical fit. Use method="mcmc".'
        )
    if fixed := [name for name in given if name in problem.model.formulas]:
        raise QqwError(
            f"{fixed[0]} has a formula, so population= describes it. Remove it from parameters=."
        )
    values = dict.fromkeys(given, np.nan)
    stated = dict.fromkeys(effect_names(problem), 0.0) | dict(
        population_of(population, problem, values) or {}
    )
    # One draw shows what every piece would stumble on, such as impossible correlations.
    complete_values(problem, problem.model, {}, stated, np.random.default_rng(0))
    return {name: float(value) for name, value in stated.items()}


def group_truth(problem: Problem, stated: dict[str, float], hierarchical: bool) -> dict[str, float]:
    """Those of a population's figures that a study estimates."""
    labels = group_labels(problem) if hierarchical else effect_names(problem)
    keys = {label: label.removesuffix("_median") for label in labels}
    return {label: stated[key] for label, key in keys.items() if key in stated}


def direction(positive: NDArray) -> NDArray:
    """The sign that a two-sided test at 5% finds, or 0, from the probability of being positive."""
    return (positive > 1 - _TAIL) * 1.0 - (positive < _TAIL)


def regress_estimates(problem: Problem, estimates: pd.DataFrame) -> pd.DataFrame:
    """The directions of one replication's effects, from a regression of subjects' estimates.

    Estimates enter as ranks, since one on a bound is infinite on the link scale and an outlier on
    the natural one.
    """
    from scipy.stats import t as student
    from statsmodels.regression.linear_model import OLS

    design, rows = problem.design, problem.subjects.astype(int)
    found: dict[str, float] = {}
    for name in problem.model.formulas:
        terms = [effect for d, effect in design.effects if design.owners[d] == name]
        own = estimates[estimates["parameter"] == name].set_index("row")
        ranks = own.reindex(index=rows, columns=["estimate"])["estimate"].rank().to_numpy(float)
        positive = np.full(len(terms), 0.5)
        if len(ranks) > len(terms) and np.ptp(ranks) > 0:
            line = OLS(ranks, np.column_stack([effect.regressor for effect in terms])).fit()
            positive = student.cdf(line.tvalues, line.df_resid)
        labels = [f"{name}:{effect.term}" for effect in terms]
        found |= dict(zip(labels[1:], direction(positive[1:]), strict=True))
    return pd.DataFrame({"row": rows[0], "parameter": found.keys(), "direction": found.values()})


def power(group: pd.DataFrame) -> pd.DataFrame:
    """One row for each cell and effect. A failed replication finds nothing."""
    names = group["parameter"].astype(str)
    is_effect = names.str.match(r"\w+:") & ~names.str.endswith("_spread")
    table = group[is_effect]
    sign, seen = np.sign(table["true"]), table["direction"].fillna(0)
    table = table.assign(
        failed=table["status"] == FAILED,
        found=(seen != 0) & (seen != -sign),
        wrong=seen * sign < 0,
    )
    summary = table.groupby([*CELL, "parameter"], sort=False).agg(
        true=("true", "first"),
        n=("found", "size"),
        n_failed=("failed", "sum"),
        power=("found", "mean"),
        wrong_sign=("wrong", "mean"),
    )
    error = np.sqrt(summary["power"] * (1 - summary["power"]) / summary["n"])
    return summary.assign(power_se=error).reset_index()
