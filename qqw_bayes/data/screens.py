"""Leave out the rows that experiment software writes for instructions, breaks and the like.

They have no response, so they would pass for missed trials.
"""

import re
from collections.abc import Iterable

import numpy as np

from qqw_bayes.data.columns import name_key, words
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
_SCREEN = re.compile(r"^(instructions?|welcome|fixation|fullscreen|debrief(ing)?)( screen| page)?$")
_A_MISS = re.compile(
    r"miss|time ?d? ?out|slow|\blate\b|\bno ?(resp|answer|choice|key)|omi[st]|abort"
)


def drop_screens(
    sheet: Sheet, essential: Iterable[str], codes: MissingCodes, notes: list[str]
) -> Sheet:
    """Drop rows that lack all the `essential` columns, if another column sets them apart too.

    The columns go by their standard names, or else by the user's.
    """
    empty = np.full(len(sheet.cells), True)
    for name in essential:
        empty &= sheet.column(sheet.names.get(name, name)).equals(["", *codes.of(name)])
    header = [name for name in sheet.cells.columns if not sheet.is_as_is(name)]
    counters = [x for x in header if _COUNTER.fullmatch(x) or x == sheet.names.get("trial")]
    kinds = {x: sheet.column(x) for x in header if _KIND.fullmatch(name_key(x))}

    # The key that ends an instruction is often saved as a response.
    unpaid = sheet["outcome"].blank if kinds and "outcome" in sheet else empty
    apart = {name: _says(column, _SCREEN) & unpaid for name, column in kinds.items()}
    for rows in apart.values():
        empty = empty | rows
    if not empty.any() or empty.all():
        return sheet

    for name, column in kinds.items():
        # BIDS leaves the type of a missed trial blank, if the type is its result.
        kept = _says(column, _A_MISS) | (column.blank & (name_key(name) == "trialtype"))
        kept |= column.equals(filter(looks_missed, filter(None, column.labels)))
        apart[name] |= _only_among(column.codes, empty) & ~kept
    if counters:
        blank = {name: sheet.column(name).blank for name in counters}
        in_other_loops = _only_among(combine(*(1 * rows for rows in blank.values())), empty)
        apart[max(counters, key=lambda name: (blank[name] == in_other_loops).sum())] = (
            in_other_loops
        )

    dropped = np.any([*apart.values(), np.zeros_like(empty)], axis=0)
    if dropped.any():
        names = listed(quoted(name) for name, rows in apart.items() if rows.any())
        notes.append(f"{dropped.sum():,} row(s) were left out as not trials, going by {names}.")
    return sheet.keep(~dropped)


def _says(column: Column, pattern: re.Pattern[str]) -> np.ndarray:
    return np.array([bool(pattern.search(words(x))) for x in column.labels])[column.codes]


def _only_among(codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows whose code occurs nowhere outside `rows`."""
    return ~np.isin(codes, codes[~rows])
