"""Number the stimuli that choices name, also where each subject has their own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.grouping import combine
from qqw_bayes.data.missing import looks_missed
from qqw_bayes.data.sheet import Column, Sheet, as_number, as_text, listed, quoted

_TRIALS_FOR_EACH = 5  # with fewer, a subject may simply not have tried every option


def number_labels(
    columns: Sequence[Column], absent: np.ndarray, declared: Sequence[str] = ()
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Code columns that share their labels, from 1. `absent` and the result are (row, column).

    Numbers come first, and then words in alphabetical order, unless the labels are `declared`.
    A label that is not declared gets 0.
    """
    spelled: dict[float | str, str] = {_key(label): label for label in declared}
    for column, blank in zip(columns, absent.T, strict=True):
        for label in () if declared else column.labels[pd.unique(column.codes[~blank])]:
            key = _key(label)
            spelled.setdefault(key, label if isinstance(key, str) else as_text(key))
    keys = list(spelled) if declared else sorted(spelled, key=lambda k: (isinstance(k, str), k))
    number = {key: at for at, key in enumerate(keys, 1)}
    codes = [
        np.array([number.get(_key(label), 0) for label in column.labels])[column.codes]
        for column in columns
    ]
    return np.where(absent, np.nan, np.column_stack(codes)), tuple(spelled[key] for key in keys)


def _key(label: str) -> float | str:
    number = as_number(label)
    # Beyond 2**53 floats merge neighbours.
    return number if abs(number) < 2**53 else label.casefold()


def within(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Renumber (row, column) codes from 1 within each group of rows, keeping their order."""
    cells = pd.Series(codes.ravel()).groupby(np.repeat(groups, codes.shape[1]))
    return cells.rank(method="dense").to_numpy().reshape(codes.shape)


def set_sizes(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """How many different codes each group has, for the groups that have any."""
    row, place = np.nonzero(~np.isnan(codes))
    pair = combine(groups[row], codes[row, place].astype(int))
    sizes = np.bincount(groups[row][~pd.Index(pair).duplicated()])
    return sizes[sizes > 0]


def numbered(count: int) -> tuple[str, ...]:
    return tuple(str(number + 1) for number in range(count))


def read_own_stimuli(
    sheet: Sheet,
    missed: np.ndarray,
    count: int | None,
    groups: tuple[np.ndarray, np.ndarray],
    notes: list[str],
) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """The choices and their labels if subjects have their own stimuli, and otherwise None.

    `count` is the number of options, if the user gave it. `groups` codes each row's subject, and
    its run of trials that share values.
    """
    subject, sequence = groups
    codes, labels = number_labels([sheet["choice"]], missed[:, None])
    doubtful = np.isin(codes[:, 0], [k for k, word in enumerate(labels, 1) if looks_missed(word)])
    if count is not None:
        sheet.refuse_code(doubtful, "choice", "which does not look like an option")
        if len(labels) <= count:
            spare = [f"(never chosen {k + 1})" for k in range(count - len(labels))]
            return codes[:, 0], (*labels, *spare)
        by_subject = set_sizes(subject, codes).max() <= count
        own = within(subject if by_subject else sequence, codes)[:, 0]
        sheet.refuse_any(
            own > count,
            "choice",
            f", one of more than {count} options that this subject chose from.\nCorrect it, or "
            f"options= (--options). If the offer changes from trial to trial, {NAME_OFFERS}.",
        )
        whose = "subject's" if by_subject else "block's or context's"
        notes.append(f"Each {whose} own stimuli became {listed(numbered(count))}.")
        return own, numbered(count)

    if len(labels) < 3 or doubtful.any():
        return None
    sizes = set_sizes(subject, codes)
    most, usual = int(sizes.max()), np.median(sizes)
    if most == len(labels) or (usual < most and 2 * usual > len(labels)):
        return None
    trials = np.bincount(subject[~missed])
    enough = trials[trials > 0].min() >= _TRIALS_FOR_EACH * most
    if sizes.min() == most > 1 and enough and not _has_unpaid_zero(sheet):
        notes.append(
            f"Each subject chose among their own {most} of {len(labels):,} stimuli, which became "
            f"{listed(numbered(most))}."
        )
        return within(subject, codes)[:, 0], numbered(most)
    everyone = passing(options=list(labels)) if len(labels) <= 12 else "their labels as options="
    sheet.refuse(
        int(np.flatnonzero(~missed)[pd.Series(codes[~missed, 0]).drop_duplicates().index[most]]),
        "choice",
        f", one of {len(labels):,} options, but no subject uses more than {most}.\nIf each subject "
        f"has their own stimuli, say how many with {passing(options=max(most, 2))}. If all were on "
        f"offer to everyone, pass {everyone}.",
    )


def _has_unpaid_zero(sheet: Sheet) -> bool:
    """A 0 that never pays is more likely a missed trial than one subject's stimulus."""
    zero = sheet["choice"].equals(["0"])
    return bool(
        zero.any() and "outcome" in sheet and not (sheet["outcome"].numbers[zero] > 0).any()
    )


def refuse_stimuli_of_sets(
    sheet: Sheet, name: str, subject: np.ndarray, choice: np.ndarray
) -> None:
    """Four pairs of stimuli numbered 1 to 8 would be fitted as one choice among eight."""
    used = pd.DataFrame({"subject": subject, "set": sheet[name].text, "choice": choice})
    used = used.dropna().drop_duplicates()
    sizes = used.groupby(["subject", "set"]).size()
    several = len(sizes) > used["subject"].nunique()
    if several and sizes.max() > 1 and not used.duplicated(["subject", "choice"]).any():
        sheet.refuse(
            int(used.index[used["set"] != used.groupby("subject")["set"].transform("first")][0]),
            "choice",
            f", and no two {name}s in {quoted(sheet.names[name])} share an option, so choices seem "
            f"to name stimuli.\nIf each {name} has its own, say how many with "
            f"{passing(options=int(sizes.max()))}. If all were on offer on every trial, list them, "
            "as in options=[1, 2, 3, 4] (--options 1,2,3,4).",
        )


NAME_OFFERS = "name its columns, as in " + passing(columns={"option1": "left", "option2": "right"})
