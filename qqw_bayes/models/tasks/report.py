"""Probability reports: after each outcome, a person says how likely the next is to be a 1."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.packing import Cells, Store
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.tasks.base import START, Columns, Prepared, Ridges, common_rows, previous

if TYPE_CHECKING:
    from qqw_bayes.models.model import Model

OPTIONS: Mapping[str, str] = {
    "gain": "reports stretch or compress the belief around 0.5",
    "bias": "reports are shifted by a constant",
    "iid": "independent, uncensored noise, as published",
    "logit": "steps are added to the belief's log odds",
    "probability": "steps are added to the belief itself",
}
WITHOUT_RULE: Mapping[str, str] = {}
DOMAINS: tuple[str, ...] = ("noise",)

# A report within half a step of the slider's end says only that the response lay beyond it.
END_OF_SLIDER = 0.005


def _log_fresh_share(autocorrelation: NDArray) -> NDArray:
    """Reports fix the size of each trial's new noise far better than they fix sigma."""
    return 0.5 * np.log(1.001 - autocorrelation**2)


RIDGES: Ridges = {"sigma": ("autocorrelation", _log_fresh_share)}


def parameters(model: Model) -> list[Parameter]:
    start = replace(START, meaning="belief before the first outcome", value=None, domain=(0, 1))
    if "logit" in model.options:
        # Unbounded log odds serve only to delay learning, and run on until they round to certainty.
        start = replace(start, lower=END_OF_SLIDER, upper=1 - END_OF_SLIDER)
    listed = [start]
    if "gain" in model.options:
        listed.append(Parameter("gain", "stretch of reports around 0.5", 0, 5, 1, 1, knee=1))
    if "bias" in model.options:
        listed.append(Parameter("bias", "shift of reports", -1, 1, 0, 0.5))
    # Without a floor, a subject who never moves the slider has an unbounded likelihood.
    noise = Parameter("sigma", "SD of report noise", 0.01, typical=0.15, doubt=1, limit=10)
    listed.append(replace(noise, knee=0.005, domain=(0, math.inf)))
    if "iid" not in model.options:
        meaning = "correlation of the noise between adjacent trials"
        listed.append(Parameter("autocorrelation", meaning, -0.9, 0.98, 0.3, 1, domain=(-1, 1)))
    return listed


def check(model: Model) -> None:
    if {"logit", "probability"} <= model.options:
        raise QqwError(f"{model.name} names two scales. Keep +logit or +probability.")


def unidentified(model: Model) -> str | None:
    stretches = model.rule and model.rule.scale_free and "logit" not in model.options
    if stretches and {"a", "q0", "gain", "bias"} <= set(model.free):
        return (
            "the rule can rescale the belief, and gain and bias undo that. "
            "Drop +gain or +bias, or use +logit"
        )
    return None


def features(trials: Trials, model: Model) -> frozenset[str]:
    return frozenset()


def template_context(model: Model) -> dict[str, Any]:
    return {}


def prepare(trials: Trials, model: Model) -> Prepared:
    rows = common_rows(trials, ["block"])
    report = trials.table["report"].to_numpy(float)
    scored = ~np.isnan(report)
    gap = rows["time"] - previous(rows["time"], rows["sequence"], scored)
    return Prepared(rows | {"report": report, "n_obs": scored * 1, "gap": np.nan_to_num(gap)})


def pack(rows: Columns, cells: Cells, model: Model) -> tuple[dict[str, Any], Columns]:
    scored = np.flatnonzero(rows["n_obs"])
    report, gap = rows["report"][scored], rows["gap"][scored].astype(int)
    store = Store(cells, [(0, rows["learns"])])
    kind = rows["lane"][scored] * (gap.max() + 1) + gap * ("iid" not in model.options)
    for name in {"sigma", "autocorrelation"} & set(model.varying):
        kind = kind * (rows[f"level_{name}"].max() + 1) + rows[f"level_{name}"][scored]
    _, examples, noise_class = np.unique(kind, return_index=True, return_inverse=True)
    threshold = np.clip(report, END_OF_SLIDER, 1 - END_OF_SLIDER)
    censored = np.flatnonzero(threshold != report)
    term_from = np.arange(len(scored))
    term_from[censored] = len(scored) + np.arange(len(censored))
    below, above = _clips(model)
    data = {
        "belief_from": store.pointers(0)[cells.to_row],
        "reported_from": store.pointers(0, after_update=True)[scored],
        "report": report,
        "clip_below": below,
        "clip_above": above,
        "noise_class": noise_class + 1,
        "gap": np.maximum(gap[examples], 1),
        "follows": np.minimum(gap[examples], 1),
        "previous_report": np.arange(len(scored)) + (gap == 0),
        "n_censored": len(censored),
        "censored": censored + 1,
        "censored_side": np.sign(threshold - report)[censored],
        "censored_offset": (threshold - report)[censored],
        "term_from": term_from + 1,
    }
    return data, {"noise": scored[examples]}


def _clips(model: Model) -> tuple[int, int]:
    """Which ends of [0, 1] a belief can cross. Clipping takes a third of a gradient's time."""
    assert model.rule
    for default in model.rule.parameters:
        used = model.parameters[default.name]
        low, high = (used.lower, used.upper) if used.value is None else (used.value, used.value)
        if used.above or low < default.lower or high > default.upper:
            return 1, 1
    return int(model.rule.leaves_below), int(model.rule.leaves_above)
