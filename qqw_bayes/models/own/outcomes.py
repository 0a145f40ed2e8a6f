"""Which of a program's columns follow from its responses, and what each option would have paid."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.grouping import codes
from qqw_bayes.data.plain import numbered_columns
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language.conditions import is_per_trial
from qqw_bayes.language.roles import Roles
from qqw_bayes.models.own.source import Source
from qqw_bayes.models.tasks.base import Arms
from qqw_bayes.models.tasks.checks import Columns

LIKE_AN_OUTCOME = re.compile(r"outcome|rew|feedb|gain|loss|pay|points|win|^fb|^r$", re.IGNORECASE)
PAYOFF = "qqw_payoff_"
_MOST_ARMS = 200
_MOST_SETTINGS = 30


@dataclass(frozen=True)
class Outcome:
    """A column that follows from a response.

    Attributes
    ----------
    causes : tuple of str
        The columns that tell the arm which pays: any earlier outcomes, and last the response.
    setting : tuple of str
        The whole numbers that are known before that response, such as a cue.
    """

    name: str
    is_whole: bool
    causes: tuple[str, ...]
    setting: tuple[str, ...]


def outcomes_of(source: Source, roles: Roles, stated: list[str] | None) -> list[Outcome]:
    """In the order in which they become known. Nothing in a program says which they are."""
    columns = {x.name: x for x in roles.program.data if is_per_trial(x)}
    choices = [x for x in roles.responses.values() if x.is_whole]
    later = [x for x in columns if x not in roles.responses and not x.startswith("qqw_")]
    later = [x for x in later if x != "fresh" and not x.endswith("_missing")]
    later = [x for x in later if choices and x not in choices[0].given]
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
        elif (len(own) > 1 or single != later) and not all(map(LIKE_AN_OUTCOME.search, own)):
            raise QqwError(
                f"{source.name} learns from {', '.join(own)} after the response {choice.name}, and "
                "does not say which of them depend on it. Name those with outcomes=[...] "
                "(--outcome). The others are replayed as they were recorded."
            )
        earlier = [x.name for x in found if x.is_whole and x.name in choice.given]
        setting = choice.given - {*earlier, *roles.responses} & columns.keys()
        setting = {x for x in setting if columns[x].type.base == "int" and x != "fresh"}
        setting = {x for x in setting if len(columns[x].type.shape) == 1}
        found += [
            Outcome(
                x, columns[x].type.base == "int", (*earlier, choice.name), tuple(sorted(setting))
            )
            for x in own
        ]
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
    for name, (low, count) in reversed(
        list(zip(outcome.causes, _spans(outcome, rows, scored), strict=True))
    ):
        arm, width = f"{arm} + {width} * ({name}[t] - ({low}))", width * count
    kind, payoff = "int" if outcome.is_whole else "real", PAYOFF + outcome.name
    return f"array[n_trials, {width}] {kind} {payoff};", f"{outcome.name}[t] = {payoff}[t, {arm}];"


def arms_of(outcome: Outcome, trials: Trials, rows: Columns, scored: NDArray) -> Arms:
    """From a column for each option if the table has them, and else to be borrowed."""
    table, spans = trials.table, _spans(outcome, rows, scored)
    shape, at = [count for _, count in spans], rows["row"][scored]
    places = [
        rows[x][scored].astype(int) - low for x, (low, _) in zip(outcome.causes, spans, strict=True)
    ]
    taken, count = np.full(len(table), -1), int(np.prod(shape))
    taken[at] = np.ravel_multi_index(places, shape)
    seen = table[outcome.name].to_numpy(float)

    known, used = None, np.unique(taken[at])
    names = numbered_columns(table.select_dtypes("number"), outcome.name)
    if len(names) in (count, len(used)):
        known = np.zeros((len(table), count))
        known[:, slice(None) if len(names) == count else used] = table[names].to_numpy(float)
        shown = np.where(np.isnan(seen[at]), known[at, taken[at]], seen[at])
        known = (
            known
            if (known[at, taken[at]] == shown).all() and np.isfinite(known[at]).all()
            else None
        )

    setting = [x for x in outcome.setting if x in table and table[x].nunique() <= _MOST_SETTINGS]
    keys = table[list(dict.fromkeys([*trials.restarts, *setting]))].astype(str).fillna("")
    context = codes(keys, list(keys))
    about = {"subject": table["subject"].to_numpy(), "context": context, "outcome": seen}
    means = table.filter(regex=r"^mean_\d+$")
    world = pd.DataFrame(about | dict(means.reset_index(drop=True).items()))
    names = list(means) if means.shape[1] == count else [f"qqw_mean_{k}" for k in range(count)]
    return Arms(taken, np.full(len(table), -1), names, Trials(OWN, world), known)


def refuse_copies(roles: Roles, outcomes: list[Outcome], rows: Columns) -> None:
    """A column of the last trial's choices would not follow the choices that are drawn."""
    fed_back = any(x.feeds_back for x in roles.responses.values())
    drawn = [*roles.responses, *(x.name for x in outcomes)]
    given = {name for response in roles.responses.values() for name in response.given}
    follows = np.diff(rows["sequence"]) == 0
    for name in (
        x for x in given - set(drawn) if rows[x].ndim == 1 and len(np.unique(rows[x])) > 1
    ):
        for other in drawn:
            copied = rows[name][1:][follows] == rows[other][:-1][follows]
            if len(copied) > 50 and copied.mean() > 0.97 > (np.diff(rows[other]) == 0).mean():
                way_out = f"Read {other}[t - 1] in the program instead"
                raise QqwError(
                    f'The column "{name}" repeats the last trial\'s {other}, so it would change if '
                    f"the model {'ran free' if fed_back else 'drew its own responses'}. {way_out}."
                )
