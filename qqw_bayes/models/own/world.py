"""Turn a simulated experiment into the table that a user's program expects."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import OWN, name_key
from qqw_bayes.data.plain import numbered_columns
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import is_per_trial
from qqw_bayes.language.drawing import extremes_of
from qqw_bayes.language.roles import Roles, scored_by
from qqw_bayes.models.own.binding import column_name, plain_number
from qqw_bayes.models.own.bound import BoundProgram
from qqw_bayes.models.own.layout import EACH
from qqw_bayes.models.own.outcomes import LIKE_A_FORGONE_ONE, LIKE_AN_OUTCOME, outcomes_of
from qqw_bayes.models.tasks.environment import Schedule

# Stands for a continuous response until it is drawn. As a time, it exceeds any likely delay.
_PLACEHOLDER = 5.0


def _number(node: t.Expression | None, model: BoundProgram) -> int | None:
    number = plain_number(node, model.given, None)
    return None if number is None else int(number)


def option_codes(model: BoundProgram, roles: Roles, name: str, usual: int) -> list[int]:
    """How a program numbers the options, and how many it has if it says so."""
    kind = model.source.columns[name].type
    low, high = (_number(end, model) for end in (kind.lower, kind.upper))
    for term in (x for x in flow.terms_in(roles.program.model) if name in scored_by(x)):
        density = flow.density_of(term)
        if density and density.distribution.startswith("bernoulli"):
            if t.root_of(density.left) == name:
                return [0, 1]
            return [-1, 1] if (low, high) == (-1, 1) else [1, 2]
    if high == 1:
        return [-1 if low == -1 else 0, 1]
    sizes = (_number(size, model) for x, size in flow.indexed_sizes(roles.program) if x == name)
    return list(range(1, (next(filter(None, sizes), None) or high or usual) + 1))


def require_no_bound(model: BoundProgram, roles: Roles) -> None:
    """An environment has no responses yet, so no ``min(rt)``, nor ``minRT`` unless it is given."""
    lowest = {name for x in map(name_key, roles.responses) for name in (f"min{x}", f"{x}min")}
    read = set(map(name_key, t.names_in(roles.program.model) - model.given.keys()))
    calls = {x for x in t.walk(roles.program) if isinstance(x, t.Call)}
    if lowest & read or calls & extremes_of(roles.responses):
        raise QqwError(
            f"{model.name} takes a bound from the responses, so simulating it needs a real table "
            "as the environment. A model such as rw+ddm, whose delay has no such bound, does not."
        )


def adapted(schedule: Schedule, model: BoundProgram, roles: Roles) -> Schedule:
    """The environment's choices become the program's, and its outcomes a column for each option."""
    world = schedule.trials
    theirs = [name for name in ("choice", "choice1", "choice2") if name in world.table]
    ours = [name for name, own in roles.responses.items() if own.is_whole]
    followers = {x.name: x for x in outcomes_of(model.source, roles, model.outcomes)}
    if len(ours) > len(theirs) and (followers or len(ours) > 1):
        raise QqwError(
            f"{model.name} makes the choices {', '.join(ours)}, but this environment has "
            f"{len(theirs)}. Use Bandit for one, TwoStep for two, or a table as the environment."
        )
    dropped = [*theirs, "report", "outcome", "outcome_unchosen", "state2"]
    table = world.table.drop(columns=dropped, errors="ignore")
    if "context" in table and table["context"].max() == 1 and "context" not in model.source.columns:
        del table["context"]
    for name in roles.responses:
        table[name] = _PLACEHOLDER
    for k, name in enumerate(ours):
        codes = option_codes(model, roles, name, len(world.options) or 2)
        if theirs and len(codes) != len(world.options):
            raise QqwError(
                f"{model.name} has {len(codes)} options for {name}, but the environment has "
                f"{len(world.options)}. Use Bandit(options={len(codes)})."
            )
        place = world.table[theirs[k]].to_numpy(int) - 1 if theirs else table["trial"] % len(codes)
        table[name] = np.take(codes, place)

    _add_columns(table, model, roles, followers, schedule)
    return replace(schedule, trials=Trials(OWN, table), outcomes=None)


def _add_columns(
    table: pd.DataFrame,
    model: BoundProgram,
    roles: Roles,
    followers: Collection[str],
    schedule: Schedule,
) -> None:
    """Give the program's other columns what the environment has: a state, outcomes and a cue."""
    world = schedule.trials
    wanted = [x for x in roles.program.data if is_per_trial(x) and not x.name.startswith(EACH)]
    wanted = [x for x in wanted if x.name != "fresh" and not x.name.endswith("_missing")]
    lacking = {column_name(x.name): len(x.type.shape) for x in wanted}
    lacking = {
        k: n for k, n in lacking.items() if k not in table and not numbered_columns(table, k)
    }
    given = {name for response in roles.responses.values() for name in response.given}
    for name in [x for x in lacking if x in followers and "state2" in world.table and x in given]:
        crosses = (world.table["choice1"] != world.table["state2"]).to_numpy()
        table[[name, f"{name}_1", f"{name}_2"]] = np.c_[
            world.table["state2"], 1 + crosses, 2 - crosses
        ]
        del lacking[name]
    if (paid := schedule.outcomes) is not None and paid.shape[1] == 2 and "choice" in world.table:
        for name in [x for x in lacking if x in followers and LIKE_A_FORGONE_ONE.search(x)]:
            first, second = paid.T
            table[name] = np.where(world.table["choice"] == 1, second, first)
            table[[f"{name}_2", f"{name}_1"]] = paid
            del lacking[name]
    likely = [x for x in lacking if LIKE_AN_OUTCOME.search(x)] or [
        x for x in lacking if x not in given
    ]
    if len(likely := likely or list(lacking)) == 1:
        _add_outcome(table, likely[0], lacking.pop(likely[0]) > 1, likely[0] in followers, schedule)
    if len(lacking) == 1 and "context" in table and min(lacking) in given:
        table[lacking.popitem()[0]] = table["context"]
    if lacking:
        raise QqwError(
            f"{model.name} reads {', '.join(lacking)}, which this environment does not make. It "
            "gives one outcome, and a context for one cue. Add the rest with its conditions=, or "
            "use a table as the environment."
        )


def _add_outcome(
    table: pd.DataFrame, name: str, is_wide: bool, is_chosen: bool, schedule: Schedule
) -> None:
    paid = schedule.outcomes
    if paid is not None and (is_wide or is_chosen):
        table[[f"{name}_{k + 1}" for k in range(paid.shape[1])]] = paid
    if not is_wide:
        # If nothing is learned from the response, the outcome tells whether the last option paid.
        table[name] = schedule.trials.table["outcome"] if paid is None or is_chosen else paid[:, -1]
