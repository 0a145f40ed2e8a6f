"""The experiments that simulated subjects take part in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import COLUMNS
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.model import Model
from qqw_bayes.models.tasks.two_step import USUAL_TRANSITION
from qqw_bayes.simulation.play import require_count

__all__ = ["SHORTHANDS", "Bandit", "Reports", "TwoStep"]


@dataclass(frozen=True)
class Schedule:
    """An environment's trials with random responses, and what each option pays on each."""

    trials: Trials
    outcomes: NDArray | None = None


@dataclass(frozen=True, kw_only=True)
class Environment(ABC):
    """What all environments have.

    Attributes
    ----------
    blocks : int
        Into how many blocks a subject's trials are split. Each starts afresh.
    conditions : dict
        Further columns, each with the levels from which every trial draws one.
    """

    task: ClassVar[str]
    blocks: int = 1
    conditions: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_count("blocks", self.blocks)
        for name, levels in self.conditions.items():
            if name in COLUMNS[self.task] or np.ndim(levels) != 1 or not len(levels):
                raise QqwError(
                    f"The condition {name!r} needs a name that no standard column has, and a "
                    'list of levels, as in conditions={"stake": [1, 5]}.'
                )

    def schedule(
        self, subjects: pd.Index, n_trials: int, model: Model, rng: np.random.Generator
    ) -> Schedule:
        if n_trials < self.blocks:
            raise QqwError(f"{n_trials} trials cannot fill {self.blocks} blocks. Ask for more.")
        who, trial = np.divmod(np.arange(len(subjects) * n_trials), n_trials)
        block = trial * self.blocks // n_trials
        table = pd.DataFrame({"subject": subjects[who], "block": block + 1, "trial": trial + 1})
        for name, levels in self.conditions.items():
            table[name] = rng.choice(levels, len(table))
        place = trial - np.searchsorted(block[:n_trials], block)
        return self._fill(table, who * self.blocks + block, place, model, rng)

    @abstractmethod
    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Model, rng: Any
    ) -> Schedule:
        """Add the task's columns. A run is one subject's block, and `place` counts within it."""


@dataclass(frozen=True)
class Reports(Environment):
    """Binary outcomes at a hidden rate, which each subject reports after every outcome.

    Attributes
    ----------
    rate : float, optional
        The rate at the start. By default it is drawn for each subject, from 0.1 to 0.9.
    drift : float
        The SD of the rate's random step on each trial. The rate stops at 0 and at 1.
    unreported : sequence of int
        Trials on which the outcome is shown but no report is asked for.
    blocks, conditions
        The number of blocks, and further columns with their levels.

    Examples
    --------
    >>> Reports(rate=0.5, drift=0.025).drift
    0.025
    """

    task: ClassVar[str] = "report"
    rate: float | None = None
    drift: float = 0.0
    unreported: Sequence[int] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_within("drift", self.drift, 0, 1)
        if self.rate is not None:
            _require_within("rate", self.rate, 0, 1)

    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Model, rng: Any
    ) -> Schedule:
        rates = np.empty((place.max() + 1, run.max() + 1))
        rates[0] = rng.uniform(0.1, 0.9, len(rates[0])) if self.rate is None else self.rate
        for t in range(1, len(rates)):
            rates[t] = np.clip(rng.normal(rates[t - 1], self.drift), 0, 1)
        table["rate"] = rates[place, run]
        table["outcome"] = (rng.random(len(table)) < table["rate"]) * 1.0
        table["report"] = np.where(table["trial"].isin(self.unreported), np.nan, 0.5)
        return Schedule(Trials("report", table))


@dataclass(frozen=True)
class Bandit(Environment):
    """Options that pay at fixed, reversing or drifting rates.

    Attributes
    ----------
    means : sequence of float, or one such sequence for each context, optional
        Each option's probability of a reward or, with `noise`, its mean outcome as a share of
        `scale`. By default they rise evenly from 0.2 to 0.8, or start at random if they drift.
    options, contexts : int, optional
        Their numbers, if `means` does not tell. Contexts are interleaved at random.
    reverse_every : int, optional
        After how many trials of a context the options' means reverse their order.
    drift : float
        The SD of each mean's random step. Means bounce off 0.1 and 0.9, or off the given means
        if those lie further out.
    noise : float, optional
        Make outcomes graded, with this SD as a share of `scale`. They stop at `scale`, and at 0
        or, if a mean is negative, at ``-scale``.
    scale : float
        The largest graded outcome.
    unchosen_feedback : bool
        With two options, show what the other would have paid.
    blocks, conditions
        The number of blocks, and further columns with their levels.

    Examples
    --------
    >>> Bandit([0.25, 0.75], contexts=4, reverse_every=12).contexts
    4
    """

    task: ClassVar[str] = "bandit"
    means: Sequence[float] | Sequence[Sequence[float]] | None = None
    options: int | None = None
    contexts: int | None = None
    reverse_every: int | None = None
    drift: float = 0.0
    noise: float | None = None
    scale: float = 1.0
    unchosen_feedback: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("options", 2), ("contexts", 1), ("reverse_every", 1)):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least)
        _require_within("drift", self.drift, 0, 1)
        _require_within("scale", self.scale, 1e-12, 1e12)
        if self.noise is not None:
            _require_within("noise", self.noise, 0, 10)
        elif self.scale != 1:
            raise QqwError("Binary outcomes are 0 or 1. For graded ones, give noise= with scale=.")
        means = self._means()
        for mean in means.flat:
            _require_within("each of the means", mean, 0 if self.noise is None else -1, 1)
        if self.unchosen_feedback and means.shape[1] != 2:
            raise QqwError("unchosen_feedback needs exactly two options.")

    def _means(self) -> NDArray:
        """Shaped (context, option)."""
        given = np.linspace(0.2, 0.8, self.options or 2) if self.means is None else self.means
        try:
            means = np.array(given, dtype=float, ndmin=2)
            shape = (self.contexts or len(means), self.options or means.shape[1])
            if means.shape[1] > 1:
                return np.broadcast_to(means, shape)
        except TypeError, ValueError:
            pass
        raise QqwError(
            "means must list a number for each of two or more options, or one such list for each "
            f"context, and agree with options= and contexts=; got {self.means!r}."
        )

    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Model, rng: Any
    ) -> Schedule:
        given, rows = self._means(), np.arange(len(table))
        n_contexts, n_options = given.shape
        # Every round shows each context once, in an order of its own.
        visit, slot = np.divmod(place, n_contexts)
        rounds = np.tile(np.arange(n_contexts), (run.max() + 1, visit.max() + 1, 1))
        context = rng.permuted(rounds, axis=2)[run, visit, slot]
        means = given[context]
        if self.drift:
            start = np.tile(given, (run.max() + 1, 1))
            start = rng.uniform(0.2, 0.8, start.shape) if self.means is None else start
            span = min(0.1, given.min()), max(0.9, given.max())
            means = _bouncing_walk(start, self.drift, span, run * n_contexts + context, visit, rng)
        if self.reverse_every:
            means = np.where((visit // self.reverse_every % 2)[:, None], means[:, ::-1], means)
        if self.noise is None:
            outcomes = (rng.random(means.shape) < means) * 1.0
        else:
            least = -1 if given.min() < 0 else 0
            outcomes = self.scale * np.clip(rng.normal(means, self.noise), least, 1)

        choice = rng.integers(n_options, size=len(table))
        table["context"], table["choice"] = context + 1, choice + 1.0
        table["outcome"] = outcomes[rows, choice]
        if self.unchosen_feedback:
            table["outcome_unchosen"] = outcomes[rows, 1 - choice]
        labels = tuple(str(k + 1) for k in range(n_options))
        table[[f"mean_{label}" for label in labels]] = self.scale * means
        return Schedule(Trials("bandit", table, labels, float(self.scale)), outcomes)


@dataclass(frozen=True)
class TwoStep(Environment):
    """A first choice leads to one of two states, whose payoffs drift.

    In the usual design, an option leads to its own state with the model's ``transition``
    probability (0.7). Each state has two options, whose reward rates drift from 0.25 to 0.75.

    Attributes
    ----------
    deterministic : bool
        Use two start states, certain transitions, no second choice, and 0 to 9 points.
    drift : float, optional
        The SD of a payoff's random step: by default 0.025, or 2 points if `deterministic`.
    stakes, sides : bool
        Add a random ``stake`` of 1 or 5, and ``left1``, the option shown on the left. A model that
        needs either column gets it anyway.
    blocks, conditions
        The number of blocks, and further columns with their levels.

    Examples
    --------
    >>> TwoStep(deterministic=True, stakes=True).sides
    False
    """

    task: ClassVar[str] = "two_step"
    deterministic: bool = False
    drift: float | None = None
    stakes: bool = False
    sides: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.drift is not None:
            _require_within("drift", self.drift, 0, 9 if self.deterministic else 1)

    def transition(self, model: Model) -> float:
        """The probability of the usual state that the model plans with."""
        return model.transition or (1.0 if self.deterministic else USUAL_TRANSITION)

    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Model, rng: Any
    ) -> Schedule:
        n_rows = len(table)
        span, drift = ((0.0, 9.0), 2.0) if self.deterministic else ((0.25, 0.75), 0.025)
        names = ["1", "2"] if self.deterministic else ["1_1", "1_2", "2_1", "2_2"]
        start = rng.uniform(*span, (run.max() + 1, len(names)))
        drift = drift if self.drift is None else self.drift
        means = _bouncing_walk(start, drift, span, run, place, rng)
        choice, other, left = rng.integers(2, size=(3, n_rows))
        if self.deterministic:
            state, outcomes = choice, np.repeat(means.round(), 2, axis=1)
        else:
            state = choice ^ (rng.random(n_rows) >= self.transition(model))
            outcomes = (rng.random(means.shape) < means) * 1.0
        table["choice1"], table["state2"] = choice + 1.0, state + 1.0
        table["state1" if self.deterministic else "choice2"] = other + 1.0
        table["outcome"] = outcomes[np.arange(n_rows), 2 * state + other]
        if self.sides or "side" in model.options:
            table["left1"] = left + 1.0
        if "stake" not in table and (self.stakes or "stake" in model.columns):
            table["stake"] = rng.choice([1, 5], n_rows)
        table[[f"mean_{name}" for name in names]] = means
        return Schedule(Trials("two_step", table, ("1", "2"), math.ceil(span[1]) * 1.0), outcomes)


def _bouncing_walk(
    start: NDArray, step: float, span: tuple[float, float], walk: NDArray, place: NDArray, rng: Any
) -> NDArray:
    """Each row's place in its random walk. Folding a free walk makes it bounce off the ends."""
    steps = rng.normal(0, step, (place.max() + 1, *start.shape))
    steps[0] = start
    low, high = span
    return high - np.abs(
        (steps.cumsum(axis=0)[place, walk] - low) % (2 * (high - low)) - high + low
    )


def _require_within(name: str, value: Any, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise QqwError(f"{name} must be a number from {low:g} to {high:g}; got {value}.")


_ATTENTION_CHECKS = (2, 22, 42, 62, 82)
# The first of each task is its default.
SHORTHANDS: dict[str, dict[str, Environment]] = {
    "report": {
        "drifting": Reports(drift=0.1),
        "fixed": Reports(),
        "study1": Reports(0.5, 0.025, _ATTENTION_CHECKS),
        "study2": Reports(None, 0.1, _ATTENTION_CHECKS),
    },
    "bandit": {
        "reversing": Bandit(reverse_every=25),
        "fixed": Bandit(),
        "drifting": Bandit(drift=0.05),
    },
    "two_step": {"stochastic": TwoStep(), "deterministic": TwoStep(deterministic=True)},
}
