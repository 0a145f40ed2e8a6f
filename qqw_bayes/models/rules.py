"""The learning rules. Each is one Stan file and one declaration here."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from qqw_bayes.errors import QqwError
from qqw_bayes.language.parse import parse_functions
from qqw_bayes.models.equation import DECAY_TIME, EXPONENT, equation_fields
from qqw_bayes.models.own_rule import Bounds
from qqw_bayes.models.parameters import Parameter, rate
from qqw_bayes.models.stan_rule import check_with_stan, stan_fields, stan_text

STAN_MODELS = files("qqw_bayes.stan_models")
# Learners that have no values, and so no rule. Only the bandit task takes them.
WITHOUT_RULE = {
    "random": "biased random choice",
    "wsls": "noisy win-stay, lose-shift",
    "kernel": "the choice kernel alone",
}
# Users' rules had these names before we did.
_LATER_RULES = ("pearce_hall", "ewa")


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
        fields = equation_fields(equation, bounds, typical)
        text = fields["equation"]
        return cls(text if name in (None, text) else _checked_label(str(name)), **fields)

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
        file = Path(path).expanduser()
        rule = rule_from_code(code := stan_text(file), name or file.name, bounds, typical)
        check_with_stan(code, file.name, (STAN_MODELS / "functions.stan").read_text("utf-8"))
        return rule

    @cached_property
    def arguments(self) -> dict[str, tuple[str, ...]]:
        """The names that ``rule_step`` and each ``next_<state>`` ask for."""
        own = {"rule_step", *(f"next_{state}" for state in self.states)}
        functions = (x for x in parse_functions(self.code) if x.name in own)
        return {x.name: tuple(argument.name for argument in x.arguments) for x in functions}

    def __repr__(self) -> str:
        return f"<Rule {self.name}: {self.summary}>"


def rule_from_code(
    code: str, name: str, bounds: Bounds | None, typical: Mapping[str, float] | None
) -> Rule:
    """As `Rule.from_stan`, for the text of the file."""
    return Rule(name, **stan_fields(code, _checked_label(name), bounds, typical))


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
            DECAY_TIME,
        ),
        _built_in(
            "rw_asym",
            "alpha_pos*(r - Q) if r > Q, else alpha_neg*(r - Q)",
            rate("alpha_pos", "learning rate after good news"),
            rate("alpha_neg", "learning rate after bad news"),
        ),
        _weighted("qqw", "a*r - b*Q^2"),
        _weighted("qqw_free_exponent", "a*r - b*Q^exponent", EXPONENT),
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


def _checked_label(label: str) -> str:
    """Refuse a rule's name if it could be taken for another model."""
    if not isinstance(label, str) or not label.strip() or not label.isprintable():
        raise QqwError(f"A rule's name is one line of text; got {label!r}.")
    if label in RULES.keys() - set(_LATER_RULES) or label in WITHOUT_RULE:
        raise QqwError(f"{label!r} is a built-in model. Give your rule another name.")
    return label


def split_model_name(text: str) -> tuple[Rule | str, list[str]]:
    """Split a model's name into its rule and its options.

    The rule is a built-in name, the path of a ``.stan`` file, or an equation. An equation takes
    options only inside square brackets, since its own terms are joined by ``+`` too.

    Examples
    --------
    >>> split_model_name("RW + kernel")
    ('rw', ['kernel'])
    >>> split_model_name("[a*r + c - b*Q]+kernel")
    (<Rule a*r + c - b*Q: a*r + c - b*Q>, ['kernel'])
    """

    def words(joined: str) -> list[str]:
        return [word.strip() for word in joined.lower().split("+")]

    text = text.strip()
    if file := re.fullmatch(r"(.*\.stan)\s*(\+[^/\\`]*)?", text, flags=re.IGNORECASE):
        return Rule.from_stan(file[1]), words(file[2] or "")[1:]
    if bracketed := re.fullmatch(r"\[(.*)\]\s*(\+.*)?", text, flags=re.DOTALL):
        return Rule.from_equation(bracketed[1]), words(bracketed[2] or "")[1:]
    if re.search(r"[*^(·×`]|\b[Qr]\b", text):
        return Rule.from_equation(text), []
    rule, *options = words(text)
    return rule, options
