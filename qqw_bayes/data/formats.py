"""Read the formats that store named columns: Parquet, JSON, R, SPSS and Stata."""

import io
import json
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from qqw_bayes.data.columns import free_name
from qqw_bayes.data.grids import FileOptions, choose_sheet, decode, known_names
from qqw_bayes.data.sheet import quoted
from qqw_bayes.data.sources import MAX_ROWS, check_rows, kind, refuse_format
from qqw_bayes.errors import QqwError


def read_parquet(file: str, data: bytes, how: FileOptions, notes: list[str]) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        stored = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        check_rows(file, stored.metadata.num_rows)
        return stored.read().to_pandas()
    except pyarrow.ArrowException as error:
        refuse_format(file, "Parquet", error)


def read_json(file: str, data: bytes, how: FileOptions, notes: list[str]) -> pd.DataFrame:
    """A list of trials, a list for each column, or subjects that each hold one of these."""
    text = decode(file, data, how, notes)
    try:
        if kind(file) != ".json":
            value = [json.loads(line) for line in text.split("\n") if line.strip()]
        else:
            value = json.loads(text)
        table = _json_table(file, value, how)
    except QqwError:
        raise
    except (ValueError, RecursionError) as error:
        fix = "If each line is JSON by itself, end its name in .jsonl. If not, export it again."
        refuse_format(file, "JSON", error, fix)
    if table is None:
        raise QqwError(f'{file} holds no list of trials, such as [{{"choice": 1, "outcome": 0}}].')
    return table


def _json_table(file: str, value: Any, how: FileOptions) -> pd.DataFrame | None:
    if isinstance(value, list) and all(map(_is_records, value)):  # a list for each subject
        value = [trial for trials in value for trial in trials]
    if _is_records(value):
        lists = [key for key, item in value[0].items() if _is_column(item)]
        if known_names(lists, how) >= 2:
            length = max(len(value[0][key]) for key in lists if known_names([key], how))
            columns = [key for key in lists if len(value[0][key]) == length]
            return _records(value).explode(columns, ignore_index=True)
        nested = [key for key, item in value[0].items() if _is_trials(item, how)]
        if not nested:
            return _records(value)
        key = choose_table(file, dict.fromkeys(nested), how)
        parts = [
            _records(subject[key]).assign(**_scalars(subject, subject[key][0]))
            for subject in value
            if _is_records(subject.get(key))
        ]
        return pd.concat(parts, ignore_index=True)
    if not isinstance(value, dict):
        return None
    if any(_is_trials(item, how) for item in value.values()):
        return _json_table(file, [value], how)
    if {"columns", "data"} <= value.keys():  # pandas' orient="split"
        return pd.DataFrame(value["data"], columns=value["columns"], dtype=object)
    if any(isinstance(item, list | dict) for item in value.values()):
        return pd.DataFrame(value, dtype=object).reset_index(drop=True)
    return None


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, dict) for x in value)


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1 and not _is_records(value)


def _is_trials(value: Any, how: FileOptions) -> bool:
    return _is_records(value) and known_names(set().union(*value), how) >= 2


def _records(trials: list[dict[str, Any]]) -> pd.DataFrame:
    # As objects, since a null among long ids would round them.
    return pd.DataFrame(trials, dtype=object)


def _scalars(record: dict[str, Any], trial: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in record.items() if not isinstance(v, list | dict) and k not in trial}


def read_labelled(file: str, data: bytes, how: FileOptions, notes: list[str]) -> pd.DataFrame:
    """Stata or SPSS. A column keeps its codes, and its value labels go in one beside it."""
    import pyreadstat

    stata = kind(file) == ".dta"
    read = pyreadstat.read_dta if stata else pyreadstat.read_sav
    try:
        table, about = read(io.BytesIO(data), encoding=how.encoding, row_limit=MAX_ROWS + 1)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        refuse_format(file, "Stata data" if stata else "SPSS data", error)
    for name, labels in about.variable_value_labels.items():
        beside = free_name(f"{name}_label", table.columns)
        table[beside] = [labels.get(code, code) for code in table[name]]
        notes.append(f"The value labels of {quoted(name)} are in {quoted(beside)}.")
    return table


def read_r(file: str, data: bytes, how: FileOptions, notes: list[str]) -> pd.DataFrame:
    import rdata

    try:
        # It warns of every class that it does not know, such as a tibble's.
        with warnings.catch_warnings(action="ignore"):
            value = rdata.read_rds(io.BytesIO(data), default_encoding=how.encoding or "utf-8")
    except Exception as error:  # a damaged file raises whatever the parser runs into
        refuse_format(file, "R data", error)
    objects = value if isinstance(value, dict) else {"": value}
    tables = {str(name): item for name, item in objects.items() if isinstance(item, pd.DataFrame)}
    if not tables:
        raise QqwError(f"{file} holds no data frame. In R, save one with saveRDS or write.csv.")
    table = tables[choose_table(file, tables, how)]
    return table.reset_index(drop=True)


def choose_table(file: str, tables: Mapping[str, pd.DataFrame | None], how: FileOptions) -> str:
    """The variable that the user named, or else the only one that looks like trials."""
    known = [k for k, t in tables.items() if t is not None and known_names(t.columns, how) >= 2]
    return choose_sheet(file, list(tables), known or list(tables), how)
