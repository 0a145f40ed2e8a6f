"""A quick delta-rule fit, to tell which of two ways of sharing values suits the responses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qqw_bayes.data.grouping import successive
from qqw_bayes.data.responses import Responses

_RATES = (0.1, 0.3, 0.6, 1.0)
_MEMORY = 64  # outcomes; at the slowest rate, older ones weigh a thousandth
_LATELY = 6  # choices
_NEWTON_STEPS = 4
_CHOICE_RIDGE, _REPORT_RIDGE = 0.25, 0.01
_LEAST_VARIANCE = 0.01**2  # reports are rounded


class Hint(NamedTuple):
    """A column that may tell the choice: each response's level of it, and run within that level."""

    level: np.ndarray
    sequence: np.ndarray


def log_likelihoods(
    responses: Responses,
    *sequences: np.ndarray,
    hint: Hint | None = None,
    restarts: np.ndarray | None = None,
) -> np.ndarray:
    """Each scored response's, if values start afresh in every sequence.

    Given two ways to form sequences, the values lie halfway between those of each.
    Each learner has their own rate and weights. Their bias and their habit of repeating are fitted
    too, whatever the sequences, so that neither passes for learning, nor does a `hint`. In the
    sequences `restarts`, options' starting value is fitted as well.
    """
    learner = np.unique(responses.learner[responses.scored], return_inverse=True)[1]
    if responses.options:
        by_rate = _fit_choices(responses, sequences, hint, restarts, learner)
    else:
        by_rate = _fit_reports(responses, sequences, learner)
    best = np.argmax([np.bincount(learner, scores) for scores in by_rate], axis=0)
    return by_rate[best[learner], np.arange(len(learner))]


def _fit_choices(
    responses: Responses,
    sequences: Sequence[np.ndarray],
    hint: Hint | None,
    restarts: np.ndarray | None,
    learner: np.ndarray,
) -> np.ndarray:
    choice, rival = responses.response, _rivals(responses)
    values = []
    for taught in (choice, responses.reached):
        if taught is not None:
            keys = (k * responses.options + np.array([taught, choice, rival]) for k in sequences)
            own, other = np.mean([_values(k[0], responses.outcome, k[1:]) for k in keys], axis=0)
            values.append(own - other)
            if restarts is not None:
                key = restarts * responses.options + np.array([taught, choice, rival])
                own, other = _values(key[0], 0 * responses.outcome + 1, key[1:])
                values.append(own - other)
    last = np.full(len(choice), -1)
    earlier, later = successive(responses.state)
    last[later] = choice[earlier]
    first = 0 if responses.offered is None else responses.offered[:, 0]
    habits = [1.0 * (choice == option) - (rival == option) for option in (last, first)]
    possible = np.ones(len(choice), dtype=bool)
    if hint:
        habits += _likings(choice, rival, hint.sequence)
        cell = hint.level * responses.options
        possible = np.isin(cell + rival, cell + choice)

    scores = []
    for at in range(len(_RATES)):
        leads = np.array([*(value[at] for value in values), *habits])
        leads = (leads * possible)[:, responses.scored]
        lead = np.zeros(len(learner))
        for _ in range(_NEWTON_STEPS):
            wrong = 1 / (1 + np.exp(lead.clip(-30, 30)))
            weight = wrong * (1 - wrong)
            lead = _regress(leads, weight * lead + wrong, weight, learner, _CHOICE_RIDGE)
        scores.append(-np.logaddexp(0, -lead))
    return np.array(scores)


def _likings(choice: np.ndarray, rival: np.ndarray, sequence: np.ndarray) -> list[np.ndarray]:
    """The choice's lead over its rival in being chosen in its sequence, last time and lately."""
    before = np.full(len(choice) + 1, -1)
    earlier, later = successive(sequence)
    before[later] = earlier
    leads, at = [], before[:-1]
    for _ in range(_LATELY):
        leads.append((at >= 0) * (1.0 * (choice[at] == choice) - (choice[at] == rival)))
        at = before[at]
    return [leads[0], np.mean(leads, axis=0)]


def _rivals(responses: Responses) -> np.ndarray:
    """One unchosen option at random, which stands for all of them (McFadden, 1978)."""
    choice, offered = responses.response, responses.offered
    rng = np.random.default_rng(0)
    if offered is None:
        return (choice + rng.integers(1, responses.options, len(choice))) % responses.options
    lots = rng.random(offered.shape) * ((offered >= 0) & (offered != choice[:, None]))
    return offered[np.arange(len(choice)), lots.argmax(axis=1)]


def _fit_reports(
    responses: Responses, sequences: Sequence[np.ndarray], learner: np.ndarray
) -> np.ndarray:
    scored = responses.scored
    report = responses.response[scored] - 0.5
    (before,) = np.mean([_values(k, responses.outcome, k[None]) for k in sequences], axis=0)
    last = np.zeros(len(report))
    for sequence in sequences:
        earlier, later = successive(sequence[scored])
        last[later] += report[earlier] / len(sequences)
    outcome, ones = np.nan_to_num(responses.outcome[scored]), np.ones(len(report))

    scores = []
    for value in before:
        terms = np.array([value[scored], outcome, last, ones])
        squares = (report - _regress(terms, report, ones, learner, _REPORT_RIDGE)) ** 2
        variance = (np.bincount(learner, squares) / np.bincount(learner))[learner] + _LEAST_VARIANCE
        # Student's t with 4 degrees of freedom, since sliders slip.
        scores.append(-0.5 * np.log(variance) - 2.5 * np.log1p(squares / (2 * variance)))
    return np.array(scores)


def _values(taught: np.ndarray, outcome: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """By row of `asked`, rate and response: that key's value before the response's own outcome."""
    count, teaches = len(taught), np.flatnonzero(~np.isnan(outcome))
    order = teaches[np.argsort(taught[teaches], stable=True)]
    key, rates = taught[order], np.array(_RATES)[:, None]
    # A value is a decaying sum of its key's outcomes, and each pass doubles how many it has.
    value, reach = rates * outcome[order], 1
    while reach < _MEMORY:
        value[:, reach:] += (1 - rates) ** reach * (key[reach:] == key[:-reach]) * value[:, :-reach]
        reach *= 2
    latest = np.searchsorted(key * count + order, asked * count + np.arange(count)) - 1
    return (value[:, latest] * ((latest >= 0) & (key[latest] == asked))).swapaxes(0, 1)


def _regress(
    terms: np.ndarray, weighted: np.ndarray, weight: np.ndarray, learner: np.ndarray, ridge: float
) -> np.ndarray:
    """What each learner's ridge regression predicts. `weighted` is the target times the weight."""
    starts = np.flatnonzero(np.diff(learner, prepend=-1))
    square = np.empty((len(terms), len(terms), len(starts)))
    for at, term in enumerate(terms * weight):
        square[at, at:] = square[at:, at] = np.add.reduceat(terms[at:] * term, starts, axis=1)
    moment = np.add.reduceat(terms * weighted, starts, axis=1)
    slopes = np.linalg.solve(square.T + ridge * np.eye(len(terms)), moment.T[..., None])[..., 0]
    return np.einsum("tr,tr->r", terms, slopes.T.repeat(np.bincount(learner), axis=1))
