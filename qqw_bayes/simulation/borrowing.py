"""What the options of a real table would have paid on the trials where they were not chosen."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.grouping import codes, place_in_group
from qqw_bayes.data.trials import Trials
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.tasks.base import Arms

# Given positions in the table and an arm for each replicate, the outcomes in their own units.
Payoffs = Callable[[NDArray, NDArray, np.random.Generator], NDArray]

_ANY_TIME = 1 << 30
_OWN_REACHES = (_ANY_TIME, 32, 16, 8, 4, 2, 1)
_POOL_REACHES = (_ANY_TIME, 8, 2, 0)
# The smallest weight matters only where a subject never tried the option.
_POOL_WEIGHTS = (1e-9, 1.0, 4.0, 16.0, 64.0, 1e6)


@dataclass(frozen=True)
class _Donors:
    """For each trial and option, a stretch of the seen outcomes. It includes its own, if seen."""

    outcomes: NDArray
    low: NDArray
    high: NDArray
    means: NDArray | None = None

    def others(self, own: NDArray, which: NDArray) -> tuple[NDArray, NDArray]:
        """The sum and the number of the donors other than `own`."""
        low, high, own = self.low[which], self.high[which], own[which]
        running = np.concatenate([[0], np.cumsum(self.outcomes)])
        count = high - low - ~np.isnan(own)
        return (running[high] - running[low] - np.nan_to_num(own)) * (count > 0), count


class BorrowedOutcomes:
    """Outcomes for any option on any trial of a real table.

    An outcome that the subject saw is kept. Any other is drawn from the subject's nearest outcomes
    of that option, or from a pool of everyone's: those of that option around the same trial, or
    those with the same mean, if the table states the means. Which pool, its weight, and how far
    "nearest" reaches are chosen to best predict each seen outcome from the others.

    Options are the task's arms, from 0.
    """

    def __init__(self, trials: Trials, arms: Arms) -> None:
        self._own = own = _seen_outcomes(trials, arms)
        seen = ~np.isnan(own)
        nears, pools = list(_own_donors(trials, own)), list(_pools(trials, own, arms))
        near_sums = [donors.others(own, seen) for donors in nears]
        pool_sums = [donors.others(own, seen) for donors in pools]
        outcomes = own[seen]

        def error(setting: tuple[int, int, float]) -> float:
            near, pool, weight = setting
            return np.square(_blend(near_sums[near], pool_sums[pool], weight) - outcomes).sum()

        settings = product(range(len(nears)), range(len(pools)), _POOL_WEIGHTS)
        near, pool, self._weight = min(settings, key=error)
        self._near, self._pool = nears[near], pools[pool]

    def expected(self) -> NDArray:
        """Each option's mean outcome on each trial: as stated, or estimated from other trials."""
        if self._pool.means is not None:
            return self._pool.means
        every = np.full(self._own.shape, True)
        sums = self._near.others(self._own, every), self._pool.others(self._own, every)
        return _blend(*sums, self._weight).reshape(every.shape)

    def __call__(self, rows: NDArray, options: NDArray, rng: np.random.Generator) -> NDArray:
        at, near, pool = rows[:, None] * self._own.shape[1] + options, self._near, self._pool
        own, low, high = self._own.take(at), near.low.take(at), near.high.take(at)
        donor = low + (rng.random(at.shape) * (high - low + self._weight)).astype(int)
        pooled = pool.outcomes[rng.integers(pool.low.take(at), pool.high.take(at))]
        borrowed = np.where(donor < high, near.outcomes.take(donor, mode="clip"), pooled)
        return np.where(np.isnan(own), borrowed, own)


def _blend(near: tuple[NDArray, NDArray], pool: tuple[NDArray, NDArray], weight: float) -> NDArray:
    return (near[0] + weight * pool[0] / np.maximum(pool[1], 1)) / (near[1] + weight)


def _sorted_by(key: NDArray, own: NDArray) -> tuple[NDArray, NDArray]:
    """The keys and outcomes of what was seen, in order of the keys."""
    seen = ~np.isnan(own)
    order = np.argsort(key[seen], kind="stable")
    return key[seen][order], own[seen][order]


def _stamps(trials: Trials, own: NDArray, subject: list[str]) -> tuple[NDArray, NDArray, int]:
    """Where each option's group starts, the trial within it, and how far apart groups lie."""
    setting = trials.restarts
    time = place_in_group(codes(trials.table, ["subject", *setting]))[:, None]
    group = codes(trials.table, subject + setting)[:, None] * own.shape[1] + np.arange(own.shape[1])
    return group * len(own), time, len(own)


def _own_donors(trials: Trials, own: NDArray) -> Iterator[_Donors]:
    origin, time, span = _stamps(trials, own, ["subject"])
    keys, outcomes = _sorted_by(origin + time, own)
    start, place, stop = (np.searchsorted(keys, origin + offset) for offset in (0, time, span))
    for reach in _OWN_REACHES:
        high = np.minimum(place + ~np.isnan(own) + reach, stop)
        yield _Donors(outcomes, np.maximum(place - reach, start), high)


def _pools(trials: Trials, own: NDArray, arms: Arms) -> Iterator[_Donors]:
    origin, time, span = _stamps(trials, own, [])
    keys, outcomes = _sorted_by(origin + time, own)
    low, high = np.zeros(own.shape, dtype=int), np.full(own.shape, len(keys))
    for reach in _POOL_REACHES:
        start = np.searchsorted(keys, origin + np.maximum(time - reach, 0))
        stop = np.searchsorted(keys, origin + np.minimum(time + reach + 1, span))
        # Where nobody else tried the option, the next wider pool stands in.
        enough = stop - start > ~np.isnan(own)
        low, high = np.where(enough, start, low), np.where(enough, stop, high)
        yield _Donors(outcomes, low, high)

    if (means := _stated_means(trials, arms)) is not None:
        keys, outcomes = _sorted_by(means, own)
        start, stop = np.searchsorted(keys, means), np.searchsorted(keys, means, "right")
        widen = np.maximum(math.isqrt(len(keys)) - (stop - start), 0)
        yield _Donors(outcomes, (start - widen).clip(0), (stop + widen).clip(0, len(keys)), means)


def _stated_means(trials: Trials, arms: Arms) -> NDArray | None:
    table, names = trials.table, arms.mean_columns
    complete = table.filter(sorted(set(names))).select_dtypes("number").dropna(axis=1)
    return table[names].to_numpy(float) if set(names) <= set(complete) else None


def _seen_outcomes(trials: Trials, arms: Arms) -> NDArray:
    """Shaped (trial, option), and blank where the subject saw nothing."""
    every = np.arange(len(arms.mean_columns))
    own, other = trials.table.reindex(columns=["outcome", "outcome_unchosen"]).to_numpy(float).T
    seen = np.where(arms.also_shown[:, None] == every, other[:, None], np.nan)
    return np.where(arms.taken[:, None] == every, own[:, None], seen)


def looked_up(outcomes: NDArray) -> Payoffs:
    """Payoffs that are settled beforehand, by (row, option)."""

    def paid(rows: NDArray, options: NDArray, rng: np.random.Generator) -> NDArray:
        column = rows[:, None]
        return outcomes[column, options]

    return paid


def _paid(trials: Trials, arms: Arms) -> Payoffs:
    if (known := arms.known) is not None:
        return looked_up(known)
    borrowed = BorrowedOutcomes(arms.trials or trials, arms)
    if (kinds := arms.kinds) is not None:
        return lambda rows, options, rng: kinds[borrowed(rows, options, rng).astype(int)]
    return borrowed


def table_payoffs(problem: Problem, free: bool = True) -> dict[str, Payoffs]:
    """What the options of a real table pay. Empty if its outcomes do not depend on responses."""
    payers = problem.task.payers(problem.trials, free)
    return {name: _paid(problem.trials, arms) for name, arms in payers.items()}
