"""The two-step task: a first choice leads to one of two states, where the outcome is won."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.grouping import previous
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter, value_weight
from qqw_bayes.models.presets import RATES, Preset
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.base import (
    Arms,
    Prepared,
    RuleTask,
    coded,
    common_rows,
    entry,
    learning,
    take,
)
from qqw_bayes.models.tasks.checks import Columns, Tally, Timeline, win_threshold
from qqw_bayes.models.tasks.options import FORGETTING
from qqw_bayes.models.tasks.start import start_parameter
from qqw_bayes.models.tasks.two_step.environment import USUAL_TRANSITION, TwoStep


def _chooses_twice(trials: Trials) -> bool:
    return "choice2" in trials.table and trials.table["choice2"].notna().any()


def _first_stage_weight(name: str, meaning: str, model: Specification) -> Parameter:
    """It takes either sign, so that it can be 0, unless bounds or the preset keep it positive."""
    positive = value_weight(name, meaning)
    bounds = model.settings["bounds"].get(name)
    floor = bounds[0] if isinstance(bounds, list | tuple) and bounds else None
    if model.settings["preset"] or (isinstance(floor, int | float) and floor >= 0):
        return positive
    return replace(positive, lower=-math.inf, typical=0.0, doubt=5.0, link_unit=2.5)


def _transition(model: Specification, usual: NDArray) -> tuple[float, tuple[str, ...]]:
    """The probability of the usual state that subjects plan with, and a note if it is in doubt."""
    default = 1.0 if len(usual) >= 20 and usual.all() else USUAL_TRANSITION
    transition = model.transition or default
    if abs(usual.sum() - transition * len(usual)) <= 2 * math.sqrt(len(usual)):
        return transition, ()
    return transition, (
        f"Planning assumes a transition probability of {transition:g}, but {usual.mean():.0%} of "
        "transitions are the usual one. Set transition= (--transition) to the task's own.",
    )


class TwoStepTask(RuleTask):
    TITLE = "two-step"
    OPTIONS: ClassVar = {
        "weighted": "one inverse temperature and a model-based weight, in place of three betas",
        "side": "a tendency to press the same side again",
        "forgetting": FORGETTING.meaning,
    }
    ENVIRONMENTS: ClassVar = {"stochastic": TwoStep(), "deterministic": TwoStep(deterministic=True)}
    RESPONSE, EXPECTED, FOLLOWING = "choice1", "probability_1", ("state2", "choice2", "outcome")
    SETTINGS = ("transition", "burn_in")
    WORLD = "array[n_trials] int crosses; array[n_trials] vector[4] payoff;"

    def parameters(self, model: Specification) -> list[Parameter]:
        weighted = "weighted" in model.options
        listed = [start_parameter(model)]
        listed.append(Parameter("eligibility", "credit to the first choice", 0, 1, 0.5))
        if weighted:
            listed.append(value_weight("beta", "inverse temperature"))
            listed.append(Parameter("w", "weight of planning against habit", 0, 1, 0.5))
        else:
            listed.append(_first_stage_weight("beta_mb", "weight of model-based values", model))
            listed.append(_first_stage_weight("beta_mf", "weight of model-free values", model))
            listed.append(value_weight("beta2", "inverse temperature at the second stage"))
        # Under +weighted, beta multiplies stickiness, which is then in the outcomes' units.
        sticky = Parameter("stickiness", "pull of the last first choice", doubt=1, knee=1)
        listed.append(replace(sticky, unit=int(weighted)))
        if "side" in model.options:
            listed.append(
                replace(listed[-1], name="side_stickiness", meaning="pull of the last side")
            )
        return [*listed, *FORGETTING.parameters * ("forgetting" in model.options)]

    def published(self, learner: str, options: frozenset[str]) -> Preset:
        """The article's fits had two sets of settings, one for ``+weighted``."""
        flat_exponent = {"exponent": "uniform(0.5, 4)"}
        if "weighted" in options:
            sticky = ("stickiness", "side_stickiness")
            return Preset(
                priors=dict.fromkeys((*RATES, "eligibility", "w"), "uniform(0, 1)")
                | dict.fromkeys(sticky, "normal(0.15, 1.42)")
                | {"beta": f"gamma(4.82, {1 / 0.88})", **flat_exponent},
                bounds=dict.fromkeys(sticky, (-20, 20)) | {"beta": (0, 20)},
            )
        betas = ("beta_mb", "beta_mf", "beta2")
        return Preset(
            priors=dict.fromkeys((*RATES, "eligibility"), "beta(1.1, 1.1)")
            | dict.fromkeys(betas, "gamma(3, 1)")
            | {"stickiness": "normal(0, 10)", **flat_exponent},
            bounds=dict.fromkeys(betas, (0, 30)) | {"stickiness": (-30, 30)},
            fixed={"q0": 0},
            burn_in=9,
        )

    def check(self, model: Specification) -> None:
        transition, burn_in = model.transition, model.burn_in
        if transition is not None and not 0.5 < transition <= 1:
            raise QqwError(
                "transition is the probability of an option's usual state, so it lies above 0.5 "
                f"and at most at 1; got {transition}."
            )
        if burn_in < 0 or burn_in != int(burn_in):
            raise QqwError(f"burn_in is a number of trials, 0 or more; got {burn_in}.")

    def uninformed(self, trials: Trials) -> tuple[str, ...]:
        return () if _chooses_twice(trials) else ("beta2",)

    def held(
        self, options: frozenset[str], burn_in: int, trials: Trials | None
    ) -> dict[str, int | str]:
        held: dict[str, int | str] = {"weighted": "weighted" in options, "n_finals": 2}
        held |= (
            {"n_starts": 2} if trials and "state1" in trials.table else {"n_starts": 1, "state1": 1}
        )
        if trials and not _chooses_twice(trials):
            held |= {"n_finals": 1, "choice2": 1}
        if not burn_in:
            held |= {"start_before": 0, "choice_before": 0, "left_before": 0}
        return held

    def prepare(self, trials: Trials, model: Specification) -> Prepared:
        table, twice = trials.table, _chooses_twice(trials)
        if twice and model.uninformed:
            raise QqwError(
                f"This {model.name} was fitted without second-stage choices, so it has no beta2 "
                'for those in column "choice2". Give the model by its name instead.'
            )
        rows = common_rows(trials)
        rows |= {name: coded(table, name) for name in ("state1", "left1", "choice1", "state2")}
        # With nothing to choose at the second stage, only a blank outcome shows that it was missed.
        rows["choice2"] = coded(table, "choice2") if twice else 1 - rows["outcome_missing"]
        start, choice, state = rows["state1"], rows["choice1"], rows["state2"]
        complete = (start > 0) & (choice > 0) & (state > 0) & (rows["choice2"] > 0)
        burning = rows["time"] <= model.burn_in
        kept = complete & ~burning
        if "side" in model.options and ("left1" not in table or not rows["left1"][kept].all()):
            raise QqwError(
                f'{model.name} needs the column "left1", the first-stage option shown on the left, '
                "on every trial with a choice. Add it, or drop +side."
            )
        left = np.where(choice == rows["left1"], 1, -1)
        for name, values in {"start": start, "choice": choice, "left": left}.items():
            last = previous(values, rows["sequence"], burning & (choice > 0))
            rows[f"{name}_before"] = np.nan_to_num(last).astype(int)
        rows |= {"n_obs": kept * (1 + twice), "crosses": choice != state}
        transition, notes = _transition(model, (choice == state)[complete])
        settings = (model.settings[k] for k in ("priors", "bounds", "by", "formulas"))
        if any(model.ignores(name) for own in settings for name in own):
            notes += ("There are no second-stage choices, so the settings of beta2 are ignored.",)
        constants = {
            "transition": transition,
            "outcome_scale": trials.outcome_scale,
            "win_above": win_threshold(rows["outcome"][kept], trials.outcome_scale),
        }
        return Prepared(take(rows, kept), constants, notes)

    def arms(self, trials: Trials) -> Arms:
        table = trials.table
        taken = 2 * coded(table, "state2") + np.maximum(coded(table, "choice2"), 1) - 3
        finals = ("_1", "_2") if "choice2" in table else ("", "")
        means = [f"mean_{state}{final}" for state in (1, 2) for final in finals]
        return Arms(taken, np.full(len(table), -1), means)

    def consequences(self, rows: Columns) -> dict[str, str]:
        """Whatever is chosen, a trial's transition is the usual one if the table's was."""
        return {
            "choice1": """
                state2[t] = crosses[t] ? 3 - choice1[t] : choice1[t];
                outcome[t] = payoff[t, 2 * state2[t] - 1];""",
            "choice2": "outcome[t] = payoff[t, 2 * state2[t] + choice2[t] - 2];",
        }

    def traced(self, model: Specification) -> tuple[str, ...]:
        values = ("first_value", "first_value_after", "second_value", "second_value_after")
        return *values, "planned", "habit", "choice1_probability", "choice2_probability"

    def quantities(self, seen: Columns, scale: float) -> Columns:
        def chosen(name: str, state: str, choice: str) -> NDArray:
            values = seen[name]
            place = (seen[state] - 1) * values.shape[-1] + seen[choice]
            return scale * entry(values.reshape(*values.shape[:2], -1), place)

        first, second = (
            [chosen(name + when, *place) for when in ("", "_after")]
            for name, *place in (
                ("first_value", "state1", "choice1"),
                ("second_value", "state2", "choice2"),
            )
        )
        outcome = seen["outcome"]
        found = learning("1", second[0], first[0], first[1], outcome)
        found |= learning("2", outcome, second[0], second[1], outcome)
        for stage in "12":
            if (name := f"choice{stage}_probability") in seen:
                found[f"choice_probability{stage}"] = entry(seen[name], seen[f"choice{stage}"])
        return found | {
            "value_mb_lead": scale * seen["planned"],
            "value_mf_lead": scale * seen["habit"],
            "probability_1": seen["choice1_probability"][..., 0],
        }

    def checks(self, time: Timeline, history: Columns, response: Columns) -> Iterator[Tally]:
        if time.constants["transition"] == 1:
            start = time.rows["state1"][:, None]
            kinds, second = ("same start", "other start"), np.abs(start - time.before(start))
        else:
            kinds, second = ("common", "rare"), time.before(history["choice1"] != history["state2"])
        cells = [(f"{result}, {kind}", np.nan) for result, kind in product(("win", "loss"), kinds)]
        cell = 2 * time.lost_before(history) + second
        stayed = time.stayed(history, response, "choice1")
        yield Tally("stay", cells, cell, stayed, "stay after {}")

    def mechanism(
        self, model: Specification, rows: Columns, constants: Mapping[str, Any]
    ) -> list[str]:
        weighted, usual = "weighted" in model.options, constants["transition"]
        pull = "stickiness*repeat" + " + side_stickiness*same_side" * ("side" in model.options)
        utility = (
            f"beta*(w*MB + (1 - w)*MF + {pull})"
            if weighted
            else f"beta_mb*MB + beta_mf*MF + {pull}"
        )
        clauses = {
            "the second-stage value learns from the outcome, and the model-free first-stage value "
            "MF learns from the second-stage value as it was, and also gains eligibility times the "
            "second stage's change": True,
            "the model-based value MB is the best value of the next state, expected under a "
            f"transition probability of {usual:g} (Daw et al., 2011)": True,
            f"first-stage choices follow a softmax of {utility}, where repeat is 1 for the option "
            "that was chosen last": True,
            "each start state has its own MF, and repeat counts only if the start state repeats": (
                rows["state1"].max() > 1
            ),
            "the term same_side is 1 for the option on the side that was pressed last": (
                "side" in model.options
            ),
            f"second-stage choices follow a softmax of {'beta' if weighted else 'beta2'}*Q": (
                rows["n_obs"].max() > 1
            ),
            FORGETTING.meaning: "forgetting" in model.options,
            f"the first {model.burn_in} trials of each block only set the last choice": (
                model.burn_in
            ),
        }
        return [clause for clause, applies in clauses.items() if applies]
