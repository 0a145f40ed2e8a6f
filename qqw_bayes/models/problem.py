"""A model bound to a table of trials: everything that an engine needs."""

import re
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.packing import Cells
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.design import Codings, Design
from qqw_bayes.models.model import Model
from qqw_bayes.models.priors import FAMILIES
from qqw_bayes.models.program import assemble
from qqw_bayes.models.tasks import TASKS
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
    """

    def __init__(self, trials: Trials, model: Model, fitted: Codings | None = None) -> None:
        self.trials, self.model = trials, model
        self.features = TASKS[model.task].features(trials, model)
        prepared = TASKS[model.task].prepare(trials, model)
        self.constants, self.notes = prepared.constants, prepared.notes + _start_note(trials, model)

        n_obs = np.bincount(prepared.rows["subject"], prepared.rows["n_obs"]).astype(int)
        responded = np.flatnonzero(n_obs)
        if not len(responded):
            raise QqwError("No trial has a response that the model could score.")
        self.subjects, self.n_obs = trials.subjects[responded], n_obs[responded]
        self.rows = take(prepared.rows, n_obs[prepared.rows["subject"]] > 0)
        self.rows["subject"] = np.searchsorted(responded, self.rows["subject"])
        self.n_rows = np.bincount(self.rows["subject"])

        used = trials.table.iloc[self.rows["row"]]
        self.design = Design(model, used, self.rows["subject"], trials.outcome_scale, fitted or {})
        for name in model.varying:
            self.rows[f"level_{name}"] = self.design.expansions[name].level

    @cached_property
    def uses_coefficient(self) -> NDArray:
        """Shaped (coefficient, subject): false for a condition that a subject never met."""
        uses = np.ones((len(self.design.owners), len(self.subjects)), dtype=bool)
        opening = np.unique(self.rows["sequence"], return_index=True)[1]
        for name in self.model.by:
            first = self.design.owners.index(name)
            uses[first : first + self.n_levels(name)] = False
            rows = opening if self._only_starts(name) else slice(None)
            uses[first + self.rows[f"level_{name}"][rows], self.rows["subject"][rows]] = True
        return uses

    def _only_starts(self, name: str) -> bool:
        """Whether a parameter acts on nothing but the first trial of each sequence."""
        rule = self.model.rule
        in_steps = rule is not None and any(name in names for names in rule.arguments.values())
        return name == "q0" or (rule is not None and name in rule.states.values() and not in_steps)

    @property
    def n_parameters(self) -> NDArray:
        return self.uses_coefficient.sum(axis=0)

    def n_levels(self, name: str) -> int:
        part = self.design.expansions.get(name)
        return len(part.weights) if part else 1

    def lanes_program(self, lanes: NDArray, *, pointwise: bool) -> tuple[str, dict[str, Any]]:
        """The code and data that score any parameter values, for the subject of each lane."""
        code = assemble(self.model, "lanes", self.features, pointwise=pointwise)
        return code, _declared(code, self._lane_data(lanes))

    def sampled_program(
        self, pooling: str, subjects: NDArray | None = None
    ) -> tuple[str, dict[str, Any]]:
        """The code and data of the posterior, for Stan's own samplers."""
        lanes = np.arange(len(self.subjects)) if subjects is None else subjects
        design, model = self.design, self.model
        coefficients = design.coefficients.parameters
        priors = [*design.group_parameters().parameters, *(c.spread for c in coefficients)]
        no_hint = np.zeros((len(coefficients), len(lanes)))
        data = self._lane_data(lanes) | {
            "n_coefficient": len(coefficients),
            "n_prior": len(priors),
            "prior_link": [p.link for p in priors],
            "prior_low": np.nan_to_num([p.lower for p in priors], neginf=0),
            "prior_high": np.nan_to_num([p.upper for p in priors], posinf=0),
            "prior_family": [list(FAMILIES).index(p.prior.family) for p in priors],
            "prior_one": [p.prior.arguments[0] for p in priors],
            "prior_two": [p.prior.arguments[-1] for p in priors],
            "coefficient_of": [
                design.owners.index(name) + 1 if name in model.free else 0
                for name in model.parameters
            ],
            "fixed_value": [p.value or 0.0 for p in model.parameters.values()],
            "n_effect": len(design.effects),
            "effect_on": [d + 1 for d, _ in design.effects],
            "regressor": np.array([effect.regressor[lanes] for _, effect in design.effects]),
            "hint_precision": no_hint,
            "hint_shift": no_hint,
            "lkj_shape": design.lkj_shape,
            "block_size": design.block_size,
            "n_block": len(coefficients) // design.block_size,
        }
        input_owners = np.array(design.input_owners)
        for name in model.varying:
            data[f"design_{name}"] = design.weights[input_owners == name][:, :, lanes]
        code = model.stan_code(pooling, self.trials)
        return code, _declared(code, data)

    def _lane_data(self, lanes: NDArray) -> dict[str, Any]:
        lengths = self.n_rows[lanes]
        lane = np.repeat(np.arange(len(lanes)), lengths)
        shift = np.cumsum(self.n_rows)[lanes] - np.cumsum(lengths)
        rows = take(self.rows, np.arange(len(lane)) + shift[lane]) | {"lane": lane}
        cells = Cells(lane * (rows["sequence"].max() + 1) + rows["sequence"])
        scored = np.flatnonzero(rows["n_obs"])
        data, own_domains = TASKS[self.model.task].pack(rows, cells, self.model)
        data |= self.constants | {
            "n_lane": len(lanes),
            "n_sequence": cells.n_sequences,
            "n_trial": len(cells.trial_start) - 1,
            "trial_start": cells.trial_start + 1,
            "lane_start": np.searchsorted(lane[scored], np.arange(len(lanes) + 1)) + 1,
            "outcome": rows["outcome"][cells.to_row],
            "time": rows["time"][cells.to_row],
        }
        for domain, members in ({"cell": cells.to_row, "obs": scored} | own_domains).items():
            data[f"n_{domain}"] = len(members)
            data[f"{domain}_lane"] = lane[members] + 1
            for name in self.model.varying:
                data[f"n_level_{name}"] = self.n_levels(name)
                data[f"{domain}_{name}"] = (rows[f"level_{name}"] * len(lanes) + lane)[members] + 1
        return data


def _start_note(trials: Trials, model: Model) -> tuple[str, ...]:
    """Say where values start, unless that is plainly between outcomes of 0 and 1."""
    share = model.parameters["q0"].value if model.rule and model.task != "report" else None
    if share is None or (
        trials.outcome_scale == 1 and 0 <= share <= 1 and trials.table["outcome"].min() >= 0
    ):
        return ()
    return (
        f"Values start at {share * trials.outcome_scale:g}: q0 = {share:g} times the largest "
        "outcome magnitude. Fix q0 at another share to change that.",
    )


def _declared(code: str, data: dict[str, Any]) -> dict[str, Any]:
    """Keep the data that the program declares, since loading time grows with every array."""
    block = code.partition("\ndata {")[2].partition("\n}")[0]
    return {name: data[name] for name in re.findall(r"^[^/\n]*?(\w+);", block, flags=re.MULTILINE)}
