"""Probability reports: after each outcome, a person says how likely the next is to be a 1."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.grouping import previous
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.presets import RATES, Preset
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.base import Prepared, RuleTask, common_rows, learning, with_blanks
from qqw_bayes.models.tasks.checks import Columns, Tally, Timeline
from qqw_bayes.models.tasks.report.environment import Reports

# A report within half a step of the slider's end says only that the response lay beyond it.
END_OF_SLIDER = 0.005
_ATTENTION_CHECKS = (2, 22, 42, 62, 82)
_BINS = 10


def _log_fresh_share(autocorrelation: NDArray) -> NDArray:
    """Reports fix the size of each trial's new noise far better than they fix sigma."""
    return 0.5 * np.log(1.001 - autocorrelation**2)


class ReportTask(RuleTask):
    TITLE = "probability-report"
    OPTIONS: ClassVar = {
        "gain": "reports stretch or compress the belief around 0.5",
        "bias": "reports are shifted by a constant",
        "iid": "independent, uncensored noise, as published",
        "logit": "steps are added to the belief's log odds",
        "probability": "steps are added to the belief itself",
    }
    ENVIRONMENTS: ClassVar = {
        "drifting": Reports(drift=0.1),
        "fixed": Reports(),
        "study1": Reports(0.5, 0.025, _ATTENTION_CHECKS),
        "study2": Reports(None, 0.1, _ATTENTION_CHECKS),
    }
    RESPONSE, EXPECTED = "report", "expected_report"
    RIDGES: ClassVar = {"sigma": ("autocorrelation", _log_fresh_share)}

    def parameters(self, model: Specification) -> list[Parameter]:
        start = Parameter("q0", "belief before the first outcome", 0, 1, 0.5, 1, domain=(0, 1))
        if "logit" in model.options:
            # Unbounded log odds only delay learning, and run on until they round to certainty.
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

    def published(self, learner: str, options: frozenset[str]) -> Preset:
        return Preset(
            priors=dict.fromkeys((*RATES, "volatility_rate"), "normal(0.2, 0.1)")
            | {
                "b": "exponential(0.2)",
                "exponent": "uniform(0.01, 10)",
                "decay_time": "normal(15, 10)",
                "volatility0": "normal(1, 0.1)",
                "omega": "exponential(1)",
                "q0": "link_normal(0, 0.1)",
                "sigma": "exponential(0.2)",
                "gain": "uniform(0, 5)",
                "bias": "uniform(-1, 1)",
            },
            bounds={
                "b": (0, math.inf),
                "exponent": (0.01, 10),
                "volatility0": (0, 10),
                "q0": (0, 1),
                "sigma": (0.001, math.inf),
            },
            above={"b": "a"} if learner.startswith("qqw") else {},
            options=frozenset({"iid"} if "probability" in options else {"iid", "logit"}),
        )

    def implied_options(self, model: Specification) -> set[str]:
        prefers = model.rule and model.rule.prefers_logit and "probability" not in model.options
        return {"logit"} if prefers else set()

    def check(self, model: Specification) -> None:
        if {"logit", "probability"} <= model.options:
            raise QqwError(f"{model.name} names two scales. Keep +logit or +probability.")

    def unidentified(self, model: Specification) -> str | None:
        stretches = model.rule and model.rule.scale_free and "logit" not in model.options
        if stretches and {"a", "q0", "gain", "bias"} <= set(model.free):
            return (
                "the rule can rescale the belief, and gain and bias undo that. "
                "Drop +gain or +bias, or use +logit"
            )
        return None

    def censors(self, model: Specification) -> bool:
        return "iid" not in model.options

    def incomparable(self, models: Mapping[str, Specification], table: pd.DataFrame) -> str | None:
        by_noise = {not model.censors: label for label, model in reversed(list(models.items()))}
        at_ends = ((table["report"] < END_OF_SLIDER) | (table["report"] > 1 - END_OF_SLIDER)).sum()
        if len(by_noise) == 1 or not at_ends:
            return None
        return (
            f"{by_noise[True]} and {by_noise[False]} are not on one scale: {at_ends:,} report(s) "
            "lie at an end of the slider, where +iid scores a density and the default noise a "
            "probability. Use +iid for every model or for none. To test the autocorrelation "
            "alone, fix it at 0."
        )

    def held(
        self, options: frozenset[str], burn_in: int, trials: Trials | None
    ) -> dict[str, int | str]:
        return {"gain": 1, "iid": "iid" in options, "on_log_odds": "logit" in options}

    def prepare(self, trials: Trials, model: Specification) -> Prepared:
        rows = common_rows(trials) | with_blanks(trials.table, "report")
        scored = ~rows["report_missing"]
        gap = rows["time"] - previous(rows["time"], rows["sequence"], scored)
        return Prepared(rows | {"n_obs": scored * 1, "gap": np.nan_to_num(gap).astype(int)})

    def bounded(self, drawn: Columns) -> Columns:
        return {"report": np.clip(drawn["report"], 0, 1)}

    def rounded(self, drawn: Columns) -> Columns:
        return {"report": self.bounded(drawn)["report"].round(2)}

    def traced(self, model: Specification) -> tuple[str, ...]:
        return "value", "value_after", "expected_report"

    def quantities(self, seen: Columns, scale: float) -> Columns:
        outcome, belief = seen["outcome"], seen["value_after"]
        update = learning("", outcome, seen["value"], belief, outcome)
        # Gain and bias can carry the response past an end of the slider, where the report stops.
        return update | {"belief": belief, "expected_report": seen["expected_report"].clip(0, 1)}

    def checks(self, time: Timeline, history: Columns, response: Columns) -> Iterator[Tally]:
        yield time.curve("trajectory", response["report"], np.inf, "mean report")
        earlier, rows = time.before(history["report"]), time.rows
        outcome = np.where(rows["outcome_missing"], np.nan, rows["outcome"].round())[:, None]
        level = np.clip(np.ceil(earlier * _BINS - 1e-9) - 1, 0, _BINS - 1)
        cells = list(product(("after a 0", "after a 1"), (np.arange(_BINS) + 0.5) / _BINS))
        change = response["report"] - earlier
        yield Tally("update", cells, outcome * _BINS + level, change, "change {}")

    def mechanism(
        self, model: Specification, rows: Columns, constants: Mapping[str, Any]
    ) -> list[str]:
        has, stretched = model.options.__contains__, "0.5 + gain*(Q - 0.5)"
        clauses = {
            "the change is added to Q, which is then clipped to lie between 0 and 1": (
                not has("logit")
            ),
            "the change is added to the log odds of Q": has("logit"),
            "the expected report is "
            + (stretched if has("gain") else "Q")
            + " + bias" * has("bias")
            + ", after that trial's update": True,
            "reports have independent normal noise": has("iid"),
            "reports have normal noise with first-order autocorrelation, and count as censored "
            f"within {END_OF_SLIDER} of either end of the slider": not has("iid"),
        }
        return [clause for clause, applies in clauses.items() if applies]
