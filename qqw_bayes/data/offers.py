"""Read what was on offer on each trial of a bandit, and which trials were forced."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.choices import missed_rows
from qqw_bayes.data.columns import OFFER
from qqw_bayes.data.missing import MissingCodes, looks_missed
from qqw_bayes.data.sheet import Sheet, listed, quoted
from qqw_bayes.data.stimuli import number_labels, numbered, set_sizes, within
from qqw_bayes.errors import QqwError

YES, NO = ("1", "yes", "y", "t"), ("0", "no", "n", "f")
FORCED_WORDS = ("forced", "instructed", "forced choice", "forced_choice", "forced-choice")
FREE_WORDS = ("free", "choice", "free choice", "free_choice", "free-choice")
_MOST_PLACES, _MOST_COLUMNS = 4, 10  # in the search for an offer that nobody mapped
_FEWEST_CHOICES = 20


def read_offers(
    sheet: Sheet,
    missed: np.ndarray,
    codes: MissingCodes,
    declared: Sequence[str],
    positions: Sequence[str],
    groups: tuple[np.ndarray, np.ndarray],
    notes: list[str],
) -> tuple[dict[str, np.ndarray], tuple[str, ...], np.ndarray]:
    """Return ``choice`` and ``option1``, ... as stimuli, their labels, and each chosen position.

    `groups` codes each row's subject, and its run of trials that share values.
    """
    names = [name for name in sheet.names if OFFER.fullmatch(name)]
    absent = np.column_stack([missed_rows(sheet, name, codes) for name in names])
    for at, name in enumerate(names):
        absent[:, at] &= ~sheet[name].equals(declared)
    offered, labels = number_labels([sheet[name] for name in names], absent, declared)
    for at, name in enumerate(names):
        if declared:
            sheet.refuse_any(offered[:, at] == 0, name, ", which options= (--options) lacks.")
        twice = (offered[:, :at] == offered[:, [at]]).any(axis=1)
        sheet.refuse_any(twice, name, f", which is on offer twice.\nCorrect it. {_ignore(sheet)}")
    if len(names) == 1:
        offered = _with_the_other(sheet, offered, groups[1])

    position = _chosen_positions(sheet, missed, offered, labels, positions)
    choice = np.where(missed, np.nan, offered[np.arange(len(offered)), position])
    for code, label in enumerate(labels, 1):
        if not declared and (label == "0" or looks_missed(label)) and code not in choice:
            at = int((offered == code).any(axis=0).argmax())
            sheet.refuse_any(
                offered[:, at] == code,
                names[at],
                ", which nobody chose.\nIf it marks an empty place, pass "
                f"{passing(missing=[f'{names[at]}={label}'])}. If it is a stimulus, list them all "
                "as options= (--options).",
            )
    if positions:
        notes.append(
            f"Choices {listed(map(quoted, positions))} became the stimuli in those places."
        )

    # Blanks go last, so that the first columns hold what is on offer.
    offered = np.take_along_axis(
        offered, np.argsort(np.isnan(offered), axis=1, stable=True), axis=1
    )
    table = np.column_stack([choice, offered])
    sizes = set_sizes(groups[0], table)
    if not declared and len(sizes) and 1 < sizes.min() == sizes.max() < len(labels):
        table, labels = within(groups[0], table), numbered(sizes.max())
        notes.append(f"Each subject's own {len(labels)} stimuli were numbered from 1.")
    elif labels and labels != numbered(len(labels)):
        notes.append(f"Stimuli {listed(map(quoted, labels))} were numbered from 1.")
    read = {f"option{at}": table[:, at] for at in range(1, table.shape[1])}
    return read | {"choice": table[:, 0]}, labels, position


def _ignore(sheet: Sheet) -> str:
    yours = quoted(sheet.names["option1"])
    return f"If {yours} does not name a stimulus, pass {passing(columns={'option1': None})}."


def _with_the_other(sheet: Sheet, first: np.ndarray, sequence: np.ndarray) -> np.ndarray:
    """Where two stimuli swap places, the one in the first place tells the other."""
    if np.nanmax(first, initial=0) == 2:
        return np.column_stack([first, 3 - first])
    shown = pd.Series(first[:, 0]).groupby(sequence)
    sheet.refuse_any(
        shown.transform("nunique").to_numpy() != 2,
        "option1",
        ", but this column alone does not tell what else was on offer.\nName the other with "
        f"{passing(columns={'option2': 'yours'})}. {_ignore(sheet)}",
    )
    both = (shown.transform("min") + shown.transform("max")).to_numpy()
    return np.column_stack([first, both - first[:, 0]])


def _chosen_positions(
    sheet: Sheet,
    missed: np.ndarray,
    offered: np.ndarray,
    labels: Sequence[str],
    positions: Sequence[str],
) -> np.ndarray:
    """The column of `offered` that each choice picks, counting from 0."""
    column, places = sheet["choice"], offered.shape[1]
    if positions and len(positions) != places:
        raise QqwError(
            f"positions= (--positions) lists {len(positions)} places, but there are {places}."
        )
    said = number_labels([column], missed[:, None], positions or labels)[0]
    if positions:
        known = listed(map(quoted, positions), "or")
        sheet.refuse_code(said[:, 0] == 0, "choice", f"but it should be {known}")
        picked = (said == np.arange(places) + 1) & ~np.isnan(offered)
    else:
        picked = said == offered
    wrong = ~missed & ~picked.any(axis=1)
    if wrong.any() and not positions:
        seen = number_labels([column], missed[:, None])[1]
        sides = [label for label in seen if not looks_missed(label)]
        if len(sides) == places:
            sheet.refuse_any(
                wrong,
                "choice",
                ", which is not on offer on this trial.\nIf choices are places, list them in the "
                f"order of option1, option2 and so on, as in {passing(positions=sides)}. "
                f"{_ignore(sheet)}",
            )
    sheet.refuse_code(
        wrong, "choice", "which is not on offer on this trial", f"Or correct it. {_ignore(sheet)}"
    )
    return picked.argmax(axis=1)


def refuse_unmapped_offers(sheet: Sheet, missed: np.ndarray, sequence: np.ndarray) -> None:
    """Choices between two of six stimuli would be fitted as choices among all six."""
    if "option1" in sheet.stated or (~missed).sum() < _FEWEST_CHOICES:
        return
    choice = sheet["choice"]
    codes, labels = number_labels([choice], missed[:, None])
    most = set_sizes(sequence, codes).max()
    if most < 3:
        return
    chosen: dict[str, np.ndarray] = {}
    for name in sheet.unmapped:
        column = sheet.column(name)
        if len(column) <= 2 * len(labels) and not sheet.is_as_is(name):
            rows = (number_labels([column], missed[:, None], labels)[0] == codes)[~missed, 0]
            chosen |= {name: rows} if rows.any() else {}
    for count in range(2, min(most, _MOST_PLACES + 1)):
        for names in combinations(list(chosen)[:_MOST_COLUMNS], count):
            if (np.sum([chosen[name] for name in names], axis=0) == 1).all():
                columns = {f"option{at}": name for at, name in enumerate(names, 1)}
                raise QqwError(
                    f"{sheet.name}: all {len(labels):,} options would be on offer at once, but "
                    f"each choice is in one of the columns {listed(map(quoted, names))}.\nIf these "
                    f"hold what was on offer, pass {passing(columns=columns)}. If not, pass "
                    f"{passing(columns={'option1': None})}."
                )


def read_forced(
    sheet: Sheet, missed: np.ndarray, table: dict[str, np.ndarray], notes: list[str]
) -> dict[str, np.ndarray]:
    """The column ``forced``, if the user has one or some trials offer one stimulus alone."""
    forced = np.zeros(len(missed), dtype=bool)
    if "forced" in sheet:
        column = sheet["forced"]
        forced = column.equals([*YES, *FORCED_WORDS])
        sheet.refuse_any(
            ~(forced | column.equals([*NO, *FREE_WORDS]) | (column.blank & missed)),
            "forced",
            ", but it should be 1 on a forced trial and 0 on a free one.\nRecode it, or ignore the "
            f"column with {passing(columns={'forced': None})}.",
        )
    if "option2" in table:
        forced = forced | (np.isnan(table["option2"]) & ~missed)
    if forced[~missed].all() and not missed.all():
        raise QqwError(f"{sheet.name}: every trial is forced, so there is no choice to fit.")
    if forced.any():
        notes.append(f"The {forced.sum():,} forced trials teach, and are not scored.")
    return {"forced": forced * 1.0} if "forced" in sheet or forced.any() else {}


def refuse_unclear_unchosen(sheet: Sheet, table: dict[str, np.ndarray]) -> None:
    """An unchosen outcome belongs to a stimulus only where two are on offer."""
    offers = [codes for name, codes in table.items() if OFFER.fullmatch(name)]
    if offers and "outcome_unchosen" in sheet:
        sheet.refuse_any(
            ~np.isnan(table["outcome_unchosen"]) & (np.isfinite(np.array(offers)).sum(axis=0) != 2),
            "outcome_unchosen",
            ", but this trial does not offer exactly two stimuli, so it is not clear whose outcome "
            f"that is.\nBlank it, or pass {passing(columns={'outcome_unchosen': None})}.",
        )
