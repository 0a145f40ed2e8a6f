"""A model bound to a table of trials: everything that an engine needs."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.grouping import place_in_group
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language.conditions import TRIAL_COUNT
from qqw_bayes.models.design import Codings, Design
from qqw_bayes.models.model import Model
from qqw_bayes.models.program import likelihood_code
from qqw_bayes.models.rule_columns import column_values
from qqw_bayes.models.tasks.base import take


class Problem:
    """A model with its data. Formulas keep the levels and centres in `fitted`, if it is given.

    Attributes
    ----------
    subjects : Index
        The subjects who have a scored response. Positions in it identify subjects throughout.
    rows : dict of arrays
        Their trials, as the task prepared them.
    n_obs, n_rows : array of int
        Each subject's scored responses, and trials in use.
    design : Design
    model : Model
        With the defaults that follow from these trials.
    """

    def __init__(
        self, trials: Trials, model: Model, fitted: Codings | None = None, findings: Any = None
    ) -> None:
        self.trials = trials = model.read(trials)
        self.model = model = model if model.is_settled else model.settled_for(trials)
        self.task = model.task_for(trials, findings)
        prepared = self.task.prepare(trials, model)
        self.recipe = prepared.recipe or model.recipe(trials)
        self.constants, self.notes = prepared.constants, prepared.notes + _start_note(trials, model)

        n_obs = np.bincount(prepared.rows["subject"], prepared.rows["n_obs"]).astype(int)
        responded = np.flatnonzero(n_obs)
        if not len(responded):
            raise QqwError("No trial has a response that the model could score.")
        self.subjects, self.n_obs = trials.subjects[responded], n_obs[responded]
        self.rows = take(prepared.rows, n_obs[prepared.rows["subject"]] > 0)
        self.rows["subject"] = np.searchsorted(responded, self.rows["subject"])
        self.n_rows = np.bincount(self.rows["subject"])
        self._fresh = place_in_group(self.rows["sequence"]) == 0
        self.rows.setdefault("fresh", self._fresh)
        if model.rule and model.rule.columns:
            self.rows |= column_values(model.rule, trials, self.rows["row"])

        used = trials.table.iloc[self.rows["row"]]
        self.design = Design(model, used, self.rows["subject"], trials.outcome_scale, fitted or {})

    @cached_property
    def uses_coefficient(self) -> NDArray:
        """Shaped (coefficient, subject): false for a condition that a subject never met."""
        uses = np.ones((len(self.design.owners), len(self.subjects)), dtype=bool)
        for name in self.model.by:
            first = self.design.owners.index(name)
            uses[first : first + self.n_levels(name)] = False
            rows = self._fresh if self.model.only_starts(name) else slice(None)
            level = self.design.expansions[name].level
            uses[first + level[rows], self.rows["subject"][rows]] = True
        return uses

    @property
    def sizes(self) -> tuple[str, ...]:
        """The whole numbers that are compiled into the program."""
        return tuple(name for name, x in self.constants.items() if isinstance(x, int))

    @property
    def n_parameters(self) -> NDArray:
        return self.uses_coefficient.sum(axis=0)

    def n_levels(self, name: str) -> int:
        part = self.design.expansions.get(name)
        return len(part.weights) if part else 1

    @property
    def code(self) -> str:
        """The Stan program of one subject's likelihood."""
        return likelihood_code(self.recipe)

    def order(self, subjects: NDArray) -> NDArray:
        """These subjects' positions in `rows`, as the program takes them: a sequence at a time."""
        lengths = self.n_rows[subjects]
        shift = np.repeat(np.cumsum(self.n_rows)[subjects] - np.cumsum(lengths), lengths)
        return self._by_sequence[np.arange(len(shift)) + shift]

    @cached_property
    def _by_sequence(self) -> NDArray:
        return np.argsort(self.rows["sequence"], kind="stable")

    def data(self, subjects: NDArray) -> dict[str, Any]:
        """The program's data, with these subjects' trials end to end."""
        order, names = self.order(subjects), self.model.program_names
        data: dict[str, Any] = take(self.rows, order) | self.constants | {TRIAL_COUNT: len(order)}
        data |= {names[k]: p.value for k, p in self.model.parameters.items() if p.value is not None}
        for name in self.model.varying:
            data[f"n_level_{names[name]}"] = self.n_levels(name)
            data[f"level_{names[name]}"] = self.design.expansions[name].level[order] + 1
        return data


def _start_note(trials: Trials, model: Model) -> tuple[str, ...]:
    """Say where values start, unless that is plainly between outcomes of 0 and 1."""
    share = model.parameters["q0"].value if model.rule else None
    if share is None or (trials.outcome_range == (0, 1) and 0 <= share <= 1) or not trials.options:
        return ()
    return (
        f"Values start at {share * trials.outcome_scale:g}, which is q0 = {share:.3g} times the "
        "largest outcome magnitude. Fix q0 at another share to change that.",
    )
