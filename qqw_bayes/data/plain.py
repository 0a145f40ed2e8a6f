"""Read a table for a user's own program, which takes its columns as they stand."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.alignment import POSITION, label_rows
from qqw_bayes.data.columns import (
    COLUMNS,
    OWN,
    find_column,
    join_columns,
    known_keys,
    name_key,
    usual_columns,
)
from qqw_bayes.data.covariates import read_covariates
from qqw_bayes.data.doubts import refuse_practice
from qqw_bayes.data.files import open_sheet
from qqw_bayes.data.grids import FileOptions
from qqw_bayes.data.missing import MissingCodes
from qqw_bayes.data.order import order_trials, read_labels
from qqw_bayes.data.read import as_is_columns, with_names
from qqw_bayes.data.row_filter import filter_rows
from qqw_bayes.data.screens import drop_screens
from qqw_bayes.data.sheet import Column, Sheet, as_texts, listed, quoted
from qqw_bayes.data.subjects import add_parts_of_file_names, merge_float_ids, read_subjects
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError

_ABOUT_FILES = ("sheet", "header", "encoding", "separator")
# The options of `read_trials` that apply.
PLAIN_OPTIONS = ("columns", "missing", "where", "as_is", *_ABOUT_FILES)
# These may mix numbers and words.
_LABELS = ("context", "cue", "stimulus")
_CHOICES = ("choice", "choice1", "level1choice")
_SYNONYMS = ({"outcome", "reward"}, {"choice", "action"})


def numbered_columns(table: Iterable[Any], name: str) -> list[str]:
    """The columns ``name_1``, ``name_2`` and so on. ``name1`` and ``name[1]`` will do too."""
    pattern = re.compile(rf"{re.escape(name)}[_.\[]?(\d+)\]?")
    found = {int(x[1]): x[0] for column in table if (x := pattern.fullmatch(str(column)))}
    first = min(found, default=1)
    return (
        [found[k] for k in sorted(found)]
        if first < 2 and max(found, default=0) - first < len(found)
        else []
    )


def read_plain(
    source: Any,
    wanted: Collection[str],
    responses: Collection[str],
    *,
    columns: Mapping[str, str | None] | None = None,
    missing: Iterable[object] | float | None = None,
    where: str | Iterable[str] | None = None,
    as_is: str | Iterable[str] | bool = False,
    quiet: bool = False,
    **about_files: Any,
) -> Trials:
    """As `read_trials`, but nothing is recoded, and the `wanted` columns get those names."""
    if other := about_files.keys() - set(_ABOUT_FILES):
        raise QqwError(
            f"{min(other)}= (--{min(other).replace('_', '-')}) is for the built-in tasks. A "
            "program of your own takes its columns as they stand."
        )
    notes, columns = list[str](), dict(columns or {})
    about_files["header"] = as_texts(about_files.get("header"))
    how = FileOptions(known_keys(columns) | set(map(name_key, wanted)), **about_files)
    rows = join_columns(add_parts_of_file_names(open_sheet(source, how, notes)), columns)
    rows = with_names(rows, _identify(rows, wanted, columns), columns, notes)
    own = {x for name in wanted for x in numbered_columns(rows.cells, name)}
    rows = merge_float_ids(replace(rows, as_is=as_is_columns(rows, as_is) | own), notes)
    rows, filtered = filter_rows(rows, where, notes)
    codes, taken = MissingCodes(missing, rows.names), set(rows.names) - {*COLUMNS[OWN], "context"}
    # A named model of a built-in task finds its columns only later.
    essential = [*taken, *own, *(x for x in rows.unmapped if name_key(x) in _CHOICES)]
    rows = drop_screens(rows, essential, codes, notes)
    refuse_practice(rows, np.full(len(rows.cells), True), filtered)

    table: dict[str, Any] = {"subject": read_subjects(rows), "block": read_labels(rows, "block")}
    for name in (name for name in rows.names if name not in COLUMNS[OWN]):
        blank = rows[name].equals(codes.of(name) if name in responses else codes.only(name))
        column = Column(rows.cells[rows.names[name]].astype(object).mask(blank))
        table[name] = column.as_covariate()
        if name not in _LABELS and table[name].dtype == "str" and np.isfinite(column.numbers).any():
            rows.numbers(name, column, blank)  # Stops at the cell that is no number.
    missed = np.any([pd.isna(table[name]) for name in responses if name in table], axis=0)
    covariates, _ = read_covariates(
        rows, OWN, codes, np.broadcast_to(missed, len(rows.cells)), notes
    )
    covariates = {name + "_original" * (name in table): x for name, x in covariates.items()}
    frame = pd.DataFrame(table | covariates, index=rows.cells.index)
    frame = order_trials(rows, frame, "breaks", notes)
    frame = frame[list(dict.fromkeys([*COLUMNS[OWN], *frame]))]
    frame, origin = label_rows(frame, rows.origin, notes)
    trials = Trials(OWN, frame, notes=tuple(dict.fromkeys(notes)), origin=origin)
    if not quiet:
        counts = f"{len(trials.subjects):,} subject(s), {len(frame):,} trials."
        print(f"Read {rows.name}:", counts, *trials.notes, file=sys.stderr)
    return trials


def as_plain(trials: Trials, wanted: Collection[str]) -> Trials:
    """Trials that were read already, with their columns under a program's names."""
    header = [name for name in trials.table if name != POSITION]
    found = {name: _candidates(header, name, wanted) for name in wanted if name not in header}
    copies = {name: trials.table[own[0]] for name, own in found.items() if len(own) == 1}
    if trials.task == OWN and not copies:
        return trials
    return replace(trials, task=OWN, table=trials.table.assign(**copies), options=())


def _candidates(header: list[str], name: str, wanted: Collection[str]) -> list[str]:
    """By its very name, or but for letter case and joining marks, or by a usual synonym."""
    free = [column for column in header if column not in wanted]
    others = next((own for own in _SYNONYMS if name_key(name) in own), set())
    return (
        [name] * (name in header and f"{name} (2)" not in header)
        or [x for x in (name, f"{name} (2)") if x in header]
        or [column for column in free if name_key(column) == name_key(name)]
        or [column for column in free if name_key(column) in others]
    )


def _identify(
    sheet: Sheet, wanted: Collection[str], columns: Mapping[str, str | None]
) -> dict[str, str]:
    known = list(dict.fromkeys([*COLUMNS[OWN], "context", *wanted]))
    for name in columns.keys() - set(known):
        if not any(numbered_columns([name], x) or name.rstrip("0123456789_") == x for x in wanted):
            raise QqwError(f"The program takes no column {name!r}, only {listed(known)}.")
    names = {name: find_column(sheet, yours) for name, yours in columns.items() if yours}
    for name in (name for name in known if name not in columns):
        header = [column for column in sheet.cells.columns if column not in names.values()]
        if name in COLUMNS[OWN]:
            found = usual_columns([x for x in header if x == name or x not in wanted], name)
        else:
            found = _candidates(header, name, wanted) if name in wanted else []
        if len(found) > 1:
            raise QqwError(
                f"{sheet.name}: the columns {listed(map(quoted, found))} could each be "
                f'"{name}". Rename all but one, or choose with columns= (--column).'
            )
        names |= dict.fromkeys([name] * len(found), *found)
    return names
