"""Draw the parameters of simulated subjects from a population with known effects."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.scoring import values_by_subject
from qqw_bayes.inference.summaries import group_draws
from qqw_bayes.models.model import Model
from qqw_bayes.models.names import owner_of, storable, without_level
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.problem import Problem

# People differ less than the prior doubts: this gives learning rates a link-scale SD of 0.6.
_SHARE_OF_DOUBT = 0.4
# Priors take no side on these weights, but at 0 other parameters would mean nothing.
_TYPICAL = {"kernel_weight": 1.5, "beta_mb": 3.0, "beta_mf": 3.0}


def population_of(
    population: Mapping[str, float] | Fit | None, problem: Problem, given: dict[str, Any]
) -> dict[str, float] | None:
    """The checked figures of a population, for the parameters that `given` leaves to be drawn."""
    if population is None:
        return None
    about = _figures(problem)
    if isinstance(population, Fit):
        if population.pooling != "hierarchical":
            raise QqwError("Only a hierarchical fit describes a population. Use parameters=.")
        drawn = group_draws(population.problem, population.draws)
        population = {
            name.removesuffix("_median"): float(
                draws.mean() if name.startswith("correlation(") else np.median(draws)
            )
            for name, draws in drawn.items()
            if not _any_given(about.get(name.removesuffix("_median"), ()), given)
        }
    if not isinstance(population, Mapping):
        raise QqwError(f"population takes a dict or a hierarchical fit, not {population!r}.")
    population = {storable(k): x for k, x in population.items() if not problem.model.ignores(k)}
    for name, value in population.items():
        require_known("figure", name, about, " in this population")
        least = 0 if name.endswith("_spread") else -math.inf
        if not (isinstance(value, Real) and math.isfinite(value) and value >= least):
            raise QqwError(f"{name} takes one finite number, and no spread is negative: {value!r}.")
        if _any_given(about[name], given):
            raise QqwError(
                f"{name} describes how to draw a parameter that parameters= gives. Remove it "
                "there, or give its median in population= instead."
            )
    return population


def _any_given(coefficients: tuple[str, ...], given: dict[str, Any]) -> bool:
    """One value for a parameter serves all its levels, but none of its slopes."""
    return any(name in given or without_level(name) in given for name in coefficients)


def _figures(problem: Problem) -> dict[str, tuple[str, ...]]:
    """All that a population may state, each with the coefficients that it is about."""
    design, names = problem.design, problem.design.coefficients.names
    about: dict[str, tuple[str, ...]] = {}
    for name in [*problem.model.by, *names]:
        about[name] = about[f"{name}_spread"] = (name,)
    for d, effect in design.effects[len(names) :]:
        about[f"{design.owners[d]}:{effect.term}"] = (names[d],)
    about |= {f"{name}_reliability": (name,) for name in problem.model.by}
    return about | {f"correlation({a}, {b})": (a, b) for a, b in permutations(names, 2)}


def _correlation_root(problem: Problem, population: Mapping[str, float]) -> NDArray:
    names, owners = problem.design.coefficients.names, problem.design.owners
    matrix = np.eye(len(names))
    for i, j in permutations(range(len(names)), 2):
        keys = [f"correlation({names[a]}, {names[b]})" for a, b in (sorted((i, j)), (j, i), (i, j))]
        keys += [f"{owners[i]}_reliability"] * (owners[i] == owners[j])
        matrix[i, j] = next((population[key] for key in keys if key in population), 0)
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise QqwError(
            "No population has these correlations. Each must lie strictly between -1 and 1, and "
            "two parameters that are both close to a third must be close to each other."
        ) from None


def complete_values(
    problem: Problem,
    model: Model,
    given: dict[str, Any],
    population: Mapping[str, float] | None,
    rng: np.random.Generator,
) -> NDArray:
    """All coefficients, shaped (coefficient, subject). Those drawn keep to `model`'s bounds."""
    design, everyone = problem.design, problem.trials.subjects
    names, drawn, stated = design.coefficients.names, {}, dict(population or {})
    priors = set(map(storable, model.settings["priors"]))
    # Drawing for every parameter keeps the others the same when one is given.
    noise = rng.standard_normal((len(names), len(everyone)))
    deviations = _correlation_root(problem, stated) @ noise[:, everyone.isin(problem.subjects)]
    for d, (name, owner) in enumerate(zip(names, design.owners, strict=True)):
        if _any_given((name,), given):
            continue
        has_priors = any(owner_of(effect) == owner for effect in model.effect_priors)
        if owner in model.formulas and population is None and not has_priors:
            raise QqwError(
                f"{owner} has a formula, whose effects cannot be guessed. State them in "
                f"population=, or give {name} for each subject in parameters=."
            )
        own_rng = rng.spawn(1)[0]
        if name.startswith(f"{owner}:"):
            parameter = replace(
                design.coefficients.parameters[d],
                given_spread_prior=model.effect_priors.get(f"{name}_spread"),
            )
            median: float | None = _effect(name, stated, model, own_rng)
            spread = stated.get(f"{name}_spread")
        else:
            parameter = model.parameters[owner]
            parameter = replace(parameter, typical=_TYPICAL.get(owner, parameter.typical))
            parameter = parameter.rescaled(problem.trials.outcome_scale)
            median = stated.get(name, stated.get(owner))
            spread = stated.get(f"{name}_spread", stated.get(f"{owner}_spread"))
            if median is not None and parameter.above:
                median -= _median_of_floor(parameter, stated)
        linked = _draw(parameter, median, spread, priors, deviations[d], own_rng)
        for effect in (effect for on, effect in design.effects[len(names) :] if on == d):
            size = _effect(f"{owner}:{effect.term}", stated, model, own_rng)
            linked = linked + size / effect.per_unit * effect.regressor
        drawn[name] = pd.Series(parameter.constrain(linked), problem.subjects)
    values = values_by_subject(problem, given | drawn)
    for name in drawn.keys() & model.parameters:
        if floor := model.parameters[name].above:
            fixed = problem.model.parameters[floor].value
            values[names.index(name)] += values[names.index(floor)] if fixed is None else fixed
    return values


def _effect(name: str, stated: dict[str, float], model: Model, rng: np.random.Generator) -> float:
    """As stated, or drawn from a prior that the user gave, or else nothing."""
    if name not in stated and name in model.effect_priors:
        mean, sd = model.effect_priors[name].arguments
        return rng.normal(mean, sd)
    return stated.get(name, 0.0)


def _median_of_floor(parameter: Parameter, stated: dict[str, float]) -> float:
    if parameter.above not in stated:
        raise QqwError(
            f"The preset keeps {parameter.name} above {parameter.above}, so give population= the "
            "medians of both, or drop the preset."
        )
    return stated[parameter.above]


def _draw(
    parameter: Parameter,
    median: float | None,
    spread: float | None,
    priors: set[str],
    deviation: NDArray,
    rng: np.random.Generator,
) -> NDArray:
    """Turn standard normal deviations into subjects' values on the link scale."""
    centre, doubt = replace(parameter, given_prior=None).prior_normal
    has_prior, of_spread = parameter.name in priors, parameter.spread
    if has_prior and median is None and spread is None and of_spread.name not in priors:
        return parameter.prior_quantile(np.array([NormalDist().cdf(z) for z in deviation]))
    # As in a hierarchical fit, the parameter's own prior is that of the group's median.
    shares = rng.random(2)
    if median is not None:
        if not parameter.lower < median < parameter.upper:
            raise QqwError(
                f"The median of {parameter.name} must lie inside its bounds, {parameter.lower:g} "
                f"to {parameter.upper:g}; got {median:g}."
            )
        centre = float(parameter.unconstrain(np.array(median, dtype=float)))
    elif has_prior:
        centre = parameter.prior_quantile(shares[:1])[0]
    if spread is None and of_spread.name in priors:
        spread = of_spread.constrain(of_spread.prior_quantile(shares[1:]))[0]
    return centre + (
        doubt * (_SHARE_OF_DOUBT * deviation) if spread is None else spread * deviation
    )
