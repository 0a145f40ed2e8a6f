"""Cells as the user gave them, what they say, and where they came from."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.origin import Origin
from qqw_bayes.errors import QqwError

# How R, pandas, MATLAB, SPSS, Excel, PsychoPy and jsPsych write a cell that has no value.
_BLANKS = frozenset(["", ".", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "undefined"])
# Alone or among other words, these may be someone's initials or name, or a condition.
_MAYBE_NAMES = {"NA", "na", "Nan", "None"}
MAYBE_CONDITIONS = {"None", "none", "NONE", "null", "Null"}
# What a failed calculation leaves in a spreadsheet or a program.
_ERROR = re.compile(r"#[A-Z/0_]+[!?]|#{3,}|Err:\d+|NaT|[+-]?[Ii]nf(inity)?|\[\]")
_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)
# With thousands separators that cannot be decimal marks: 1,250.5, 1.250,5, 1 250 or 1,250,000.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def as_text(value: object) -> str:
    """Spell a cell in the same way whichever format held it."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip("\0\ufeff").strip())
    if value is None or value is pd.NA or value is pd.NaT or value != value:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_texts(given: str | Iterable[object] | None) -> tuple[str, ...]:
    """The items of a list, or of a text with commas between them."""
    given = given.split(",") if isinstance(given, str) else given
    return tuple(map(as_text, given)) if isinstance(given, Iterable) else ()


def as_number(text: str) -> float:
    """The number that a cell spells, with a decimal point or comma, or NaN."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if not _NUMBER.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "")
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return _TRUTH.get(text.casefold(), np.nan)


def is_no_value(text: str) -> bool:
    return text.casefold() in _BLANKS or bool(_ERROR.fullmatch(text))


def quoted(text: str) -> str:
    """Quote a user's text for a message, short and without control characters."""
    return json.dumps(text if len(text) <= 60 else text[:57] + "...", ensure_ascii=False)


def listed(words: Iterable[str], last: str = "and") -> str:
    """Join words as in a sentence."""
    *first, final = words
    if len(first) > 20:
        return f"{', '.join(first[:20])} and {len(first) - 19:,} more"
    return f"{', '.join(first)} {last} {final}" if first else final


class Column:
    """One column, parsed once for each distinct cell: trial tables have few of those.

    `labels` has one entry for each distinct cell, and `codes` gives each row's place in it.
    """

    def __init__(self, cells: pd.Series) -> None:
        try:
            self.codes, distinct = cells.array.factorize()
        except TypeError:  # lists and dicts, as in a DataFrame made from jsPsych's JSON
            self.codes, distinct = cells.map(as_text).array.factorize()
        self._distinct = distinct.to_numpy(dtype=object)
        if (absent := self.codes < 0).any():
            self.codes[absent] = len(distinct)
            self._distinct = np.append(self._distinct, np.nan)

    def __len__(self) -> int:
        """The number of distinct cells."""
        return len(self._distinct)

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([as_text(cell) for cell in self._distinct], dtype=object)

    @property
    def commonest_spelling(self) -> np.ndarray:
        """`labels`, the commonest for those that differ only in case, width or a full stop."""
        keys = [unicodedata.normalize("NFKC", x).casefold().removesuffix(".") for x in self.labels]
        usual: dict[str, str] = {}
        for at in np.argsort(-np.bincount(self.codes), stable=True):
            usual.setdefault(keys[at], self.labels[at])
        return np.array([usual[key] for key in keys], dtype=object)

    @property
    def text(self) -> np.ndarray:
        return self.labels[self.codes]

    @property
    def numbers(self) -> np.ndarray:
        """NaN where a cell is blank or not a number."""
        return self._parsed[0][self.codes]

    @property
    def blank(self) -> np.ndarray:
        return self._parsed[1][self.codes]

    @cached_property
    def _parsed(self) -> tuple[np.ndarray, np.ndarray]:
        plain = self._plain_numbers()
        if plain is not None:
            return plain, np.isnan(plain)
        numbers = np.array([as_number(label) for label in self.labels], dtype=float)
        return numbers, np.array([label.casefold() in _BLANKS for label in self.labels], dtype=bool)

    def _plain_numbers(self) -> np.ndarray | None:
        """The fast way, for a column such as reaction times in which every cell differs."""
        cells = self._distinct
        try:
            if "_" in "".join([cell for cell in cells if type(cell) is str]):
                return None  # float("1_2") is 12
            return np.where(cells == "", np.nan, cells).astype(float)
        except TypeError, ValueError, OverflowError:
            return None

    @property
    def ambiguous(self) -> np.ndarray:
        """Rows such as 1,250 or 1.250, if no other cell shows whether that marks thousands."""
        numbers = self._parsed[0]
        cells = [cell.strip() for cell in self._distinct[np.isfinite(numbers)] if type(cell) is str]
        doubtful = set(filter(_THOUSANDS.fullmatch, cells))
        if not doubtful:
            return np.zeros(len(self.codes), dtype=bool)
        comma, point = (
            any(map(re.compile(rf"[^{mark}]*[{mark}][^.,]*").fullmatch, set(cells) - doubtful))
            for mark in ",."
        )
        # A point is a decimal point, unless it stands beside decimal commas or only whole hundreds.
        point = not comma and (point or not (np.abs(numbers) >= 100).any())
        marks = ("." if point else "") + ("," if comma else "")
        doubtful = {cell for cell in doubtful if cell[-4] not in marks}
        found = [type(cell) is str and cell.strip() in doubtful for cell in self._distinct]
        return np.array(found)[self.codes]

    def equals(self, values: Iterable[str]) -> np.ndarray:
        """Rows that hold one of these values, as a number or as text in any letter case."""
        found = np.zeros(len(self._distinct), dtype=bool)
        for value in values:
            if value == "":
                found |= self._parsed[1]
            elif np.isnan(number := as_number(value)):
                found |= [label.casefold() == value.casefold() for label in self.labels]
            else:
                found |= self._parsed[0] == number
        return found[self.codes]

    def as_covariate(self) -> np.ndarray | pd.api.extensions.ExtensionArray:
        """Numbers if every cell is one, and otherwise text."""
        numbers, blank = self._parsed
        # Beyond 2**53 floats merge neighbours, and such long numbers are ids anyway.
        exact = blank | np.isinf(numbers) | (np.abs(numbers) < 2**53)
        if not exact.all() or self.ambiguous.any():
            return pd.array([label or None for label in self.labels], "str").take(self.codes)
        whole = np.isfinite(numbers).all() and (numbers == np.round(numbers)).all()
        return self.numbers.astype(np.int64) if whole else self.numbers


@dataclass(frozen=True)
class Sheet:
    """Unchecked rows, which remember their origin so that a message can point at it.

    Attributes
    ----------
    name : str
        The whole source, as messages call it.
    cells : DataFrame
        Under the user's column names. The index is each row's position in the input.
    files : dict
        Each file's name and the columns it has. Empty for a DataFrame.
    origin : Origin
    names : dict
        The user's column for each standard name, once that is known.
    alone : bool
        Whether the source is one file that was named by itself.
    stated : set
        The standard names for which the user gave a column, or said that there is none.
    as_is : set
        The columns that the user does not want questioned.
    """

    name: str
    cells: pd.DataFrame
    files: dict[str, list[str]]
    origin: Origin
    names: dict[str, str]
    alone: bool = False
    stated: frozenset[str] = frozenset()
    as_is: frozenset[str] = frozenset()
    _parsed: dict[str, Column] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> Column:
        """The column that has this standard name."""
        return self.column(self.names[name])

    def column(self, yours: str) -> Column:
        """The column that has this name of the user's. Each is parsed once."""
        if yours not in self._parsed:
            self._parsed[yours] = Column(self.cells[yours])
        return self._parsed[yours]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    @property
    def unmapped(self) -> list[str]:
        """The user's columns that have no standard name."""
        return [name for name in self.cells.columns if name not in self.names.values()]

    @property
    def file(self) -> np.ndarray:
        """For each row of `cells`, the place of its file in `files`."""
        return self.origin.file[self.cells.index]

    def keep(self, rows: np.ndarray) -> Sheet:
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def with_column(self, name: str, cells: np.ndarray) -> Sheet:
        files = {file: [*header, name] for file, header in self.files.items()}
        return replace(self, cells=self.cells.assign(**{name: cells}), files=files)

    def by_file(self, labels: list[str]) -> np.ndarray:
        """Spread one label for each file over its rows."""
        return np.array(labels, dtype=object)[self.file]

    def is_as_is(self, name: str) -> bool:
        """Whether a column, by its standard name or the user's, is not to be questioned."""
        return name in self.as_is or self.names.get(name) in self.as_is

    def place(self, at: int) -> str:
        """Where the user will find one of `cells`' rows."""
        return self.origin.place(self.cells.index[at])

    def cell(self, at: int, name: str) -> str:
        return as_text(self.cells[self.names[name]].iloc[at])

    def refuse(self, at: int, name: str, problem: str, *, standard: bool = True) -> NoReturn:
        """Stop at a cell. `problem` follows "found <the cell>".

        `name` is a standard name, or else the user's.
        """
        subject = self.cell(at, "subject") if name != "subject" and "subject" in self else ""
        whose = f" (subject {quoted(subject)})" if subject else ""
        column = self.names[name] if standard else name
        text = as_text(self.cells[column].iloc[at])
        found = "a blank" if not text else text if _NUMBER.fullmatch(text) else quoted(text)
        raise QqwError(f"{self.place(at)}{whose}, column {quoted(column)}: found {found}{problem}")

    def refuse_any(
        self, rows: np.ndarray, name: str, problem: str, *, standard: bool = True
    ) -> None:
        """Stop at the first of these rows, if there is one."""
        if rows.any():
            self.refuse(int(rows.argmax()), name, problem, standard=standard)

    def refuse_no_label(self, name: str, fix: str) -> None:
        """Stop at a cell that would make a subject, block or context of rows that have none."""
        column, joined = self[name], "+" in self.names[name]
        parts = [label.split("+") if joined else [label] for label in column.labels]
        every = set().union(*parts)
        absent = set(filter(is_no_value, every))
        if self.is_as_is(name):
            absent &= {""}
        elif len(every) == 1 or any(map(str.isalpha, every - absent)):
            absent -= _MAYBE_NAMES if name == "subject" else MAYBE_CONDITIONS
        rows = np.array([not absent.isdisjoint(own) for own in parts])[column.codes]
        if rows.any() and self.cell(int(rows.argmax()), name):
            fix += f" If it is a real {name}, pass {passing(as_is=[self.names[name]])}."
        self.refuse_any(rows, name, f", but every trial needs a {name}.\n{fix} {DROP_ROWS}")

    def refuse_other_case(self, name: str) -> None:
        """Stop at a label that is another one but for its letter case or the like."""
        column = self[name]
        usual = column.commonest_spelling
        rows = (usual != column.labels)[column.codes]
        if rows.any() and not self.is_as_is(name):
            self.refuse_any(
                rows,
                name,
                f", but other rows have {quoted(usual[column.codes[rows.argmax()]])}.\nIf they are "
                f"one {name}, spell them alike. If not, pass {passing(as_is=[self.names[name]])}.",
            )

    def refuse_code(self, rows: np.ndarray, name: str, cause: str, other_fix: str = "") -> None:
        """Stop at the first of these rows, whose cell may be an undeclared code for a miss."""
        if rows.any():
            text = self.cell(int(rows.argmax()), name)
            code = text if re.fullmatch(r"-?\d+(\.\d+)?", text) else quoted(text)
            fix = f"If {code} marks a missed trial, pass missing=[{code}] (--missing {code})."
            self.refuse_any(rows, name, f", {cause}.\n{fix} {other_fix}".rstrip())

    def numbers(self, name: str, column: Column, skip: np.ndarray) -> np.ndarray:
        """A column that must hold numbers, with NaN in its blanks and in the skipped rows."""
        numbers = np.where(skip, np.nan, column.numbers)
        wrong = ~(skip | column.blank | np.isfinite(numbers))
        self.refuse_code(wrong, name, "which is not a usable number", f"Or correct it. {DROP_ROWS}")
        self.refuse_any(
            column.ambiguous & ~skip,
            name,
            ", in which the mark could separate thousands or decimals.\n"
            "Save the column without thousands separators, or with more or fewer decimals.",
        )
        return numbers


DROP_ROWS = (
    "If the row is not a trial, delete it or leave it out with a filter such as "
    'where="phase=test" (--where phase=test).'
)
