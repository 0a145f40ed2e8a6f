"""Put the evidence on each term side by side, and say what it amounts to."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from qqw_bayes.discovery.library import equation_text
from qqw_bayes.discovery.refit import SQUARE, Contest
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.models.expression import Expression, parse

_PREDICTION_ERROR = parse("r - Q")


def judge_terms(
    regression: Regression,
    contest: Contest,
    inclusion: pd.DataFrame,
    instrumented: pd.DataFrame,
    simulations: pd.DataFrame,
) -> pd.DataFrame:
    """One row for each term of the sparse equation, and for Q^2 in any case."""
    linear = simulations[simulations["model"].isin([rival.name for rival in contest.rivals])]
    weights = regression.weights | {SQUARE: regression.weights.get(SQUARE, 0.0)}
    chosen = regression.table[:, np.flatnonzero(regression.path.chosen)]
    unshrunk = dict(
        zip(regression.weights, np.linalg.lstsq(chosen, regression.table[:, -1])[0], strict=True)
    )
    estimates = instrumented.reindex(map(str, weights))
    rows = {}
    for term, weight in weights.items():
        nulls, (estimate, se) = linear[linear["term"] == str(term)], estimates.loc[str(term)]
        # The quadratic rule's own sign stands in where the regression dropped the square.
        sign = np.sign(weight or -1)
        as_strong = (sign * (nulls["iv_estimate"] - estimate) >= 0).mean()
        rows[str(term)] = {
            "weight": weight,
            "least_squares": unshrunk.get(term, np.nan),
            **inclusion.reindex([str(term)]).iloc[0],
            "iv_estimate": estimate,
            "iv_se": se,
            "null_inclusion": (np.sign(nulls["weight"]) == sign).mean(),
            "null_iv": as_strong if np.isfinite(estimate) else np.nan,
            "verdict": "supported" if _has(contest.winner.weights, term, sign) else "not supported",
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("term")


def _has(weights: Mapping[Expression, float], term: Expression, sign: float) -> bool:
    if term == _PREDICTION_ERROR and term not in weights:
        return _has(weights, term.operands[0], sign) and _has(weights, term.operands[1], -sign)
    return sign * weights.get(term, 0) > 0


def summarise_nulls(simulations: pd.DataFrame) -> pd.DataFrame:
    """For each simulated model, how often it gives the sparse equation, and its weight of Q^2."""
    square = simulations["iv_estimate"].where(simulations["term"] == str(SQUARE))
    by_model = simulations.assign(square=square).groupby("model", sort=False)
    return by_model.agg(
        studies=("study", "nunique"),
        same_equation=("same_equation", "mean"),
        iv_square_mean=("square", "mean"),
        iv_square_sd=("square", "std"),
    )


def conclude(
    regression: Regression, contest: Contest, terms: pd.DataFrame, nulls: pd.DataFrame
) -> tuple[str, ...]:
    """The findings in sentences: the supported rule, the sparse equation, and the square."""
    winner, rivals = contest.winner, [rival.name for rival in contest.rivals]
    named = "" if winner.name == winner.equation else f", as in the model {winner.name}"
    if winner.name in rivals:
        why = "No other equation clearly beats all the standard linear rules."
    else:
        why = f"It beats every linear rival ({_closest(contest, winner.name)})."
    if "gain" in winner.model.options:
        why += (
            " Reports stretch or compress the belief, so fit result.model, which allows for that."
        )
    others = contest.table.drop(winner.name)
    plain = others.index[others["parameters"] <= len(winner.model.free)]
    if level := [name for name in plain if not contest.beats(winner, contest.candidates[name])]:
        why += f" It does not clearly beat {', '.join(level)}."
    alike = nulls.loc[rivals, "same_equation"]
    square = terms.loc[str(SQUARE)]
    if square["verdict"] == "supported":
        verdict = "A quadratic term is supported."
    elif contest.tests.loc[contest.tests["model"] == "qqw", "beaten"].all():
        verdict = f"A quadratic term is not supported: {winner.name} does without it."
    else:
        verdict = (
            "A quadratic term is not supported, which does not show that nobody has one: qqw "
            f"does not clearly beat every linear rival ({_closest(contest, 'qqw')})."
        )
    if np.isfinite(square["iv_se"]):
        verdict += (
            f" Freed of report noise by instruments, the weight of Q^2 is "
            f"{square['iv_estimate']:+.2f} (SE {square['iv_se']:.2f}); the quadratic rule predicts "
            "a negative one."
        )
    return (
        f"Supported rule: the change in Q is {winner.equation}{named}. {why}",
        f"Sparse regression gives {equation_text(regression.weights, numbers=True)}. Learners "
        f"simulated from the fitted linear rules give the same terms in {alike.mean():.0%} of "
        f"studies (at most {alike.max():.0%} for one rule).",
        verdict,
    )


def _closest(contest: Contest, name: str) -> str:
    test = contest.tests[contest.tests["model"] == name].sort_values("z").iloc[0]
    return f"z = {test['z']:.1f} against {test['rival']}"
