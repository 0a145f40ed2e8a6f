"""Parameters: their bounds, their link scale and their priors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.models.priors import TABULATED, Prior


@dataclass(frozen=True)
class Parameter:
    """One quantity that a subject has.

    The link scale is the whole real line: the scaled logit between two bounds, the log of the
    distance from a single bound, or the parameter itself.

    Attributes
    ----------
    name, meaning : str
    lower, upper : float
        The bounds for fitting.
    typical, doubt : float
        The default prior's median, and its standard deviation on the link scale.
    value : float, optional
        The value at which the parameter is fixed.
    given_prior : Prior, optional
        A prior that replaces the default.
    given_spread_prior : Prior, optional
        In a hierarchical fit, a prior for the link-scale standard deviation between subjects.
    link_unit : float
        The size of a large difference on the link scale: the scale of the default half-normal
        prior of that standard deviation, and of the normal priors of effects.
    limit : float
        How far optimisation goes where there is no bound.
    knee : float, optional
        The size above which optimisation searches on a log scale.
    unit : int
        The power of the outcome scale by which the defaults grow: -1 for a weight on values.
    above : str, optional
        A parameter that this one cannot be below. Bounds and priors then describe the excess.
    domain : (float, float)
        The values for which the model is defined at all.
    """

    name: str
    meaning: str = ""
    lower: float = -math.inf
    upper: float = math.inf
    typical: float = 0.0
    doubt: float = 1.5
    value: float | None = None
    given_prior: Prior | None = None
    given_spread_prior: Prior | None = None
    link_unit: float = 1.0
    limit: float = 50.0
    knee: float | None = None
    unit: int = 0
    above: str | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def from_record(cls, fields: Mapping[str, Any]) -> Parameter:
        """From what `dataclasses.asdict` gave, after a trip through JSON."""
        priors = {
            key: (own := fields[key]) and Prior(own["family"], tuple(own["arguments"]))
            for key in ("given_prior", "given_spread_prior")
        }
        typed: dict[str, Any] = priors | {"domain": tuple(fields["domain"])}
        return cls(**dict(fields) | typed)

    @cached_property
    def link(self) -> int:
        """Which bounds are finite: none (0), the lower (1), the upper (2) or both (3)."""
        return math.isfinite(self.lower) + 2 * math.isfinite(self.upper)

    @cached_property
    def prior(self) -> Prior:
        if self.given_prior:
            return self.given_prior
        if self.lower < self.typical < self.upper:
            centre = float(self.unconstrain(np.array(self.typical)))
        else:
            centre = 0.0
        return Prior("link_normal", (centre, self.doubt))

    @property
    def search_range(self) -> tuple[float, float]:
        """The bounds, with the optimiser's limit in place of any that is infinite."""
        low = self.lower if self.link in (1, 3) else min(self.upper, 0) - self.limit
        high = self.upper if self.link in (2, 3) else max(self.lower, 0) + self.limit
        return low, high

    @property
    def spread(self) -> Parameter:
        """The standard deviation between subjects, as a parameter of the group."""
        prior = self.given_spread_prior or Prior("normal", (0.0, self.link_unit))
        return Parameter(f"{self.name}_spread", lower=0, given_prior=prior)

    def rescaled(self, outcome_scale: float) -> Parameter:
        """Make the defaults mean the same whatever unit the outcomes have."""
        factor = outcome_scale**self.unit
        stretch = factor if self.link == 0 else 1.0
        return replace(
            self,
            typical=self.typical * factor,
            doubt=self.doubt * stretch,
            link_unit=self.link_unit * stretch,
            limit=self.limit * factor,
            knee=self.knee and self.knee * factor,
            unit=0,
        )

    def constrain(self, z: NDArray) -> NDArray:
        """Map from the link scale to the parameter's own."""
        if self.link == 0:
            return z
        growth = np.exp(np.minimum(z if self.link == 1 else -z, 700))
        if self.link == 3:
            return self.lower + (self.upper - self.lower) / (1 + growth)
        if self.link == 1:
            return self.lower + growth
        return self.upper - growth

    def unconstrain(self, x: NDArray) -> NDArray:
        """Map to the link scale. A value that has rounded onto a bound stays finite."""
        if self.link == 0:
            return x
        z = np.zeros(np.shape(x))
        for sign, bound in ((1, self.lower), (-1, self.upper)):
            if math.isfinite(bound):
                distance, least = sign * (x - bound), np.spacing(abs(bound) + 1e-280)
                z += sign * np.log(np.maximum(distance, least))
        return z

    def log_slope(self, z: NDArray) -> NDArray:
        """The log derivative of `constrain`."""
        if self.link == 3:
            return math.log(self.upper - self.lower) - np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))
        # `constrain` stops growing at 700, and a prior would rise for ever if this did not.
        signed = z * (0, 1, -1)[self.link]
        return np.minimum(signed, 700)

    def log_prior(self, z: NDArray) -> NDArray:
        """The prior's log density over the link scale."""
        if self.prior.on_link_scale or self.prior.family == TABULATED:
            return self.prior.log_density(z)
        return self.prior.log_density(self.constrain(z)) + self.log_slope(z)

    def log_prior_as_written(self, x: NDArray) -> NDArray:
        """The prior's log density on the scale on which it was given, which a MAP fit maximises."""
        if self.prior.family == TABULATED:
            return self.log_prior(z := self.unconstrain(x)) - self.log_slope(z)
        return self.prior.log_density(self.unconstrain(x) if self.prior.on_link_scale else x)

    def prior_quantile(self, share: NDArray) -> NDArray:
        """Quantiles, on the link scale, of the prior cut to the bounds."""
        grid, cumulative = _prior_table(self.lower, self.upper, self.prior)
        return np.interp(share, cumulative, grid)

    @cached_property
    def prior_normal(self) -> tuple[float, float]:
        """The mean and standard deviation of a normal close to the prior on the link scale."""
        exact = (self.prior.family, self.link) == ("normal", 0) or self.prior.on_link_scale
        if exact or (self.prior.family, self.lower, self.link) == ("lognormal", 0, 1):
            return self.prior.arguments[0], self.prior.arguments[1]
        quantiles = self.prior_quantile(np.linspace(0.001, 0.999, 500))
        return float(quantiles.mean()), float(quantiles.std())


@lru_cache(maxsize=256)
def _prior_table(lower: float, upper: float, prior: Prior) -> tuple[NDArray, NDArray]:
    """A prior's distribution function, on a grid narrowed to where its mass lies."""
    log_prior = Parameter("", "", lower, upper, given_prior=prior).log_prior
    grid = np.sinh(np.linspace(-15, 15, 8001))
    for narrowing in (True, True, False):
        with np.errstate(all="ignore"):
            log_density = np.nan_to_num(log_prior(grid), nan=-np.inf, posinf=-np.inf)
        density = np.exp(log_density - log_density.max())
        if narrowing:
            inside = np.flatnonzero(density > 1e-12)
            ends = grid[np.clip([inside[0] - 1, inside[-1] + 1], 0, len(grid) - 1)]
            grid = np.linspace(ends[0], ends[1], 4001)
    cumulative = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return grid, cumulative / cumulative[-1]


def rate(name: str, meaning: str, typical: float = 0.25, value: float | None = None) -> Parameter:
    """A share between 0 and 1. All learning rates get the same prior, so none is favoured."""
    return Parameter(name, meaning, 0, 1, typical, value=value, knee=0.01)


def value_weight(name: str, meaning: str) -> Parameter:
    """An inverse temperature, which multiplies values in the outcomes' units."""
    return Parameter(name, meaning, lower=0, typical=3, doubt=1, limit=1000, knee=1, unit=-1)


class Links:
    """Map stacks of parameters, shaped (..., parameter, subject), to and from the link scale."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.names = [parameter.name for parameter in parameters]
        self._floors = [(k, self.names.index(p.above)) for k, p in enumerate(parameters) if p.above]
        # A covariate that changes on every trial repeats its parameter hundreds of times.
        starts = [k for k, p in enumerate(parameters) if not k or p is not parameters[k - 1]]
        self._runs = [
            (parameters[start], start if stop == start + 1 else slice(start, stop))
            for start, stop in pairwise([*starts, len(parameters)])
        ]

    def each(self, method: str, stack: NDArray) -> NDArray:
        """Apply one method of `Parameter` to each parameter's own rows."""
        result = np.empty(stack.shape)
        for parameter, k in self._runs:
            result[..., k, :] = getattr(parameter, method)(stack[..., k, :])
        return result

    def add_floors(self, values: NDArray, sign: int = 1) -> NDArray:
        """Turn excesses over another parameter into values, or back with a sign of -1."""
        values = values.copy() if self._floors else values
        for k, floor in self._floors:
            values[..., k, :] += sign * values[..., floor, :]
        return values

    def gradient_for_excesses(self, gradient: NDArray) -> NDArray:
        """Carry a gradient back through `add_floors`, in place."""
        for k, floor in self._floors:
            gradient[..., floor, :] += gradient[..., k, :]
        return gradient

    def constrain(self, z: NDArray) -> NDArray:
        return self.add_floors(self.each("constrain", z))

    def unconstrain(self, values: NDArray) -> NDArray:
        return self.each("unconstrain", self.add_floors(values, -1))

    def log_prior(self, z: NDArray) -> NDArray:
        """The joint log prior over the link scale, shaped (..., subject)."""
        return self.each("log_prior", z).sum(axis=-2)
