"""The log-likelihood of parameter values that the user gives."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.engines import ENGINES
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.inference.fit import CODINGS
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.coding import Coding
from qqw_bayes.models.design import Codings
from qqw_bayes.models.model import Model
from qqw_bayes.models.names import owner_of, storable
from qqw_bayes.models.pairing import paired
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import Rule

type Values = Mapping[str, Any] | pd.DataFrame


def without_bounds(model: Model, values: Values, sloped: Collection[str] = ()) -> Model:
    """The model with every given parameter free over all values for which it is defined.

    Those in `sloped` keep their bounds, which define the link scale on which slopes act.
    """
    given = set(map(owner_of, values)) & set(model.parameters)
    fixed = {name: p.value for name, p in model.parameters.items() if p.value is not None}
    for name in set(model.settings["fixed"]) & set(values):
        if not np.all(np.asarray(values[name]) == fixed[name]):
            raise QqwError(f"{name} is fixed at {fixed[name]:g}, yet is given another value.")
    opened = model.replace(
        fixed={name: value for name, value in fixed.items() if name not in given},
        free=sorted(given | set(model.free)),
        priors={},
        bounds={},
        preset=None,
        by=model.by,
        retest=None,
        burn_in=model.burn_in or None,
    )
    opened.sessions = model.sessions
    for name, parameter in opened.parameters.items():
        if name in sloped:
            opened.parameters[name] = model.parameters[name]
        elif parameter.value is None:
            lower, upper = parameter.domain
            opened.parameters[name] = replace(parameter, lower=lower, upper=upper)
    return opened


def open_problem(trials: Trials, model: Model, values: Values, fitted: Codings) -> Problem:
    """Bind `without_bounds` to trials."""
    model = model if model.is_settled else model.settled_for(trials)
    sloped = Problem(trials, model, fitted).design.sloped if model.formulas else ()
    return Problem(trials, without_bounds(model, values, sloped), fitted)


def fitted_codings(values: object) -> Codings:
    """The levels and centres to which values from ``fit.subjects`` refer."""
    kept = values.attrs.get(CODINGS, {}) if isinstance(values, pd.DataFrame | pd.Series) else {}
    return {name: {c["column"]: Coding(**c) for c in own} for name, own in kept.items()}


def parameter_columns(table: pd.DataFrame, model: Model) -> dict[str, pd.Series]:
    """The columns that hold a model's parameters, without their errors or anything else."""
    table = table.set_index("subject") if "subject" in table else table
    errors = {f"{name}_{k}" for name in table for k in ("sd", "lower", "upper")}
    errors |= {f"{name}_scale" for name in table if ":" in str(name)}
    return {c: table[c] for c in table if owner_of(c) in model.parameters and c not in errors}


def is_by_position(values: pd.Series) -> bool:
    """Whether a Series is indexed by row numbers, which are not subjects' ids."""
    return values.index.name is None and values.index.equals(pd.RangeIndex(len(values)))


def values_by_subject(problem: Problem, values: Values) -> NDArray:
    """Arrange scalars, sequences or Series by subject id, shaped (coefficient, subject)."""
    model, everyone = problem.model, problem.trials.subjects
    design, coefficients = problem.design, problem.design.coefficients
    known = dict.fromkeys([*coefficients.names, *model.parameters])
    if isinstance(values, pd.DataFrame):
        # These trials may lack some of the levels for which a fit has values.
        columns = parameter_columns(values, model).items()
        values = {k: v for k, v in columns if k in known or owner_of(k) not in model.by}
    values = {storable(name): own for name, own in values.items() if not model.ignores(name)}
    for name in values:
        require_known("parameter", name, known, f" in {model.name}")
    stack, in_use = [], pd.Index(everyone).get_indexer(problem.subjects)
    for coefficient, owner, used in zip(
        coefficients.parameters, design.owners, problem.uses_coefficient, strict=True
    ):
        name = coefficient.name if coefficient.name in values or owner in design.sloped else owner
        if name not in values:
            needed = ", ".join(coefficients.names)
            raise QqwError(f"No value is given for {coefficient.name}. {model.name} has: {needed}.")
        given = values[name]
        if isinstance(given, Mapping):
            given = pd.Series(given)
        if isinstance(given, pd.Series) and is_by_position(given):
            given = given.to_numpy()
        if isinstance(given, pd.Series):
            given = given.set_axis(given.index.astype(str)).reindex(everyone)
        if np.ndim(given) and len(given) != len(everyone):
            raise QqwError(f"{name} has {len(given)} values for {len(everyone)} subjects.")
        column = pd.Series(given, index=everyone, dtype=float).to_numpy()[in_use]
        column = np.where(used | ~np.isnan(column), column, coefficient.typical)
        bounds = coefficient.lower, coefficient.upper
        low, high = bounds if owner in design.sloped else coefficient.domain
        for k in np.flatnonzero(~np.isfinite(column) | (column < low) | (column > high)):
            raise QqwError(
                f'{name} is {column[k]} for subject "{problem.subjects[k]}", but it needs '
                f"a finite value from {low:g} to {high:g}."
            )
        stack.append(column)
    return np.array(stack).reshape(-1, len(problem.subjects))


def log_likelihood(
    trials: Any,
    model: Model | Rule | str,
    parameters: Values,
    *,
    engine: str = "embedded",
    **settings: Any,
) -> pd.Series:
    """Each subject's log-likelihood at given parameter values.

    Parameters
    ----------
    trials : Trials, DataFrame or path
    model : str, Rule or Model
    parameters : dict or DataFrame
        For each parameter, one value for all or one per subject. The table ``fit.subjects`` will
        do. Values may lie outside the bounds for fitting, unless a formula varies the parameter
        within subjects. That takes its value at the centre and its slopes, such as ``"w:stake"``.
    engine : {"embedded", "cmdstan"}
    **settings
        Any setting of `Model`, such as ``by`` or ``burn_in``.

    Returns
    -------
    Series
        By subject. A rule that diverges scores minus infinity, with a warning.

    Examples
    --------
    >>> table = pd.DataFrame({"subject": "A", "choice": [1, 1, 2], "outcome": [1, 0, 1]})
    >>> round(float(log_likelihood(table, "rw", {"alpha": 0.5, "beta": 0})["A"]), 3)
    -2.079
    """
    require_known("engine", engine, ENGINES)
    trials, model = paired(trials, model, **settings)
    fitted = fitted_codings(parameters)
    parameters = parameters.to_dict() if isinstance(parameters, pd.Series) else parameters
    model, parameters = (model if model.is_settled else model.settled_for(trials)).taking(
        parameters
    )
    problem = open_problem(trials, model, parameters, fitted)
    inputs = problem.design.inputs_from_values(values_by_subject(problem, parameters))
    total = Likelihood(problem, engine=engine)(inputs[None])[0]
    scored = pd.Series(total, index=problem.subjects, name="log_lik")
    if len(failed := scored.index[np.isinf(total)]):
        warnings.warn(
            f"{problem.model.name} scores minus infinity for subject(s) {listed(failed)}: at these "
            "values the rule diverges, or it makes a response impossible.",
            RuntimeWarning,
            stacklevel=2,
        )
    return scored.reindex(trials.subjects, fill_value=0.0)
