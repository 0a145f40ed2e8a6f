"""Which of a program's columns follow from its responses, and what each option would have paid."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.grouping import codes
from qqw_bayes.data.plain import numbered_columns
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language.conditions import is_per_trial
from qqw_bayes.language.drawing import SCORED
from qqw_bayes.language.roles import Roles
from qqw_bayes.models.own.source import Source
from qqw_bayes.models.tasks.base import Arms
from qqw_bayes.models.tasks.checks import Columns

LIKE_AN_OUTCOME = re.compile(r"outcome|rew|feedb|gain|loss|pay|points|win|^fb|^r$", re.IGNORECASE)
LIKE_A_FORGONE_ONE = re.compile(r"unchosen|fore?gone|counterf|(^|_)cf", re.IGNORECASE)
PAYOFF = "qqw_payoff_"
_MOST_ARMS = 200
_MOST_SETTINGS = 30
# A pattern counts only if it holds on this many trials, and on nearly all.
_ENOUGH_TRIALS, _NEARLY_ALL = 50, 0.97
_MOST_KINDS = 12


@dataclass(frozen=True)
class Outcome:
    """A column that follows from a response.

    Attributes
    ----------
    causes : tuple of str
        The columns that tell the arm which pays: any earlier outcomes, and last the response.
    setting : tuple of str
        The whole numbers that are known before that response, such as a cue.
    companions : tuple of Outcome
        Those that are borrowed with it, from the same trial.
    """

    name: str
    is_whole: bool
    causes: tuple[str, ...]
    setting: tuple[str, ...]
    companions: tuple[Outcome, ...] = ()


def _read_after_choosing(roles: Roles) -> list[str]:
    first = next((x for x in roles.responses.values() if x.is_whole), None)
    if first is None:
        return []
    known = {*roles.responses, *first.given, "fresh"}
    names = (x.name for x in roles.program.data if is_per_trial(x) and x.name not in known)
    return [x for x in names if not x.startswith("qqw_") and not x.endswith("_missing")]


def _is_plainly_an_outcome(name: str) -> bool:
    return bool(LIKE_AN_OUTCOME.search(name) or LIKE_A_FORGONE_ONE.search(name))


def outcomes_of(source: Source, roles: Roles, stated: list[str] | None) -> list[Outcome]:
    """In the order in which they become known. Nothing in a program says which they are."""
    columns = {x.name: x for x in roles.program.data if is_per_trial(x)}
    choices = [x for x in roles.responses.values() if x.is_whole]
    later = _read_after_choosing(roles)
    single = [x for x in later if len(columns[x].type.shape) == 1]
    if stated is None and not any(x.feeds_back for x in choices):
        return []
    for name in set(stated or ()) - set(single):
        raise QqwError(
            f"outcomes= (--outcome) names {name!r}, which is not a column that {source.name} reads "
            f"only after a choice. Those are: {', '.join(single) or 'none'}."
        )
    found: list[Outcome] = []
    for choice, following in zip(choices, [*choices[1:], None], strict=True):
        own = [x for x in single if x not in (y.name for y in found)]
        own = [x for x in own if following is None or x in following.given]
        if stated is not None:
            own = [x for x in own if x in stated]
        elif (len(own) > 1 or single != later) and not all(map(_is_plainly_an_outcome, own)):
            raise QqwError(
                f"{source.name} learns from {', '.join(own)} after the response {choice.name}, and "
                "does not say which of them depend on it. Name those with outcomes=[...] "
                "(--outcome). The others are replayed as they were recorded."
            )
        earlier = [x.name for x in found if x.is_whole and x.name in choice.given]
        setting = choice.given - {*earlier, *roles.responses} & columns.keys()
        setting = {x for x in setting if columns[x].type.base == "int" and x != "fresh"}
        setting = {x for x in setting if len(columns[x].type.shape) == 1}
        causes, cues = (*earlier, choice.name), tuple(sorted(setting))
        found += [Outcome(x, columns[x].type.base == "int", causes, cues) for x in own]
    return found


def _spans(outcome: Outcome, rows: Columns, scored: NDArray) -> list[tuple[int, int]]:
    """Each cause's lowest value, and the number from there to its highest."""
    values = [rows[name][scored] for name in outcome.causes]
    spans = [(int(x.min(initial=2**31)), int(np.ptp(x)) + 1 if len(x) else 1) for x in values]
    if np.prod([count for _, count in spans]) > _MOST_ARMS:
        raise QqwError(
            f"{outcome.name} follows from over {_MOST_ARMS} options, too many to simulate."
        )
    return spans


def consequence(outcome: Outcome, rows: Columns, scored: NDArray) -> tuple[str, str]:
    """The declaration of what each arm pays, and the statement that takes the chosen one's."""
    arm, width = "1", 1
    spans = _spans(outcome, rows, scored)
    for name, (low, count) in zip(outcome.causes[::-1], spans[::-1], strict=True):
        arm, width = f"{arm} + {width} * ({name}[t] - ({low}))", width * count
    payoff = PAYOFF + outcome.name
    if not outcome.companions:
        kind = "int" if outcome.is_whole else "real"
        taking = f"{outcome.name}[t] = {payoff}[t, {arm}];"
        return f"array[n_trials, {width}] {kind} {payoff};", taking
    together, taking = (outcome, *outcome.companions), ""
    for k, own in enumerate(together, 1):
        taking += f"{own.name}[t] = {'to_int' * own.is_whole}({payoff}[t, {arm}, {k}]);"
    return f"array[n_trials, {width}, {len(together)}] real {payoff};", taking


def _taken(outcome: Outcome, trials: Trials, rows: Columns, scored: NDArray) -> tuple[NDArray, int]:
    """The arm that each row of the table took, or -1, and the number of arms."""
    lows, shape = zip(*_spans(outcome, rows, scored), strict=True)
    places = [rows[x][scored].astype(int) - k for x, k in zip(outcome.causes, lows, strict=True)]
    taken = np.full(len(trials.table), -1)
    taken[rows["row"][scored]] = np.ravel_multi_index(places, shape)
    return taken, int(np.prod(shape))


def _column_for_each_arm(
    table: pd.DataFrame, name: str, taken: NDArray, count: int
) -> NDArray | None:
    """What each arm would have given, if a column always repeats another that the arm selects.

    That is so of ``reward`` and ``reward_1``, of a forgone reward and the other option's column,
    and of a chosen stimulus and the one on that side.
    """
    numbers, arms = table.select_dtypes("number")[taken >= 0], taken[taken >= 0]
    seen, used = numbers[name].to_numpy(float), np.unique(arms)

    def repeats(column: str, where: NDArray) -> bool:
        values = numbers[column].to_numpy(float)
        return np.isfinite(values).all() and ((values == seen) | np.isnan(seen))[where].all()

    def is_selected_by(column: str, own: NDArray) -> bool:
        # Where the arm was not taken, a column may hold only a filler.
        varies = min(numbers[column][own].nunique(), numbers[column][~own].nunique()) > 1
        return repeats(column, own) and varies and not repeats(column, ~own)

    numbered = numbered_columns(numbers, name)
    found = dict(enumerate(numbered) if len(numbered) == count else zip(used, numbered))  # noqa: B905
    named = len(numbered) in (count, len(used))
    if not named or not all(repeats(found[arm], arms == arm) for arm in used):
        if len(arms) < _ENOUGH_TRIALS:
            return None
        found = {k: next((x for x in numbers if is_selected_by(x, arms == k)), "") for k in used}
        if not all(found.values()):
            return None
    known = np.zeros((len(table), count))
    known[:, list(found)] = table[list(found.values())].to_numpy(float)
    return known


def _known(outcome: Outcome, trials: Trials, rows: Columns) -> NDArray | None:
    arms = _taken(outcome, trials, rows, rows[SCORED + outcome.causes[-1]])
    is_number = trials.table[outcome.name].dtype.kind in "iuf"
    return _column_for_each_arm(trials.table, outcome.name, *arms) if is_number else None


def grouped(outcomes: list[Outcome], trials: Trials, rows: Columns) -> list[Outcome]:
    """Borrow a response's outcomes together, so that a gain and a loss still exclude each other."""
    groups: dict[tuple[str, ...], list[Outcome]] = {}
    for outcome in outcomes:
        alone = len(outcomes) == 1 or _known(outcome, trials, rows) is not None
        groups.setdefault((*outcome.causes, outcome.name * alone), []).append(outcome)
    return [replace(first, companions=tuple(rest)) for first, *rest in groups.values()]


def _is_a_cue(table: pd.DataFrame, name: str) -> bool:
    """As against a counter, whose values hardly recur within a subject."""
    recurs = 3 * table.groupby("subject")[name].nunique().sum() <= len(table)
    return recurs or table[name].nunique() <= _MOST_SETTINGS


def arms_of(outcome: Outcome, trials: Trials, rows: Columns, scored: NDArray) -> Arms:
    """From a column for each option if the table has them, and else to be borrowed."""
    table, (taken, count) = trials.table, _taken(outcome, trials, rows, scored)
    seen, kinds = table[outcome.name].to_numpy(float), None
    if outcome.companions:
        values = table[[x.name for x in (outcome, *outcome.companions)]].to_numpy(float)
        complete, seen = ~np.isnan(values).any(axis=1), np.full(len(table), np.nan)
        kinds, seen[complete] = np.unique(values[complete], axis=0, return_inverse=True)

    setting = [x for x in outcome.setting if x in table and _is_a_cue(table, x)]
    keys = table[list(dict.fromkeys([*trials.restarts, *setting]))].astype(str).fillna("")
    context = codes(keys, list(keys))
    about = {"subject": table["subject"].to_numpy(), "context": context, "outcome": seen}
    means = table.filter(regex=r"^mean_\d+$")
    world = pd.DataFrame(about | dict(means.reset_index(drop=True).items()))
    names = list(means) if means.shape[1] == count else [f"qqw_mean_{k}" for k in range(count)]
    known = _known(outcome, trials, rows)
    return Arms(taken, np.full(len(table), -1), names, Trials(OWN, world), known, kinds)


def _share_told_by(values: NDArray, others: Collection[NDArray]) -> float:
    """The share of values that are the commonest among trials on which the others are alike."""
    alike = np.unique(np.c_[np.zeros(len(values)), *others], axis=0, return_inverse=True)[1]
    if alike.max() >= _MOST_KINDS:
        return 0.0
    commonest = (np.unique_counts(values[alike == k]).counts.max() for k in range(alike.max() + 1))
    return sum(commonest) / len(values)


def _is_recoding(values: NDArray, before: NDArray, others: Collection[NDArray]) -> bool:
    """Whether the others tell these values, which neither their own past nor a guess does."""
    if len(values) < _ENOUGH_TRIALS or (values == before).mean() > _NEARLY_ALL:
        return False
    if _share_told_by(values, [before]) > _NEARLY_ALL:
        return False
    if any((values == x).mean() > _NEARLY_ALL for x in others):
        return True
    return _share_told_by(values, others) > _NEARLY_ALL and _share_told_by(values, ()) < 0.9


def _single(names: Collection[str], rows: Columns) -> Iterator[str]:
    """The user's own columns that have one number for each trial."""
    return (x for x in sorted(names) if rows[x].ndim == 1 and not x.startswith("qqw_"))


def refuse_copies(roles: Roles, outcomes: list[Outcome], rows: Columns) -> None:
    """A column made from the last trial's choice would not follow the choices that are drawn."""
    drawn = [*roles.responses, *(x.name for x in outcomes)]
    given = {name for response in roles.responses.values() for name in response.given}
    last = np.flatnonzero(np.diff(rows["sequence"]) == 0)
    for name in _single(given - set(drawn), rows):
        for others in (*([x] for x in drawn), drawn):
            earlier = [rows[x][last] for x in others]
            if _is_recoding(rows[name][last + 1], rows[name][last], earlier):
                raise QqwError(
                    f'The column "{name}" follows from the last trial\'s {" and ".join(others)}, '
                    "so it would change if the model ran free. Work it out in the program instead, "
                    f"from {' and '.join(f'{x}[t - 1]' for x in others)}."
                )


def refuse_replays(roles: Roles, outcomes: list[Outcome], trials: Trials, rows: Columns) -> None:
    """A recoded choice, or the chosen stimulus, cannot be replayed beside drawn choices."""
    drawn = {*roles.responses, *(x.name for x in outcomes)}
    replayed = {x.name for x in roles.program.data} & set(trials.table) & rows.keys() - drawn
    for choice in (x for x in roles.responses.values() if x.is_whole):
        scored = rows[SCORED + choice.name]
        made = rows[choice.name][scored]
        if not len(made) or np.ptp(made) >= _MOST_KINDS:
            continue
        for name in _single(replayed, rows):
            values, problem = rows[name][scored], f'The column "{name}" follows from {choice.name}'
            # A good learner's choices can nearly tell a cue, but never exactly.
            if _share_told_by(values, [made]) == 1 and _is_recoding(
                values[1:], values[:-1], [made[1:]]
            ):
                raise QqwError(
                    f"{problem}, so it would change if the model ran free. Work it out in the "
                    f"program instead, from {choice.name}[t]."
                )
            own = Outcome(name, True, (choice.name,), ())
            if name not in choice.given and _known(own, trials, rows) is not None:
                raise QqwError(
                    f"{problem}, so it cannot be replayed as it was recorded. Name it in "
                    "outcomes=[...] (--outcome), with any others that depend on the response."
                )
