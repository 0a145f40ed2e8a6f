"""Stan's distributions, each with its density and its draw. To add one, add a row."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from qqw_bayes.engines.kernel import ir, maths
from qqw_bayes.engines.kernel.containers import REQUIRE, Container, elementwise, position, repeat
from qqw_bayes.engines.kernel.functions import ELEMENTWISE, OF_CONTAINERS, largest, total
from qqw_bayes.engines.kernel.ir import CODE, REAL, Cell, Number, Value, compare, where
from qqw_bayes.engines.kernel.maths import magnitude, real

type Uniform = Callable[[], Value]

# At least 19 in 20 attempts at a gamma variate succeed, unless its shape is invalid.
_MOST_ATTEMPTS = 50


@dataclass(frozen=True)
class Term:
    """A log density, as ``linear + log(times) - log(over)``. NaN marks an invalid argument.

    Both factors lie within some thousands of 1. So those of many trials can be multiplied, and one
    logarithm serves them all.
    """

    linear: Number
    times: Number = None
    over: Number = None

    def value(self) -> Value:
        result = real(self.linear)
        result = result if self.times is None else result + maths.log(self.times)
        return result if self.over is None else result - maths.log(self.over)


@dataclass(frozen=True)
class Distribution:
    """Functions of the response, or of a source of uniform numbers, and then of the arguments.

    The argument of one that `takes_vector` belongs to a single response.
    """

    density: Callable[..., Term]
    draw: Callable[..., Value]
    lcdf: Callable[..., Term] | None = None
    lccdf: Callable[..., Term] | None = None
    takes_vector: bool = False


def _valid_if(condition: Value, linear: Number) -> Value:
    return where(condition, linear, math.nan)


def _log_of(chance: Value, valid: Value) -> Term:
    factor, whole = maths.split(chance, lift=64)
    return Term(_valid_if(valid, where(chance > 0, whole, -math.inf)), times=factor)


def _normal(y: Number, mu: Number, sigma: Number) -> Term:
    sigma = real(sigma)
    z, (factor, whole) = (y - mu) * (1 / sigma), maths.split(sigma)
    constant = _valid_if((sigma > 1e-300) & (sigma < math.inf), whole + 0.5 * math.log(math.tau))
    return Term(-0.5 * z * z - constant, over=factor)


def _normal_lcdf(y: Number, mu: Number, sigma: Number) -> Term:
    exponent, tail = maths.normal_cdf((y - mu) * (1 / real(sigma)))
    factor, whole = maths.split(tail)
    # An infinite mean is invalid too, and gives NaN here.
    return Term(exponent + whole + (0 * real(mu) + _valid_if(real(sigma) > 0, 0.0)), times=factor)


def _normal_draw(uniform: Uniform, mu: Number, sigma: Number) -> Value:
    """Box and Muller (1958)."""
    radius = ir.call("llvm.sqrt", -2 * maths.log(1 - uniform()))
    return mu + sigma * radius * maths.cos_of_turn(uniform())


def _lognormal(y: Number, mu: Number, sigma: Number) -> Term:
    term = _normal(maths.log(y), mu, sigma)
    return Term(term.linear - maths.log(y), over=term.over)


def _positive(*numbers: Number) -> Value:
    return reduce(operator.and_, ((real(x) > 0) & (real(x) < math.inf) for x in numbers))


def _log_gamma(x: Number) -> Value:
    return ir.call("lgamma", x)


def _gamma(y: Number, shape: Number, rate: Number) -> Term:
    density = ELEMENTWISE["lmultiply"](shape - 1, y) - real(rate) * y
    density += shape * maths.log(rate) - _log_gamma(shape)
    return Term(_valid_if(_positive(shape, rate) & (real(y) >= 0), density))


def _gamma_draw(uniform: Uniform, shape: Number, rate: Number) -> Value:
    """Marsaglia and Tsang (2000), repeated until every lane has a draw."""
    shape = real(shape)
    small = shape < 1
    level = where(small, shape + 1, shape) - 1 / 3
    drawn = Cell.holding(ir.widen(-1, REAL, CODE.get().width > 1))
    with ir.loop(0, _MOST_ATTEMPTS, lambda: ir.any_lane(drawn.load() < 0)):
        noise = _normal_draw(uniform, 0.0, 1.0)
        side = 1 + noise / ir.call("llvm.sqrt", 9 * level)
        cube = side * side * side
        fits = maths.log(uniform()) < 0.5 * noise * noise + level * (1 - cube + maths.log(cube))
        drawn.store(where((drawn.load() < 0) & fits, level * cube, drawn.load()))
    with ir.when(ir.any_lane(small), rarely=True):
        drawn.store(drawn.load() * where(small, maths.power(uniform(), 1 / shape), 1.0))
    return _valid_if(_positive(shape, rate), drawn.load() / rate)


def _beta(y: Number, one: Number, two: Number) -> Term:
    density = ELEMENTWISE["lmultiply"](one - 1, y) + ELEMENTWISE["lmultiply"](two - 1, 1 - y)
    density += _log_gamma(one + two) - _log_gamma(one) - _log_gamma(two)
    return Term(_valid_if(_positive(one, two) & (real(y) >= 0) & (real(y) <= 1), density))


def _beta_draw(uniform: Uniform, one: Number, two: Number) -> Value:
    part = _gamma_draw(uniform, one, 1.0)
    return part / (part + _gamma_draw(uniform, two, 1.0))


def _uniform(y: Number, low: Number, high: Number) -> Term:
    inside = (real(y) >= low) & (real(y) <= high) & _positive(high - low)
    return Term(_valid_if(inside, -maths.log(high - low)))


def _is_one(y: Number) -> Value:
    one = compare("==", y, 1)
    REQUIRE.get()(one | compare("==", y, 0), "the response {} is not {} or 1", y, 0)
    return one


def _bernoulli(y: Number, chance: Number) -> Term:
    chance = real(chance)
    return _log_of(where(_is_one(y), chance, 1 - chance), (chance >= 0) & (chance <= 1))


def _bernoulli_logit(y: Number, log_odds: Number) -> Term:
    lead = real(log_odds) * (2 * _is_one(y) - 1)
    above, below = maths.small_exp(-magnitude(lead))
    return Term(where(lead > 0, 0.0, lead), below, above + below)


def _categorical(y: Number, chances: Container) -> Term:
    simplex = (magnitude(total(chances) - 1) <= 1e-8) & (real(OF_CONTAINERS["min"](chances)) >= 0)
    return _log_of(real(chances.at(position(y, chances.size))), simplex)


def _categorical_logit(y: Number, utilities: Container) -> Term:
    chosen = position(y, utilities.size)
    if isinstance(utilities.size, int) and utilities.size == 2:
        # The larger weight is 1, so one exponential is enough. An infinite lead gives NaN.
        lead = real(utilities.at(0)) - utilities.at(1)
        size = magnitude(lead)
        above, below = maths.small_exp(-size)
        return Term(0.5 * (lead * (1 - 2 * chosen) - size), below, above + below)
    top = real(largest(utilities))
    weight = total(
        elementwise(lambda utility: operator.truediv(*maths.small_exp(utility - top)), utilities)
    )
    finite = real(OF_CONTAINERS["min"](utilities)) > -math.inf
    return Term(_valid_if(finite, utilities.at(chosen) - top), over=weight)


def _categorical_draw(uniform: Uniform, chances: Container) -> Value:
    """The last category that has a chance, and that starts at or before a uniform number."""
    rest, drawn = Cell.holding(uniform()), Cell.holding(1)

    def consider(k: Number) -> None:
        chance = real(chances.at(k))
        drawn.store(where((rest.load() >= 0) & (chance > 0), k + 1, drawn.load()))
        rest.store(rest.load() - chance)

    repeat(chances.size, consider)
    return drawn.load()


def _softmax_draw(uniform: Uniform, utilities: Any) -> Value:
    return _categorical_draw(uniform, OF_CONTAINERS["softmax"](utilities))


DISTRIBUTIONS = {
    "bernoulli": Distribution(_bernoulli, lambda uniform, chance: uniform() < chance),
    "bernoulli_logit": Distribution(
        _bernoulli_logit, lambda uniform, log_odds: uniform() < maths.inv_logit(log_odds)
    ),
    "beta": Distribution(_beta, _beta_draw),
    "categorical": Distribution(_categorical, _categorical_draw, takes_vector=True),
    "categorical_logit": Distribution(_categorical_logit, _softmax_draw, takes_vector=True),
    "exponential": Distribution(
        lambda y, rate: _gamma(y, 1.0, rate), lambda uniform, rate: -maths.log(1 - uniform()) / rate
    ),
    "gamma": Distribution(_gamma, _gamma_draw),
    "lognormal": Distribution(_lognormal, lambda *given: maths.exp(_normal_draw(*given))),
    "normal": Distribution(
        _normal, _normal_draw, _normal_lcdf, lambda y, mu, sigma: _normal_lcdf(-y, -mu, sigma)
    ),
    "uniform": Distribution(_uniform, lambda uniform, low, high: low + (high - low) * uniform()),
}
