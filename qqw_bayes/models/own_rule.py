"""What users' rules share, whether equations or Stan files: names, defaults and a tripwire."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter

Bounds = Mapping[str, Sequence[float | None]]

# What a rule's functions may ask for, beside its states and parameters.
RULE_ARGUMENTS = ("goal", "value", "time", "change")
LARGEST_STEP = 100

TASK_PARAMETERS = frozenset(
    "q0 gain bias sigma autocorrelation beta kernel_rate kernel_weight lapse eligibility w "  # noqa: SIM905
    "beta_mb beta_mf beta2 stickiness side_stickiness p_first epsilon".split()
)
# Rules have always been free to use any other name. A model refuses one that it has twice.
_FIRST_OPTIONS = "iid logit probability gain bias kernel lapse weighted side".split()  # noqa: SIM905
_STAN_WORDS = frozenset(
    "array auto break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex "  # noqa: SIM905
    "complex_matrix complex_row_vector complex_vector continue corr_matrix cov_matrix data else "
    "export extern false fatal_error for functions generated if in int jacobian lower matrix "
    "model multiplier offset ordered parameters positive_ordered print profile quantities real "
    "reject repeat return row_stochastic_matrix row_vector simplex static struct "
    "sum_to_zero_matrix sum_to_zero_vector target then transformed true tuple typedef "
    "unit_vector until upper var vector void while".split()
)
_RESULT_WORDS = frozenset({"subject", "chain", "draw", "bic", "aic", "converged"})
_RULE_WORDS = frozenset({*RULE_ARGUMENTS, "rule_step", "own_step", "guard", "positive_part"})
# Stan and the tables of results give these beginnings and endings a meaning.
_DERIVED = re.compile(
    r"next_.*|.*_(spread|median|lpdf|lpmf|lupdf|lupmf|lcdf|lccdf|cdf|rng|lp|jacobian|)"
)


def checked_step(arguments: Sequence[str], step: str) -> str:
    """The function ``rule_step``, for a step that may diverge.

    A runaway value need not overflow. It can make a choice certain, or vanish in the clip of a
    belief, and so score well.
    """
    return f"""\
real rule_step({", ".join(f"real {name}" for name in arguments)}) {{
  real change = {step};
  if (!(abs(change) <= {LARGEST_STEP})) {{
    reject("The rule has diverged.");
  }}
  return change;
}}"""


def check_name(name: str, place: str) -> None:
    """Refuse a name for a parameter, state or function that something else already has."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise QqwError(
            f"In {place}, {name!r} is not a name. Use up to 40 letters, digits and underscores, "
            "starting with a letter."
        )
    if name in _FIRST_OPTIONS:
        owner = f'names an option. To use the option, write "[equation]+{name}"; otherwise rename'
    elif name in TASK_PARAMETERS:
        owner = "is a parameter of a task. Rename"
    elif name in _STAN_WORDS:
        owner = "is a reserved word of Stan. Rename"
    elif name in _RULE_WORDS | _RESULT_WORDS or _DERIVED.fullmatch(name):
        owner = "is in use in the Stan program or its results. Rename"
    else:
        return
    raise QqwError(f"In {place}, {name!r} {owner} it, for example to {name.replace('_', '')}1.")


def declare(
    defaults: Iterable[Parameter],
    bounds: Bounds | None,
    typical: Mapping[str, float] | None,
    place: str,
) -> tuple[Parameter, ...]:
    """Check the names of a rule's parameters, and apply the user's bounds and typical values."""
    declared = {parameter.name: parameter for parameter in defaults}
    for name in declared:
        check_name(name, place)
    for setting, given in (("bounds", bounds), ("typical", typical)):
        if not isinstance(given, Mapping | None):
            raise QqwError(f"{setting} takes a dict by parameter name, not {given!r}.")
        for name in given or ():
            if name not in declared:
                listed = ", ".join(declared) or "none"
                raise QqwError(f"{setting} names {name!r}, but {place} has these: {listed}.")
    return tuple(
        _with_settings(parameter, (bounds or {}).get(name), (typical or {}).get(name))
        for name, parameter in declared.items()
    )


def _with_settings(
    default: Parameter, bounds: Sequence[float | None] | None, typical: float | None
) -> Parameter:
    try:
        low, high = (default.lower, default.upper) if bounds is None else bounds
        lower = -math.inf if low is None else float(low)
        upper = math.inf if high is None else float(high)
        centre = _usual(default, lower, upper) if typical is None else float(typical)
    except TypeError, ValueError:
        raise QqwError(
            f"{default.name} needs a pair of numbers as its bounds and one number as its typical "
            f"value; got {bounds!r} and {typical!r}."
        ) from None
    if not lower < upper:
        raise QqwError(f"The bounds of {default.name} must rise; got {lower:g} and {upper:g}.")
    if not lower < centre < upper:
        raise QqwError(
            f"The typical value of {default.name} must lie strictly between its bounds, "
            f"{lower:g} and {upper:g}; got {centre:g}."
        )
    if (lower, upper, centre) == (default.lower, default.upper, default.typical):
        return default
    size = abs(centre) or min(upper - lower, 2) / 8
    return replace(
        default,
        lower=lower,
        upper=upper,
        typical=centre,
        doubt=1.5 if math.isfinite(lower) or math.isfinite(upper) else 2 * size,
        knee=size / 25,
        limit=max(default.limit, 200 * size),
        domain=(-math.inf, math.inf),
    )


def _usual(default: Parameter, lower: float, upper: float) -> float:
    """A typical value for any bounds: none of either sign, or else a little beyond the nearer."""
    if lower < 0 < upper:
        return 0.0
    if lower < default.typical < upper:
        return default.typical
    near, far = (lower, upper) if lower >= 0 else (upper, lower)
    return near + (far - near) / 4 if math.isfinite(far) else 2 * near + math.copysign(0.25, far)
