"""What a density gives, and the parts that densities share."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from qqw_bayes.engines.kernel import ir, maths
from qqw_bayes.engines.kernel.ir import Number, Value, where
from qqw_bayes.engines.kernel.maths import LARGEST, magnitude, real

type Uniform = Callable[[], Value]


@dataclass(frozen=True)
class Term:
    """A log density, as ``linear + log(times) - log(over)``. NaN marks an invalid argument.

    Both factors lie within some thousands of 1. So those of many trials can be multiplied, and one
    logarithm serves them all. In their place a term may have a `scale`, a factor of any size.
    """

    linear: Number
    times: Number = None
    over: Number = None
    scale: Number = None

    def value(self) -> Value:
        result = real(self.linear)
        for factor in (self.times, self.scale):
            result = result if factor is None else result + maths.log(factor)
        return result if self.over is None else result - maths.log(self.over)

    def density(self) -> Value:
        """The exponential of the value, for which no logarithm is needed."""
        result = maths.exp(self.linear)
        for factor in (self.times, self.scale):
            result = result if factor is None else result * factor
        return result if self.over is None else result / self.over


def valid_if(condition: Value, linear: Number) -> Value:
    return where(condition, linear, math.nan)


def log_of(chance: Value, valid: Value) -> Term:
    return Term(0.0, scale=valid_if(valid, chance))


def positive(*numbers: Number) -> Value:
    return reduce(operator.and_, ((real(x) > 0) & (real(x) <= LARGEST) for x in numbers))


def log_gamma(x: Number) -> Value:
    return ir.call("lgamma", x)


def finite(x: Number) -> Value:
    return magnitude(x) <= LARGEST
