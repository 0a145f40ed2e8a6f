"""A model that is a user's whole Stan program for one subject."""

import copy
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.plain import as_plain, read_plain
from qqw_bayes.data.read import standard_trials
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language.conditions import TRIAL_COUNT
from qqw_bayes.language.roles import Roles
from qqw_bayes.models.own import binding, priors, world
from qqw_bayes.models.own.bound import BoundProgram
from qqw_bayes.models.own.layout import EACH
from qqw_bayes.models.own.source import Source
from qqw_bayes.models.own.task import ProgramTask
from qqw_bayes.models.own.vetting import Findings
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.bandit.environment import Bandit
from qqw_bayes.models.tasks.environment import Environment, Schedule
from qqw_bayes.models.tasks.report.environment import Reports
from qqw_bayes.models.tasks.two_step.environment import TwoStep


class ProgramModel(BoundProgram):
    """What `Model` gives for the path of a whole program."""

    def task_for(self, trials: Trials, findings: Findings | None = None) -> ProgramTask:
        return ProgramTask(self, trials, findings)

    def read(self, source: Any, **options: Any) -> Trials:
        if self.task != OWN:
            trials = standard_trials(source, **{"task": self.task} | options)
            return TASKS[self.task].suited(trials, self)
        wanted = [binding.column_name(name) for name in self.source.columns]
        if isinstance(source, Trials) and not options.keys() - {"quiet"}:
            self._refuse_recoded(source)
            return as_plain(source, wanted)
        roles = self._likely_roles
        source = source.table if isinstance(source, Trials) else source
        return read_plain(source, wanted, roles.responses if roles else (), **options)

    def _refuse_recoded(self, trials: Trials) -> None:
        if note := next((x for x in trials.notes if re.search("became 0|were reversed", x)), None):
            raise QqwError(
                f"{self.name} takes outcomes as they stand, but these trials were recoded for the "
                f"built-in models: {note} Give it the file or the DataFrame itself."
            )

    def replace(self, **settings: Any) -> ProgramModel:
        own = {"data": self.given, "responses": self.responses, "outcomes": self.outcomes}
        kept: dict[str, Any] = (
            own | self._as_given | {"priors": self._kept_priors(settings)} | settings
        )
        same = binding.checked_constants(self.source, kept["data"] or {}) == self.given
        model = type(self)(self.source, bound=self.binding if same else None, **kept)
        model.is_settled = self.is_settled and same
        model.sessions = model.sessions if "retest" in settings else self.sessions
        return model

    def settled_for(self, trials: Trials) -> ProgramModel:
        """The same model, with the data that this table tells."""
        trials = self.read(trials)
        constants, each = dict(self.given), dict[str, pd.Series]()
        if self.task != OWN:
            own = TASKS[self.task].prepare(trials, self).constants
            constants = {
                x.name: own[x.name] for x in self.source.program.data if x.name in own
            } | constants
        for datum in self.source.program.data:
            if datum.type.shape or datum.name in (*constants, TRIAL_COUNT):
                continue
            if (values := binding.single_value(self.source, datum, trials)) is None:
                continue
            if datum.type.base == "int" and values.nunique() == 1 and values.iloc[0] % 1 == 0:
                constants[datum.name] = int(values.iloc[0])
            else:
                each[datum.name] = values
        bound = self.binding
        if self.is_settled and (constants, tuple(each)) == (bound.constants, bound.per_subject):
            return self
        typical = constants | _typical_subject(self.source, trials, constants, each)
        model = copy.copy(self)
        model.binding = self._bound(constants, tuple(each), typical)
        model.is_settled = True
        (model := model.replace())._require_data(priors.BOUND_NEEDS)
        return model

    def taking(self, values: Any) -> tuple[ProgramModel, Any]:
        """Values as the program declares them: a vector whole, or in the place of its share."""
        if not isinstance(values, Mapping | pd.DataFrame):
            return self, values
        given = {str(name).partition("[")[0] for name in values}
        shares = [x for x in self.layout.slots if not x.cell]
        as_shares = {x.owner for x in shares if x.name.partition("[")[0] in given}
        as_is = {x.owner for x in shares} & given - as_shares
        model = self.replace(free=[*self.settings["free"], *as_is]) if as_is else self
        if isinstance(values, pd.DataFrame):
            return model, values
        result: dict[str, Any] = {}
        for name, value in values.items():
            own = [x.name for x in model.layout.slots if x.owner == name != x.name]
            shape = model.binding.shapes.get(name, ())
            if own and np.shape(value)[-len(shape) :] != shape and np.ndim(value):
                raise QqwError(f"{name} has the size {shape}, so give it that many values.")
            if own and np.ndim(value):
                flat = np.reshape(value, (*np.shape(value)[: -len(shape)], -1))
                result |= {element: flat[..., k] for k, element in enumerate(own)}
            else:
                result |= dict.fromkeys(own or [name], value)
        return model, result

    def _simulated_roles(self) -> Roles:
        if not (roles := self._likely_roles) or not roles.responses:
            raise QqwError(
                f"{self.name} cannot be simulated, since it does not show each trial's term. Add "
                "each trial's term to the target inside the loop over trials."
            )
        return roles

    def usual_environment(self) -> Environment:
        if self.task != OWN:
            return TASKS[self.task].usual_environment
        roles = self._simulated_roles()
        choices = [name for name, own in roles.responses.items() if own.is_whole]
        if len(choices) != 1:
            return TwoStep() if choices else Reports(drift=0.1)
        count = len(world.option_codes(self, roles, choices[0], 2))
        return Bandit(options=count, reverse_every=25)

    def planned(self, schedule: Schedule) -> Schedule:
        world.require_no_bound(self, self._simulated_roles())
        if self.task != OWN:
            return schedule
        return world.adapted(schedule, self, self._simulated_roles())

    def __repr__(self) -> str:
        return f"<Model {self.name}: {', '.join(self.free)}>"


def _typical_subject(
    source: Source, trials: Trials, constants: dict[str, Any], each: dict[str, pd.Series]
) -> dict[str, Any]:
    """The data on which priors may depend, of a subject who is in the middle."""
    table = trials.table
    key = next(iter(each.values()), pd.Series(0, table.index)).groupby(table["subject"]).first()
    own = (table["subject"] == key.sort_values(kind="stable").index[len(key) // 2]).to_numpy()
    data = {EACH + name: values.to_numpy(float)[own] for name, values in each.items()}
    for name, datum in source.columns.items():
        try:
            data[name] = binding.column_values(source, datum, trials, constants)[own]
        except QqwError:
            continue
    blank = np.any([np.isnan(x).reshape(len(x), -1).any(axis=1) for x in data.values()], axis=0)
    kept = ~np.broadcast_to(blank, own.sum())
    return {name: x[kept] for name, x in data.items()} | {TRIAL_COUNT: kept.sum()}
