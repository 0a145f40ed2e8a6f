"""Read the columns that have no standard name, for formulas and conditions."""

from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.alignment import POSITION
from qqw_bayes.data.columns import COLUMNS, OFFER, OWN, free_name
from qqw_bayes.data.missing import MissingCodes, distinct, is_far_nines, is_nines
from qqw_bayes.data.sheet import MAYBE_CONDITIONS, Column, Sheet, as_number, is_no_value, quoted

_SMALLEST_CODE = 99  # 9 and -9 are too often real


def read_covariates(
    sheet: Sheet, task: str, codes: MissingCodes, missed: np.ndarray, notes: list[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the covariates, and the user's name for each."""
    also_kept = () if task == OWN else ("gain", "loss")
    used = {yours for name, yours in sheet.names.items() if name not in also_kept}
    covariates: dict[str, Any] = {}
    yours = {}
    for name in sheet.cells.columns:
        if name in used:
            continue
        reserved = name in (*COLUMNS[task], POSITION) or (
            task == "bandit" and OFFER.fullmatch(name)
        )
        kept = free_name(f"{name}_original" if reserved else name, covariates)
        if reserved:
            notes.append(f"Your column {quoted(name)} is kept as {quoted(kept)}.")
        covariates[kept], yours[kept] = _read(sheet, name, codes, missed, notes), name
    return covariates, yours


def _read(
    sheet: Sheet, name: str, codes: MissingCodes, missed: np.ndarray, notes: list[str]
) -> Any:
    column = sheet.column(name)
    if (declared := column.equals(codes.only(name))).any():
        column = Column(sheet.cells[name].astype(object).mask(declared))
    values = column.as_covariate()
    if values.dtype != "str":
        plain = sheet.is_as_is(name) or name in sheet.names.values()
        return values if plain else _blank_codes(sheet, name, values, codes, missed, notes)
    if not sheet.is_as_is(name) and np.isfinite(column.numbers).any():
        found = distinct(column.numbers)
        # Among words, a lone -999 would be fitted as one more group.
        if len(found) == 1 and abs(found[0]) >= _SMALLEST_CODE and is_nines(found[0]):
            rows = column.numbers == found[0]
            if found[0] not in map(as_number, codes.general):
                _refuse_code(sheet, name, found[0], rows & ~missed, "are words")
            column = Column(sheet.cells[name].astype(object).mask(rows | declared))
            values = column.as_covariate()
            notes.append(f"In {quoted(name)}, {found[0]:g} was blanked on {rows.sum():,} trial(s).")
    odd = (np.isnan(column.numbers) & ~column.blank) | column.ambiguous
    if 0 < odd.sum() < (~odd & ~column.blank).sum():
        example = quoted(column.text[odd.argmax()])
        notes.append(f"Column {quoted(name)} is text, as {example} is not clearly a number.")
    if sheet.is_as_is(name):
        return values
    respelled = column.commonest_spelling
    # Among words, R's NA would be fitted as one more group.
    absent = np.array([is_no_value(x) and x not in MAYBE_CONDITIONS for x in column.labels])
    absent &= np.isnan(column.numbers).all()
    if (other := (respelled != column.labels) & ~absent).any():
        rare, usual = (quoted(labels[other.argmax()]) for labels in (column.labels, respelled))
        notes.append(f"In {quoted(name)}, {rare} was taken for {usual}.")
    if (spelled := absent & (column.labels != "")).any():
        example = quoted(column.labels[spelled.argmax()])
        keep = passing(as_is=[name])
        notes.append(f"In {quoted(name)}, {example} became a blank. If it is real, pass {keep}.")
    respelled[absent] = ""
    return pd.array([label or None for label in respelled], "str").take(column.codes)


def _blank_codes(
    sheet: Sheet, name: str, values: Any, codes: MissingCodes, missed: np.ndarray, notes: list[str]
) -> np.ndarray:
    """An age of -999 would be fitted as an age."""
    found = distinct(values)
    for number in (found[0], found[-1]) if len(found) > 1 else ():
        if abs(number) < _SMALLEST_CODE or not is_nines(number):
            continue
        if not (number < 0 <= found[1] or is_far_nines(number, found)):
            continue
        rows = values == number
        if number not in map(as_number, codes.general):
            others = found[found != number]
            span = f"run from {others[0]:g} to {others[-1]:g}"
            _refuse_code(sheet, name, number, rows & ~missed, span)
        notes.append(f"In {quoted(name)}, {number:g} was blanked on {rows.sum():,} trial(s).")
        values = np.where(rows, np.nan, values)
    return values


def _refuse_code(sheet: Sheet, name: str, number: float, rows: np.ndarray, others: str) -> None:
    sheet.refuse_any(
        rows,
        name,
        f", but the other values {others}.\nIf it marks a missing value, pass "
        f"{passing(missing=[f'{name}={number:g}'])}. If it is real, pass {passing(as_is=[name])}.",
        standard=False,
    )
