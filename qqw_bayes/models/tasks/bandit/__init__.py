"""Bandits: a person picks one of several options and sees its outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter, rate, value_weight
from qqw_bayes.models.presets import RATES, Preset
from qqw_bayes.models.rules import WITHOUT_RULE
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.bandit import times
from qqw_bayes.models.tasks.bandit.environment import Bandit
from qqw_bayes.models.tasks.base import (
    Arms,
    Prepared,
    RuleTask,
    coded,
    common_rows,
    entry,
    learning,
    take,
    with_blanks,
)
from qqw_bayes.models.tasks.checks import Columns, Tally, Timeline, win_threshold
from qqw_bayes.models.tasks.options import BONUS, FORGETTING, LAPSE, SENSITIVITY, Option
from qqw_bayes.models.tasks.start import start_parameter

_GUESSERS = ("random", "wsls")
_POINTS_ON_A_CURVE = 30
_FURTHER = {
    "lapse": LAPSE,
    "forgetting": FORGETTING,
    "sensitivity": SENSITIVITY,
    "bonus": BONUS,
    "fictive": Option(
        "the other option learns as if it had paid the opposite (Gläscher et al., 2009)",
        (rate("fictive_weight", "share of a full update that the other option gets", 0.5, 1),),
    ),
    "confirmation": Option(
        "for the other option, good and bad news swap their rates (Palminteri et al., 2017)"
    ),
    "ddm": times.DIFFUSION,
}
_SWITCHES = ("fictive", "confirmation", "ddm")
_OF_VALUES = {"forgetting", "sensitivity", "fictive", "confirmation"}


def has_kernel(model: Specification) -> bool:
    return "kernel" in {model.learner, *model.options}


def _count(trials: Trials) -> int:
    return max(len(trials.options), 2)


def _offered(trials: Trials) -> NDArray:
    """Shaped (trial, option). Without columns that say otherwise, all are on offer."""
    offered = np.full((len(trials.table), _count(trials) + 1), not trials.offers)
    for name in trials.offers:
        offered[np.arange(len(offered)), coded(trials.table, name)] = True
    return offered[:, 1:]


def _forced(trials: Trials) -> NDArray:
    """The trials that are marked as forced, and those with only one option on offer."""
    marked = coded(trials.table, "forced") > 0 if trials.has("forced") else False
    return marked | (_offered(trials).sum(axis=1) == 1)


def _unchosen(trials: Trials) -> NDArray:
    """Where two options are on offer and one was chosen, the other's code, and else 0."""
    table, choice = trials.table, coded(trials.table, "choice")
    pair = coded(table, "option1") + coded(table, "option2", 2) if trials.offers else 3
    return np.where((_offered(trials).sum(axis=1) == 2) & (choice > 0), pair - choice, 0)


def _shows_unchosen(trials: Trials) -> bool:
    return "outcome_unchosen" in trials.table and trials.table["outcome_unchosen"].notna().any()


def _require_use(model: Specification, trials: Trials, rows: Columns) -> None:
    """Refuse an option that has nothing to act on in this table, or no meaning."""
    free = (rows["choice"] > 0) & (rows["forced"] == 0)
    paired = {"fictive": rows["choice"] > 0, "ddm": free}
    for option in paired.keys() & model.options:
        if (rows["n_offered"][paired[option]] != 2).any():
            raise QqwError(f"+{option} needs exactly two options on offer on each trial.")
    if "sensitivity" in model.options and not trials.outcome_range[0] < 0 < trials.outcome_range[1]:
        raise QqwError(
            "+sensitivity needs both gains and losses. If the outcomes are -1 and 1, read them "
            "with signed_outcomes=True (--signed-outcomes), and simulate them with "
            "Bandit(outcomes=(-1, 1))."
        )
    other_learns = "fictive" in model.options or _shows_unchosen(trials)
    if "confirmation" in model.options and not other_learns:
        raise QqwError('+confirmation needs the column "outcome_unchosen", or +fictive.')


class BanditTask(RuleTask):
    TITLE = "bandit"
    OPTIONS: ClassVar = {
        "kernel": "a trace of recent choices attracts or repels the next",
        "bias": "a constant preference for the first option",
    } | {name: option.meaning for name, option in _FURTHER.items()}
    WITHOUT_RULE = WITHOUT_RULE
    ENVIRONMENTS: ClassVar = {
        "reversing": Bandit(reverse_every=25),
        "fixed": Bandit(),
        "drifting": Bandit(drift=0.05),
    }
    RESPONSE, EXPECTED, FOLLOWING = "choice", "probability_1", ("outcome", "outcome_unchosen", "rt")
    WORLD = """
        vector[n_trials] outcome;
        vector[n_trials] outcome_unchosen;
        array[n_trials] int outcome_unchosen_missing;
        array[n_trials] int option1;
        array[n_trials] int option2;
        array[n_trials] vector[n_options] payoff;"""

    def parameters(self, model: Specification) -> list[Parameter]:
        if model.learner in _GUESSERS:
            named = {
                "random": ("p_first", "probability of the first option"),
                "wsls": ("epsilon", "probability of a guess"),
            }
            return [Parameter(*named[model.learner], 0, 1, 0.5, domain=(0, 1))]
        listed = []
        if model.rule:
            listed += [start_parameter(model), value_weight("beta", "inverse temperature")]
        if has_kernel(model):
            listed.append(rate("kernel_rate", "learning rate of the choice trace"))
            listed.append(
                Parameter("kernel_weight", "weight of the choice trace", limit=100, knee=1)
            )
        if "bias" in model.options:
            listed.append(Parameter("bias", "extra utility of the first option", doubt=1, knee=1))
        listed += [p for k, own in _FURTHER.items() if k in model.options for p in own.parameters]
        if "ddm" in model.options and "lapse" not in model.options:
            listed.append(replace(*LAPSE.parameters, value=times.CONTAMINANTS))
        return listed

    def published(self, learner: str, options: frozenset[str]) -> Preset:
        priors = dict.fromkeys((*RATES, "kernel_rate"), "beta(1.1, 1.1)")
        priors |= {"beta": "gamma(1.2, 0.2)", "kernel_weight": "normal(0, 1)"}
        return Preset(priors | {"exponent": "uniform(0.5, 4)"})

    def check(self, model: Specification) -> None:
        if model.options and model.learner in _GUESSERS:
            raise QqwError(f"{model.learner} takes no options: it has no utilities to add to.")
        if model.learner in model.named_options:
            raise QqwError("kernel has the choice kernel already. Drop +kernel.")
        if not model.rule and _OF_VALUES.intersection(model.named_options):
            raise QqwError(f"{model.name} has no values for these options to change.")
        if "confirmation" in model.options and model.rule and model.rule.scale_free:
            raise QqwError("+confirmation needs a rule of prediction errors, such as rw_asym.")

    def suited(self, trials: Trials, model: Specification) -> Trials:
        return times.in_seconds(trials) if model.reads_times else trials

    def incomparable(self, models: Mapping[str, Specification], table: pd.DataFrame) -> str | None:
        timed = {model.reads_times: label for label, model in models.items()}
        if len(timed) == 1:
            return None
        return (
            f"{timed[True]} scores response times and {timed[False]} does not, so they cannot be "
            "compared. Use +ddm for every model or for none."
        )

    def unidentified(self, model: Specification) -> str | None:
        stretches = model.rule and model.rule.scale_free and {"a", "beta"} <= set(model.free)
        if stretches and not model.parameters["q0"].value:
            return (
                "unless values start at a fixed level other than 0, the rule can rescale them, "
                "and beta undoes that. Leave q0 at its default, or fix a or beta"
            )
        return None

    def program_name(self, model: Specification) -> str:
        return f"bandit_{model.learner}" if model.learner in _GUESSERS else "bandit"

    def held(
        self, options: frozenset[str], burn_in: int, trials: Trials | None
    ) -> dict[str, int | str]:
        held: dict[str, int | str] = {name: name in options for name in _SWITCHES}
        held |= {"loss_weight": 1, "separation": 1, "fictive_weight": 1, "jointly": 0}
        if not (trials and trials.offers):
            held |= {"offered": 1, "n_offered": "n_options", "option1": 1, "option2": 2}
        if not (trials and _forced(trials).any()):
            held["forced"] = 0
        if not (trials and _shows_unchosen(trials)):
            held["outcome_unchosen_missing"] = 1
        return held

    def prepare(self, trials: Trials, model: Specification) -> Prepared:
        table, offered = trials.table, _offered(trials)
        choice = coded(table, "choice")
        forced = _forced(trials).astype(int)
        rows = common_rows(trials) | {
            "n_obs": 1 - forced,
            "choice": choice,
            "forced": forced,
            "offered": offered,
            "n_offered": offered.sum(axis=1),
            "option1": coded(table, "option1") if trials.offers else np.full(len(table), 1),
            "option2": coded(table, "option2") if trials.offers else np.full(len(table), 2),
        }
        if _shows_unchosen(trials):
            rows |= with_blanks(table, "outcome_unchosen")
            unclear = ~rows["outcome_unchosen_missing"] & (choice > 0) & (_unchosen(trials) == 0)
            if model.rule and unclear.any():
                raise QqwError(
                    f'Column "outcome_unchosen" needs two options, but there are '
                    f"{rows['n_offered'][unclear][0]}, so it does not say which option it belongs "
                    "to. Remove or rename the column."
                )
            rows["outcome_unchosen_missing"] |= unclear
        if model.reads_times:
            rows |= with_blanks(table, "rt")
        _require_use(model, trials, rows)
        constants = {
            "outcome_sum": sum(trials.outcome_range),
            "n_options": _count(trials),
            "outcome_scale": trials.outcome_scale,
            "win_above": win_threshold(rows["outcome"], trials.outcome_scale),
        }
        return Prepared(take(rows, choice > 0), constants)

    def arms(self, trials: Trials) -> Arms:
        means = [f"mean_{k + 1}" for k in range(_count(trials))]
        return Arms(coded(trials.table, "choice") - 1, _unchosen(trials) - 1, means)

    def consequences(self, rows: Columns) -> dict[str, str]:
        unchosen = """
            if (!outcome_unchosen_missing[t]) {
              outcome_unchosen[t] = payoff[t, option1[t] + option2[t] - choice[t]];
            }"""
        return {
            "choice": "outcome[t] = payoff[t, choice[t]];" + unchosen * ("outcome_unchosen" in rows)
        }

    def traced(self, model: Specification) -> tuple[str, ...]:
        return "choice_probability", "value", "value_after", "kernel", "goal", "other_goal", "drift"

    def quantities(self, seen: Columns, scale: float) -> Columns:
        choice, by_option = seen["choice"], {}
        found = {"choice_probability": entry(seen["choice_probability"], choice)}
        if "value" in seen:
            by_option["value"], after = scale * seen["value"], scale * seen["value_after"]
            updated = {"": choice}
            if "outcome_unchosen" in seen:
                other = seen["option1"] + seen["option2"] - choice
                updated["_unchosen"] = np.where(seen["n_offered"] == 2, other, choice)
            for suffix, option in updated.items():
                outcome, before = seen[f"outcome{suffix}"], entry(by_option["value"], option)
                goal = scale * seen["other_goal" if suffix else "goal"]
                goal = np.where(np.isnan(outcome), np.nan, goal)
                found |= learning(suffix, goal, before, entry(after, option), outcome)
        if "drift" in seen:
            found["drift"] = seen["drift"]
        if "kernel" in seen:
            by_option["kernel"] = seen["kernel"]
        by_option["probability"] = seen["choice_probability"]
        for name, values in by_option.items():
            found |= {f"{name}_{k + 1}": values[..., k] for k in range(values.shape[-1])}
        return found

    def checks(self, time: Timeline, history: Columns, response: Columns) -> Iterator[Tally]:
        offered, free = time.rows["offered"], np.where(time.rows["forced"], np.nan, 1)[:, None]
        assert time.expected is not None
        expected = np.where(offered, time.expected, -np.inf)
        best = np.isclose(expected, expected.max(axis=1, keepdims=True), atol=0)

        def of_choice(by_option: NDArray, choice: NDArray) -> NDArray:
            own = np.take_along_axis(by_option, np.nan_to_num(choice - 1).astype(int), axis=1)
            return np.where(np.isnan(choice), np.nan, own)

        differ = np.where((best == offered).all(axis=1, keepdims=True), np.nan, free)
        chose_best = differ * of_choice(best, response["choice"])
        yield time.curve("learning_curve", chose_best, _POINTS_ON_A_CURVE, "best option")
        lost, stayed = time.lost_before(history), time.stayed(history, response, "choice")
        could_stay = np.where(of_choice(offered, time.before(history["choice"])) == 1, free, np.nan)
        cells = [("win-stay", np.nan), ("lose-shift", np.nan)]
        yield Tally("win_stay_lose_shift", cells, lost, could_stay * np.abs(stayed - lost))
        if "rt" in time.rows:
            yield times.quantile_check(response["rt"], chose_best)

    def design_sentence(self, rows: Columns) -> str:
        tests = (rows["outcome_missing"] & (rows["forced"] == 0)).sum()
        parts = {
            "Values belonged to stimuli, and each choice was among those on offer.": (
                not rows["offered"].all()
            ),
            f"{rows['forced'].sum():,} forced trials updated values but were not scored.": (
                rows["forced"].any()
            ),
            f"{tests:,} choices with no outcome were scored but gave no prediction error.": tests,
        }
        return " ".join(sentence for sentence, applies in parts.items() if applies)

    def mechanism(
        self, model: Specification, rows: Columns, constants: Mapping[str, Any]
    ) -> list[str]:
        if model.learner == "random":
            return ["the first option is chosen with probability p_first, and any others equally"]
        if model.learner == "wsls":
            return [
                f"a choice is repeated after an outcome above {constants['win_above']:g} and "
                "changed after any other, but is a guess with probability epsilon, or when there "
                "is no such outcome to go by (Wilson & Collins, 2019)"
            ]
        terms = ["beta*Q"] * bool(model.rule) + ["kernel_weight*K"] * has_kernel(model)
        terms += ["bonus/sqrt(1 + visits)"] * ("bonus" in model.options)
        shows_other = not np.all(rows.get("outcome_unchosen_missing", True))
        clauses = {
            "the chosen option's value is updated": model.rule,
            "the other option's value is updated too where its outcome was shown": (
                model.rule and shows_other
            ),
            f"an option's utility is {' + '.join(terms)}": True,
            "the choice kernel K starts at 0, and moves at kernel_rate towards 1 if the option was "
            "chosen and towards 0 if it was passed over (Wilson & Collins, 2019)": (
                has_kernel(model)
            ),
            "the first option's utility also has a constant, bias": "bias" in model.options,
            "choices follow a softmax of the utilities": not model.reads_times,
            **{own.meaning: name in model.options for name, own in _FURTHER.items()},
            times.DETAILS: model.reads_times,
        }
        return [clause for clause, applies in clauses.items() if applies]
