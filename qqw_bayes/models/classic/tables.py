"""Give users' and hBayesDM's files the columns that our programs take. Nothing is rescaled."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import COLUMNS, name_key
from qqw_bayes.data.grouping import codes, place_in_group
from qqw_bayes.data.sheet import Column, quoted
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError

# hBayesDM's names for our standard columns.
_THEIRS = {
    "outcome": ("reward", "feedback"),
    "context": ("cond", "pair"),
    "choice1": ("level1choice",),
    "choice2": ("level2choice",),
}
_MOST_OPTIONS = 100
_MOST_LISTED = 6


def _numbers(trials: Trials, name: str) -> pd.Series | None:
    table, keys = trials.table, (name_key(name), *_THEIRS.get(name, ()))
    column = next((x for key in keys for x in table if name_key(x) == key), None)
    if column is None:
        return None
    doubtful = pd.Series(Column(table[column]).ambiguous, table.index)
    _refuse(trials, column, doubtful, "has a mark that could separate thousands or decimals")
    values = pd.to_numeric(table[column], errors="coerce").astype(float)
    _refuse(trials, column, table[column].notna() & ~np.isfinite(values), "is not a number")
    return values


def _refuse(trials: Trials, column: str, wrong: pd.Series, problem: str) -> None:
    if wrong.any():
        at = int(wrong.argmax())
        raise QqwError(
            f'{trials.place(at)}, column "{column}": found {trials.table[column].iloc[at]}, '
            f"which {problem}. If that marks a missed trial, leave it blank."
        )


def _required(trials: Trials, name: str, low: int | None = None, high: int = 0) -> pd.Series:
    if (values := _numbers(trials, name)) is None:
        raise QqwError(
            f'The table has no column "{name}", only {", ".join(trials.table)}. Name yours with '
            f"--column {name}=yours, or with "
            f'Model(...).read(table, columns={{"{name}": "yours"}}).'
        )
    if low is not None:
        wrong = values.notna() & ~values.isin(range(low, high + 1))
        _refuse(trials, str(values.name), wrong, f"is not a whole number from {low} to {high}")
    return values


def net_outcome(trials: Trials, name: str = "outcome") -> pd.Series:
    """The outcome, or else the gain less the loss. A table with neither is said to lack `name`."""
    if _numbers(trials, "outcome") is None and _numbers(trials, "gain") is not None:
        return _required(trials, "gain") - _required(trials, "loss").abs()
    return _required(trials, name if _numbers(trials, "outcome") is None else "outcome")


def _bandit(trials: Trials, least_options: int) -> tuple[dict[str, pd.Series], int]:
    own = {"outcome": net_outcome(trials)}
    own |= {x: y for x in ("forced", "outcome_unchosen") if (y := _numbers(trials, x)) is not None}
    if _numbers(trials, "type") is None:
        own["choice"] = _required(trials, "choice", 1, _MOST_OPTIONS)
        return own, int(max(own["choice"].max(), least_options))
    first, second = divmod(shown := _required(trials, "type", 12, 98), 10)
    _refuse(trials, str(shown.name), (second == 0) | (first == second), "is not two stimuli")
    took_first = _required(trials, "choice", 0, 1)
    own |= {"choice": second + took_first * (first - second), "option1": first, "option2": second}
    return own, int(max(first.max(), second.max()))


def _two_step(trials: Trials) -> dict[str, pd.Series]:
    own = {"choice1": _required(trials, "choice1", 1, 2), "outcome": net_outcome(trials)}
    if "state2" in trials.table:
        return own | {name: _required(trials, name, 1, 2) for name in ("state2", "choice2")}
    state, choice = divmod(_required(trials, "choice2", 1, 4) + 1, 2)
    return own | {"state2": state, "choice2": choice + 1}


def as_standard(
    plain: Trials, task: str, *, blocks: bool, contexts: bool, least_options: int
) -> Trials:
    """A table of a built-in task. As in hBayesDM, a row with a blank counts for nothing."""
    table = plain.table
    own, count = (
        _bandit(plain, least_options) if "choice" in COLUMNS[task] else (_two_step(plain), 2)
    )
    context = _numbers(plain, "context") if contexts or "context" in table else None
    own["context"] = pd.Series(1, table.index) if context is None else context
    incomplete = (
        pd.DataFrame(own).drop(columns="outcome_unchosen", errors="ignore").isna().any(axis=1)
    )
    table = table.assign(**own).fillna({"context": 1})
    table.loc[incomplete, table.columns.intersection(["choice", "choice1"])] = np.nan
    standard = [name for name in COLUMNS[task] if name in table]
    table = table[[*standard, *table.columns.drop(standard)]]
    scale = float(table.filter(["outcome", "outcome_unchosen"]).abs().max(axis=None)) or 1.0
    labels = tuple(str(k + 1) for k in range(count))
    kind = "fresh" if blocks else "breaks"
    return Trials(task, table, labels, scale, plain.notes, kind, origin=plain.origin)


def _plainly_spaced(label: object) -> str:
    return " ".join(str(label).split())


def _refuse_other_case(labels: pd.Series) -> None:
    """Single letters may well be told apart by their case, but words are more likely mistyped."""
    seen: dict[str, str] = {}
    for label in labels.dropna().unique():
        if len(label) > 1 and (other := seen.setdefault(label.casefold(), label)) != label:
            raise QqwError(
                f'Column "{labels.name}" has both {quoted(other)} and {quoted(label)}. If they are '
                f"one {labels.name}, spell them alike. If not, rename one."
            )


def numbered(trials: Trials, name: str) -> Trials:
    """Number a column of labels from 1, in their sorted order, unless it is so already."""
    given = trials.table[name] if name in trials.table else _required(trials, name)
    if given.dtype.kind in "iuf" and given.dropna().isin(range(1, _MOST_OPTIONS + 1)).all():
        return trials
    if given.dtype.kind not in "biuf":
        given = given.map(_plainly_spaced, na_action="ignore")
        _refuse_other_case(given)
    places, labels = pd.factorize(given, sort=True)
    first = ", ".join(f"{k} is {label}" for k, label in enumerate(labels[:_MOST_LISTED], start=1))
    more = ", and so on" * (len(labels) > _MOST_LISTED)
    table = trials.table.assign(**{name: np.where(places < 0, np.nan, places + 1)})
    return replace(trials, table=table, notes=(*trials.notes, f'In "{name}", {first}{more}.'))


def with_both_amounts(trials: Trials) -> Trials:
    """A blank beside an amount may be a zero, or a trial to leave out."""
    table = trials.table
    if {"gain", "loss", "choice"} <= set(table):
        half = (table["gain"].isna() != table["loss"].isna()) & table["choice"].notna()
        if half.any():
            raise QqwError(
                f'{trials.place(int(half.argmax()))} has only one of "gain" and "loss". '
                "Write 0 where there was none, or leave the choice blank to drop the trial."
            )
    return trials


def counted(trials: Trials, name: str, within: list[str]) -> Trials:
    """With a column that counts trials from 1 in each of a subject's groups, unless it has one."""
    if name in trials.table:
        return trials
    place = place_in_group(codes(trials.table, ["subject", *within])) + 1
    return replace(trials, table=trials.table.assign(**{name: place}))
