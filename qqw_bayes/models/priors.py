"""Prior distributions, written as in Stan: ``"beta(2, 2)"``, ``"gamma(3, 1)"``."""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)

# Arguments and support. The order gives the family codes of populations/hierarchical.stan.
FAMILIES: dict[str, tuple[tuple[str, ...], tuple[float, float]]] = {
    "link_normal": (("mean", "sd"), (-math.inf, math.inf)),
    "normal": (("mean", "sd"), (-math.inf, math.inf)),
    "lognormal": (("mean", "sd"), (0, math.inf)),
    "beta": (("alpha", "beta"), (0, 1)),
    "gamma": (("shape", "rate"), (0, math.inf)),
    "exponential": (("rate",), (0, math.inf)),
    "uniform": (("low", "high"), (-math.inf, math.inf)),
}
# Any other prior of a user's program: knots on the link scale, and then the log density at each.
TABULATED = "tabulated"


@dataclass(frozen=True)
class Prior:
    """A distribution for a parameter or, with ``link_normal``, for its value on the link scale."""

    family: str
    arguments: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> Prior:
        """Read a prior such as ``"normal(0.2, 0.1)"``.

        Examples
        --------
        >>> Prior.parse("gamma(3, 1)").arguments
        (3.0, 1.0)
        """
        match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", str(text).lower())
        try:
            family, listed = match.groups() if match else ("", "")
            names = FAMILIES[family][0]
            given = dict(zip(names, map(float, listed.split(",")), strict=True))
        except KeyError, ValueError:
            forms = ", ".join(f"{name}({', '.join(args)})" for name, (args, _) in FAMILIES.items())
            raise QqwError(f"Cannot read the prior {text!r}. Write one of: {forms}.") from None
        for name, value in given.items():
            least = {"mean": -math.inf, "low": -math.inf, "high": given.get("low")}.get(name) or 0
            if not least < value < math.inf:
                raise QqwError(f"In the prior {text!r}, {name} must be finite and above {least:g}.")
        return cls(family, tuple(given.values()))

    @property
    def on_link_scale(self) -> bool:
        return self.family == "link_normal"

    @property
    def support(self) -> tuple[float, float]:
        if self.family == "uniform":
            return self.arguments[0], self.arguments[1]
        return FAMILIES.get(self.family, FAMILIES["normal"])[1]

    @property
    def bends(self) -> tuple[float, float, NDArray, NDArray]:
        """A table as ``a + b * z + sum(weights * abs(z - knots))``: a, b, knots and weights."""
        knots, heights = np.reshape(self.arguments, (2, -1))
        slopes = np.diff(heights) / np.diff(knots)
        slope, inner, weights = (slopes[0] + slopes[-1]) / 2, knots[1:-1], np.diff(slopes) / 2
        top = heights.argmax()
        rest = slope * knots[top] + np.abs(knots[top] - inner) @ weights
        return heights[top] - rest, slope, inner, weights

    def log_density(self, x: NDArray) -> NDArray:
        """The log density inside the support, not renormalised for a parameter's bounds."""
        one, two = self.arguments[0], self.arguments[-1]
        with np.errstate(divide="ignore", invalid="ignore"):
            match self.family:
                case "link_normal" | "normal":
                    return -0.5 * ((x - one) / two) ** 2 - math.log(two) - _LOG_ROOT_TAU
                case "tabulated":
                    knots, heights = np.reshape(self.arguments, (2, -1))
                    left, *_, right = np.diff(heights) / np.diff(knots)
                    below, above = np.minimum(x - knots[0], 0), np.maximum(x - knots[-1], 0)
                    return np.interp(x, knots, heights) + (left * below + right * above)
                case "lognormal":
                    return Prior("normal", self.arguments).log_density(np.log(x)) - np.log(x)
                case "beta":
                    log_beta = math.lgamma(one) + math.lgamma(two) - math.lgamma(one + two)
                    return (one - 1) * np.log(x) + (two - 1) * np.log1p(-x) - log_beta
                case "gamma":
                    return (one - 1) * np.log(x) - two * x + one * math.log(two) - math.lgamma(one)
                case "exponential":
                    return math.log(one) - one * x
                case _:
                    return np.full(np.shape(x), -math.log(two - one))

    def __str__(self) -> str:
        if self.family == TABULATED:
            return "as in the program"
        return f"{self.family}({', '.join(f'{value:.4g}' for value in self.arguments)})"
