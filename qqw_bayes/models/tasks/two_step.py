"""The two-step task: a first choice leads to one of two states, where the outcome is won."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.packing import Cells, Store
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter, value_weight
from qqw_bayes.models.tasks.base import (
    START,
    Columns,
    Prepared,
    Ridges,
    common_rows,
    from_zero,
    previous,
    take,
)

if TYPE_CHECKING:
    from qqw_bayes.models.model import Model

OPTIONS: Mapping[str, str] = {
    "weighted": "one inverse temperature and a model-based weight, in place of three betas",
    "side": "a tendency to press the same side again",
}
WITHOUT_RULE: Mapping[str, str] = {}
DOMAINS: tuple[str, ...] = ()
RIDGES: Ridges = {}

USUAL_TRANSITION = 0.7
# In the store, keys 0 to 3 are second-stage values and the first-stage values follow.
_FIRST_STAGE_KEYS = 4


def parameters(model: Model) -> list[Parameter]:
    weighted = "weighted" in model.options
    listed = [START, Parameter("eligibility", "credit to the first choice", 0, 1, 0.5)]
    if weighted:
        listed.append(value_weight("beta", "inverse temperature"))
        listed.append(Parameter("w", "weight of planning against habit", 0, 1, 0.5))
    else:
        listed.append(value_weight("beta_mb", "weight of model-based values"))
        listed.append(value_weight("beta_mf", "weight of model-free values"))
        listed.append(value_weight("beta2", "inverse temperature at the second stage"))
    # Under +weighted, beta multiplies stickiness, which is then in the outcomes' units.
    sticky = Parameter("stickiness", "pull of the last first choice", doubt=1, knee=1)
    listed.append(replace(sticky, unit=int(weighted)))
    if "side" in model.options:
        listed.append(replace(listed[-1], name="side_stickiness", meaning="pull of the last side"))
    return listed


def check(model: Model) -> None:
    transition, burn_in = model.transition, model.burn_in
    if transition is not None and not 0.5 < transition <= 1:
        raise QqwError(
            f"transition is the probability of an option's usual state, so it lies above 0.5 and "
            f"at most at 1; got {transition}."
        )
    if burn_in < 0 or burn_in != int(burn_in):
        raise QqwError(f"burn_in is a number of trials, 0 or more; got {burn_in}.")


def unidentified(model: Model) -> str | None:
    return None


def features(trials: Trials, model: Model) -> frozenset[str]:
    second = trials.table.get("choice2")
    return frozenset(["no_second_choice"] if second is None or second.isna().all() else [])


def template_context(model: Model) -> dict[str, Any]:
    first = ["beta", "w", "beta_mb", "beta_mf", "stickiness", "side_stickiness"]
    return {
        "first_weights": [name for name in first if name in model.parameters],
        "second_weight": "beta" if "weighted" in model.options else "beta2",
    }


def prepare(trials: Trials, model: Model) -> Prepared:
    table = trials.table
    rows = common_rows(trials, ["block"])
    one_choice = "no_second_choice" in features(trials, model)
    start, choice, state = (from_zero(table, name) for name in ("state1", "choice1", "state2"))
    # With nothing to choose at the second stage, only a blank outcome shows that it was missed.
    final = rows["learns"] - 1 if one_choice else from_zero(table, "choice2")
    complete = (start >= 0) & (choice >= 0) & (state >= 0) & (final >= 0)
    burning = rows["time"] <= model.burn_in
    kept = complete & ~burning

    def lead_of_rival(side: NDArray) -> NDArray:
        """1 where the rival is what was picked last, -1 where the chosen option is, or else 0."""
        last = previous(side, rows["sequence"], kept | (burning & (choice >= 0)))
        return np.where(last == side, -1, 1) * (last // 2 == side // 2)

    rows |= {
        "n_obs": kept * (1 if one_choice else 2),
        "first": _FIRST_STAGE_KEYS + 2 * start + choice,
        "second": 2 * state + final,
        "repeats": lead_of_rival(2 * start + choice),
        "has_final": np.full(len(table), not one_choice),
    }
    if "side" in model.options:
        if "left1" not in table or table["left1"][kept].isna().any():
            raise QqwError(
                f'{model.name} needs the column "left1", the first-stage option shown on the left, '
                "on every trial with a choice. Add it, or drop +side."
            )
        rows["same_side"] = lead_of_rival((choice == from_zero(table, "left1")) * 1)
    transition, notes = _transition(model, (choice == state)[complete])
    constants = {"transition": transition, "outcome_scale": trials.outcome_scale}
    return Prepared(take(rows, kept), constants, tuple(notes))


def _transition(model: Model, usual: NDArray) -> tuple[float, list[str]]:
    """The probability of the usual state that subjects plan with, and a note if it is in doubt."""
    default = 1.0 if len(usual) >= 20 and usual.all() else USUAL_TRANSITION
    transition = model.transition or default
    if abs(usual.sum() - transition * len(usual)) <= 2 * math.sqrt(len(usual)):
        return transition, []
    return transition, [
        f"Planning assumes a transition probability of {transition:g}, but {usual.mean():.0%} of "
        "transitions are the usual one. Set transition= (--transition) to the task's own."
    ]


def pack(rows: Columns, cells: Cells, model: Model) -> tuple[dict[str, Any], Columns]:
    first, second, usual = rows["first"], rows["second"], rows["first"] % 2
    store = Store(cells, [(first, rows["learns"]), (second, rows["learns"])])
    finals = range(2 if rows["has_final"][0] else 1)
    data = {
        "habit_from": np.array([store.pointers(first), store.pointers(first ^ 1)]),
        "final_from": np.array([store.pointers(second), store.pointers(second ^ 1)]),
        "worth_from": np.array(
            [store.pointers(2 * state + final) for state in (usual, 1 - usual) for final in finals]
        ),
    }
    data["first_from"] = data["habit_from"][0, cells.to_row]
    data["second_from"] = data["final_from"][0, cells.to_row]
    return data | {name: rows[name] for name in ("repeats", "same_side") if name in rows}, {}
