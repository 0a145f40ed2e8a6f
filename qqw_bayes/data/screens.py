"""Leave out the rows that experiment software writes for instructions, breaks and the like.

They have no response, so they would pass for missed trials. A row in doubt stays, since a missed
trial still counts as time in rules such as `rw_decay`.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import SHOWN, name_key, words
from qqw_bayes.data.grouping import combine
from qqw_bayes.data.missing import MissingCodes, looks_missed
from qqw_bayes.data.sheet import Column, Sheet, listed, quoted

# PsychoPy fills in a loop's counters on that loop's rows alone.
_COUNTER = re.compile(r"(.+\.)?this(N|TrialN|RepN|Index)")
# Where jsPsych, lab.js, Gorilla, E-Prime, BIDS and people themselves say what a row is.
_KIND = re.compile(
    r"(trial|event|zone|screen|row)(type|name|part)|testpart"
    r"|task|phase|event|screen|display|routine|sender|procedure"
)
_MOST_KINDS = 8  # among the trials; a column with more names their stimuli
_SCREEN = re.compile(r"(instructions?|welcome|fixation|fullscreen|debrief(ing)?)( screen| page)?")
# Such a row may repeat its trial's outcome.
_BETWEEN = re.compile(rf"{_SCREEN.pattern}|feedback|\b(iti|isi|break|rest|pause)\b")
_A_MISS = re.compile(
    r"miss|time ?d? ?out|slow|\blate\b|\bno ?(resp|answer|choice|key)|omi[st]|abort"
)


def drop_screens(
    sheet: Sheet, essential: Iterable[str], codes: MissingCodes, notes: list[str]
) -> Sheet:
    """Drop rows that lack all the `essential` columns, if another column sets them apart too.

    The columns go by their standard names, or else by the user's.
    """
    empty, timed_out = np.full(len(sheet.cells), True), np.full(len(sheet.cells), False)
    for name in essential:
        column = sheet.column(sheet.names.get(name, name))
        empty &= column.equals(["", *codes.of(name)])
        timed_out |= column.equals(["None"])  # PsychoPy waited for a key, and none came
    header = [name for name in sheet.cells.columns if not sheet.is_as_is(name)]
    kinds = {name: _kinds(sheet.column(name)) for name in header if _KIND.fullmatch(name_key(name))}

    # The key that ends an instruction is often saved as a response.
    outcomes = [x for x in sheet.names if x in ("outcome", "gain", "loss") or SHOWN.fullmatch(x)]
    unpaid = np.all([sheet[x].blank for x in outcomes], axis=0) if outcomes else empty
    apart = {name: _rows_where(kind, _SCREEN.fullmatch) & unpaid for name, kind in kinds.items()}
    empty = np.any([empty, *apart.values()], axis=0)
    if not empty.any() or empty.all():
        return sheet

    unlabelled = np.all([sheet.column(name).blank for name in kinds], axis=0)
    # An outcome without a choice is a trial that was only watched.
    watched = ~unpaid & ~np.any([_rows_where(x, _BETWEEN.search) for x in kinds.values()], axis=0)
    for name, kind in kinds.items():
        if len(np.unique(kind.codes[~empty])) <= _MOST_KINDS:
            missed = _rows_where(kind, lambda x: x and (_A_MISS.search(x) or looks_missed(x)))
            # BIDS leaves the type of a missed trial blank, if the type is its result.
            missed |= sheet.column(name).blank & (name_key(name) == "trialtype")
            apart[name] |= _only_among(kind.codes, empty) & ~(missed | unlabelled | watched)
    if counters := [x for x in header if _COUNTER.fullmatch(x) or x == sheet.names.get("trial")]:
        blank = {name: sheet.column(name).blank for name in counters}
        loops = combine(*(1 * rows for rows in blank.values()))
        outside = _only_among(loops, empty) & ~timed_out
        for name in counters:
            # A missed trial may skip an inner loop, such as that of its feedback.
            outside &= ~_next_trials(sheet, name, ~empty)
        apart[max(counters, key=lambda name: (blank[name] == outside).sum())] = outside

    if not (telling := [name for name, rows in apart.items() if rows.any()]):
        return sheet
    dropped, names = np.any(list(apart.values()), axis=0), listed(map(quoted, telling))
    notes.append(f"{dropped.sum():,} row(s) were left out as not trials, going by {names}.")
    return sheet.keep(~dropped)


def _next_trials(sheet: Sheet, name: str, answered: np.ndarray) -> np.ndarray:
    """The rows on which a counter moves on, if it does so with most responses."""
    column = sheet.column(name)
    of_any_loop = name.startswith("this") and "." not in name
    counts_trials = 2 * np.count_nonzero(np.diff(column.codes[answered])) >= answered.sum()
    moves = (np.diff(column.codes, prepend=-1) != 0) & ~column.blank
    return moves & (counts_trials and not of_any_loop)


def _kinds(column: Column) -> pd.Categorical:
    """Each row's label without its numbers, so that ``trial_1`` and ``trial_2`` are one kind."""
    return pd.Categorical(list(map(words, column.labels))).take(column.codes)


def _rows_where(kinds: pd.Categorical, holds: Callable[[str], object]) -> np.ndarray:
    return np.array([bool(holds(kind)) for kind in kinds.categories])[kinds.codes]


def _only_among(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows whose code occurs nowhere outside `rows`."""
    return ~np.isin(codes, codes[~rows])
