"""A model: a rule inside a task, with its options, priors and fixed values."""

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from typing import Any

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.read import read_trials
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.configuration import configured, effect_prior
from qqw_bayes.models.equation import split_model_name
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.posterior import group_code, subject_code
from qqw_bayes.models.presets import Preset
from qqw_bayes.models.program import names_in_program, recipe_of
from qqw_bayes.models.rule_columns import refuse_namesakes
from qqw_bayes.models.rules import RULES, Rule
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.base import Task
from qqw_bayes.models.tasks.environment import Environment, Schedule


def require_known(kind: str, name: object, known: Iterable[str], place: str = "") -> None:
    """Refuse a name that is not among the known ones, and list them."""
    listed = list(known)
    if name not in listed:
        close = get_close_matches(str(name), listed, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise QqwError(
            f"There is no {kind} {name!r}{place}.{hint} Choose from: {', '.join(listed)}."
        )


def storable(name: str) -> str:
    """NetCDF, which stores fits, reserves the slash."""
    return str(name).replace("/", "\N{DIVISION SLASH}")


def owner_of(name: object) -> str:
    """The parameter behind a coefficient or an effect, such as ``w[stake=5]`` or ``w:stake``."""
    return without_level(str(name)).partition(":")[0]


def without_level(name: str) -> str:
    """A coefficient's name without any level of ``by``. An element such as ``eta[1]`` stays."""
    return re.split(r"\[(?![\d,]+\])", name)[0]


def is_program(model: object, task: str | None = None) -> bool:
    """Whether this is a whole Stan program: a user's, or its path, or a classic model."""
    return _class_for(model, task) is not Model


def _class_for(model: object, task: str | None) -> type[Model]:
    if isinstance(model, Model):
        return type(model)
    from qqw_bayes.models.classic.model import ClassicModel, is_classic
    from qqw_bayes.models.own.model import ProgramModel
    from qqw_bayes.models.own.source import read_source

    if read_source(model) and not is_classic(model):
        return ProgramModel
    return ClassicModel if is_classic(model, task) else Model


class Model:
    """A learning rule inside a task, or a whole Stan program of your own.

    Every function that takes a model also takes its name and these settings.

    Parameters
    ----------
    name : str or Rule
        A rule and its options, as in ``"rw+gain+bias"``,
        a named model such as ``"gng_m3"``, or the path of a ``.stan`` file.
    task : str
        ``"report"``, ``"bandit"``, ``"two_step"``, or a classic task such as ``"go_no_go"``.
    options : sequence of str
        Further options, for use with a `Rule` object.
    priors : dict, optional
        A prior for any parameter, as in ``{"alpha": "beta(2, 2)"}``. In a hierarchical fit it is
        the prior of the group's median; ``"alpha_spread"`` is then the SD between subjects.
        An effect, such as ``"beta:age"``, takes a normal prior in the units of ``fit.effects``.
    bounds : dict, optional
        ``(lower, upper)`` for any parameter. ``None`` leaves that side open.
    fixed : dict, optional
        Values at which to hold parameters.
    free : sequence of str
        Parameters to estimate that are fixed by default, such as ``"q0"`` in choice tasks.
    by : dict, optional
        A column for any parameter, which then has one value for each level: ``{"w": "stake"}``.
    formulas : dict, optional
        In a hierarchical fit, what any parameter depends on: ``{"beta_mb": "~ age"}``.
    correlated : bool, optional
        A hierarchical fit estimates the correlations between subjects' parameters, unless this is
        False. True also refuses any fit that is not hierarchical.
    retest : str, optional
        In a hierarchical fit, the column that names each session. Every parameter gets a value for
        each, and their correlation over subjects is its test-retest reliability.
    preset : {"published"}, optional
        Start from the priors, bounds and conventions of LaFollette et al.
    transition : float, optional
        Two-step task: the probability of an option's usual state. By default 0.7, or 1 if the
        table has no other transitions.
    burn_in : int, optional
        Two-step task: trials at the start of each block that are neither scored nor learned from.
    data : dict, optional
        A whole program's data that are not columns of the table, as in ``{"n_arms": 4}``.
    responses, outcomes : list of str, optional
        The columns that a whole program scores, and those that depend on its choices. They are
        needed only where it asks for them.

    Examples
    --------
    >>> Model("rw+kernel", "bandit", fixed={"beta": 5}).free
    ('alpha', 'kernel_rate', 'kernel_weight')
    """

    def __new__(cls, name: object = None, task: str | None = None, **_: Any) -> Model:
        return super().__new__(_class_for(name, task) if cls is Model and name else cls)

    def __init__(
        self,
        name: str | Rule,
        task: str = "report",
        *,
        options: Sequence[str] = (),
        priors: Mapping[str, str] | None = None,
        bounds: Mapping[str, Sequence[float | None]] | None = None,
        fixed: Mapping[str, float] | None = None,
        free: Sequence[str] = (),
        by: Mapping[str, str] | None = None,
        formulas: Mapping[str, str] | None = None,
        correlated: bool | None = None,
        retest: str | None = None,
        preset: str | None = None,
        transition: float | None = None,
        burn_in: int | None = None,
        data: Mapping[str, Any] | None = None,
        responses: Sequence[str] | None = None,
        outcomes: Sequence[str] | None = None,
    ) -> None:
        if data or responses or outcomes:
            raise QqwError(f"data, responses and outcomes are for a whole program, not for {name}.")
        self.task = task
        self.by, self.formulas = _as_dict("by", by), _as_dict("formulas", formulas)
        # Scoring and simulation drop `retest`, but a user's program must still restart.
        self.retest = self.sessions = retest
        if correlated not in (None, True, False):
            raise QqwError(f"correlated takes True or False, not {correlated!r}.")
        if retest is not None and (correlated or by or formulas):
            raise QqwError(
                "retest= sets how every parameter varies and what is correlated, so it cannot be "
                "combined with by=, formulas= or correlated=True. For a design of your own, put "
                "the session in by=."
            )
        if not isinstance(free, Iterable):
            raise QqwError(f"free takes a list of parameter names, not {free!r}.")
        self.settings: dict[str, Any] = {
            "priors": _as_dict("priors", priors),
            "bounds": _as_dict("bounds", bounds),
            "fixed": _as_dict("fixed", fixed),
            "free": [free] if isinstance(free, str) else list(free),
            "by": self.by,
            "formulas": self.formulas,
            "correlated": None if correlated is None else bool(correlated),
            "retest": retest,
            "preset": preset,
            "transition": transition,
            "burn_in": burn_in,
        }
        self._preset = start = self._read_name(name, options, preset)
        for setting in ("transition", "burn_in"):
            if self.settings[setting] is not None and setting not in getattr(
                TASKS.get(task), "SETTINGS", ()
            ):
                owners = ", ".join(name for name, own in TASKS.items() if setting in own.SETTINGS)
                raise QqwError(f"{setting} belongs to the {owners} task, not to {task}.")
        self.outcome_range, self.is_settled = (0.0, 1.0), False
        self.transition = transition
        self.burn_in = start.burn_in if burn_in is None else burn_in
        self.effect_priors = {
            storable(name): effect_prior(name, text)
            for name, text in self.settings["priors"].items()
            if ":" in str(name)
        }
        self.parameters = self._resolve_parameters(start)
        if retest is not None:
            self.by = dict.fromkeys(self.free, retest)
        if task in TASKS:
            TASKS[task].check(self)

    def _read_name(self, name: str | Rule, further: Sequence[str], preset: str | None) -> Preset:
        """Set the rule, the options and the canonical name, and return the preset to start from."""
        if self.task not in TASKS:
            from qqw_bayes.models.classic.tasks import CLASSIC

            require_known("task", self.task, [*TASKS, *CLASSIC])
        task = TASKS[self.task]
        place = f" in the {self.task} task"
        options = [further] if isinstance(further, str) else list(further)
        learner, named = (name, []) if isinstance(name, Rule) else split_model_name(str(name))
        options += named
        if isinstance(learner, Rule):
            self.learner = learner.name
            self.rule: Rule | None = learner
        else:
            require_known("rule", learner, [*RULES, *task.WITHOUT_RULE], place)
            self.learner, self.rule = learner, RULES.get(learner)
        for option in options:
            require_known("option", option, task.OPTIONS, place)
        start = Preset()
        if preset is not None:
            require_known("preset", preset, ["published"])
            start = task.published(self.learner, frozenset(options))
        self.options = frozenset(options) | start.options
        self.named_options = [option for option in task.OPTIONS if option in self.options]
        bracketed = self.named_options and self.rule and self.rule.equation == self.learner
        label = f"[{self.learner}]" if bracketed else self.learner
        self.name = "+".join([label, *self.named_options])
        self.options |= task.implied_options(self)
        return start

    def _declared(self) -> dict[str, Parameter]:
        own = self.rule.parameters if self.rule else ()
        on_scale = self.rule.on_logit if self.rule and "logit" in self.options else ()
        further = TASKS[self.task].parameters(self)
        for name in {p.name for p in own} & {p.name for p in further}:
            raise QqwError(f"In {self.name}, an option has the parameter {name} too. Rename yours.")
        return {p.name: p for p in (*own, *on_scale, *further)}

    def _resolve_parameters(self, start: Preset) -> dict[str, Parameter]:
        declared = self._declared()
        priors, bounds, fixed, free = (
            self.settings[k] for k in ("priors", "bounds", "fixed", "free")
        )
        for name in (*bounds, *fixed, *free, *self.by, *self.formulas):
            require_known("parameter", name, declared, f" in {self.name}")
        spreads = [f"{name}_spread" for name in declared]
        for name in priors:
            if storable(name) not in self.effect_priors:
                require_known("parameter", name, [*declared, *spreads], f" in {self.name}")
            elif owner_of(name) not in self.formulas:
                raise QqwError(f"{name} has a prior, but {owner_of(name)} has no formula. Add it.")
        for name, text in self.formulas.items():
            if name in self.by:
                raise QqwError(f"{name} has both by= and a formula. Put the column in the formula.")
            if not isinstance(text, str):
                raise QqwError(f'The formula for {name} is text, as in "~ age"; got {text!r}.')

        resolved = {}
        for name, parameter in declared.items():
            value = None if name in free else start.fixed.get(name, parameter.value)
            value = fixed.get(name, value)
            uses = (priors, bounds, free, self.by, self.formulas)
            if value is not None and any({name, f"{name}_spread"} & set(use) for use in uses):
                way_out = "Remove one of the two" if name in fixed else f"Add free=[{name!r}]"
                raise QqwError(
                    f"{name} is fixed at {value}, yet has a setting for estimating it. {way_out}."
                )
            # The user's own bounds or prior describe the parameter itself, never its excess.
            floor = (
                None if value is not None or name in {*bounds, *priors} else start.above.get(name)
            )
            parameter = replace(parameter, above=floor)
            if name in start.bounds:
                parameter = replace(
                    parameter, lower=start.bounds[name][0], upper=start.bounds[name][1]
                )
            if floor in fixed:
                parameter = replace(parameter, above=None, lower=fixed[floor])
            resolved[name] = configured(
                parameter,
                value,
                bounds.get(name),
                priors.get(name, start.priors.get(name)),
                priors.get(f"{name}_spread"),
            )
        return resolved

    @property
    def free(self) -> tuple[str, ...]:
        """The names of the parameters that a fit estimates."""
        return tuple(name for name, p in self.parameters.items() if p.value is None)

    @property
    def varying(self) -> list[str]:
        """The parameters that may differ between a subject's trials."""
        return [name for name in self.parameters if name in self.by or name in self.formulas]

    @property
    def correlated(self) -> bool:
        """Whether a group may have correlations. Only `Design` can count its coefficients."""
        wanted = self.settings["correlated"] is not False or self.retest is not None
        return wanted and (len(self.free) > 1 or bool(self.varying))

    @property
    def columns(self) -> list[str]:
        """The columns that parameters depend on."""
        return list(dict.fromkeys(c for name in self.varying for t in self.terms(name) for c in t))

    @property
    def columns_read(self) -> list[str]:
        """The columns that parameters depend on, and those in the rule's equation."""
        return [*self.columns, *(self.rule.columns.values() if self.rule else ())]

    def terms(self, name: str) -> list[tuple[str, ...]]:
        """The columns in each term on which a parameter depends."""
        if name not in self.formulas:
            return [(self.by[name],)] if name in self.by else []
        from qqw_bayes.models.formula_terms import terms_of

        return [tuple(m.column for m in term) for term in terms_of(name, self.formulas[name])]

    def replace(self, **settings: Any) -> Model:
        """The same model with some settings changed. A formula's priors go when it does."""
        learner = self.rule or self.learner
        kept: dict[str, Any] = {"options": self.named_options} | self.settings
        kept["priors"] = self._kept_priors(settings)
        model = Model(learner, self.task, **kept | settings)
        return model.settled_at(self.outcome_range) if self.is_settled else model

    def _kept_priors(self, changes: Mapping[str, Any]) -> dict[str, str]:
        formulas = changes.get("formulas", self.formulas) or {}
        return {
            name: text
            for name, text in self.settings["priors"].items()
            if storable(name) not in self.effect_priors or owner_of(name) in formulas
        }

    def read(self, source: Any, **options: Any) -> Trials:
        """Read a table for this model, with any options of `read_trials`.

        A whole program of your own gets its columns as they stand, so it takes only those that
        find and choose them: ``columns``, ``missing``, ``where``, ``as_is`` and those about files.
        """
        return TASKS[self.task].suited(standard_trials(source, **options), self)

    @property
    def reads_times(self) -> bool:
        """Whether it scores response times."""
        return "ddm" in self.options

    @property
    def censors(self) -> bool:
        """Whether some responses score a probability, where others score a density."""
        return TASKS[self.task].censors(self)

    @property
    def program_names(self) -> dict[str, str]:
        """What each parameter is called in the Stan program."""
        return names_in_program(self)

    def recipe(self, trials: Trials | None) -> Any:
        """What makes the program of the likelihood."""
        return recipe_of(self, trials)

    def task_for(self, trials: Trials, findings: Any = None) -> Task:
        """What prepares these trials, simulates them and checks them."""
        return TASKS[self.task]

    def only_starts(self, name: str) -> bool:
        """Whether a parameter acts on nothing but the first trial of each sequence."""
        rule = self.rule
        in_steps = rule is not None and any(name in names for names in rule.arguments.values())
        return name == "q0" or (rule is not None and name in rule.states.values() and not in_steps)

    def require_priors(self) -> None:
        """Refuse to use priors that are not the model's own."""

    def taking(self, values: Any) -> tuple[Model, Any]:
        """The model and some values of its parameters, under the same names."""
        return self, values

    def usual_environment(self) -> Environment:
        """The experiment that `simulate` runs by default."""
        return next(iter(TASKS[self.task].ENVIRONMENTS.values()))

    def planned(self, schedule: Schedule) -> Schedule:
        """An environment's trials, with the columns and codes that the model takes."""
        return schedule

    def settled_for(self, trials: Trials) -> Model:
        """The same model, with the starting value that suits these outcomes."""
        # The names in a fit's own model are known to be parameters, whatever columns a table has.
        if self.rule and not self.is_settled:
            refuse_namesakes(self.rule, trials)
        low, high = trials.outcome_range
        return self.settled_at((low / trials.outcome_scale, high / trials.outcome_scale))

    def settled_at(self, outcome_range: tuple[float, float]) -> Model:
        model = copy.copy(self)
        model.outcome_range, model.is_settled = outcome_range, True
        if outcome_range != self.outcome_range and "q0" in self.parameters:
            start = model._resolve_parameters(self._preset)["q0"]
            model.parameters = self.parameters | {"q0": start}
        return model

    def stan_code(self, pooling: str = "hierarchical", trials: Trials | None = None) -> str:
        """The model as a Stan program, which CmdStan runs as it is.

        Parameters
        ----------
        pooling : {"hierarchical", "none"}
            The program for a group, or the plain one for a single subject.
        trials : Trials, optional
            The table to be fitted. Without it, the program suits a plain table of 0s and 1s.

        Examples
        --------
        >>> "return a * goal - b * square(value);" in Model("qqw").stan_code("none")
        True
        """
        require_known("pooling", pooling, ["hierarchical", "none"])
        model = self.settled_for(trials) if trials and not self.is_settled else self
        if pooling == "none":
            return subject_code(model, trials, model.recipe(trials))
        return group_code(model.recipe(trials), correlated=model.correlated)

    def __repr__(self) -> str:
        return f"<Model {self.name}, {self.task} task: {', '.join(self.free)}>"


def standard_trials(source: Any, **options: Any) -> Trials:
    """As `read_trials`, which also reads again what was read for a user's program."""
    if isinstance(source, Trials) and source.task == OWN:
        simulated = any(name.startswith(("true_", "mean_1")) for name in source.table)
        source, options = source.table, {"quiet": True, "as_is": simulated} | options
    return read_trials(source, **options)


def paired(
    source: Any, model: Model | Rule | str, task: str | None = None, **settings: Any
) -> tuple[Trials, Model]:
    """A table and a model in any of their forms, each as the other needs it."""
    if is_program(model, task):
        model = as_model(model, task or OWN, **settings)
        return model.read(source), model
    trials = standard_trials(source, task=task)
    return trials, as_model(model, trials.task, **settings)


def as_model(model: Model | Rule | str, task: str, **settings: Any) -> Model:
    """Accept a model in any of its forms, for trials of a given task."""
    settings = {name: value for name, value in settings.items() if value is not None}
    for name in settings:
        require_known("setting", name, list(signature(Model.__init__).parameters)[3:])
    if not isinstance(model, Model):
        return Model(model, task, **settings)
    if model.task != task and OWN not in (task, model.task):
        raise QqwError(f"{model.name} was made for the {model.task} task, not for {task} trials.")
    return model.replace(**settings) if settings else model


def _as_dict(setting: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        hint = ' For the published settings, pass preset="published".' * (given == "published")
        raise QqwError(f"{setting} takes a dict by parameter name, not {given!r}.{hint}")
    return dict(given or {})
