"""Bandits for simulated subjects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_count
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks.environment import Environment, Schedule, bouncing_walk, require_within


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
    outcomes : (float, float), or one such pair for each context, optional
        What a loss and a win pay, in place of 0 and 1.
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
    outcomes: Sequence[float] | Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in (("options", 2), ("contexts", 1), ("reverse_every", 1)):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least)
        require_within("drift", self.drift, 0, 1)
        require_within("scale", self.scale, 1e-12, 1e12)
        if self.noise is not None:
            require_within("noise", self.noise, 0, 10)
        elif self.scale != 1:
            raise QqwError("Binary outcomes are 0 or 1. For graded ones, give noise= with scale=.")
        means = self._means()
        for mean in means.flat:
            require_within("each of the means", mean, 0 if self.noise is None else -1, 1)
        self._amounts()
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

    def _amounts(self) -> NDArray:
        """What a loss and a win pay, shaped (context, 2)."""
        try:
            given = np.array((0, 1) if self.outcomes is None else self.outcomes, float, ndmin=2)
            usable = np.isfinite(given).all() and given.shape[1] == 2 and given.any()
            if usable and (self.noise is None or self.outcomes is None):
                return np.broadcast_to(given, (len(self._means()), 2))
        except TypeError, ValueError:
            pass
        raise QqwError(
            "outcomes must be what a loss and a win pay, as in (-1, 1), or one such pair for each "
            f"context, and cannot go with noise=; got {self.outcomes!r}."
        )

    def _fill(
        self, table: pd.DataFrame, run: NDArray, place: NDArray, model: Specification, rng: Any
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
            means = bouncing_walk(start, self.drift, span, run * n_contexts + context, visit, rng)
        if self.reverse_every:
            means = np.where((visit // self.reverse_every % 2)[:, None], means[:, ::-1], means)
        scale = float(self.scale)
        if self.noise is None:
            loss, win = self._amounts()[context].T[..., None]
            outcomes = np.where(rng.random(means.shape) < means, win, loss)
            means, scale = loss + means * (win - loss), float(np.abs(self._amounts()).max())
        else:
            least = -1 if given.min() < 0 else 0
            outcomes = self.scale * np.clip(rng.normal(means, self.noise), least, 1)

        choice = rng.integers(n_options, size=len(table))
        table["context"], table["choice"] = context + 1, choice + 1.0
        table["outcome"] = outcomes[rows, choice]
        if self.unchosen_feedback:
            table["outcome_unchosen"] = outcomes[rows, 1 - choice]
        if model.reads_times:
            table["rt"] = 1.0
        labels = tuple(str(k + 1) for k in range(n_options))
        table[[f"mean_{label}" for label in labels]] = self.scale * means
        return Schedule(Trials("bandit", table, labels, scale), outcomes)
