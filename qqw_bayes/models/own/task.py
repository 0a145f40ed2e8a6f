"""A user's program on one table, in the place of a built-in task."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow, readings
from qqw_bayes.language import tree as t
from qqw_bayes.language.drawing import MASS, SCORED
from qqw_bayes.language.readings import TERM
from qqw_bayes.language.roles import Roles, scored_by
from qqw_bayes.models.own import outcomes
from qqw_bayes.models.own.bound import BoundProgram
from qqw_bayes.models.own.checks import response_checks
from qqw_bayes.models.own.derived import Derivation, derivation
from qqw_bayes.models.own.rows import bound_rows
from qqw_bayes.models.own.vetting import (
    MASS_TOLERANCE,
    Findings,
    drawing_data,
    engine_for,
    source_line,
    unread,
    vetted,
)
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.base import Arms, Prepared, Task
from qqw_bayes.models.tasks.checks import Columns, Tally, Timeline


@cache
def _say_once(line: str) -> None:
    print(line, file=sys.stderr)


class ProgramTask(Task):
    """One that takes a built-in task's data leaves the outcomes and the checks to that task."""

    def __init__(self, model: BoundProgram, trials: Trials, findings: Findings | None) -> None:
        self._model, self._trials = model, trials
        self.findings = findings or vetted(model, trials)
        self._base = TASKS.get(model.task)
        self.roles = roles = model.layout.roles(self.findings.form)
        program = model.layout.forms[self.findings.form]
        prepared, blank = bound_rows(model, trials, program, roles)
        self._recipe = replace(model.recipe(trials), form=self.findings.form, blank=blank)
        self._rows, self._constants = dict(prepared.rows), prepared.constants
        self._notes = (*prepared.notes, *model.prior_notes, *self.findings.notes)
        if self.findings.slow and not findings:
            _say_once(self.findings.slow)
        self.TITLE = self._base.TITLE if self._base else "user-defined"
        self.has_trial_terms = roles is not None
        self._rows.setdefault("n_obs", np.ones(len(self._rows["row"]), int))
        if roles:
            flags, constants = drawing_data(roles, self._rows, self.findings)
            # A choice and its time are one observation.
            joint = {x for term in flow.terms_in(roles.program) for x in scored_by(term)[1:]}
            apart = [self.findings.flags(x) for x in roles.responses if x not in joint]
            anything = np.any([self.findings.flags(x) for x in self.findings.scored], axis=0)
            count = np.sum(apart, axis=0, dtype=int)
            self._rows |= flags | {"n_obs": np.maximum(count, anything)}
            self._constants |= constants
        else:
            self._notes += (self.hidden,)
        self.RESPONSE = (
            self._base.RESPONSE if self._base else next(iter(self._recipe.responses), "")
        )

    @property
    def hidden(self) -> str:
        """Why the program's terms cannot be told apart by trial."""
        lines = [x.line for x in flow.terms_in(self._model.layout.forms["written"].model)]
        return (
            f"{self._model.source.place(lines[-1])} does not show each trial's term, so there is "
            "no trial LOO, regressor or simulation, and BIC counts each row once. For those, add "
            "each trial's term to the target inside the loop over trials."
        )

    def _known_roles(self) -> Roles:
        if not self.roles or not self.roles.responses:
            raise QqwError(self.hidden)
        return self.roles

    def prepare(self, trials: Trials, model: Any) -> Prepared:
        return Prepared(dict(self._rows), dict(self._constants), self._notes, self._recipe)

    def kernel(self, code: str, *arguments: Any, **options: Any) -> Any:
        kernel = engine_for(self._model, self.findings, code, *arguments, **options)
        if self.findings.slow:
            _say_once(self.findings.slow)
        return kernel

    def where(self, code: str, line: int) -> str:
        return self._model.source.place(source_line(code, line))

    def derivation(self, data: Mapping[str, Any]) -> Derivation:
        sizes = tuple((name, x) for name, x in self._constants.items() if isinstance(x, int))
        return derivation(self._model.layout, sizes, frozenset(data))

    def unidentified(self, model: Any) -> str | None:
        slots = unread(self._model, self._model.layout.forms[self.findings.form])
        if not slots:
            return None
        return (
            f"its likelihood never reads {slots[0].name}, of line {slots[0].line}. Check the "
            "spelling where it should be used, remove it, or hold it with fixed= (--fix)"
        )

    def incomparable(self, models: Mapping[str, Any], table: pd.DataFrame) -> str | None:
        return self._base.incomparable(models, table) if self._base else None

    @property
    def responses(self) -> tuple[str, ...]:
        return self._recipe.responses

    @cached_property
    def _outcomes(self) -> list[outcomes.Outcome]:
        roles = self._known_roles()
        found = outcomes.outcomes_of(self._model.source, roles, self._model.outcomes)
        outcomes.refuse_copies(roles, found, self._rows)
        outcomes.refuse_replays(roles, found, self._trials, self._rows)
        return found

    @cached_property
    def _payers(self) -> list[outcomes.Outcome]:
        return outcomes.grouped(self._outcomes, self._trials, self._rows)

    def _scored(self, outcome: outcomes.Outcome) -> tuple[Columns, Any]:
        return self._rows, self._rows[SCORED + outcome.causes[-1]]

    def drawn_columns(self, free: bool) -> tuple[str, ...]:
        if self._base:
            return tuple(dict.fromkeys([*self._base.drawn_columns(free), *self.responses]))
        followers = [x.name for x in self._outcomes] if free else []
        return (*self._known_roles().responses, *followers)

    def payers(self, trials: Trials, free: bool) -> dict[str, Arms]:
        if self._base:
            return self._base.payers(trials, free)
        return {
            outcomes.PAYOFF + x.name: outcomes.arms_of(x, trials, *self._scored(x))
            for x in (self._payers if free else ())
        }

    def following(self, rows: Columns) -> tuple[str, dict[str, str]]:
        if self._base:
            return self._base.following(rows)
        world, follows = "", dict.fromkeys(self.responses, "")
        for outcome in self._payers:
            declaration, statement = outcomes.consequence(outcome, *self._scored(outcome))
            world += declaration
            follows[outcome.causes[-1]] += statement
        return world, follows

    def bounded(self, drawn: Columns) -> Columns:
        return self._base.bounded(drawn) if self._base else drawn

    def rounded(self, drawn: Columns) -> Columns:
        return self._base.rounded(drawn) if self._base else drawn

    def tracing(self, program: t.Program, model: Any) -> t.Program:
        self._known_roles()
        return readings.watching(Roles(program, self.responses))

    def require_normalised(self, records: Columns) -> None:
        for name, response in self._known_roles().responses.items():
            mass = records.get(MASS + name, np.zeros(1))
            if (off := np.isfinite(mass) & (np.abs(mass) > MASS_TOLERANCE)).any():
                raise QqwError(
                    f"{self._model.source.place(response.line)} cannot be simulated: its "
                    f"probabilities of all values of {name} sum to {np.exp(mass[off][0]):.4g}, not "
                    "to 1. Write the term as the log probability of the response, as in "
                    f"{name}[t] ~ categorical(...), or name the response with responses= "
                    "(--response)."
                )

    def quantities(self, seen: Columns, scale: float) -> Columns:
        found: Columns = {}
        for name in (name for name in seen if name not in self._rows):
            values = seen[name]
            if name.startswith(TERM):
                found[f"{name.removeprefix(TERM)}_probability"] = np.exp(values)
            elif not name.startswith("qqw_"):
                for at in np.ndindex(values.shape[2:]):
                    found["_".join([name, *(str(k + 1) for k in at)])] = values[:, :, *at]
        return found

    def regressor_names(self, played: list[str]) -> list[str]:
        return [name for name in played if name not in (*self._rows, "log_probability")]

    def checks(self, time: Timeline, history: Columns, response: Columns) -> Iterator[Tally]:
        if self._base:
            yield from self._base.checks(time, history, response)
            return
        for own in self._known_roles().responses.values():
            gains = (x for x in history if outcomes.LIKE_AN_OUTCOME.search(x))
            outcome = next((x for x in gains if x not in self.responses), None)
            yield from response_checks(own, outcome, time, history, response)

    def design_sentence(self, rows: Columns) -> str:
        return self._base.design_sentence(rows) if self._base else ""
