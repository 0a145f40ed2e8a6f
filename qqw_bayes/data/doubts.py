"""Refuse rows and columns whose labels say that the table is not what it would be taken for."""

import re
from collections.abc import Iterable

import numpy as np

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import COLUMNS, RESPONSE, name_key, words
from qqw_bayes.data.grouping import successive
from qqw_bayes.data.offers import FORCED_WORDS, FREE_WORDS, NO, YES
from qqw_bayes.data.rivals import refuse_rival
from qqw_bayes.data.sheet import Column, Sheet, listed, quoted
from qqw_bayes.errors import QqwError

_PRACTICE = re.compile(
    r"(?<!no )(?<!non )(?<!not )(?<!post )(?<!after )"
    r"\b(prac(t|tice|tise)?|demo|tutorial|warm ?up|familiari[sz]ation)"
    r"(block|trial|phase|list|proc|run|round|loop)?s?\b"
)
# These are practice only if they are short and come first: training is often the task itself.
_LEAD_IN = re.compile(r"\b(train(ing)?|examples?)\b")
_LEAD_IN_SHARE = 0.2
_MOST_PHASES = 30
_FORCED_LABEL = re.compile(r"forced ?(l|r|left|right|trial)$")
_FORCED_NAMES = re.compile(r"(is)?(forced|instructed|free)(choice|trial)?")


def refuse_doubtful_labels(sheet: Sheet, task: str, filtered: Iterable[str]) -> None:
    """`filtered` are the columns on which the user has put a condition."""
    answered = ~sheet[RESPONSE[task]].blank
    for name, column in refuse_practice(sheet, answered, filtered):
        if name not in sheet.names.values():
            _refuse_ignored(sheet, task, name)
            refuse_rival(sheet, name, column, answered)
            if task == "bandit" and "forced" not in (*sheet.names, *sheet.stated):
                _refuse_forced(sheet, name, column)


def refuse_practice(
    sheet: Sheet, answered: np.ndarray, filtered: Iterable[str]
) -> list[tuple[str, Column]]:
    """Stop at rows that seem to be practice, and return the columns that could have said so."""
    subject, found = sheet["subject"].codes, []
    groups = {sheet.names.get(name) for name in ("block", "context")}
    for name in [*sheet.unmapped, *(name for name in sheet.cells if name in groups)]:
        if sheet.is_as_is(name) or name_key(name) in map(name_key, sheet.stated):
            continue
        if len(column := sheet.column(name)) > 1:
            found.append((name, column))
            if name not in filtered and len(column) <= _MOST_PHASES:
                _refuse_practice(sheet, name, column, answered, subject)
    return found


def _refuse_practice(
    sheet: Sheet, name: str, column: Column, answered: np.ndarray, subject: np.ndarray
) -> None:
    labels = _marked(name, column, _PRACTICE)
    if not labels:
        labels = _marked(name, column, _LEAD_IN)
        if not _leads_in(column.equals(labels)[answered], subject[answered]):
            return
    practice = column.equals(labels) & answered
    # A group of subjects who had practice is not a phase of the task.
    if np.isin(subject[practice], subject[answered & ~practice]).any():
        sheet.refuse_any(
            practice,
            name,
            f", so {practice.sum():,} rows seem to be practice.\nLeave them out with "
            f"{passing(where=f'{name}!=' + ','.join(labels))}. To fit them with the rest, pass "
            f"{passing(as_is=[name])}.",
            standard=False,
        )


def _marked(name: str, column: Column, kind: re.Pattern[str]) -> list[str]:
    """The labels that name a kind of trial, or that say yes in a column which is named for it."""
    labels = [text for text in column.labels if len(text) < 40 and kind.search(words(text))]
    if not labels and kind.fullmatch(re.sub(r"\b(is|trial|block)\b", "", words(name)).strip()):
        return list(dict.fromkeys(column.text[column.equals(YES)]))
    return labels


def _leads_in(marked: np.ndarray, subject: np.ndarray) -> bool:
    """Whether the marked rows are few, and come before all of their subject's other rows."""
    if not 0 < marked.sum() <= _LEAD_IN_SHARE * len(marked):
        return False
    earlier, later = successive(subject)
    return not (marked[later] & ~marked[earlier]).any()


def _refuse_ignored(sheet: Sheet, task: str, name: str) -> None:
    """A standard column of another task would look as if it counted."""
    keys = set(map(name_key, sheet.cells.columns))
    for other, response in RESPONSE.items():
        names = COLUMNS[other]
        # If the other task's responses are here too, the user has already chosen between them.
        if other == task or response in keys:
            continue
        theirs = {*names, *["option1"] * (other == "bandit")} - set(COLUMNS[task])
        if name_key(name) in map(name_key, theirs):
            raise QqwError(
                f"{sheet.name}: column {quoted(name)} belongs to the {other} task, and models of "
                f"the {task} task would ignore it.\nTo keep it as a covariate, pass "
                f"{passing(as_is=[name])}."
            )


def _refuse_forced(sheet: Sheet, name: str, column: Column) -> None:
    forced = column.equals(FORCED_WORDS)
    keep = f"To score every trial, pass {passing(columns={'forced': None})}."
    named = _FORCED_NAMES.fullmatch(name_key(name)) if len(column) == 2 else None
    flag = named and named[2] != "free" and column.equals([*YES, *NO]).all()
    worded = len(column) <= _MOST_PHASES and any(
        _FORCED_LABEL.match(words(label)) for label in column.labels if len(label) < 25
    )
    if flag or (forced.any() and (forced | column.equals([*FREE_WORDS, ""])).all()):
        fix = f"Pass {passing(columns={'forced': name})}, so that they teach and are not scored."
    elif forced.any() or named or worded:
        fix = 'Add a column "forced" that is 1 on those trials and 0 on the rest.'
    else:
        return
    raise QqwError(
        f"{sheet.name}: column {quoted(name)} holds {listed(map(quoted, column.labels))}, so some "
        f"trials seem to be forced.\n{fix} {keep}"
    )
