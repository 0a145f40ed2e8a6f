"""Bandits: a person picks one of several options and sees its outcome."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.packing import Cells, Store
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter, rate, value_weight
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
    "kernel": "a trace of recent choices attracts or repels the next",
    "bias": "a constant preference for the first option",
    "lapse": "some choices are made at random",
}
WITHOUT_RULE: Mapping[str, str] = {
    "random": "biased random choice",
    "wsls": "noisy win-stay, lose-shift",
    "kernel": "the choice kernel alone",
}
DOMAINS: tuple[str, ...] = ()
RIDGES: Ridges = {}


def _utility_terms(model: Model) -> dict[str, str]:
    """The features of an option that its utility adds up, each with its weight."""
    used = {
        ("value", "beta"): model.rule is not None,
        ("trace", "kernel_weight"): "kernel" in {model.learner, *model.options},
        ("is_first", "bias"): "bias" in model.options,
    }
    return dict(term for term, present in used.items() if present)


def parameters(model: Model) -> list[Parameter]:
    if model.learner == "random":
        return [Parameter("p_first", "probability of the first option", 0, 1, 0.5, domain=(0, 1))]
    if model.learner == "wsls":
        return [Parameter("epsilon", "probability of a guess", 0, 1, 0.5, domain=(0, 1))]
    listed = [START, value_weight("beta", "inverse temperature")] if model.rule else []
    if "trace" in _utility_terms(model):
        listed.append(rate("kernel_rate", "learning rate of the choice trace"))
        listed.append(Parameter("kernel_weight", "weight of the choice trace", limit=100, knee=1))
    if "bias" in model.options:
        listed.append(Parameter("bias", "extra utility of the first option", doubt=1, knee=1))
    if "lapse" in model.options:
        listed.append(replace(rate("lapse", "probability of a guess", 0.05), domain=(0, 1)))
    return listed


def check(model: Model) -> None:
    if model.options and model.learner in ("random", "wsls"):
        raise QqwError(f"{model.learner} takes no options: it has no utilities to add to.")
    if model.learner in model.options:
        raise QqwError("kernel has the choice kernel already. Drop +kernel.")


def unidentified(model: Model) -> str | None:
    stretches = model.rule and model.rule.scale_free and {"a", "beta"} <= set(model.free)
    if stretches and not model.parameters["q0"].value:
        return (
            "unless values start at a fixed level other than 0, the rule can rescale them, "
            "and beta undoes that. Leave q0 fixed at 0.5, or fix a or beta"
        )
    return None


def features(trials: Trials, model: Model) -> frozenset[str]:
    unchosen = trials.table.get("outcome_unchosen")
    shown = model.rule is not None and unchosen is not None and unchosen.notna().any()
    return frozenset(["unchosen_feedback"] if shown else [])


def template_context(model: Model) -> dict[str, Any]:
    return {"utility_terms": _utility_terms(model)}


def win_threshold(outcomes: NDArray) -> float:
    """A win is a scaled outcome above this: 0 among gains and losses, or else half the extreme."""
    return 0.5 * (int((outcomes > 0).any()) - int((outcomes < 0).any())) if outcomes.any() else 0.5


def prepare(trials: Trials, model: Model) -> Prepared:
    n_options = max(len(trials.options), 2)
    # Nothing passes between contexts, so each is a sequence of its own.
    rows = common_rows(trials, ["block", "context"])
    choice = from_zero(trials.table, "choice")
    made = choice >= 0
    verdict = np.where(rows["outcome"] > win_threshold(rows["outcome"]), 1, -1) * rows["learns"]
    last_verdict = previous(verdict, rows["sequence"], made)
    rows |= {
        "n_obs": made * 1,
        "options": (choice[:, None] + np.arange(n_options)) % n_options,
        "repeats": (previous(choice, rows["sequence"], made) == choice) * 1,
        "won": (last_verdict == 1) * 1,
        "lost": (last_verdict == -1) * 1,
    }
    if features(trials, model):
        if n_options > 2:
            raise QqwError(
                f'Column "outcome_unchosen" needs two options, but there are {n_options}, so it '
                "does not say which option it belongs to. Remove or rename the column."
            )
        rows["outcome_unchosen"] = (
            trials.table["outcome_unchosen"].to_numpy() / trials.outcome_scale
        )
    constants = {"n_option": n_options, "outcome_scale": trials.outcome_scale}
    return Prepared(take(rows, made), constants)


def pack(rows: Columns, cells: Cells, model: Model) -> tuple[dict[str, Any], Columns]:
    options = rows["options"].T
    data = {name: rows[name] for name in ("repeats", "won", "lost")}
    data["is_first"] = (options == 0) * 1
    updates = [(options[0], rows["learns"])]
    if "outcome_unchosen" in rows:
        updates.append((options[1], ~np.isnan(rows["outcome_unchosen"])))
        data["outcome_unchosen"] = np.nan_to_num(rows["outcome_unchosen"])[cells.to_row]
    values = Store(cells, updates)
    data["value_from"] = np.array([values.pointers(option) for option in options])
    data["chosen_from"], data["unchosen_from"] = data["value_from"][:2, cells.to_row]
    if "trace" in _utility_terms(model):
        every = range(len(options))
        traces = Store(cells, [(k, rows["n_obs"] > 0) for k in every])
        data["picked"] = np.array([options[0][cells.to_row] == k for k in every]) * 1
        data["own_trace_from"] = np.array([traces.pointers(k)[cells.to_row] for k in every])
        data["trace_from"] = np.array([traces.pointers(option) for option in options])
    return data, {}
