"""The sentences of a comparison's conclusion."""

import math

import pandas as pd

from qqw_bayes.comparison.adequacy import Chance
from qqw_bayes.comparison.gaps import TIE
from qqw_bayes.comparison.perseveration import Perseveration
from qqw_bayes.comparison.ranking import Scores
from qqw_bayes.comparison.wording import TITLES, p_value
from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.inference.fit import Fit


def ranking(fits: dict[str, Fit], scores: Scores) -> list[str]:
    """Which model leads, and whether clearly."""
    if scores.criterion == "bic" and (twin := _hidden_twin(fits, scores)):
        best = scores.order("bic")[0]
        return [f"BIC cannot tell {best} from {twin}: it sees neither priors nor pooling."]
    return _by_each_criterion(scores)


def _by_each_criterion(scores: Scores) -> list[str]:
    first, *others = scores.verdicts
    best = scores.order(first)[0]
    # A further criterion adds nothing by a tie, such as BIC's between two choices of priors.
    others = [name for name in others if not scores.is_tied(name, best)]
    dissenting = [name for name in others if scores.order(name)[0] != best]
    said = [_standing(scores, first), *["The criteria disagree."] * bool(dissenting)]
    for name in others:
        if name in dissenting or scores.is_clear(name) != scores.is_clear(first):
            said.append(_standing(scores, name))
    return said


def _hidden_twin(fits: dict[str, Fit], scores: Scores) -> str | None:
    """The runner-up by BIC, if it is level with the leader but has other priors or pooling."""
    leader, *rivals = scores.order("bic")
    if not scores.is_tied("bic", leader):
        return None
    one, other = ((fits[k].pooling, fits[k].model.settings["priors"]) for k in (leader, rivals[0]))
    return rivals[0] if one != other else None


def _standing(scores: Scores, criterion: str) -> str:
    leader, *rivals = scores.order(criterion)
    by = f"By {TITLES[criterion]},"
    if not rivals:
        return f"There is no other model to compare {leader} with."
    gaps = {rival: scores.gap(criterion, leader, rival) for rival in rivals}
    runner_up, gap = next(iter(gaps.items()))
    if gap.total <= TIE:
        return f"{by} {leader} and {runner_up} are tied."
    if math.isnan(gap.se) and gap.total >= gap.large:
        return (
            f"{by} {leader} leads {runner_up} by {gap}. One subject gives this no standard error."
        )
    close = [f"{k} by {gap}, which is {gap.reading}" for k, gap in gaps.items() if not gap.clear]
    if close:
        return f"{by} no model is clearly best: {leader} leads {'; and '.join(close)}."
    others = ", as is its lead over every other" * (len(rivals) > 1)
    return (
        f"{by} {leader} is the best of these {len(rivals) + 1} models. It leads {runner_up} by "
        f"{gap}, which is large and beyond the error{others}."
    )


def _unexplained(test: Perseveration) -> str:
    return (
        f"But choices show {test.pattern} that {test.model} does not explain ({p_value(test.p)}), "
        "which can pass for a learning rule."
    )


def without_refits(test: Perseveration) -> list[str]:
    """After `ranking`, where no model could take the kernel."""
    advice = "So the lead may be an artefact: give the models a term for it, and compare again."
    return [_unexplained(test), advice]


def after_refits(
    test: Perseveration, scores: Scores, refits: Scores, origins: dict[str, str]
) -> list[str]:
    """In place of `ranking`: whether the lead survives a kernel."""
    criterion = scores.criterion
    leader, runner_up, *_ = scores.order(criterion)
    said = [
        f"As fitted, {leader} leads {runner_up} by {scores.gap(criterion, leader, runner_up)} in "
        f"{TITLES[criterion]}.",
        _unexplained(test),
    ]
    holds = refits.is_clear(criterion) and origins[refits.order(criterion)[0]] == leader
    if scores.is_clear(criterion):
        fate = "survives" if holds else "does not survive"
        said.append(f"The lead {fate} refitting with +kernel.")
    else:
        said.append("So the models were refitted with +kernel.")
    if unchanged := [label for label, origin in origins.items() if label == origin]:
        said[-1] = f"{said[-1][:-1]}, which could not be added to {listed(unchanged)}."
    if leader in unchanged and refits.order(criterion)[0] != leader:
        return [*said, f"To judge {leader} fairly, give it perseveration and compare again."]
    return said + _by_each_criterion(refits)


def adequacy(label: str, chance: Chance | None, misses: pd.DataFrame | None) -> list[str]:
    """How well the first model fits, whatever its rivals."""
    said = [] if chance is None else _against_chance(label, chance)
    if misses is None:
        said.append(f"{label} could not be simulated, so it has had no predictive check.")
    elif len(misses):
        cases = "; ".join(_miss(row) for _, row in misses.iterrows())
        said.append(f"{label} grossly fails a predictive check: {cases}.")
    return said


def _against_chance(label: str, chance: Chance) -> list[str]:
    gap = chance.gap
    if chance.probability is None:
        baseline = "each subject's mean report"
        fit = f"explains {max(chance.r_squared, 0):.0%} of the variance in subjects' reports"
    else:
        baseline = "chance"
        fit = (
            f"gives a typical choice a probability of {chance.probability:.2f}, against "
            f"{chance.guessing:.2f} by chance (pseudo-R² {chance.r_squared:.2f})"
        )
    doubtful = gap.total < gap.large or gap.total <= gap.margin
    return [f"{label} {fit}.", *[f"That is not clearly better than {baseline}."] * doubtful]


def _miss(row: pd.Series) -> str:
    where = [row["condition"], "" if pd.isna(row["position"]) else f"at {row['position']:g}"]
    name = " ".join(filter(None, where))
    return (
        f"in {row['check']} ({name}) it predicts {row['predicted']:.2f}, and the data show "
        f"{row['observed']:.2f}"
    )
