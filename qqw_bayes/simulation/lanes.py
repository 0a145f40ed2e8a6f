"""Bookkeeping for loops that advance many sequences, each in many replicates, a trial at a time.

Arrays are shaped (sequence, replicate), with any options in front. All mathematics is Stan's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.packing import Cells
from qqw_bayes.engines import embedded
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import one_trial_functions
from qqw_bayes.models.rules import stan_signatures

Mode = Literal["free_running", "one_step", "replay"]
# Given positions in the table and each lane's option, the outcomes in their own units.
Payoffs = Callable[[NDArray, NDArray, np.random.Generator], NDArray]
# For each trial in turn: its positions in `Problem.rows`, and what happened there.
Steps = Iterator[tuple[NDArray, dict[str, NDArray]]]


@dataclass(frozen=True)
class Play:
    """How a model goes through a table's trials.

    Attributes
    ----------
    mode : {"free_running", "one_step", "replay"}
        Whether it draws responses and learns from them, draws them but learns from the real ones,
        or only follows the real ones.
    payoffs : callable, optional
        What options pay when it runs free in a choice task.
    rounded : bool
        Whether drawn reports fall on the slider's steps.
    """

    mode: Mode
    rng: np.random.Generator
    payoffs: Payoffs | None = None
    rounded: bool = False

    def outcomes(self, trial: Trial, options: NDArray, real: NDArray) -> NDArray:
        """The outcomes of these options, blank wherever the real ones are."""
        if self.mode != "free_running":
            return real
        assert self.payoffs
        paid = self.payoffs(trial.column("row")[:, 0], options, self.rng)
        return np.where(np.isnan(real), np.nan, paid)

    def draw(self, probabilities: NDArray) -> NDArray:
        """One option for each lane, from probabilities shaped (option, sequence, replicate)."""
        passed = np.cumsum(probabilities[:-1], axis=0) <= self.rng.random(probabilities.shape[1:])
        return passed.sum(axis=0)


class Lanes:
    """A problem's sequences, each with every replicate of its subject's parameters.

    Parameters
    ----------
    problem : Problem
    inputs : array, shaped (replicate, input, subject)
    rows : array of int, optional
        Positions in ``problem.rows``, covering whole sequences. By default all.
    """

    def __init__(self, problem: Problem, inputs: NDArray, rows: NDArray | None = None) -> None:
        self.problem, self.model = problem, problem.model
        rows = np.arange(len(problem.rows["row"])) if rows is None else rows
        cells = Cells(problem.rows["sequence"][rows])
        self._by_trial = np.split(rows[cells.to_row], cells.trial_start[1:-1])
        self.shape = (cells.n_sequences, len(inputs))
        self.code = one_trial_functions(self.model)
        self.signatures = stan_signatures(self.code)

        self.parameters: dict[str, NDArray] = {}
        subjects, used = problem.rows["subject"][self._by_trial[0]], 0
        for name, parameter in self.model.parameters.items():
            if parameter.value is None:
                levels = inputs[:, used : used + problem.n_levels(name)]
                self.parameters[name] = np.ascontiguousarray(levels.transpose(1, 2, 0)[:, subjects])
                used += problem.n_levels(name)
            else:
                self.parameters[name] = np.full((1, *self.shape), parameter.value)

    @property
    def first(self) -> Trial:
        return Trial(self, self._by_trial[0])

    def __iter__(self) -> Iterator[Trial]:
        return (Trial(self, rows) for rows in self._by_trial)

    def table_column(self, name: str) -> NDArray:
        """A column of the table as it was read, in the order of ``problem.rows``."""
        return self.problem.trials.table[name].to_numpy(float)[self.problem.rows["row"], None]


class Trial:
    """The next trial of every sequence that is still running. These are the first `n`."""

    def __init__(self, lanes: Lanes, rows: NDArray) -> None:
        self._lanes, self.rows, self.n = lanes, rows, len(rows)
        self.shape = (self.n, lanes.shape[1])

    def column(self, name: str) -> NDArray:
        return self._lanes.problem.rows[name][self.rows, None]

    def parameter(self, name: str) -> NDArray:
        levels = self._lanes.parameters[name]
        if len(levels) == 1:
            return levels[0, : self.n]
        return levels[self.column(f"level_{name}")[:, 0], np.arange(self.n)]

    def stan(self, function: str, /, **given: Any) -> NDArray:
        """Call a Stan function on all lanes. Parameters and the time are filled in."""
        arguments = {}
        for name in self._lanes.signatures[function]:
            if name in given:
                arguments[name] = given[name]
            else:
                arguments[name] = self.column(name) if name == "time" else self.parameter(name)
        vectors = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}
        shape = max([self.shape, *(x.shape for x in vectors.values())], key=len)
        for name, vector in vectors.items():
            filled = np.empty(shape)
            filled[...] = vector
            arguments[name] = filled.reshape(-1)
        return embedded.function(self._lanes.code, function)(arguments).reshape(shape)


class Memory:
    """What a rule remembers about each of several keys, such as options, in every lane."""

    def __init__(self, lanes: Lanes, n_keys: int) -> None:
        assert lanes.model.rule
        self._states = lanes.model.rule.states
        self._arrays = {
            name: np.repeat(lanes.first.parameter(start)[None], n_keys, axis=0)
            for name, start in {"value": "q0", **self._states}.items()
        }
        self.values = self._arrays["value"]
        self._lanes = np.arange(self.values[0].size).reshape(lanes.shape)

    def recall(self, trial: Trial, keys: NDArray | int, name: str = "value") -> NDArray:
        return self._arrays[name].take(self._slots(trial, keys))

    def store(
        self, trial: Trial, keys: NDArray | int, new: NDArray, happens: NDArray, name: str = "value"
    ) -> None:
        array, slots = self._arrays[name], self._slots(trial, keys)
        array.put(slots, np.where(happens, new, array.take(slots)))

    def learn(
        self, trial: Trial, keys: NDArray | int, goal: NDArray, happens: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the rule's step, and store its further states.

        The task stores the value, since each has its own way to apply the step.
        """
        known = {name: self.recall(trial, keys, name) for name in self._arrays}
        goal = np.where(happens, goal, 0)
        change = trial.stan("rule_step", goal=goal, **known)
        for state in self._states:
            new = trial.stan(f"next_{state}", goal=goal, change=change, **known)
            self.store(trial, keys, new, happens, state)
        return known["value"], change

    def _slots(self, trial: Trial, keys: NDArray | int) -> NDArray:
        return keys * self._lanes.size + self._lanes[: trial.n]


def of_option(by_option: NDArray, option: NDArray) -> NDArray:
    """Each lane's entry for one option, from an array shaped (option, sequence, replicate)."""
    size = by_option[0].size
    return by_option.take(option * size + np.arange(size).reshape(by_option.shape[1:]))
