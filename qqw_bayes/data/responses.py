"""A table's responses in one form for every task, and how they follow the outcome before."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import RESPONSE
from qqw_bayes.data.grouping import combine, successive
from qqw_bayes.data.trials import Trials

_TAIL = 0.02  # of the outcomes at each end, which would otherwise set their scale
_CLEAR_Z = 4.0
_LEAST_EFFECT = 0.04


@dataclass(frozen=True)
class Responses:
    """One entry for each response, by learner and then in running order.

    Attributes
    ----------
    row : array of int
        Its place in the table.
    learner : array of int
        Its subject. A two-step task's second stage counts as further learners.
    state : array of int
        Its learner and, at a second stage, the state in which it was made.
    response : array
        A report, or the chosen option, counting from 0.
    scored : array of bool
        False if the choice was forced or the report missed.
    outcome : array
        From -1 to 1, or NaN.
    options : int
        How many there are, or 0 for reports.
    reached : array of int, optional
        At a first stage, the option that usually leads where this choice led.
    offered : array of int, optional
        By response and place: the option on offer, or -1.
    """

    row: np.ndarray
    learner: np.ndarray
    state: np.ndarray
    response: np.ndarray
    scored: np.ndarray
    outcome: np.ndarray
    options: int
    reached: np.ndarray | None = None
    offered: np.ndarray | None = None

    def sequences(self, *columns: np.ndarray) -> np.ndarray:
        """Code the runs of responses that share values, given codes for the table's rows."""
        return combine(self.state, *(codes[self.row] for codes in columns))


def read_responses(trials: Trials) -> Responses:
    table = trials.table
    subject = pd.factorize(table["subject"])[0]
    outcome = table["outcome"].to_numpy()
    low, high = np.nanquantile(outcome, [_TAIL, 1 - _TAIL])
    if low == high:
        low, high = np.nanmin(outcome), np.nanmax(outcome)
    outcome = (2 * outcome.clip(low, high) - low - high) / (high - low or 1)
    response = table[RESPONSE[trials.task]].to_numpy()
    given = ~np.isnan(response)
    if trials.task == "report":
        return Responses(np.arange(len(table)), subject, subject, response, given, outcome, 0)

    row = np.flatnonzero(given)
    learner = state = subject[row]
    choice, scored = _from_zero(response[row]), np.ones(len(row), dtype=bool)
    reached = offered = None
    if trials.task == "bandit":
        scored = table["forced"].to_numpy()[row] == 0 if "forced" in table else scored
        offered = _from_zero(table[trials.offers].to_numpy()[row]) if trials.offers else None
    else:
        state2 = _from_zero(table["state2"].to_numpy())
        reached = state2[row]
        if "choice2" in table:
            second = np.flatnonzero(table["choice2"].notna())
            choice2 = _from_zero(table["choice2"].to_numpy()[second])
            further = subject[second] + subject.max() + 1
            row, learner = np.r_[row, second], np.r_[learner, further]
            state = combine(learner, np.r_[np.zeros_like(choice), state2[second]])
            choice, reached = np.r_[choice, choice2], np.r_[reached, choice2]
            scored = np.ones(len(row), dtype=bool)
    count = len(trials.options)
    return Responses(row, learner, state, choice, scored, outcome[row], count, reached, offered)


def _from_zero(codes: np.ndarray) -> np.ndarray:
    return np.nan_to_num(codes).astype(np.int64) - 1


def centred(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """`values` less the mean of their group."""
    return values - np.bincount(group, values)[group] / np.bincount(group)[group]


class Effect(NamedTuple):
    """How much more often a choice is repeated after the best outcome than after the worst.

    For reports, it is how much higher the next report is.
    """

    size: float
    error: float

    @property
    def z(self) -> float:
        return self.size / self.error

    @property
    def is_clear(self) -> bool:
        """Whether it is both sure and large enough to matter."""
        return self.z > _CLEAR_Z and self.size > _LEAST_EFFECT


@dataclass(frozen=True)
class Pairs:
    """Responses, each with the next that could repeat it.

    Attributes
    ----------
    earlier, later : array of int
        Places among the responses.
    outcome, stay : array
        The earlier outcome, and whether the later choice repeats the earlier (or else the report).
    """

    earlier: np.ndarray
    later: np.ndarray
    outcome: np.ndarray
    stay: np.ndarray

    def against(self, group: np.ndarray) -> Pairs:
        """Count each outcome against the mean of its group, given a code for each response."""
        return replace(self, outcome=centred(self.outcome, group[self.earlier]))

    def effect(self, rows: np.ndarray | slice = slice(None)) -> Effect:
        """The win-stay effect among some of the pairs."""
        outcome, stay = self.outcome[rows], self.stay[rows]
        if len(outcome) < 2 or np.ptp(outcome) < 1e-9:
            return Effect(0.0, np.inf)
        outcome = outcome - outcome.mean()
        spread = (outcome**2).sum()
        # The error if outcomes made no difference, which a few like pairs cannot shrink to 0.
        error = np.sqrt((stay.var() + 1 / len(stay)) / spread)
        return Effect(2 * (outcome * stay).sum() / spread, 2 * error)


def pair_up(responses: Responses, sequence: np.ndarray) -> Pairs:
    """Pair the responses within sequences. Outcomes count against their learner's mean."""
    choice, offered = responses.response, responses.offered
    if offered is None:
        earlier, later = successive(sequence)
    else:
        at, place = np.nonzero(offered >= 0)
        first, then = successive(combine(sequence[at], offered[at, place]))
        taken = offered[at, place][first] == choice[at[first]]
        earlier, later = at[first[taken]], at[then[taken]]
    usable = responses.scored[later] & ~np.isnan(responses.outcome[earlier])
    earlier, later = earlier[usable], later[usable]

    outcome = centred(responses.outcome[earlier], responses.learner[earlier])
    if not responses.options:
        # Less the pull of the later outcome, which resembles the earlier wherever rates drift.
        stay = centred(choice[later], combine(responses.learner, is_win(responses))[later])
    elif responses.reached is None:
        stay = 1.0 * (choice[later] == choice[earlier])
    else:  # a planner returns to the state that paid, and others to the choice
        stay = 0.5 * (choice[later] == choice[earlier])
        stay += 0.5 * (choice[later] == responses.reached[earlier])
    return Pairs(earlier, later, outcome, stay)


def is_win(responses: Responses) -> np.ndarray:
    """1 where the outcome is above the study's mean, and otherwise 0."""
    return 1 * (responses.outcome > np.nanmean(responses.outcome))
