"""Keep the rows that meet conditions such as ``phase=test``. Nothing is evaluated as code."""

import operator
import re
from collections.abc import Iterable

import numpy as np

from qqw_bayes.data.columns import find_column
from qqw_bayes.data.sheet import Sheet, as_number, as_text, listed, quoted
from qqw_bayes.errors import QqwError

_CONDITION = re.compile(r"([^!=<>]+)(!=|<=|>=|==|=|<|>)(.*)", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def filter_rows(
    sheet: Sheet, where: str | Iterable[str] | None, notes: list[str]
) -> tuple[Sheet, set[str]]:
    """Keep the rows that meet every condition, and say which columns the conditions name."""
    if where is None:
        return sheet, set()
    conditions = [where] if isinstance(where, str) or not isinstance(where, Iterable) else where
    keep = np.ones(len(sheet.cells), dtype=bool)
    named = set()
    for condition in conditions:
        name, rows = _meets(sheet, condition)
        named.add(name)
        keep &= rows
    if not keep.any():
        raise QqwError(f"No row of {sheet.name} meets every condition in where= (--where).")
    notes.append(f"The filter left out {(~keep).sum():,} of {len(keep):,} rows.")
    return sheet.keep(keep), named


def _meets(sheet: Sheet, condition: str) -> tuple[str, np.ndarray]:
    parts = _CONDITION.fullmatch(condition) if isinstance(condition, str) else None
    if not parts:
        raise QqwError(
            f"Cannot understand the filter {condition!r}. Write a column, one of = != < <= > >=, "
            'and a value, as in where="phase=test" (--where phase=test).'
        )
    name, relation, value = (part.strip() for part in parts.groups())
    if name in sheet and name not in sheet.cells:
        name = sheet.names[name]
    name = find_column(sheet, name)
    column = sheet.column(name)
    if relation in _ORDERINGS:
        if np.isnan(limit := as_number(value)):
            raise QqwError(f"In the filter {quoted(condition)}, {relation} needs a number.")
        return name, _ORDERINGS[relation](column.numbers, limit)

    found = np.zeros(len(sheet.cells), dtype=bool)
    for word in value.split(","):
        word = as_text(word.strip().strip("\"'"))
        # Subjects 007 and 7 are different people.
        rows = column.text == word if name == sheet.names.get("subject") else column.equals([word])
        if word and not rows.any():  # a mistyped "practise" would keep the practice rows
            raise QqwError(
                f"The filter {quoted(condition)} names {quoted(word)}, but column {quoted(name)} "
                f"of {sheet.name} holds only {listed(map(quoted, dict.fromkeys(column.labels)))}."
            )
        found |= rows
    return name, ~found if relation == "!=" else found
