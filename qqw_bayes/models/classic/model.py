"""A classic model: a named one, or any rule with options in a classic task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from qqw_bayes.data.columns import COLUMNS, OWN
from qqw_bayes.data.grouping import place_in_group
from qqw_bayes.data.plain import read_plain
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.language.drawing import SCORED
from qqw_bayes.models.classic import tables
from qqw_bayes.models.classic.aliases import ALIASES, Alias
from qqw_bayes.models.classic.declaration import Curve, Experiment
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.classic.writing import program_text
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.own.source import Source
from qqw_bayes.models.own.task import ProgramTask
from qqw_bayes.models.own.vetting import Findings
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.presets import Preset
from qqw_bayes.models.program import stan_file
from qqw_bayes.models.rules import RULES, Rule, split_model_name
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.checks import PLACE, Columns, Tally, Timeline
from qqw_bayes.models.tasks.environment import Environment, Schedule

_BY_KEY = {name.lower(): name for name in ALIASES}
_POINTS_ON_A_CURVE = 15
_MOST_PANELS = 6


@dataclass(frozen=True)
class Shipped(Source):
    """A program that we wrote. A saved fit keeps its text, and so its meaning.

    Attributes
    ----------
    family : str
        Its task, which is classic or built in.
    options : tuple of str
    summary : str
        What it is, for a methods section.
    """

    family: str = ""
    options: tuple[str, ...] = ()
    summary: str = ""
    declared: tuple[Parameter, ...] = field(default=(), compare=False)
    is_ours = True

    @property
    def task(self) -> str | None:
        return self.family if self.family in TASKS else None


def is_classic(name: object, task: str | None = None) -> bool:
    return isinstance(name, Shipped) or task in CLASSIC or _alias_name(name) is not None


def _alias_name(name: object) -> str | None:
    return _BY_KEY.get(name.strip().lower()) if isinstance(name, str) else None


@lru_cache(maxsize=64)
def _named(name: str) -> Shipped:
    alias = ALIASES[name]
    rule, *options = alias.rule.split("+")
    held: dict[str, str]
    if alias.task in TASKS:
        program = stan_file("tasks", alias.task)
        plain = TASKS[alias.task].held(frozenset(options), 0, None)
        plain |= {"outcome_scale": 1, "outcome_sum": 0}
        held = {k: x if isinstance(x, str) else str(int(x)) for k, x in plain.items()}
    else:
        task = CLASSIC[alias.task]
        program, held = stan_file("classic", alias.program or task.name), dict(task.held)
        held |= {k: x for option in options for k, x in task.options[option].held.items()}
    own = {parameter.name for parameter in alias.parameters}
    held = {k: x for k, x in held.items() if k not in own} | dict(alias.held)
    text = program_text(program, RULES.get(rule), held, alias.parameters)
    summary = f"the model {name} ({alias.citation})"
    return Shipped(name, text, alias.task, tuple(options), summary, alias.parameters)


def _composed(name: str | Rule, task_name: str, further: Sequence[str]) -> Shipped:
    task, place = CLASSIC[task_name], f" in the {task_name} task"
    if not task.parameters:
        named = [alias for alias, own in ALIASES.items() if own.task == task_name]
        require_known("model", name, named, place)
    learner, options = (name, []) if isinstance(name, Rule) else split_model_name(str(name))
    if not isinstance(learner, Rule):
        require_known("rule", learner, RULES, place)
    rule = learner if isinstance(learner, Rule) else RULES[learner]
    options += [further] if isinstance(further, str) else further
    for option in options:
        require_known("option", option, task.options, place)
    if "associability" in options and "associability" not in rule.states:
        raise QqwError("+associability needs a rule that has one, such as pearce_hall.")
    chosen = {k: option for k, option in task.options.items() if k in options}
    parameters = [*rule.parameters, *task.parameters]
    parameters += [parameter for option in chosen.values() for parameter in option.parameters]
    if rule.scale_free:
        # From 0, such a rule could rescale its values, and beta would undo that.
        parameters = [replace(p, value=p.value or 0.5) if p.name == "q0" else p for p in parameters]
    own = {parameter.name for parameter in parameters}
    held = {k: x for k, x in task.held.items() if k not in own}
    held |= {k: x for option in chosen.values() for k, x in option.held.items()}
    text = program_text(stan_file("classic", task_name), rule, held, parameters)
    label = f"[{rule.name}]" if chosen and rule.equation == rule.name else rule.name
    parts = [f"one in which a value Q was updated after outcome r by: {rule.summary}"]
    summary = "; ".join([*parts, *(option.meaning for option in chosen.values())])
    return Shipped(
        "+".join([label, *chosen]), text, task_name, tuple(chosen), summary, tuple(parameters)
    )


class ClassicModel(ProgramModel):
    """What `Model` gives for a named model, and in a classic task."""

    source: Shipped

    def __init__(
        self, name: Any, task: str | None = None, *, options: Sequence[str] = (), **settings: Any
    ) -> None:
        if isinstance(name, Shipped):
            source = name
        elif alias := _alias_name(name):
            source = _named(alias)
            if options or task in CLASSIC.keys() - {source.family}:
                raise QqwError(
                    f"{alias} is a whole model of the {source.family} task, as it stands."
                )
        else:
            source = _composed(name, str(task), options)
        if classic := CLASSIC.get(source.family):
            settings["data"] = {**classic.data, **(settings.get("data") or {})}
            if settings.get("outcomes") is None and classic.outcomes:
                settings["outcomes"] = list(classic.outcomes)
        super().__init__(source, **settings)

    def _read_name(self, name: Any, further: Sequence[str], preset: str | None) -> Preset:
        start = super()._read_name(name, further, preset)
        self.options = frozenset(self.source.options)
        return start

    def _as_declared(self, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        """Python declares more than a program can, such as where a search should look."""
        return parameters | {x.name: x for x in self.source.declared if x.name in parameters}

    @property
    def summary(self) -> str:
        return self.source.summary

    @property
    def _alias(self) -> Alias | None:
        return ALIASES.get(self.name)

    def read(self, source: Any, **options: Any) -> Trials:
        options.pop("task", None)
        columns = self.source.columns
        if self.task == OWN:
            trials = CLASSIC[self.source.family].tidy(super().read(source, **options))
            if "reward" in columns and "reward" not in trials.table:
                reward = tables.net_outcome(trials, "reward")
                trials = replace(trials, table=trials.table.assign(reward=reward))
        else:
            trials = self._as_standard(source, options)
            for name, absent in (("forced", 0.0), ("outcome_unchosen", np.nan)):
                if name in columns and name not in trials.table:
                    trials = replace(trials, table=trials.table.assign(**{name: absent}))
        counters = {"trial_in_block": ["block"] * ("fresh" in columns), "iter": ["context"]}
        for name, within in counters.items():
            trials = tables.counted(trials, name, within) if name in columns else trials
        return trials

    def _as_standard(self, source: Any, options: dict[str, Any]) -> Trials:
        """A table of the built-in task in which the model is."""
        if not isinstance(source, Trials):
            named = options.get("columns", ())
            wanted = [x for x in (*COLUMNS[self.task], "rt", "type") if x in named]
            source = read_plain(source, wanted, (), **options)
        elif source.task != OWN:
            self._refuse_recoded(source)
            return super().read(source, **options)
        trials = tables.as_standard(
            source,
            self.task,
            blocks=bool(self._alias and self._alias.blocks),
            contexts=bool(self._alias and self._alias.contexts),
            least_options=self.given.get("n_options", 2),
        )
        trials = TASKS[self.task].suited(trials, self)
        if self.reads_times:
            trials.table.loc[trials.table["rt"].isna(), "choice"] = np.nan
        return trials

    def settled_for(self, trials: Trials) -> ProgramModel:
        """A parameter for a kind of trial is held, if the table has none of that kind."""
        model = super().settled_for(trials)
        if not self._alias or not self._alias.needs or model.settings["free"]:
            return model
        table = self.read(trials).table
        idle = [k for k, x in self._alias.needs.items() if k in model.free and not table[x].any()]
        held = {name: model.parameters[name].typical for name in idle}
        return model.replace(fixed=model.settings["fixed"] | held, free=[]) if held else model

    def task_for(self, trials: Trials, findings: Findings | None = None) -> ProgramTask:
        return ClassicTask(self, trials, findings)

    def usual_environment(self) -> Environment:
        if classic := CLASSIC.get(self.source.family):
            return Experiment(name=classic.name, design=classic.design, trials=classic.trials)
        return (self._alias and self._alias.environment) or super().usual_environment()

    def planned(self, schedule: Schedule) -> Schedule:
        schedule = schedule if schedule.trials.task == OWN else super().planned(schedule)
        return replace(schedule, trials=self.read(schedule.trials))


class ClassicTask(ProgramTask):
    """With the checks that are customary for the task."""

    def __init__(self, model: ClassicModel, trials: Trials, findings: Findings | None) -> None:
        super().__init__(model, trials, findings)
        classic = CLASSIC.get(model.source.family)
        self._curves = classic.curves if classic else ()
        self.TITLE = classic.title if classic else self.TITLE

    def checks(self, time: Timeline, history: Columns, response: Columns) -> Iterator[Tally]:
        scored = time.rows[SCORED + self.RESPONSE][:, None]
        known = {
            k: x[:, None] for k, x in time.rows.items() if k not in (self._model.outcomes or ())
        }
        curves = []
        for curve in self._curves:
            try:
                curves.append((curve, np.where(scored, curve.value(known | response), np.nan)))
            except KeyError:  # A check of one step has no outcomes of its own.
                continue
        for curve, value in curves:
            yield from _panels(curve, value, time)
        if len(curves) < 2 and not any(curve.panels for curve, _ in curves):
            yield from super().checks(time, history, response)


def _panels(curve: Curve, value: Any, time: Timeline) -> Iterator[Tally]:
    rows, across = time.rows, "trial"
    if curve.within:
        pairs = np.unique(np.c_[rows["sequence"], rows[curve.within]], axis=0, return_inverse=True)
        time, across = Timeline(rows | {PLACE: place_in_group(pairs[1]) + 1.0}, {}, None), "showing"
    levels: Mapping[str, Any] = {"": True}
    if curve.panels:
        values = rows[curve.panels][:, None]
        levels = {f", {curve.panels} {x:g}": values == x for x in np.unique(values)[:_MOST_PANELS]}
    for name, inside in levels.items():
        own, label = np.where(inside, value, np.nan), curve.label + name
        yield time.curve(f"{label} by {across}", own, _POINTS_ON_A_CURVE, label)
