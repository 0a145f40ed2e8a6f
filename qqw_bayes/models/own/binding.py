"""Find a program's data: in the table's columns, in ``data=``, or where they are plain."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import name_key
from qqw_bayes.data.grouping import codes
from qqw_bayes.data.plain import numbered_columns
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial
from qqw_bayes.models.own.source import Source

_LARGEST_INTEGER = 2**31 - 1


def column_name(datum: str) -> str:
    return datum.removeprefix("qqw_across_").removeprefix("qqw_each_")


def unknown(source: Source, name: str) -> QqwError:
    line = flow.declarations(source.program.data)[name].line
    return QqwError(
        f'{source.place(line)}: nothing tells {name}. Give it with data={{"{name}": ...}} '
        f"(--data {name}=...), or as a column that is constant within each subject."
    )


def checked_constants(source: Source, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values of ``data=``, as plain numbers and lists of the declared types."""
    declared = {
        x.name: x
        for x in source.program.data
        if TRIAL_COUNT not in t.names_in(x.type.array + x.type.sizes)
    }
    constants = {}
    for name, value in given.items():
        if t.Name(name) == source.trial_count and not source.blocks:
            raise QqwError(f"{name} is each subject's number of trials. Leave it out of data=.")
        if name not in declared:
            wanted = ", ".join(x for x in declared if x != TRIAL_COUNT) or "none"
            raise QqwError(
                f"{source.name} takes no {name!r} in data= (--data). It takes: {wanted}."
            )
        whole = declared[name].type.base == "int"
        try:
            values = np.asarray(value, dtype=float)
        except TypeError, ValueError:
            values = np.array(np.nan)
        usable = (
            (values % 1 == 0) & (abs(values) <= _LARGEST_INTEGER) if whole else values == values
        )
        if not usable.all() or values.ndim != len(declared[name].type.shape):
            raise QqwError(f"{source.place(declared[name].line)}: {name} cannot be {value!r}.")
        constants[name] = values.astype(int if whole else float).tolist()
    return constants


def single_value(source: Source, datum: t.Declare, trials: Trials) -> pd.Series | None:
    """For each row, a number that the program declares once, if the table tells it."""
    table = trials.table
    name, by_subject = datum.name, table.groupby("subject", sort=False)
    if name in table and name != "subject":
        _require_numbers(source, trials, name)
        if (by_subject[name].nunique() != 1).any():
            raise QqwError(
                f'{source.place(datum.line)}: {name} is one number, but the column "{name}" is '
                "blank or changes within a subject. Make it an array, or give it in data= (--data)."
            )
        return by_subject[name].transform("first")
    if source.blocks and t.Name(name) in (source.blocks, source.trial_count, t.Name("qqw_trials")):
        return _block_size(source, table, t.Name(name) == source.blocks)
    own = [x for x in source.columns if x in table and table[x].dtype.kind in "iuf"]
    for column in own:
        if re.fullmatch(f"min{(key := name_key(column))}|{key}min", name_key(name)):
            return table[column].where(table[column] > 0).groupby(table["subject"]).transform("min")
    count = _plain_count(source, t.Name(name), table, own) if datum.type.base == "int" else None
    return None if count is None else pd.Series(count, table.index)


def _block_size(source: Source, table: pd.DataFrame, counting_blocks: bool) -> pd.Series:
    lengths = table.groupby(["subject", "block"], sort=False)["trial"].transform("size")
    rows = table.groupby("subject", sort=False)["trial"].transform("size")
    if source.counts_subjects:
        lengths = rows
    if (uneven := lengths.groupby(table["subject"]).nunique() > 1).any():
        raise QqwError(
            f'{source.name} takes its data by block and trial, but subject "{uneven.idxmax()}" has '
            "blocks of different lengths. Declare one array of all trials, and read a block column."
        )
    return rows // lengths if counting_blocks else lengths


def _plain_count(source: Source, size: t.Name, table: pd.DataFrame, own: list[str]) -> int | None:
    """How many columns an array has, or how many options a column chooses among."""
    for name, column in source.columns.items():
        if column.type.shape[1:] == (size,):
            return len(numbered_columns(table, column_name(name))) or None
    bounded = [name for name in own if source.columns[name].type.upper == size]
    bounded += [str(x) for x, n in flow.indexed_sizes(source.program) if n == size and x in own]
    return int(table[bounded].max(axis=None)) if bounded else None


def _require_numbers(source: Source, trials: Trials, name: str) -> None:
    if (cells := trials.table[name]).dtype.kind not in "biuf":
        at = int((cells.notna() & pd.to_numeric(cells, errors="coerce").isna()).argmax())
        raise QqwError(
            f'{trials.place(at)}, column "{name}": found "{cells.iloc[at]}", '
            f"but {source.name} needs numbers. Recode the column. If that marks a missed trial, "
            f'read the table with missing=["{cells.iloc[at]}"] (--missing).'
        )


def column_values(
    source: Source, datum: t.Declare, trials: Trials, sizes: Mapping[str, Any]
) -> NDArray:
    """An array of trials, with NaN for blanks."""
    table, name, (_, *rest) = trials.table, column_name(datum.name), datum.type.shape
    names = numbered_columns(table, name) if rest else [name] * (name in table)
    shape = [sizes.get(vars(x).get("name", ""), vars(x).get("text")) for x in rest]
    if None in shape or len(shape) > 1:
        raise QqwError(
            f"{source.place(datum.line)}: beside the trials, an array may have one more size, "
            "which is a number or has a name in the data block."
        )
    if len(names) != (int(shape[0]) if shape else 1):
        wanted = f'the columns "{name}_1" to "{name}_{shape[0]}"' if shape else f'a column "{name}"'
        close = get_close_matches(name, list(table), n=1) or ["yours"]
        raise QqwError(
            f"{source.place(datum.line)} needs {wanted}. The table has: {', '.join(table)}. Rename "
            f'yours, or read it with Model("{source.name}").read(table, columns={{"{name}": '
            f'"{close[0]}"}}) (--column {name}={close[0]}).'
        )
    for own in names:
        _require_numbers(source, trials, own)
    values = [table[own].to_numpy(float, na_value=np.nan) for own in names]
    return np.column_stack(values) if shape else values[0]


def require_as_declared(
    source: Source, name: str, values: NDArray, trials: Trials, sizes: Mapping[str, Any]
) -> None:
    """Hold data, whose blanks are NaN, to their type and to any plain bounds."""
    datum = flow.declarations(source.program.data).get(name.removeprefix("qqw_each_"))
    if datum is None:
        return
    ends = [
        plain_number(end, sizes, default)
        for end, default in ((datum.type.lower, -np.inf), (datum.type.upper, np.inf))
    ]
    wrong = (values < ends[0]) | (values > ends[1]) | np.isinf(values)
    if whole := datum.type.base == "int":
        wrong |= (values % 1 > 0) | (np.abs(values) > _LARGEST_INTEGER)
    if not wrong.any():
        return
    place = f"data= (--data), {name}"
    if is_per_trial(datum) or name != datum.name:
        row = int(np.argwhere(wrong)[0, 0])
        place = f'{trials.place(row)}, column "{column_name(name)}"'
    raise QqwError(
        f"{place}: found {values[wrong][0]:g}, but {source.place(datum.line)} takes "
        f"{'whole numbers' if whole else 'numbers'} from {ends[0]:g} to {ends[1]:g}. A program "
        "gets values as they stand, so recode them. If that marks a missed trial, leave it blank."
    )


def plain_number(end: t.Expression | None, sizes: Mapping[str, Any], default: Any) -> Any:
    """A bound or a size that is a number, or the name of a known one."""
    match end:
        case t.Number():
            return end.value
        case t.Unary("-", t.Number() as number):
            return -number.value
        case t.Name(name) if np.ndim(sizes.get(name, ())) == 0:
            return sizes[name]
    return default


def sequences(trials: Trials, read: Collection[str], retest: str | None) -> NDArray:
    """Each row's run of trials. A program that takes ``fresh`` starts afresh as built-ins do."""
    names = trials.restarts if "fresh" in read and "fresh" not in trials.table else []
    return codes(trials.table, ["subject", *dict.fromkeys([*names, *filter(None, [retest])])])
