"""Simulated subjects: who they are, what is given, and what a table records."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import known_keys
from qqw_bayes.data.files import FileOptions, Location, open_sheet
from qqw_bayes.data.sheet import Column
from qqw_bayes.data.simulated import TRUE
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_count
from qqw_bayes.inference.scoring import Values, is_by_position, parameter_columns
from qqw_bayes.models.model import Model
from qqw_bayes.models.names import owner_of, storable

_USUAL_SUBJECTS = 20


def given_values(parameters: Values | None, model: Model) -> dict[str, Any]:
    """The values by name. A table may have other columns, and row numbers are not subjects."""
    if isinstance(parameters, pd.DataFrame):
        parameters = parameter_columns(parameters, model)
        if not parameters:
            raise QqwError(
                f"No column of parameters is named after one of {model.name}: "
                f"{', '.join(model.parameters)}."
            )
    if not isinstance(parameters, Mapping | None):
        raise QqwError(f"parameters takes a dict or a DataFrame, not {parameters!r}.")
    return {storable(k): _as_numbers(k, values) for k, values in (parameters or {}).items()}


def _as_numbers(name: str, values: Any) -> NDArray | pd.Series | float:
    values = pd.Series(values) if isinstance(values, Mapping) else values
    try:
        numbers = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        numbers = None
    if numbers is None or numbers.ndim > 1:
        raise QqwError(f"{name} must be a number, or one number for each subject.")
    if isinstance(values, pd.Series):
        if values.index.astype(str).has_duplicates:
            raise QqwError(f"{name} has more than one value for a subject. Give each one row.")
        if not is_by_position(values):
            return pd.Series(numbers, values.index)
    return numbers if numbers.ndim else float(numbers)


def refuse_overruled(given: dict[str, Any], model: Model, settings: dict[str, Any]) -> None:
    """Refuse priors and bounds passed beside values that defy them. A `Model`'s are for fitting."""
    priors, bounds = (settings.get(name) or {} for name in ("priors", "bounds"))
    for name, values in given.items():
        owner = owner_of(name)
        if name in priors or f"{name}_spread" in priors:
            raise QqwError(f"{name} has both a value and a prior to draw it from. Remove one.")
        if owner in bounds and not name.startswith(f"{owner}:"):
            low, high = model.parameters[owner].lower, model.parameters[owner].upper
            if np.any((values < low) | (values > high)):
                raise QqwError(
                    f"{name} is given a value outside its bounds, {low:g} to {high:g}. Change the "
                    "value, or remove the bounds."
                )


def subject_ids(subjects: Any, given: dict[str, Any]) -> pd.Index:
    """The ids asked for, or those that the values name, or numbers from 1."""
    several = [values for values in given.values() if np.ndim(values)]
    if subjects is None:
        subjects = len(several[0]) if several else _USUAL_SUBJECTS
    if np.ndim(subjects) == 0:
        require_count("subjects", subjects)
        named = (v.index for v in several if isinstance(v, pd.Series) and len(v) == subjects)
        subjects = next(named, range(1, subjects + 1))
    ids = pd.Index([str(subject) for subject in subjects], dtype="str", name="subject")
    if ids.empty or ids.has_duplicates:
        raise QqwError("subjects must be a number, or a list of different ids.")
    return ids


def true_parameters(simulated: pd.DataFrame | Trials | Location) -> pd.DataFrame:
    """The parameters behind a simulated table, laid out like ``fit.subjects``.

    Parameters
    ----------
    simulated : DataFrame, Trials or path
        A table from `simulate`, or its file.

    Returns
    -------
    DataFrame
        One row for each subject, and one column for each parameter.

    Examples
    --------
    >>> from qqw_bayes import simulate
    >>> table = simulate("wsls", "bandit", parameters={"epsilon": [0.1, 0.3]}, trials=5)
    >>> true_parameters(table)["epsilon"].to_dict()
    {'1': 0.1, '2': 0.3}
    """
    if isinstance(simulated, Trials):
        simulated = simulated.table
    elif isinstance(simulated, str | os.PathLike):
        simulated = read_values(simulated)
    elif not isinstance(simulated, pd.DataFrame):
        raise QqwError(f"Give a simulated table or its path, not a {type(simulated).__name__}.")
    columns = {c: c.removeprefix(TRUE) for c in simulated if str(c).startswith(TRUE)}
    if not columns or "subject" not in simulated:
        raise QqwError(f'A simulated table has "subject" and {TRUE}... columns; this has not.')
    by_subject = simulated[list(columns)].groupby(simulated["subject"].astype(str), sort=False)
    return by_subject.first().rename(columns=columns)


def read_values(path: Location) -> pd.DataFrame:
    """A file's ids and numbers. `read_trials` may need options to accept its responses."""
    cells = open_sheet(path, FileOptions(known_keys({})), []).cells
    truth = {name: Column(cells[name]).numbers for name in cells.columns if name != "subject"}
    ids = {"subject": Column(cells["subject"]).text} if "subject" in cells else {}
    return pd.DataFrame(ids | truth)
