"""Find the header and the trials among the cells of a text file or workbook."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import free_name, name_key
from qqw_bayes.data.sheet import as_number, as_text, listed, quoted
from qqw_bayes.data.sources import MAX_FILE_BYTES, WORKBOOKS, check_rows, check_size, kind
from qqw_bayes.data.write import unescape_formula
from qqw_bayes.errors import QqwError

# A few accents cannot tell one 8-bit encoding from another, so only the commonest is a candidate.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_TITLE_ROWS = 100
_MAX_WORKBOOK_BYTES = 5 * MAX_FILE_BYTES  # its XML takes many bytes for each cell
_CLOSING_LINE = "END OF FILE"  # as Gorilla ends its exports


@dataclass(frozen=True)
class FileOptions:
    """How to open files. `header_keys` are the column names that mark a header row."""

    header_keys: set[str]
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: tuple[str, ...] = ()


def read_grid(path: str, data: bytes, how: FileOptions, notes: list[str]) -> pd.DataFrame:
    """The cells below the header, indexed by row number as a spreadsheet shows it."""
    if kind(path) in WORKBOOKS:
        return _below_header(path, _read_workbook(path, data, how), how)
    check_rows(path, max(data.count(b"\n"), data.count(b"\r")) - 1)
    return _below_header(path, _read_text(path, decode(path, data, how, notes), how), how)


def decode(path: str, data: bytes, how: FileOptions, notes: list[str]) -> str:
    import chardet

    encoding = (
        how.encoding
        or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    # Some programs pad their text with NUL, which makes it look binary.
    if encoding is None and re.search(rb"[\x01-\x08\x0e-\x19]", data):
        raise QqwError(
            f"{path} is a binary file of a kind that cannot be read. Export it as CSV. If it is an "
            "Excel, Parquet, MATLAB, R, SPSS, Stata or zip file, give its name the usual ending."
        )
    try:
        text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise QqwError(
            f"{path} cannot be read as text ({error}). Save it as UTF-8 CSV, Excel (.xlsx) or "
            'Parquet, or name its encoding, as in encoding="cp1251" (--encoding cp1251).'
        ) from error
    if not how.encoding and encoding == "Windows-1252" and not data.isascii():
        notes.append("Text that is not UTF-8 was read as Windows-1252.")
    return text


def _read_text(path: str, text: str, how: FileOptions) -> list[list[str]]:
    separator = how.separator or _find_separator(text, how)
    if len(separator) != 1 or separator in '"\r\n':
        raise QqwError(f"The separator must be one character such as ';', not {separator!r}.")
    # The csv module, because pandas pads short rows without a word. jsPsych writes huge cells.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    lines = io.StringIO(text, newline=None)
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise QqwError(
            f"{path}, row {len(rows) + 1}: a quotation mark is not closed where its cell ends "
            f"({error}). Correct the cell, or export the file again."
        ) from error
    return [list(map(unescape_formula, row)) for row in rows] if "'" in text else rows


def _find_separator(text: str, how: FileOptions) -> str:
    """Ask the header alone: titles, decimal commas and cells of HTML mislead the sniffer."""

    def header_likeness(line: str) -> tuple[int, int, int]:
        cells = re.split(r'[,;|\t"]', line)
        words = re.split(r'[,;|\s"]', line)
        return max(known_names(cells, how), 1), known_names(words, how), len(cells)

    header = max(text[:50_000].splitlines()[:_TITLE_ROWS], key=header_likeness, default="")
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|", " "]
    try:
        return sniffer.sniff(header[:2_000], "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return ","  # a single column, which `_below_header` refuses


def _read_workbook(path: str, data: bytes, how: FileOptions) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        if data.startswith(b"PK"):
            parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
            check_size(path, sum(part.file_size for part in parts), _MAX_WORKBOOK_BYTES)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            names = book.sheet_names
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False, preserve_errors=True
                )
                for name in names
                if how.sheet in (None, name)
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise QqwError(
            f"{path} cannot be opened as a workbook ({error}). Save it again without a password, "
            "or, if it is text, rename it to end in .csv."
        ) from error
    tables = [
        name
        for name, rows in sheets.items()
        if any(known_names(row, how) >= 2 for row in rows[:_TITLE_ROWS])
    ]
    likely = tables or sorted(sheets, key=lambda name: -len(sheets[name]))[:1]
    rows = sheets[choose_sheet(path, names, likely, how)]
    # An error stays the text that a CSV file would have, and does not pass for a blank.
    return [[cell.value if type(cell) is CellError else cell for cell in row] for row in rows]


def choose_sheet(path: str, names: list[str], likely: list[str], how: FileOptions) -> str:
    """The sheet or variable that the user named, or else the only likely one."""
    if how.sheet is not None and how.sheet not in names:
        raise QqwError(
            f"{path} has no table {quoted(str(how.sheet))}, only {listed(map(quoted, names))}."
        )
    if how.sheet is None and len(likely) > 1:
        raise QqwError(
            f"{path} has the tables {listed(map(quoted, likely))}. Choose with "
            f"{passing(sheet=likely[0])}."
        )
    return how.sheet or likely[0]


def _below_header(path: str, rows: list[list[Any]], how: FileOptions) -> pd.DataFrame:
    rows = [
        [] if row and row[0] == _CLOSING_LINE and not _has_text(row[1:]) else row for row in rows
    ]
    # The first test settles nearly every row, and is much the quicker.
    filled = [
        at for at, row in enumerate(rows) if (len(row) > 1 and row[-1] != "") or _has_text(row)
    ]
    if not filled:
        raise QqwError(f"{path} is empty.")
    top, header = _find_header(path, rows, filled, how)
    width = len(header)
    if width < 2:
        raise QqwError(
            f"{path} does not look like a table of trials: no row has the names of two columns. "
            'If it is one, name what separates its cells, as in separator=";" (--separator ";").'
        )
    filled = [at for at in filled if at > top]
    body = [rows[at] for at in filled]
    if _has_row_names(body, width):
        body = [row[1:] for row in body]
    if set(map(len, body)) - {width}:
        for at, row in zip(filled, body, strict=True):
            if len(row) < width or _has_text(row[width:]):
                raise QqwError(
                    f"{path}, row {at + 1}: found {len(row)} cell{'s' * (len(row) > 1)}, starting "
                    f"with {quoted(as_text(row[0]))}, but the header in row {top + 1} names "
                    f"{width} columns.\nGive every column a name and every row a cell for each, "
                    "quote cells that hold the separator (such as 0,5), and delete rows that are "
                    "not trials."
                )
        body = [row[:width] for row in body]
    cells = np.array(body, dtype=object).reshape(len(body), width)
    used = [bool(name) or (cells[:, at] != "").any() for at, name in enumerate(header)]
    table = pd.DataFrame(cells, np.array(filled, dtype=int) + 1, unique_names(header), dtype=object)
    # pandas skips an empty line, but counts a row of empty cells.
    counted = [at + 1 for at in range(top + 1, len(rows)) if len(rows[at]) > 1]
    return table.loc[:, used].reindex(counted)


def _find_header(
    path: str, rows: list[list[Any]], filled: list[int], how: FileOptions
) -> tuple[int, list[str]]:
    """The place of the header among the rows, and its names."""
    top = max(
        filled[:_TITLE_ROWS],
        key=lambda at: (known_names(rows[at], how), sum(cell != "" for cell in rows[at])),
    )
    header = [as_text(cell) for cell in rows[top]]
    while header and not header[-1]:
        header.pop()
    if how.header and known_names(header, how):
        return top, named_columns(path, len(header), how)
    if how.header:
        return filled[0] - 1, named_columns(path, len(header), how)
    if len(header) > 1 and not np.isnan(list(map(as_number, header))).any():
        raise QqwError(
            f"{path} has {len(header)} columns without names.\nName them in order, as in "
            f"{passing(header=['subject', 'trial', 'choice', 'outcome'])}."
        )
    return top, header


def named_columns(path: str, width: int, how: FileOptions) -> list[str]:
    """The names that the user gave. Further columns are numbered."""
    if len(how.header) > width:
        raise QqwError(
            f"header= (--header) lists {len(how.header)} names, but {path} has {width} columns."
        )
    return unique_names([*how.header, *[""] * (width - len(how.header))])


def _has_row_names(body: list[list[Any]], width: int) -> bool:
    """R's write.table begins each row with a name of its own, and gives that column no header."""
    longer = set(map(len, body)) == {width + 1} and any(row[-1] != "" for row in body)
    return longer and len({row[0] for row in body}) == len(body) > 1


def _has_text(row: list[Any]) -> bool:
    return any(map(as_text, row))


def known_names(row: Iterable[Any], how: FileOptions) -> int:
    # Most cells are numbers, and are passed over quickly.
    words = (cell for cell in row if isinstance(cell, str) and cell.strip("-.,0123456789"))
    return len(how.header_keys.intersection(map(name_key, words)))


def unique_names(header: list[str]) -> list[str]:
    names: list[str] = []
    for position, name in enumerate(header, 1):
        names.append(free_name(name or f"column {position}", names))
    return names
