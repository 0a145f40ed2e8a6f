"""The learning rules. Each is one Stan file and one declaration here."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files

from qqw_bayes.language.parse import parse_functions
from qqw_bayes.models.parameters import Parameter, rate

STAN_MODELS = files("qqw_bayes.stan_models")
Bounds = Mapping[str, Sequence[float | None]]


# What a rule's functions may ask for, beside its states and parameters.
RULE_ARGUMENTS = ("goal", "value", "time", "change")


@dataclass(frozen=True)
class Rule:
    """How a value moves towards a goal, in any task.

    Attributes
    ----------
    name, summary : str
    code : str
        Stan functions of real numbers. ``rule_step`` returns the change in the value, and
        ``next_<state>`` each further state. They name the arguments they need, out of ``goal``,
        ``value``, ``time``, the states, the parameters and, for states, ``change``.
    parameters : tuple of Parameter
    states : mapping
        What the rule remembers besides the value, each with the parameter at which it starts.
    scale_free : bool
        Whether the parameters can stretch all values by any factor.
    on_logit : tuple of Parameter
        Parameters that take the place of their namesakes on the logit scale of reports.
    prefers_logit : bool
        Whether reports use the logit scale unless the model says otherwise.
    equation, own_code : str or None
        What a user's rule was made from: an equation, or checked Stan functions.
    columns : mapping
        Further arguments of ``rule_step``, each with the column of the table that supplies it.
    """

    name: str
    summary: str
    code: str
    parameters: tuple[Parameter, ...]
    states: Mapping[str, str] = field(default_factory=dict)
    scale_free: bool = False
    on_logit: tuple[Parameter, ...] = ()
    prefers_logit: bool = False
    equation: str | None = None
    own_code: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_equation(
        cls,
        equation: str,
        *,
        name: str | None = None,
        bounds: Bounds | None = None,
        typical: Mapping[str, float] | None = None,
    ) -> Rule:
        """Make a rule from the change in the value on one trial.

        Parameters
        ----------
        equation : str
            In the value ``Q``, the outcome ``r`` (both divided by the outcome scale), the trial
            ``t`` (from 1), columns of the table between backticks, and any other names, which are
            parameters. It may use numbers, ``+ - * / ^``, ``exp``, ``log``, ``sqrt``, ``abs``,
            ``tanh``, ``logistic``, ``min`` and ``max``.
        name : str, optional
            A label for tables and plots; by default the equation.
        bounds : dict, optional
            ``(lower, upper)`` for any parameter, with ``None`` for an open side. The default is
            0 to 1, but 0.5 to 4 for a power, and any positive value for a divisor.
        typical : dict, optional
            The median of any parameter's default prior.

        Examples
        --------
        >>> rule = Rule.from_equation("a*r - b*Q**2 + c", bounds={"c": (-1, 1)})
        >>> rule.name, [p.name for p in rule.parameters]
        ('a*r - b*Q^2 + c', ['a', 'b', 'c'])
        """
        from qqw_bayes.models.equation import rule_from_equation

        return rule_from_equation(equation, name, bounds, typical)

    @classmethod
    def from_stan(
        cls,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        bounds: Bounds | None = None,
        typical: Mapping[str, float] | None = None,
    ) -> Rule:
        """Read a rule from a file of Stan functions.

        Parameters
        ----------
        path : path
            The file defines ``rule_step``, which returns the change in the value. Its arguments
            are ``goal``, ``value`` and ``time`` as needed, and the parameters. A function
            ``next_x`` adds a state ``x``, which starts at the parameter ``x0``.
        name : str, optional
            A label for tables and plots; by default the file's name.
        bounds, typical : dict, optional
            As in `from_equation`. Every parameter lies between 0 and 1 by default.

        Examples
        --------
        >>> Rule.from_stan(STAN_MODELS / "rules" / "rw.stan").parameters[0].name
        'alpha'
        """
        from qqw_bayes.models.stan_rule import read_rule

        return read_rule(path, name, bounds, typical)

    @cached_property
    def arguments(self) -> dict[str, tuple[str, ...]]:
        """The names that ``rule_step`` and each ``next_<state>`` ask for."""
        own = {"rule_step", *(f"next_{state}" for state in self.states)}
        functions = (x for x in parse_functions(self.code) if x.name in own)
        return {x.name: tuple(argument.name for argument in x.arguments) for x in functions}

    def __repr__(self) -> str:
        return f"<Rule {self.name}: {self.summary}>"


def _built_in(name: str, summary: str, *parameters: Parameter) -> Rule:
    code = (STAN_MODELS / "rules" / f"{name}.stan").read_text(encoding="utf-8").strip()
    return Rule(name, summary, code, parameters)


def _weighted(name: str, summary: str, *further: Parameter) -> Rule:
    """A rule with separate weights on the goal and on the value's decay."""
    b = rate("b", "weight of the value's decay")
    rule = _built_in(name, summary, rate("a", "weight of the outcome"), b, *further)
    return replace(rule, scale_free=True, on_logit=(replace(b, upper=math.inf),))


def _positive(name: str, meaning: str, typical: float, limit: float, knee: float) -> Parameter:
    return Parameter(
        name, meaning, 0, typical=typical, limit=limit, knee=knee, domain=(0, math.inf)
    )


RULES = {
    rule.name: rule
    for rule in (
        _built_in("rw", "alpha*(r - Q)", rate("alpha", "learning rate")),
        _built_in(
            "rw_decay",
            "alpha*exp(-t/decay_time)*(r - Q)",
            rate("alpha", "learning rate at the start", value=1),
            _positive("decay_time", "trials over which the rate falls to 1/e", 20, 1e5, 1),
        ),
        _built_in(
            "rw_asym",
            "alpha_pos*(r - Q) if r > Q, else alpha_neg*(r - Q)",
            rate("alpha_pos", "learning rate after good news"),
            rate("alpha_neg", "learning rate after bad news"),
        ),
        _weighted("qqw", "a*r - b*Q^2"),
        _weighted(
            "qqw_free_exponent",
            "a*r - b*Q^exponent",
            Parameter("exponent", "power of the value's decay", 0.5, 4, typical=1.75, doubt=1),
        ),
        _weighted("linear", "a*r - b*Q"),
        replace(
            _built_in(
                "kalman",
                "volatile Kalman filter",
                _positive("volatility0", "volatility at the start", 0.1, 10, 1e-3),
                replace(rate("volatility_rate", "learning rate of the volatility"), domain=(0, 1)),
                _positive("omega", "outcome noise, and the variance at the start", 0.5, 100, 1e-3),
            ),
            states={"variance": "omega", "volatility": "volatility0"},
            prefers_logit=True,
        ),
        replace(
            _built_in(
                "pearce_hall",
                "kappa*A*(r - Q), where A moves to |r - Q| at rate eta",
                rate("kappa", "learning rate at an associability of 1", 0.5),
                rate("eta", "learning rate of the associability"),
                rate("associability0", "associability at the start", 0.8, value=1),
            ),
            states={"associability": "associability0"},
        ),
        replace(
            _built_in(
                "ewa",
                "(phi*N*Q + r)/N' - Q, where N' = rho*N + 1",
                rate("phi", "share of old outcomes' weight that lasts", 0.6),
                rate("rho", "share of the experience N that lasts", 0.5),
                replace(_positive("experience0", "experience at the start", 1, 100, 1), value=0),
            ),
            states={"experience": "experience0"},
        ),
    )
}
