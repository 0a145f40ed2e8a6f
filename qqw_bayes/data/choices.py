"""Number choices and states from 1, and refuse codes that only look like options."""

from collections.abc import Sequence
from shlex import quote

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import missing_column, name_key
from qqw_bayes.data.missing import MISS, MissingCodes
from qqw_bayes.data.sheet import Column, Sheet, as_number, listed, quoted
from qqw_bayes.data.stimuli import number_labels, numbered, read_own_stimuli, refuse_stimuli_of_sets
from qqw_bayes.errors import QqwError

_MAX_GAPPED_OPTION = 8  # options 1, 2 and 4 are plausible; 1, 2 and 9 are not
_MOST_LISTED = 12
_CLEAR_Z = 3.5  # chance passes this for one subject in 4,000
_DOUBTFUL_Z = 2.0


def missed_rows(sheet: Sheet, name: str, codes: MissingCodes) -> np.ndarray:
    """The rows in which a column is blank or holds a declared code."""
    column = sheet[name]
    return column.blank | column.equals(codes.of(name))


def read_bandit_choices(
    sheet: Sheet,
    missed: np.ndarray,
    options: Sequence[str] | int,
    groups: tuple[np.ndarray, np.ndarray],
    notes: list[str],
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the choices, and the label of each option.

    `options` are the labels or their number, if the user gave either. `groups` codes each row's
    subject, and its run of trials that share values.
    """
    if options and not isinstance(options, int):
        return _number(sheet, "choice", missed, options, notes)
    count = options if isinstance(options, int) else None
    own = read_own_stimuli(sheet, missed, count, groups, notes)
    choice, labels = own or _number(sheet, "choice", missed, (), notes)
    if len(labels) > 2 and not count:
        for name in ("context", "block"):
            if name in sheet:
                refuse_stimuli_of_sets(sheet, name, groups[0], choice)
        if not own:
            paid = next(name for name in ("outcome", "gain", "outcome1") if name in sheet)
            _refuse_false_options(sheet, choice, labels, sheet[paid].numbers)
    return choice, labels


def read_two_step_choices(
    sheet: Sheet, codes: MissingCodes, options: Sequence[str] | int, notes: list[str]
) -> tuple[dict[str, np.ndarray], tuple[str, ...], np.ndarray]:
    """Return the choices and states, the first stage's labels, and the unfinished trials."""
    if isinstance(options, int) or len(options) not in (0, 2):
        raise QqwError("The two-step task has two first-stage options; options= must list two.")
    missed = missed_rows(sheet, "choice1", codes)
    table = {}
    table["choice1"], labels = _number(sheet, "choice1", missed, options, notes, most=2)
    for name, known in (("state1", ()), ("left1", labels)):
        if name in sheet:
            absent = missed_rows(sheet, name, codes)
            sheet.refuse_any(
                absent & ~missed,
                name,
                f", but a choice was made on this trial.\nFill it in, or ignore the column with "
                f"{passing(columns={name: None})}.",
            )
            table[name] = _number(sheet, name, absent, known, notes, most=2)[0]

    unfinished = missed
    if "choice2" in sheet:
        unfinished = missed | missed_rows(sheet, "choice2", codes)
    if "state2" in sheet:
        absent = missed_rows(sheet, "state2", codes)
        reached = "choice2" if "choice2" in sheet else "outcome"
        if reached in sheet:
            sheet.refuse_any(
                absent & ~missed & ~missed_rows(sheet, reached, codes),
                "state2",
                ", but the trial went on to its second stage.\nFill in the state that was reached.",
            )
        table["state2"] = _number(sheet, "state2", missed | absent, (), notes, most=2)[0]
        unfinished = unfinished | absent
    if "choice2" in sheet:
        table |= _read_second_choices(sheet, unfinished, table.get("state2"), notes)
    table["state2"] = _align_states(sheet, table["choice1"], table["state2"], notes)
    return table, labels, unfinished


def _read_second_choices(
    sheet: Sheet, missed: np.ndarray, state: np.ndarray | None, notes: list[str]
) -> dict[str, np.ndarray]:
    number = np.where(missed, np.nan, sheet["choice2"].numbers)
    implied = np.ceil(number / 2)
    if state is None:
        if not np.isin(number, (3, 4)).any():
            raise QqwError(
                f"{missing_column(sheet, 'state2')} Column {quoted(sheet.names['choice2'])} tells "
                "the state only if its choices are 1 or 2 in one, and 3 or 4 in the other."
            )
        if not (number == 4).any() and 0 < (number == 3).sum() < 0.1 * (~missed).sum():
            sheet.refuse_code(number == 3, "choice2", "but the other choices are 1 or 2")
        state = implied
    elif not (np.isin(number, (3, 4)).any() and (implied == state)[~missed].mean() > 0.9):
        return {"choice2": _number(sheet, "choice2", missed, (), notes, most=2)[0]}
    sheet.refuse_code(
        ~missed & ~(np.isin(number, (1, 2, 3, 4)) & (implied == state)),
        "choice2",
        "but second-stage choices are 1 or 2 in the first state, and 3 or 4 in the second",
    )
    notes.append("Second-stage choices 1 to 4 were read as options 1 and 2 of states 1 and 2.")
    return {"state2": state, "choice2": number - 2 * (implied - 1)}


def _align_states(
    sheet: Sheet, choice: np.ndarray, state: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Models take option j to lead to state j, which labels and counterbalancing need not."""
    crossed = pd.Series(2 * np.abs(choice - state) - 1)
    labelled = "state2" in sheet and np.isnan(sheet["state2"].numbers[~np.isnan(state)]).any()
    everyone = crossed.sum() > (0 if labelled else _CLEAR_Z * np.sqrt(crossed.count()))
    codes, ids = pd.factorize(sheet["subject"].text)
    evidence = (-crossed if everyone else crossed).groupby(codes)
    counts = evidence.count().to_numpy()
    z = evidence.sum().to_numpy() / np.sqrt(np.maximum(counts, 1))
    mixed = _some_differ(z)
    swap = ((z > 0) & mixed) ^ everyone
    if swap.any():
        notes.append(
            f"The two second states were swapped for {swap.sum():,} of {len(ids):,} subjects, so "
            "that option 1 usually leads to state 1."
        )
    if mixed and (doubtful := (np.abs(z) < _DOUBTFUL_Z) & (counts > 0)).any():
        notes.append(
            "The transitions leave it in doubt whether to swap for subject(s) "
            f"{listed(map(quoted, ids[doubtful]))}; check them against your design."
        )
    return np.where(swap[codes], 3 - state, state)


def _some_differ(z: np.ndarray) -> bool:
    """Whether one subject clearly goes against the rest, or several do so together."""
    # Even with transitions at 0.5, each square has a mean of 0.5 and a variance of at most 1.25.
    chance = 0.5 * len(z) + _CLEAR_Z * np.sqrt(1.25 * len(z))
    against = z[z > 0]
    return bool(z.max() > _CLEAR_Z or np.square(against).sum() > chance + _CLEAR_Z**2)


def _number(
    sheet: Sheet,
    name: str,
    missed: np.ndarray,
    declared: Sequence[str],
    notes: list[str],
    most: int = 100,
) -> tuple[np.ndarray, tuple[str, ...]]:
    column = sheet[name]
    labels = tuple(declared) or _infer_options(sheet, name, column, ~missed, most)
    codes = np.full(len(missed), np.nan)
    for number, label in enumerate(labels, 1):
        codes[column.equals([label]) & ~missed] = number
    known = listed(map(_shown, labels), "or")
    sheet.refuse_code(np.isnan(codes) & ~missed, name, f"but it should be {known}")
    if labels != (numbers := numbered(len(labels))):
        notes.append(f"In {name}, {listed(map(_shown, labels))} became {listed(numbers)}.")
    return codes, labels


def _infer_options(
    sheet: Sheet, name: str, column: Column, answered: np.ndarray, most: int
) -> tuple[str, ...]:
    numbers = column.numbers
    numeric = answered & ~np.isnan(numbers)
    if 2 * numeric.sum() >= answered.sum():
        labels = _numeric_options(numbers[numeric], most, name == "state2")
    else:
        words = pd.Series(column.text[answered & ~numeric]).value_counts().index
        spellings: dict[str, str] = {}
        for word in words:
            if not MISS.fullmatch(name_key(word)):
                spellings.setdefault(word.casefold(), word)
        labels = sorted(list(spellings.values())[:most], key=str.casefold)
    fitting = answered & column.equals(labels)
    cause = "which does not look like an option"
    if fitting.any():
        others = listed([_shown(word) for word in labels if column.equals([word]).any()], "or")
        cause = f"but the other {fitting.sum():,} {'states' if 'state' in name else 'choices'}"
        cause += f" are {others}"
    if (odd := answered & ~fitting).any():
        seen = number_labels([column], ~answered[:, None])[1]
        fits = name in ("choice", "choice1") and 2 <= len(seen) <= min(most, _MOST_LISTED)
        fix = "If it is an option, list them all as options= (--options)." * (name == "choice")
        sheet.refuse_code(odd, name, cause, _declare(seen) if fits else fix)
    return (*labels, "(never chosen)") if len(labels) == 1 else tuple(labels)


def _numeric_options(numbers: np.ndarray, most: int, is_state: bool) -> list[str]:
    """The whole numbers that are options. Any other gets refused."""
    counts = pd.Series(numbers).value_counts()
    seen = {int(number) for number in counts.index if number >= 0 and number.is_integer()}
    seen -= {number for number in seen if MISS.fullmatch(str(number))}
    if 2 <= len(seen) <= min(most, _MAX_GAPPED_OPTION) and min(seen) > _MAX_GAPPED_OPTION:
        # Key codes, such as 37, 38 and 39.
        return [str(number) for number in sorted(seen)]
    if most == 2:
        # Daw's task code numbers the first state 1, and so the second states 2 and 3.
        pairs = [(1, 2), (0, 1), (2, 3)] if is_state else [(1, 2), (0, 1)]
        return list(map(str, max(pairs, key=lambda pair: np.isin(numbers, pair).sum())))
    first = 0 if 0 in seen and (1 in seen or len(seen) != 2) else 1
    last = max([first + 1, *(number for number in seen if number <= _MAX_GAPPED_OPTION)])
    while last + 1 in seen:
        last += 1
    chosen = sorted(number for number in seen if first <= number <= last)
    # An option that nobody chose is no option, unless that leaves nothing to choose between.
    if len(chosen) < 2 and last == first + 1:
        chosen = [first, last]
    return list(map(str, chosen))


def _refuse_false_options(
    sheet: Sheet, choice: np.ndarray, labels: tuple[str, ...], outcome: np.ndarray
) -> None:
    """A code for a miss can sit next to the options. It shows by being rare or never paying."""
    answered = ~np.isnan(choice)
    counted = labels[0].isdecimal() and int(labels[0]) <= _MAX_GAPPED_OPTION
    for number, label in enumerate(labels, 1):
        if counted and label not in ("0", labels[-1]):
            continue
        rows = choice == number
        others = answered & ~rows
        if len(np.unique(choice[others])) < 2:
            continue
        # As a part of an even share. A 0, or a third option, is more often a code than a fifth is.
        least = 1 / 2 if label == "0" else 1 / 4 if len(labels) == 3 else 1 / 10
        rare = rows.sum() < least * answered.sum() / len(labels)
        own, rest = (outcome[part & ~np.isnan(outcome)] for part in (rows, others))
        unpaid = len(set(own)) < 2 <= len(set(rest)) and not ((own > 0) | (own == rest.max())).any()
        if rare or unpaid:
            known = listed((_shown(labels[int(n) - 1]) for n in np.unique(choice[others])), "or")
            cause = f"but the other {others.sum():,} choices are {known}"
            cause += "" if rare else ", and this one is never rewarded"
            sheet.refuse_code(rows, "choice", cause, _declare(labels))


def _declare(labels: Sequence[str]) -> str:
    listing = ", ".join(map(_shown, labels))
    return f"If it is an option, pass options=[{listing}] (--options {quote(','.join(labels))})."


def _shown(label: str) -> str:
    return quoted(label) if np.isnan(as_number(label)) else label
