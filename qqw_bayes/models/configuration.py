"""Apply a user's fixed value, bounds and priors to a parameter."""

import math
from collections.abc import Sequence, Sized
from dataclasses import replace
from numbers import Real

from qqw_bayes.errors import QqwError
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.priors import Prior


def configured(
    parameter: Parameter,
    value: float | None,
    bounds: Sequence[float | None] | None,
    prior: str | None,
    spread_prior: str | None,
) -> Parameter:
    """Apply the settings for one parameter, and check that they leave it well defined."""
    name, (least, most) = parameter.name, parameter.domain
    if value is not None:
        if not isinstance(value, Real):
            raise QqwError(f"{name} can be fixed at one number only; got {value!r}.")
        if not (least <= value <= most and math.isfinite(value)):
            raise QqwError(f"{name} is defined from {least:g} to {most:g}; got {value}.")
        return replace(parameter, value=float(value))
    lower, upper = parameter.lower, parameter.upper
    if bounds is not None:
        pair = isinstance(bounds, Sized) and len(bounds) == 2
        if not pair or not all(isinstance(bound, Real | None) for bound in bounds):
            raise QqwError(f"The bounds of {name} are a pair (lower, upper); got {bounds!r}.")
        lower = least if bounds[0] is None else float(bounds[0])
        upper = most if bounds[1] is None else float(bounds[1])
        if not least <= lower < upper <= most:
            raise QqwError(
                f"The bounds of {name} must rise and lie within {least:g} to {most:g}; "
                f"got {lower:g} and {upper:g}."
            )
    given = Prior.parse(prior) if prior is not None else parameter.given_prior
    if given and bounds is not None and (lower < given.support[0] or upper > given.support[1]):
        raise QqwError(
            f"The bounds of {name} go beyond what its prior, {given}, allows. Narrow them, or give "
            "another prior."
        )
    if given:
        lower, upper = max(lower, given.support[0]), min(upper, given.support[1])
        if lower >= upper:
            raise QqwError(f"The prior {given} gives no weight to anything within {name}'s bounds.")
    spread = _spread_prior(f"{name}_spread", spread_prior) if spread_prior is not None else None
    return replace(
        parameter,
        value=None,
        lower=lower,
        upper=upper,
        given_prior=given,
        given_spread_prior=spread,
    )


def effect_prior(name: str, text: str) -> Prior:
    """The prior of a formula's term, or of its spread between subjects, in the user's units."""
    if name.endswith("_spread"):
        return _spread_prior(name, text)
    prior = Prior.parse(text)
    if prior.family not in ("normal", "link_normal"):
        raise QqwError(
            f'The effect {name} takes a normal prior, as in "normal(0, 0.5)"; got {prior}.'
        )
    return Prior("link_normal", prior.arguments)


def _spread_prior(name: str, text: str) -> Prior:
    prior = Prior.parse(text)
    if prior.support[0] > 0 or math.isfinite(prior.support[1]):
        raise QqwError(f"The prior of {name} must cover all positive values; got {prior}.")
    return prior
