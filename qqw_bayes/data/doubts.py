"""Refuse rows and columns whose labels say that the table is not what it would be taken for."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import COLUMNS, RESPONSE, name_key
from qqw_bayes.data.offers import FORCED_WORDS, FREE_WORDS
from qqw_bayes.data.sheet import Column, Sheet, listed, quoted
from qqw_bayes.errors import QqwError

# Not "training", which is often the learning phase itself.
_PRACTICE = re.compile(
    r"(?<!no )(?<!non )(?<!not )(?<!post )(?<!after )"
    r"\b(prac(t|tice|tise)?|demo|tutorial|warm ?up|familiari[sz]ation)\b"
)
_MOST_PHASES = 30
_RIVALS = {"outcome": ("reward", "rewarded", "rew", "payoff"), "choice": ("action",)}
_FORCED_NAMES = re.compile(r"(is)?(forced|instructed|free)(choice|trial)?")


def refuse_doubtful_labels(sheet: Sheet, task: str, filtered: Iterable[str]) -> None:
    """`filtered` are the columns on which the user has put a condition."""
    answered = ~sheet[RESPONSE[task]].blank
    subject = sheet["subject"].codes
    groups = {sheet.names.get(name) for name in ("block", "context")}
    spare = [name for name in sheet.cells if name not in sheet.names.values()]
    for name in [*spare, *(name for name in sheet.cells if name in groups)]:
        if sheet.is_as_is(name) or name_key(name) in map(name_key, sheet.stated):
            continue
        column = Column(sheet.cells[name])
        if len(column) < 2:
            continue
        if name not in filtered and len(column) <= _MOST_PHASES:
            _refuse_practice(sheet, name, column, answered, subject)
        if name in spare:
            _refuse_ignored(sheet, task, name)
            _refuse_rival(sheet, name, column, answered)
            if task == "bandit" and "forced" not in (*sheet.names, *sheet.stated):
                _refuse_forced(sheet, name, column)


def _words(text: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", " ", text).lower()


def _refuse_practice(
    sheet: Sheet, name: str, column: Column, answered: np.ndarray, subject: np.ndarray
) -> None:
    labels = [text for text in column.labels if len(text) < 40 and _PRACTICE.search(_words(text))]
    if not labels and _PRACTICE.fullmatch(
        re.sub(r"\b(is|trial|block)\b", "", _words(name)).strip()
    ):
        labels = list(dict.fromkeys(column.text[column.equals(["1", "yes", "y"])]))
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


def _refuse_ignored(sheet: Sheet, task: str, name: str) -> None:
    """A standard column of another task would look as if it counted."""
    keys = set(map(name_key, sheet.cells.columns))
    for other, names in COLUMNS.items():
        # If the other task's responses are here too, the user has already chosen between them.
        if other == task or RESPONSE[other] in keys:
            continue
        theirs = {*names, *["option1"] * (other == "bandit")} - set(COLUMNS[task])
        if name_key(name) in map(name_key, theirs):
            raise QqwError(
                f"{sheet.name}: column {quoted(name)} belongs to the {other} task, and models of "
                f"the {task} task would ignore it.\nTo keep it as a covariate, pass "
                f"{passing(as_is=[name])}."
            )


def _refuse_rival(sheet: Sheet, name: str, column: Column, answered: np.ndarray) -> None:
    """``outcome`` beside ``reward`` is often whether the choice was correct."""
    for role, rivals in _RIVALS.items():
        if name_key(name) not in rivals or role not in sheet:
            continue
        if role in sheet.stated or sheet.is_as_is(role):
            continue
        taken = sheet[role]
        rows = answered & ~taken.blank & ~column.blank
        pairs = pd.DataFrame({"taken": taken.codes[rows], "rival": column.codes[rows]})
        first = np.flatnonzero(rows)[pairs.drop_duplicates().index]
        same = len(first) == pairs["taken"].nunique() == pairs["rival"].nunique()
        if role == "outcome":
            if not np.isfinite(column.numbers[rows]).any():
                continue
            rising = np.diff(column.numbers[first][np.argsort(taken.numbers[first])]) > 0
            same = same and rising.all() and np.isfinite(taken.numbers[first]).any()
        if not same:
            yours = sheet.names[role]
            raise QqwError(
                f"{sheet.name}: the columns {quoted(yours)} and {quoted(name)} differ, and either "
                f"could be the {role} that subjects learn from.\nChoose with "
                f"{passing(columns={role: name})} or {passing(columns={role: yours})}."
            )


def _refuse_forced(sheet: Sheet, name: str, column: Column) -> None:
    forced = column.equals(FORCED_WORDS)
    keep = f"To score every trial, pass {passing(columns={'forced': None})}."
    if forced.any() and (forced | column.equals([*FREE_WORDS, ""])).all():
        fix = f"Pass {passing(columns={'forced': name})}, so that they teach and are not scored."
    elif forced.any() or (len(column) == 2 and _FORCED_NAMES.fullmatch(name_key(name))):
        fix = 'Add a column "forced" that is 1 on those trials and 0 on the rest.'
    else:
        return
    raise QqwError(
        f"{sheet.name}: column {quoted(name)} holds {listed(map(quoted, column.labels))}, so some "
        f"trials seem to be forced.\n{fix} {keep}"
    )
