"""Turn DataFrames, files and folders into one sheet of cells."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data import formats
from qqw_bayes.data.columns import name_key
from qqw_bayes.data.grids import FileOptions, read_grid, unique_names
from qqw_bayes.data.matlab import read_matlab
from qqw_bayes.data.origin import Origin
from qqw_bayes.data.sheet import Sheet, as_text
from qqw_bayes.data.sources import Location, check_rows, is_one_file, kind, read_files
from qqw_bayes.errors import QqwError

# Any other file is a grid of cells: a workbook, or text.
_READERS = {
    **dict.fromkeys((".parquet", ".pq"), formats.read_parquet),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), formats.read_json),
    **dict.fromkeys((".dta", ".sav", ".zsav"), formats.read_labelled),
    **dict.fromkeys((".rds", ".rda", ".rdata"), formats.read_r),
    ".mat": read_matlab,
}


def open_sheet(source: Any, how: FileOptions, notes: list[str]) -> Sheet:
    """The rows of a DataFrame, or of every file that a path, folder, pattern or list stands for."""
    if isinstance(source, pd.DataFrame):
        return _frame_sheet(source)
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise QqwError(
            f"Cannot read trials from this {type(source).__name__}. Give a pandas DataFrame, or "
            "the path of a file, folder or pattern."
        )
    return _file_sheet(paths, how, notes)


def _frame_sheet(frame: pd.DataFrame) -> Sheet:
    check_rows("The DataFrame", len(frame))
    cells = _flatten(frame)
    rows = np.arange(len(cells))
    sheet = Sheet("DataFrame", cells, {}, Origin(frame.index, np.zeros_like(rows), rows), {})
    sheet = sheet.keep(cells.notna().any(axis=1).to_numpy())
    if sheet.cells.empty:
        raise QqwError("The DataFrame has no trials.")
    return sheet


def _file_sheet(locations: Sequence[Location], how: FileOptions, notes: list[str]) -> Sheet:
    """Stack the rows of the files."""
    name = str(locations[0]) if len(locations) == 1 else f"{len(locations)} files"
    tables: dict[str, pd.DataFrame] = {}
    rows = 0
    try:
        for location in locations:
            for path, data in read_files(location):
                tables[path], labels = _read_file(path, data, how, notes)
                check_rows(name, rows := rows + len(tables[path]))
    except OSError as error:
        raise QqwError(f"Cannot read {error.filename or name}: {error.strerror}.") from error
    tables = _spell_alike(tables)
    files = {file: list(table.columns) for file, table in tables.items()}
    sizes = [len(table) for table in tables.values()]
    if empty := [file for file, table in tables.items() if table.isna().all(axis=None)]:
        raise QqwError(f"{empty[0]} has a header but no rows of trials.")
    # As objects, since stacking integers with floats or blanks would round long ids.
    cells = pd.concat([t.astype(object) if len(tables) > 1 else t for t in tables.values()])
    file = np.repeat(np.arange(len(sizes)), sizes)
    labels = labels if len(tables) == 1 else pd.RangeIndex(len(cells))
    origin = Origin(labels, file, cells.index.to_numpy(), tuple(files))
    cells = cells.reset_index(drop=True)
    alone = is_one_file(locations[0], list(files))
    sheet = Sheet(name, cells, files, origin, {}, alone)
    return sheet.keep(cells.notna().any(axis=1).to_numpy())


def _read_file(
    file: str, data: bytes, how: FileOptions, notes: list[str]
) -> tuple[pd.DataFrame, pd.Index]:
    """A file's cells, indexed by row number as a spreadsheet shows it, and pandas' row labels."""
    if kind(file) in _READERS:
        frame = _READERS[kind(file)](file, data, how, notes)
        return _flatten(frame).set_axis(np.arange(len(frame)) + 1), frame.index
    table = read_grid(file, data, how, notes)
    return table, pd.RangeIndex(len(table))


def _spell_alike(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The first file's spelling of a name stands for all, unless a file uses two as two columns."""
    counts = [Counter(map(name_key, table.columns)) for table in tables.values()]
    twice = {key for count in counts for key, times in count.items() if times > 1}
    spelling: dict[str, str] = {}

    def respell(name: str) -> str:
        return name if name_key(name) in twice else spelling.setdefault(name_key(name), name)

    return {file: table.rename(columns=respell) for file, table in tables.items()}


def _flatten(frame: pd.DataFrame) -> pd.DataFrame:
    """Number the rows from 0, with a named index such as ``subject`` among the columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    return frame.set_axis(unique_names([as_text(name) for name in frame.columns]), axis=1)
