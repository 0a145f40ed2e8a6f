"""A whole program with its settings and its data, and the parameters that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qqw_bayes.data.columns import OWN
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial, only_starts
from qqw_bayes.language.roles import Roles
from qqw_bayes.models.abstract import AbstractModel
from qqw_bayes.models.names import owner_of
from qqw_bayes.models.own import binding, priors
from qqw_bayes.models.own.layout import Layout, Plan, shared
from qqw_bayes.models.own.source import Source
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.presets import Preset
from qqw_bayes.models.priors import TABULATED
from qqw_bayes.models.tasks import TASKS, refuse_foreign_settings

# Until a table or ``data=`` tells a vector's size.
_USUAL_SIZE = 2


@dataclass(frozen=True)
class Binding:
    """What a table and ``data=`` make of a program.

    Attributes
    ----------
    constants : dict
        Data that are the same for everyone.
    per_subject : tuple of str
    shapes : dict
        Each declared parameter's sizes.
    declared : dict of Parameter
        As the program has them. One whose bounds move is there both as a share and as it stands.
    doubts : dict
        Parameters that have a weak prior of ours, with the reason.
    """

    constants: dict[str, Any]
    per_subject: tuple[str, ...] = ()
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    declared: dict[str, Parameter] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)


class BoundProgram(AbstractModel):
    """All that running a program on a table needs of its model. A saved fit brings its `bound`."""

    def __init__(
        self,
        source: Source,
        *,
        data: Mapping[str, Any] | None = None,
        responses: Sequence[str] | None = None,
        outcomes: Sequence[str] | None = None,
        bound: Binding | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(data, Mapping | None):
            raise QqwError(f'data takes a dict by name, as in {{"n_arms": 4}}, not {data!r}.')
        self.source, self.given = source, binding.checked_constants(source, data or {})
        self.responses, self.outcomes = (
            x if x is None else [x] if isinstance(x, str) else list(x)
            for x in (responses, outcomes)
        )
        for column in [*(self.responses or ()), *(self.outcomes or ())]:
            require_known("column", column, source.columns, f" in {source.name}")
        self.binding = bound or self._bound(self.given, (), self.given)
        super().__init__(source, source.task or OWN, **self._by_element(settings))  # type: ignore[arg-type]
        own = {"data": self.given or None, "responses": self.responses, "outcomes": self.outcomes}
        self.settings |= own
        self._as_given = settings

    def _by_element(self, settings: dict[str, Any]) -> dict[str, Any]:
        """A setting for a vector holds for each element, and one for a group for any share."""
        slots, result = self._layout(()).slots, dict(settings)
        free = settings.get("free") or ()
        named = {owner_of(x) for key in ("fixed", "bounds") for x in settings.get(key) or ()}
        named |= {free} if isinstance(free, str) else set(free)
        moving = {x.owner for x in slots if not x.cell}
        named = {name.partition("[")[0] for name in named - {x.name for x in slots}}
        self._as_is = tuple(sorted(moving & named))
        slots = self.layout.slots
        for key in ("priors", "bounds", "fixed", "by", "formulas"):
            if isinstance(given := settings.get(key), Mapping):
                result[key] = {}
                for name, value in given.items():
                    own = [x for x in slots if x.owner == name and (x.cell or key != "priors")]
                    each = key == "fixed" and len(own) > 1 and np.shape(value) == (len(own),)
                    values = value if each else [value] * len(own)
                    by_element = dict(zip((x.name for x in own), values, strict=True))
                    result[key] |= by_element or {name: value}
        if isinstance(free, list | tuple):
            result["free"] = [
                y for x in free for y in [s.name for s in slots if s.owner == x] or [x]
            ]
        return result

    def _bound(self, *given: Any) -> Binding:
        bound = _bound(self.source, *given)
        return replace(bound, declared=self._as_declared(bound.declared))

    def _as_declared(self, parameters: dict[str, Parameter]) -> dict[str, Parameter]:
        return parameters

    @property
    def summary(self) -> str:
        """What it is, for a methods section."""
        return f"the Stan program {self.name}, written for one subject"

    @property
    def reads_times(self) -> bool:
        return "rt" in self.source.columns

    def _layout(self, as_is: tuple[str, ...]) -> Layout:
        shapes, responses = tuple(self.binding.shapes.items()), tuple(self.responses or ())
        return shared(Layout(self.source, shapes, self.binding.per_subject, as_is, responses))

    @property
    def layout(self) -> Layout:
        return self._layout(self._as_is)

    def _read_name(self, name: Any, further: Sequence[str], preset: str | None) -> Preset:
        if further or preset:
            raise QqwError(
                f"{self.source.name} is a whole program, so it takes no option or preset."
            )
        self.name = self.learner = self.source.name
        self.rule, self.options, self.named_options = None, frozenset(), []
        return Preset()

    def _declared(self) -> dict[str, Parameter]:
        declared = {x.name: self.binding.declared[x.name] for x in self.layout.slots}
        bounded = self.settings["bounds"].keys() - self.settings["priors"].keys()
        for name in bounded & declared.keys():
            if name in self.binding.doubts:
                declared[name] = replace(declared[name], given_prior=None)
            elif declared[name].prior.family == TABULATED:
                raise QqwError(f"To change the bounds of {name}, give it a prior too, in priors=.")
        return declared

    def _check(self) -> None:
        base = TASKS.get(self.task)
        refuse_foreign_settings(self, base.SETTINGS if base else ())
        if base:
            base.check(self)

    @property
    def _doubts(self) -> dict[str, str]:
        chosen = self.settings["priors"]
        return {k: x for k, x in self.binding.doubts.items() if k in self.free and k not in chosen}

    @property
    def prior_notes(self) -> list[str]:
        doubts = [name for name, why in self._doubts.items() if why == priors.NO_PRIOR]
        each = "; ".join(f"{name} ~ {self.parameters[name].prior}" for name in doubts)
        said = [f"Where {self.name} has no proper prior, a Bayesian fit uses a weak one: {each}."]
        shares = [x.meaning for x in self.layout.slots if not x.cell and x.name in self.free]
        moved = [f"In place of a bound that moves, we estimate {'; '.join(shares)}."]
        return said * bool(doubts) + moved * bool(shares)

    def _require_data(self, reason: str) -> None:
        for why in self._doubts.values():
            if why.startswith(reason):
                raise binding.unknown(self.source, binding.column_name(why.removeprefix(reason)))

    def require_priors(self) -> None:
        self._require_data(priors.PRIOR_NEEDS)
        if joint := [name for name, why in self._doubts.items() if why == priors.JOINT]:
            raise QqwError(
                f"In {self.name}, the prior of {', '.join(joint[:8])} depends on other parameters. "
                "Write the program for one subject, since we add the group. Or give each of these "
                "a prior of its own with priors= (--prior)."
            )

    @property
    def censors(self) -> bool:
        calls = (x.function for x in t.walk(self.layout.forms["written"]) if isinstance(x, t.Call))
        return any(name.endswith(("_lcdf", "_lccdf")) for name in calls)

    @property
    def program_names(self) -> dict[str, str]:
        return {x.name: x.stan for x in self.layout.slots}

    @property
    def _likely_roles(self) -> Roles | None:
        return self.layout.roles(next(iter(self.layout.forms)))

    def only_starts(self, name: str) -> bool:
        return only_starts(next(iter(self.layout.forms.values())), self.program_names[name])

    def recipe(self, trials: Trials | None) -> Plan:
        names, columns = self.program_names, self.source.columns
        return Plan(
            self.layout,
            next(iter(self.layout.forms)),
            tuple(names[name] for name in self.parameters if name not in self.free),
            tuple(names[name] for name in self.varying),
            restarts=self.sessions is not None and "fresh" not in columns,
        )


def _bound(
    source: Source, constants: dict[str, Any], per_subject: tuple[str, ...], data: dict[str, Any]
) -> Binding:
    program, shapes = source.program, {}
    if not program.parameters:
        raise QqwError(f"{source.name} has no parameters to estimate.")
    opening = t.Program(program.functions, program.data, program.transformed_data)
    moving = {*per_subject, *(x.name for x in program.data if is_per_trial(x)), TRIAL_COUNT}
    for parameter in program.parameters:
        sizes = parameter.type.shape
        if flow.Sources(program.transformed_data)(sizes) & moving:
            raise QqwError(
                f"{source.place(parameter.line)}: all subjects must have the same parameters, but "
                f"the size of {parameter.name} depends on their trials. Give it a constant size."
            )
        try:
            shapes[parameter.name] = tuple(int(priors.value_of(x, opening, data)) for x in sizes)
        except KeyError:
            shapes[parameter.name] = (_USUAL_SIZE,) * len(sizes)
    layout = shared(Layout(source, tuple(shapes.items()), per_subject))
    parameters, doubts = priors.declared(layout, data)
    if as_is := tuple(sorted({x.owner for x in layout.slots if not x.cell})):
        others, their_doubts = priors.declared(shared(replace(layout, as_is=as_is)), data)
        parameters = others + parameters
        doubts |= {k: x for k, x in their_doubts.items() if k.partition("[")[0] in as_is}
    return Binding(constants, per_subject, shapes, {x.name: x for x in parameters}, doubts)
