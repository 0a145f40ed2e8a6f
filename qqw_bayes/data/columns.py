"""Tell which of the user's columns is which, and from that the task."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from qqw_bayes.data.advice import passing
from qqw_bayes.data.sheet import Sheet, as_text, listed, quoted
from qqw_bayes.errors import QqwError

# The task of a table that was read for a user's own program.
OWN = "own"
# Each task's standard columns, in the order in which `Trials.table` has them.
COLUMNS = {
    "report": ("subject", "block", "trial", "context", "outcome", "report"),
    "bandit": (
        *("subject", "block", "trial", "context"),
        *("forced", "choice", "outcome", "outcome_unchosen"),
    ),
    "two_step": (
        *("subject", "block", "trial", "context"),
        *("state1", "left1", "choice1", "state2", "choice2", "outcome"),
    ),
    OWN: ("subject", "block", "trial"),
}
# A bandit may also have any number of these: what is on offer, and what each place showed.
OFFER = re.compile(r"option[1-9]\d*")
SHOWN = re.compile(r"outcome[1-9]\d*")
RESPONSE = {"report": "report", "bandit": "choice", "two_step": "choice1"}
_STANDARD = list(dict.fromkeys(name for names in COLUMNS.values() for name in names))
_NUMBERED = ("number", "num", "no", "nr", "index", "id")
_USUAL_NAMES = {
    "subject": (
        *("subj", "sub", "participant", "id"),
        *(stem + end for stem in ("subject", "subj", "sub", "participant") for end in _NUMBERED),
    ),
    # A trial's id is often that of its stimulus, and says nothing about order.
    "trial": tuple("trial" + end for end in _NUMBERED if end != "id"),
    "block": tuple("block" + end for end in _NUMBERED),
    "outcome": ("reward",),
    "choice": ("action",),
    "forced": ("isforced", "forcedchoice", "forcedtrial"),
    "choice1": ("level1choice",),
    "choice2": ("level2choice",),
}


def name_key(name: object) -> str:
    """What is left of a column's name without letter case, spaces and joining marks."""
    return _key(as_text(name))


@lru_cache(maxsize=4096)
def _key(text: str) -> str:
    return re.sub(r"[\s_.\-]", "", text.casefold())


def words(text: str) -> str:
    """The words of a name or label such as ``isPractice_2``, in lower case and with spaces."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", " ", text).lower().strip()


def known_keys(columns: Mapping[str, str | None]) -> set[str]:
    """The names by which a header row is told from the titles above it."""
    usual = (name for names in _USUAL_NAMES.values() for name in names)
    return {name_key(name) for name in (*_STANDARD, *usual, *columns.values())} - {""}


def is_subject_name(name: object) -> bool:
    return name_key(name) in ("subject", *_USUAL_NAMES["subject"])


def free_name(name: str, taken: Iterable[str]) -> str:
    """`name`, numbered if it is taken."""
    taken, free, number = set(taken), name, 1
    while free in taken:
        number += 1
        free = f"{name} ({number})"
    return free


def find_column(sheet: Sheet, name: str) -> str:
    """The column that the user means by `name`."""
    header = list(sheet.cells.columns)
    found = _matching(header, [name_key(name)])
    if as_text(name) in found and f"{as_text(name)} (2)" not in found:
        return as_text(name)
    if len(found) == 1:
        return found[0]
    raise QqwError(
        f"{sheet.name} has {'more than one' if found else 'no'} column {quoted(as_text(name))}. "
        f"Its columns are {listed(map(quoted, header))}."
    )


def join_columns(sheet: Sheet, columns: Mapping[str, str | None]) -> Sheet:
    """Add the columns that the user writes as ``session+game``: one label for each combination."""
    for name in ("subject", "block", "context"):
        yours = as_text(columns.get(name))
        if "+" in yours and not _matching(list(sheet.cells.columns), [name_key(yours)]):
            first, *rest = (sheet.column(find_column(sheet, k)) for k in yours.split("+"))
            joined = first.text
            for part in rest:
                blank = (joined == "") | (part.text == "")
                joined = np.where(blank, "", joined + "+" + part.text)
            sheet = sheet.with_column(yours, joined)
    return sheet


def identify_columns(
    sheet: Sheet, task: str | None, columns: Mapping[str, str | None]
) -> tuple[str, dict[str, str]]:
    """Return the task, and the user's column for each of its standard names that has one."""
    if task is not None and task not in RESPONSE:
        raise QqwError(f"There is no task {task!r}. The tasks are {listed(RESPONSE)}.")
    for name in columns:
        if name not in _STANDARD and not _is_numbered(name):
            raise QqwError(
                f"{name!r} is not a standard column. The standard name comes first, as in "
                f"{passing(columns={'subject': 'yours'})}. The standard names are "
                f"{listed([*_STANDARD, 'option1', 'option2'])}."
            )
    given = {name: find_column(sheet, yours) for name, yours in columns.items() if yours}
    if len(set(given.values())) < len(given):
        raise QqwError("In columns= (--column), one of your columns has two standard names.")
    header = [column for column in sheet.cells.columns if column not in given.values()]
    found = {name: [column] for name, column in given.items()}
    for name in _STANDARD:
        if name not in columns:
            found[name] = usual_columns(header, name)

    task = task or _tell_task(sheet, {name for name in found if found[name]}, set(given))
    numbered = sorted(filter(_is_numbered, given), key=lambda name: (len(name), name))
    for name in given.keys() - {*COLUMNS[task], *numbered * (task == "bandit")}:
        raise QqwError(f"The {task} task has no column {name!r}, only {listed(COLUMNS[task])}.")
    shown = list(filter(SHOWN.fullmatch, numbered))
    if shown:
        if given.keys() & {"outcome", "outcome_unchosen"}:
            raise QqwError("In columns= (--column), give either outcome or outcome1 and outcome2.")
        found |= {"outcome": [], "outcome_unchosen": []}
    elif task != "report" and not found.get("outcome"):
        parts = {name: _matching(header, [name]) for name in ("gain", "loss")}
        found |= parts if all(parts.values()) else {}
    offers = _find_offers(sheet, header, columns, given) if task == "bandit" else {}
    found |= offers
    names = {}
    for name in (*COLUMNS[task], *offers, *shown, "gain", "loss"):
        if len(found.get(name, ())) > 1:
            raise QqwError(
                f"{sheet.name}: the columns {listed(map(quoted, found[name]))} could each be "
                f'"{name}". Rename all but one, or choose with '
                f"{passing(columns={name: max(found[name], key=len)})}."
            )
        if found.get(name):
            names[name] = found[name][0]
    _require(sheet, task, names)
    return task, names


def usual_columns(header: list[str], name: str) -> list[str]:
    """The columns that have a standard name, or else one of its usual names."""
    return _matching(header, [name_key(name)]) or _matching(header, _USUAL_NAMES.get(name, ()))


def _is_numbered(name: object) -> bool:
    return isinstance(name, str) and bool(OFFER.fullmatch(name) or SHOWN.fullmatch(name))


def _find_offers(
    sheet: Sheet, header: list[str], columns: Mapping[str, str | None], given: dict[str, str]
) -> dict[str, list[str]]:
    """The candidates for option1, option2 and so on, in that order."""
    offers = {name: [column] for name, column in given.items() if OFFER.fullmatch(name)}
    if "option1" in columns and "option1" not in given:
        return {}
    for key in map(name_key, header):
        if re.fullmatch(r"option\d+", key) and key not in columns:
            offers[key] = _matching(header, [key])
    names = [f"option{number + 1}" for number in range(len(offers))]
    if offers.keys() != set(names):
        yours = [offers[key][0] for key in sorted(offers, key=lambda key: int(key[6:]))]
        raise QqwError(
            f"{sheet.name}: the columns of what is on offer must count from option1, but they are "
            f"{listed(map(quoted, yours))}.\nPass "
            f"{passing(columns=dict(zip(names, yours, strict=True)))}, or "
            f"{passing(columns={'option1': None})} if they do not name stimuli."
        )
    return {name: offers[name] for name in names}


def missing_column(sheet: Sheet, name: str) -> QqwError:
    """The error for a table that lacks a required column."""
    return QqwError(
        f'{sheet.name} has no "{name}" column. Its columns are '
        f"{listed(map(quoted, sheet.cells.columns))}.\n"
        f"Name yours with {passing(columns={name: 'yours'})}."
    )


def _require(sheet: Sheet, task: str, names: dict[str, str]) -> None:
    paid = next((name for name in ("gain", "outcome1") if name in names), "outcome")
    required = [RESPONSE[task], paid]
    if task == "two_step" and "choice2" not in names:
        required.append("state2")  # otherwise second choices numbered 1 to 4 may tell it
    for name in required:
        if name not in names:
            raise missing_column(sheet, name)
    for file, header in sheet.files.items():
        for column in names.values():
            if column not in header:
                raise QqwError(
                    f"{file} has no column {quoted(column)}, which other files have. Add it, or "
                    "leave the file out with a pattern such as data/sub*.csv."
                )


def _tell_task(sheet: Sheet, present: set[str], given: set[str]) -> str:
    tasks = [task for task in RESPONSE if RESPONSE[task] in given]
    tasks = tasks or [task for task in RESPONSE if RESPONSE[task] in present]
    if len(tasks) > 1:
        raise QqwError(
            f"{sheet.name} has the columns of more than one task: {listed(tasks)}. "
            f"Choose with {passing(task=tasks[0])}."
        )
    if not tasks:
        raise QqwError(
            f'{sheet.name} has no column of responses: "report", "choice" (bandit) or "choice1" '
            f"(two-step). Its columns are {listed(map(quoted, sheet.cells.columns))}.\n"
            f"Name yours with {passing(columns={'choice': 'yours'})}."
        )
    return tasks[0]


def _matching(header: list[str], keys: Iterable[str]) -> list[str]:
    keys = set(keys)
    return [name for name in header if not keys.isdisjoint(_keys_of(name))]


@lru_cache(maxsize=4096)
def _keys_of(name: str) -> tuple[str, str]:
    """A repeated name was numbered by `free_name`, and is still a candidate."""
    return name_key(name), name_key(re.sub(r" \(\d+\)$", "", name))
