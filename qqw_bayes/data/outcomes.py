"""Put outcomes and probability reports on their standard scales."""

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import SHOWN
from qqw_bayes.data.missing import MissingCodes, distinct, is_far_nines
from qqw_bayes.data.sheet import Column, Sheet, as_number, as_text, listed
from qqw_bayes.errors import QqwError

# Where ratings stop, and nobody's percentages do.
_SHORT_SCALES = (*range(4, 11), 20, 25, 30, 40, 50)
_STRAY_FACTOR = 5  # the Iowa gambling task's largest loss is 4.6 times the next
_STRAY_SHARE = 0.005
_FEWEST_OUTCOMES = 20
_KEEP = "If it is a real outcome, pass outcome_scale= (--outcome-scale) with the largest magnitude."


def read_reports(
    sheet: Sheet, codes: MissingCodes, scale: float | None, notes: list[str]
) -> dict[str, np.ndarray]:
    """Return the outcomes and reports of the report task, each from 0 to 1."""
    column = sheet["outcome"]
    # A code of 0 or 1 for a missed report must not erase real outcomes.
    absent = [code for code in codes.general if not 0 <= as_number(code) <= 1]
    outcome = sheet.numbers("outcome", column, column.equals(absent + codes.only("outcome")))
    if len(distinct(outcome)) < 2:
        sheet.refuse_any(
            column.equals([code for code in absent if as_number(code) in (-1, 2)]),
            "outcome",
            ", which was declared missing but could be a real outcome.\nRecode the outcomes as 0 "
            'and 1, or say in which columns it marks a miss, as in missing=["outcome=-1"].',
        )
    sheet.refuse_code(
        (outcome < 0) | (outcome > 1),
        "outcome",
        "but outcomes in the report task lie between 0 and 1",
        "Otherwise recode the outcomes as 0 and 1.",
    )

    column = sheet["report"]
    missed = column.equals(codes.of("report"))
    percent = np.zeros(len(missed), dtype=bool)
    if (np.isnan(column.numbers) & ~column.blank).any():
        text = pd.Series(column.text, dtype=object)
        bare = text.str.replace(r"(?<=\d)\s*%$", "", regex=True)
        percent, column = (bare != text).to_numpy(), Column(bare)
    report = sheet.numbers("report", column, missed)
    plain = np.where(percent, np.nan, report)
    scale = scale or _infer_report_scale(sheet, plain, bool(percent.any()))
    report = report / np.where(percent, 100, scale)
    sheet.refuse_code(
        (report < 0) | (report > 1),
        "report",
        f"but reports here run from 0 to {100 if percent.any() else scale:g}",
        "Otherwise correct it.",
    )
    if scale != 1:
        notes.append(f"Reports from 0 to {scale:g} were divided by {scale:g}.")
    elif percent.any():
        notes.append("Reports in percent were divided by 100.")
    _note_blanked("outcome", sheet["outcome"], outcome, np.isnan(report), notes)
    return {"outcome": outcome, "report": report}


def _infer_report_scale(sheet: Sheet, report: np.ndarray, beside_percent: bool) -> float:
    above, fraction = (report > 1) & (report <= 100), (report > 0) & (report < 1)
    declare = "report_scale= (--report-scale), the report that means certainty"
    # One value alone above 1, such as 99 among zeros and ones, is more likely a code.
    lone = len(np.unique(report[above])) == 1 and above.sum() < (report <= 1).sum()
    if above.sum() <= fraction.sum() or lone:
        return 100 if beside_percent and not fraction.any() else 1
    if is_far_nines(99, report) and report[above].max() == 99 and len(distinct(report[above])) > 2:
        below = report[report < 99]
        rest = np.nanmax(below)
        sheet.refuse_code(
            report == 99,
            "report",
            f"but the other reports stop at {rest:g}",
            f"If it is a percentage, pass {passing(report_scale=100)}.",
        )
    short = [scale for scale in _SHORT_SCALES if scale >= report[above].max()]
    if short and not beside_percent:
        sheet.refuse_any(
            report == report[above].max(),
            "report",
            f" as the largest report, which suits neither 0 to 1 nor 0 to 100.\nPass the report "
            f"that means certainty, as in {passing(report_scale=short[0])}, "
            f"or {passing(report_scale=100)} for percentages."
            + " If a report of 1 means no chance, subtract 1 first."
            * bool(np.nanmin(report) == 1),
        )
    if fraction.any():
        reaches = pd.Series(above).groupby(sheet["subject"].text).transform("any").to_numpy()
        sheet.refuse_any(
            fraction & ~reaches,
            "report",
            ": this subject's reports run from 0 to 1, and others' from 0 to 100.\n"
            f"Put them on one scale. If they are on one, pass {declare}.",
        )
    return 100


def read_outcomes(
    sheet: Sheet, missed: np.ndarray, codes: MissingCodes, trusted: bool, notes: list[str]
) -> dict[str, np.ndarray]:
    """Return a choice task's outcomes as the user gave them, and blank on missed trials.

    `trusted` says that the user has described the outcomes, so that odd values are real.
    """
    read = {
        name: _read_amounts(sheet, name, missed, codes, trusted, notes)
        for name in sheet.names
        if name in ("outcome", "gain", "loss", "outcome_unchosen") or SHOWN.fullmatch(name)
    }
    if "gain" in read:
        gain, loss = read.pop("gain"), read.pop("loss")
        net = np.nan_to_num(gain) - np.abs(np.nan_to_num(loss))
        read["outcome"] = np.where(np.isnan(gain) & np.isnan(loss), np.nan, net)
        notes.append("Each outcome is the gain minus the size of the loss.")
    if "outcome" in sheet and (ignored := (missed & ~sheet["outcome"].blank).sum()):
        notes.append(f"The outcomes of missed trials ({ignored:,}) were left out.")
    return read


def pick_shown(
    sheet: Sheet, shown: dict[str, np.ndarray], position: np.ndarray, places: int
) -> dict[str, np.ndarray]:
    """Turn what each place showed into the chosen and the unchosen outcome."""
    if places != 2 or list(shown) != ["outcome1", "outcome2"]:
        raise QqwError(
            f"{sheet.name}: outcome1 and outcome2 go together, and are for choices between two."
        )
    first, second = shown.values()
    return {
        "outcome": np.where(position == 0, first, second),
        "outcome_unchosen": np.where(position == 0, second, first),
    }


def _read_amounts(
    sheet: Sheet,
    name: str,
    missed: np.ndarray,
    codes: MissingCodes,
    trusted: bool,
    notes: list[str],
) -> np.ndarray:
    column = sheet[name]
    standard = name if name == "outcome_unchosen" else "outcome"
    words = [code for code in codes.general if np.isnan(as_number(code))]
    declared = column.equals(words + codes.only(standard) + codes.only(name))
    worded = ~(missed | declared | column.blank)
    if np.isnan(column.numbers[worded]).all() and len(set(column.codes[worded])) > 1:
        sheet.refuse_any(
            worded,
            name,
            ", but outcomes must be numbers.\nRecode them, as 1 for a win and 0 for a loss, or "
            f"name a column of amounts with {passing(columns={name: 'yours'})}.",
        )
    amounts = sheet.numbers(name, column, missed | declared)
    # The code for a missed choice is often a real outcome too: 0, or -1.
    for number in sorted(map(as_number, set(codes.general) - set(words)), key=abs, reverse=True):
        rows = amounts == number
        if not rows.any():
            continue
        if is_far_nines(number, amounts):
            amounts[rows] = np.nan
        elif len(distinct(amounts)) <= 2:
            notes.append(f"In {name}, {number:g} was kept as a real outcome.")
        else:
            response = "choice" if "choice" in sheet else "choice1"
            sheet.refuse_any(
                rows,
                name,
                ", which was declared missing but could be a real outcome.\nSay in which columns "
                f'it marks a miss, as in missing=["{response}={number:g}"] '
                f'(--missing {response}={number:g}). Add "{standard}={number:g}" if it marks a '
                "missing outcome too.",
            )
    _note_blanked(name, column, amounts, missed, notes)
    values = distinct(amounts)
    if not trusted and not sheet.is_as_is(name) and len(values) > 1:
        for number, others in ((values[-1], values[:-1]), (values[0], values[1:])):
            if _looks_like_code(number, amounts):
                span = f"run from {others[0]:g} to {others[-1]:g}"
                if len(others) <= 2:
                    span = "are " + listed((f"{other:g}" for other in others), "or")
                sheet.refuse_code(amounts == number, name, f"but the other outcomes {span}", _KEEP)
        _refuse_extra_zeros(sheet, name, amounts)
    return amounts


def _note_blanked(
    name: str, column: Column, amounts: np.ndarray, missed: np.ndarray, notes: list[str]
) -> None:
    if count := (np.isnan(amounts) & ~column.blank & ~missed).sum():
        notes.append(f"In {name}, declared codes were blanked on {count:,} answered trial(s).")


def _refuse_extra_zeros(sheet: Sheet, name: str, amounts: np.ndarray) -> None:
    """One mistyped outcome would set the scale, and shrink all the others."""
    known = amounts[~np.isnan(amounts)]
    sizes = np.sort(np.abs(known))
    top = sizes[-1 - max(1, int(_STRAY_SHARE * len(sizes))) :]
    gaps = np.flatnonzero((top[1:] >= _STRAY_FACTOR * top[:-1]) & (top[:-1] > 0))
    if len(sizes) >= _FEWEST_OUTCOMES and len(gaps):
        stray = np.abs(amounts) > top[gaps[0]]
        codes = [f"{name}={as_text(number)}" for number in distinct(amounts[stray])]
        sheet.refuse_any(
            stray,
            name,
            f", but all except {stray.sum():,} of the {len(sizes):,} outcomes are at most "
            f"{top[gaps[0]]:g} in size, and the largest sets the scale.\nIf it is mistyped, "
            f"correct it, or blank it with {passing(missing=codes)}. If it is real, pass "
            f"{passing(outcome_scale=float(sizes[-1]))}.",
        )


def _looks_like_code(number: float, amounts: np.ndarray) -> bool:
    """Whether a value is nines far outside the rest, or a stray third among binary outcomes."""
    stray = (amounts == number).sum() < 0.05 * (~np.isnan(amounts)).sum()
    binary = list(distinct(amounts[amounts != number])) in ([0, 1], [-1, 1])
    return bool(stray and binary) or is_far_nines(number, amounts)


def scale_outcomes(
    outcomes: dict[str, np.ndarray],
    signed: bool,
    scale: float | None,
    reverse: bool,
    notes: list[str],
) -> tuple[dict[str, np.ndarray], float]:
    """Map two-valued outcomes to 0 and 1 unless asked not to, and find the outcome scale.

    `reverse` says that lower outcomes are the better ones.
    """
    values = distinct(np.concatenate(list(outcomes.values())))
    if len(values) == 2 and (reverse or list(values) != [0, 1]) and not signed and scale is None:
        worse, better = values[::-1] if reverse else values
        keep = "" if reverse else "; signed_outcomes=True (--signed-outcomes) keeps them"
        notes.append(f"Outcomes {worse:g} and {better:g} became 0 and 1{keep}.")
        step = abs(better - worse)
        return {name: np.abs(amounts - worse) / step for name, amounts in outcomes.items()}, 1.0
    if reverse:
        notes.append("Lower outcomes are better, so their signs were reversed.")
        outcomes = {name: 0 - amounts for name, amounts in outcomes.items()}
        values = 0 - values[::-1]
    scale = float(scale or np.abs(values).max(initial=0) or 1)
    if scale != 1 or not np.isin(values, (0, 1)).all():
        span = f"from {values[0]:g} to {values[-1]:g} " if len(values) else ""
        notes.append(f"Outcomes {span}were kept; their scale is {scale:g}.")
    return outcomes, scale
