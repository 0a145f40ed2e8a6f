"""What a model is asked to be: its name and settings, and the parameters that follow from them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.configuration import configured, effect_prior
from qqw_bayes.models.names import owner_of, storable
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.presets import Preset
from qqw_bayes.models.rules import Rule


class Specification(ABC):
    """All that tasks, environments and designs read of a model. `Model` explains the settings.

    Attributes
    ----------
    name, learner : str
        The canonical name, with and without options.
    rule : Rule, optional
    options : frozenset of str
    named_options : list of str
        Those of the options that are not implied.
    parameters : dict of Parameter
    uninformed : tuple of str
        Parameters that are left out, since nothing in the model's table depends on them.
    """

    name: str
    learner: str
    rule: Rule | None
    options: frozenset[str]
    named_options: list[str]
    uninformed: tuple[str, ...] = ()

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
        self._check()

    @abstractmethod
    def _read_name(self, name: Any, further: Sequence[str], preset: str | None) -> Preset:
        """Set the rule, the options and the canonical name, and return the preset to start from."""

    @abstractmethod
    def _declared(self) -> dict[str, Parameter]:
        """The parameters, before any setting."""

    @abstractmethod
    def _check(self) -> None:
        """Refuse options or settings that the task cannot take."""

    @property
    @abstractmethod
    def reads_times(self) -> bool:
        """Whether it scores response times."""

    @property
    @abstractmethod
    def censors(self) -> bool:
        """Whether some responses score a probability, where others score a density."""

    @property
    @abstractmethod
    def program_names(self) -> dict[str, str]:
        """What each parameter is called in the Stan program."""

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

    def ignores(self, name: str) -> bool:
        """Whether a value, prior or figure of this name is about an `uninformed` parameter."""
        words = {re.sub("_(spread|reliability)$", "", x) for x in re.findall(r"\w+", str(name))}
        return not words.isdisjoint(self.uninformed)

    def terms(self, name: str) -> list[tuple[str, ...]]:
        """The columns in each term on which a parameter depends."""
        if name not in self.formulas:
            return [(self.by[name],)] if name in self.by else []
        from qqw_bayes.models.formula_terms import terms_of

        return [tuple(m.column for m in term) for term in terms_of(name, self.formulas[name])]

    def _kept_priors(self, changes: Mapping[str, Any]) -> dict[str, str]:
        formulas = changes.get("formulas", self.formulas) or {}
        return {
            name: text
            for name, text in self.settings["priors"].items()
            if storable(name) not in self.effect_priors or owner_of(name) in formulas
        }


def _as_dict(setting: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        hint = ' For the published settings, pass preset="published".' * (given == "published")
        raise QqwError(f"{setting} takes a dict by parameter name, not {given!r}.{hint}")
    return dict(given or {})
