"""Find the table of trials among a MATLAB file's variables."""

import io
import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import is_subject_name
from qqw_bayes.data.formats import choose_table
from qqw_bayes.data.grids import FileOptions, known_names, named_columns
from qqw_bayes.data.sheet import listed, quoted
from qqw_bayes.data.sources import refuse_format
from qqw_bayes.errors import QqwError

_TOP = "(top level)"
_CELL = "(cell)"  # a column that numbers the cells or structs; no MATLAB name has brackets


def read_matlab(file: str, data: bytes, how: FileOptions, notes: list[str]) -> pd.DataFrame:
    """A vector for each column, a cell or struct for each subject, or a matrix."""
    import scipy.io

    try:
        with warnings.catch_warnings(action="ignore"):
            loaded = scipy.io.loadmat(io.BytesIO(data), simplify_cells=True)
    except NotImplementedError as error:
        refuse_format(file, "MATLAB data", error, "Save it with save(..., '-v7').")
    except Exception as error:  # a damaged file raises whatever the parser runs into
        refuse_format(file, "MATLAB data", error)
    variables = {name: value for name, value in loaded.items() if not name.startswith("__")}
    tables = _tables(variables, "", how)
    if how.header:
        tables = {name: t for name, t in tables.items() if 0 in t.columns} or tables
    if not tables:
        raise QqwError(
            f"{file} holds no vector for each column, cell or struct for each subject, or matrix"
            f"{' among ' + listed(map(quoted, variables)) if variables else ''}. "
            "Save a MATLAB table with writetable, and strings with cellstr."
        )
    for name, table in tables.items():
        if 0 in table.columns:
            tables[name] = _name_matrix(table, variables, how)
    matrices = [name for name, table in tables.items() if 0 in table.columns]
    if not how.sheet and len(matrices) == len(tables) and known_names(matrices, how) >= 2:
        raise QqwError(
            f"{file} has a matrix for each of {listed(map(quoted, matrices))}. Save them with a "
            "cell for each subject: num2cell(x, 2) if subjects are rows, or num2cell(x, 1)."
        )
    name = choose_table(file, tables, how)
    table = tables[name]
    if 0 in table.columns:
        width = sum(isinstance(column, int) for column in table.columns)
        if not how.header:
            example = ["subject", "trial", "choice", "outcome"][-width:]
            raise QqwError(
                f"{file}: the matrix {quoted(name)} has {width} columns without names.\nName them "
                f"in order, as in {passing(header=example)}. It "
                "needs one row for each trial."
            )
        table = table.rename(columns=dict(enumerate(named_columns(file, width, how))))
    if _CELL in table.columns:
        if not any(map(is_subject_name, table.columns)):
            notes.append("Each cell or struct is one subject, numbered from 1.")
            return table.rename(columns={_CELL: "subject"})
        return table.rename(columns={_CELL: "cell"})
    return table


def _tables(fields: dict[str, Any], prefix: str, how: FileOptions) -> dict[str, pd.DataFrame]:
    """Every table that these variables make, together or each by itself."""
    found = {prefix.rstrip(".") or _TOP: _from_cells(fields)}
    if next(iter(found.values())) is None:
        found = dict.fromkeys(found, _from_vectors(fields))
    for name, value in fields.items():
        if isinstance(value, dict):
            found |= _tables(value, f"{prefix}{name}.", how)
        elif _is_matrix(value):
            found[prefix + name] = pd.DataFrame(value)
        elif _is_list(value) and all(isinstance(item, dict) for item in value):
            found[prefix + name] = _from_structs(list(value), _are_trials(value[0], how))
        elif _is_list(value) and all(map(_is_matrix, value)):
            found[prefix + name] = _stack([pd.DataFrame(item) for item in value])
    return {name: table for name, table in found.items() if table is not None}


def _is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.names is None


def _is_list(value: Any) -> bool:
    flat = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.names is None
    return (flat or isinstance(value, list)) and len(value) > 0


def _is_scalar(value: Any) -> bool:
    return np.isscalar(value) or (isinstance(value, np.ndarray) and value.size == 0)


def _is_vector(value: Any) -> bool:
    return _is_list(value) and (
        np.asarray(value[:1]).dtype != object or all(map(_is_scalar, value))
    )


def _cell(value: Any) -> Any:
    return value if np.isscalar(value) else None


def _from_vectors(fields: dict[str, Any]) -> pd.DataFrame | None:
    """The vectors of the commonest length are columns, and single values hold for every row."""
    vectors = {k: v for k, v in fields.items() if _is_vector(v) and _is_scalar(v[0])}
    counts = Counter(map(len, vectors.values()))
    length = max(counts, key=lambda length: (counts[length], length), default=0)
    if counts[length] < 2:
        return None
    columns = {
        name: list(map(_cell, vector)) if np.asarray(vector[:1]).dtype == object else vector
        for name, vector in vectors.items()
        if len(vector) == length
    }
    return pd.DataFrame({k: v for k, v in fields.items() if np.isscalar(v)} | columns)


def _from_cells(fields: dict[str, Any]) -> pd.DataFrame | None:
    """Each variable has a cell for each subject."""
    counts = Counter(len(v) for v in fields.values() if _is_list(v) and _is_vector(v[0]))
    if not counts or (commonest := counts.most_common(1)[0])[1] < 2:
        return None
    each = {k: v for k, v in fields.items() if _is_list(v) and len(v) == commonest[0]}
    return _from_structs([{k: v[at] for k, v in each.items()} for at in range(commonest[0])])


def _are_trials(fields: dict[str, Any], how: FileOptions) -> bool:
    """A trial's struct may hold vectors too, such as the stimuli's places, but not as columns."""
    single = {name for name, value in fields.items() if _is_scalar(value)}
    return known_names(single, how) >= 2 and not known_names(fields.keys() - single, how)


def _from_structs(structs: list[dict[str, Any]], trials: bool = False) -> pd.DataFrame | None:
    """Each struct is a subject if it holds vectors, and otherwise a trial."""
    tables = [] if trials else [_from_vectors(fields) for fields in structs]
    if any(table is not None for table in tables):
        return _stack(tables)
    rows = [{k: _cell(v) for k, v in fields.items() if _is_scalar(v)} for fields in structs]
    return pd.DataFrame(rows) if len(rows[0]) > 1 else None


def _stack(tables: list[Any]) -> pd.DataFrame:
    """Number the subjects. An empty cell is a subject who was left out."""
    kept = {number: table for number, table in enumerate(tables, 1) if table is not None}
    stacked = pd.concat(kept.values(), ignore_index=True)
    stacked[_CELL] = np.repeat(list(kept), [len(table) for table in kept.values()])
    return stacked


def _name_matrix(table: pd.DataFrame, variables: dict[str, Any], how: FileOptions) -> pd.DataFrame:
    """Take the names from the matrix's first row, or from the one list of as many words."""
    numbers = [column for column in table.columns if isinstance(column, int)]
    if how.header:
        return table
    first = list(table.loc[0, numbers])
    if all(isinstance(cell, str) for cell in first) and known_names(first, how):
        return table.iloc[1:].rename(columns=dict(enumerate(first)))
    lists = [
        value
        for value in variables.values()
        if _is_list(value) and len(value) == len(numbers) and all(isinstance(x, str) for x in value)
    ]
    return table.rename(columns=dict(enumerate(lists[0]))) if len(lists) == 1 else table
