"""`Model`: a rule inside a built-in task, and the way in to every other kind of model."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from qqw_bayes.data.read import standard_trials
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.abstract import AbstractModel
from qqw_bayes.models.classic.model import ClassicModel, is_classic
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.own.source import read_source
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.presets import Preset
from qqw_bayes.models.program import names_in_program, recipe_of
from qqw_bayes.models.rule_columns import refuse_namesakes
from qqw_bayes.models.rules import RULES, Rule, split_model_name
from qqw_bayes.models.tasks import TASKS, refuse_foreign_settings
from qqw_bayes.models.tasks.base import Task
from qqw_bayes.models.tasks.environment import Environment


class Model(AbstractModel):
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

    def __new__(cls, name: object = None, task: str | None = None, **settings: Any) -> Model:
        # This class is a rule in a built-in task. A whole program has a class of its own.
        source = read_source(name)
        if is_classic(name) or (not source and task in CLASSIC):
            return cast(Model, ClassicModel(name, task, **settings))
        return cast(Model, ProgramModel(source, **settings)) if source else super().__new__(cls)

    def _read_name(self, name: str | Rule, further: Sequence[str], preset: str | None) -> Preset:
        require_known("task", self.task, [*TASKS, *CLASSIC])
        task = TASKS[self.task]
        place = f" in the {self.task} task"
        options = [further] if isinstance(further, str) else list(further)
        if not isinstance(name, Rule | str | Path):
            raise QqwError(
                "A model is a name, an equation, a Stan file or a Model, not a "
                f"{type(name).__name__}. For a fit's model, pass fit.model."
            )
        learner, named = (name, []) if isinstance(name, Rule) else split_model_name(str(name))
        options += named
        if isinstance(learner, Rule):
            self.learner = learner.name
            self.rule = learner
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

    def _check(self) -> None:
        refuse_foreign_settings(self, TASKS[self.task].SETTINGS)
        TASKS[self.task].check(self)

    def replace(self, **settings: Any) -> Model:
        """The same model with some settings changed. A formula's priors go when it does."""
        learner = self.rule or self.learner
        kept: dict[str, Any] = {"options": self.named_options} | self.settings
        kept["priors"] = self._kept_priors(settings)
        model = Model(learner, self.task, **kept | settings)
        return model.settled_at(self.outcome_range, self.uninformed) if self.is_settled else model

    def read(self, source: Any, **options: Any) -> Trials:
        """Read a table for this model, with any options of `read_trials`.

        A whole program of your own gets its columns as they stand, so it takes only those that
        find and choose them: ``columns``, ``missing``, ``where``, ``as_is`` and those about files.
        """
        return TASKS[self.task].suited(standard_trials(source, **options), self)

    @property
    def reads_times(self) -> bool:
        return "ddm" in self.options

    @property
    def censors(self) -> bool:
        return TASKS[self.task].censors(self)

    @property
    def program_names(self) -> dict[str, str]:
        return names_in_program(self)

    def recipe(self, trials: Trials | None) -> Any:
        return recipe_of(self, trials)

    def task_for(self, trials: Trials, findings: Any = None) -> Task:
        return TASKS[self.task]

    def only_starts(self, name: str) -> bool:
        rule = self.rule
        in_steps = rule is not None and any(name in names for names in rule.arguments.values())
        return name == "q0" or (rule is not None and name in rule.states.values() and not in_steps)

    def usual_environment(self) -> Environment:
        return TASKS[self.task].usual_environment

    def settled_for(self, trials: Trials) -> Model:
        """The same model, with the starting value and the parameters that suit these trials."""
        # The names in a fit's own model are known to be parameters, whatever columns a table has.
        if self.rule and not self.is_settled:
            refuse_namesakes(self.rule, trials)
        low, high = trials.outcome_range
        shares = low / trials.outcome_scale, high / trials.outcome_scale
        return self.settled_at(shares, TASKS[self.task].uninformed(trials))

    def settled_at(
        self, outcome_range: tuple[float, float], uninformed: Sequence[str] = ()
    ) -> Model:
        model = copy.copy(self)
        model.outcome_range, model.is_settled = outcome_range, True
        model.by, model.formulas = self.settings["by"], self.settings["formulas"]
        declared = model._resolve_parameters(self._preset)
        parameters = declared | self.parameters
        if outcome_range != self.outcome_range and "q0" in declared:
            parameters["q0"] = declared["q0"]
        gone = tuple(k for k, p in parameters.items() if k in uninformed and p.value is None)
        model.parameters, model.uninformed = _without(parameters, gone), gone
        by = dict.fromkeys(model.free, self.retest) if self.retest else model.by
        model.by, model.formulas = _without(by, gone), _without(model.formulas, gone)
        return model

    def __repr__(self) -> str:
        return f"<Model {self.name}, {self.task} task: {', '.join(self.free)}>"


def _without[T](by_name: dict[str, T], names: Sequence[str]) -> dict[str, T]:
    return {name: x for name, x in by_name.items() if name not in names}


# Whatever `Model(...)` returns is a `Model` to `isinstance`.
Model.register(ProgramModel)
