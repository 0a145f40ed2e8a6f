"""Whether a model is any good in itself: the best of several bad models is still bad."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.comparison.gaps import Gap
from qqw_bayes.comparison.perseveration import replayed_means
from qqw_bayes.comparison.ranking import Scores
from qqw_bayes.inference.fit import Fit
from qqw_bayes.language.drawing import CODES, SCORED
from qqw_bayes.models.problem import Problem
from qqw_bayes.simulation.predictive import predictive

# A gross miss is this many predictive SDs and this large, in a mean of at least so many trials.
_GROSS_SDS, _GROSS_SIZE, _FEWEST_TRIALS = 4.0, 0.1, 20
_SDS_IN_INTERVAL = 3.29
_REPLICATIONS = 100
# A gross miss shows in this many trials, so a larger study is checked on some of its subjects.
_TRIALS_TO_CHECK = 20_000
HOW_CHECKED = (
    f"We simulated the experiment {_REPLICATIONS} times from that model, for as many subjects as "
    f"have about {_TRIALS_TO_CHECK:,} trials, or all if fewer. A predictive check counted as "
    f"grossly failed if a statistic of at least {_FEWEST_TRIALS} trials was missed by more than "
    f"{_GROSS_SDS:g} predictive SDs, and by more than {_GROSS_SIZE:g} times the larger of 1 and "
    "the check's largest value."
)


@dataclass(frozen=True)
class Chance:
    """How far a model is from knowing nothing.

    Attributes
    ----------
    r_squared : float
        For choices, McFadden's pseudo-R², which is 0 for guessing and 1 for certainty. For reports,
        the share of their variance within subjects that the model's expected report explains.
    gap : Gap
        Each subject's lead in log density over guessing, or over their own mean report.
    probability, guessing : float or None
        The geometric mean probability of a choice, under the model and by guessing.
    """

    r_squared: float
    gap: Gap
    probability: float | None = None
    guessing: float | None = None


def against_chance(fit: Fit, label: str, scores: Scores) -> Chance | None:
    """None for a program whose responses are not all choices."""
    problem = fit.problem
    if getattr(problem.task, "EXPECTED", None) == "expected_report":
        return _against_mean_report(fit)
    if (by_trial := _guessing(problem)) is None:
        return None
    guessing, figures = _by_subject(problem, by_trial), scores.by_subject
    if fit.model.reads_times:
        # Its scores include the times, of which guessing says nothing.
        chosen = replayed_means(fit, ["choice_probability"]).ravel()
        terms = np.log(chosen) * problem.rows["n_obs"]
        score = _by_subject(problem, terms) - problem.n_parameters
    elif held_out := [name for name in ("elpd_loo", "elpd_loo_subject") if name in figures]:
        score = figures[held_out[0]][label]
    else:
        score = -figures["aic"][label] / 2
    if not guessing.any():
        return None
    typical = (math.exp(x.sum() / problem.n_obs.sum()) for x in (score, guessing))
    return Chance(1 - score.sum() / guessing.sum(), Gap(score - guessing), *typical)


def _by_subject(problem: Problem, by_trial: NDArray) -> pd.Series:
    return pd.Series(np.bincount(problem.rows["subject"], by_trial), problem.subjects)


def _guessing(problem: Problem) -> NDArray | None:
    """Each trial's log probability, if all options are equally likely."""
    rows, responses = problem.rows, problem.task.responses
    if not problem.task.findings:
        return -rows["n_obs"] * np.log(rows.get("n_offered", 2))
    if not responses or any(CODES + name not in problem.constants for name in responses):
        return None
    counts = (rows.get("n_offered", len(problem.constants[CODES + name])) for name in responses)
    terms = [np.log(n) * rows[SCORED + name] for name, n in zip(responses, counts, strict=True)]
    return -np.sum(terms, axis=0)


def _against_mean_report(fit: Fit) -> Chance | None:
    problem = fit.problem
    report, scored = problem.rows["report"], problem.rows["n_obs"]
    means = (_by_subject(problem, report * scored) / problem.n_obs).to_numpy()
    predictions = means[problem.rows["subject"]], replayed_means(fit, ["expected_report"])[:, 0]
    total, left = (_by_subject(problem, scored * (report - x) ** 2) for x in predictions)
    if not (total.sum() > 1e-12 and left.sum() > 0):
        return None
    noise = left.sum() / scored.sum()
    return Chance(1 - left.sum() / total.sum(), Gap((total - left) / (2 * noise)))


def gross_misses(fit: Fit) -> pd.DataFrame:
    """The worst row of each predictive check that the fit misses by far, as from `predictive`."""
    problem = fit.problem
    count = math.ceil(len(problem.subjects) * min(1, _TRIALS_TO_CHECK / problem.n_rows.sum()))
    some = problem.subjects.to_series().sample(count, random_state=0).tolist()
    table = predictive(fit, subjects=some, draws=_REPLICATIONS)
    miss = (table["observed"] - table["predicted"]).abs()
    sd = (table["upper"] - table["lower"]) / _SDS_IN_INTERVAL
    # Shares are judged as they are, and anything larger against its own size.
    unit = table["observed"].abs().groupby(table["check"]).transform("max").clip(lower=1)
    gross = (miss > _GROSS_SDS * sd) & (miss > _GROSS_SIZE * unit) & (table["n"] >= _FEWEST_TRIALS)
    worst_first = miss[gross].sort_values(ascending=False).index
    return table.loc[worst_first].drop_duplicates("check").reset_index(drop=True)
