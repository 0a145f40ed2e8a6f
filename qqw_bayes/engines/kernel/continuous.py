"""Densities, tails and draws of real responses."""

import math
from collections.abc import Callable

from qqw_bayes.engines.kernel import ir, maths
from qqw_bayes.engines.kernel.functions import ELEMENTWISE
from qqw_bayes.engines.kernel.ir import CODE, REAL, Cell, Number, Value, where
from qqw_bayes.engines.kernel.maths import log, log1p, real, sqrt
from qqw_bayes.engines.kernel.terms import (
    Term,
    Uniform,
    finite,
    log_gamma,
    positive,
    valid_if,
)

# At least 19 in 20 attempts at a gamma variate succeed, unless its shape is invalid.
_MOST_ATTEMPTS = 50


def normal(y: Number, mu: Number, sigma: Number) -> Term:
    sigma = real(sigma)
    z, (factor, whole) = (y - mu) * (1 / sigma), maths.split(sigma)
    constant = valid_if((sigma > 1e-300) & (sigma < math.inf), whole + 0.5 * math.log(math.tau))
    return Term(-0.5 * z * z - constant, over=factor)


def normal_lcdf(y: Number, mu: Number, sigma: Number) -> Term:
    exponent, tail = maths.normal_cdf((y - mu) * (1 / real(sigma)))
    factor, whole = maths.split(tail)
    # An infinite mean is invalid too, and gives NaN here.
    return Term(exponent + whole + (0 * real(mu) + valid_if(real(sigma) > 0, 0.0)), times=factor)


def normal_draw(uniform: Uniform, mu: Number, sigma: Number) -> Value:
    """Box and Muller (1958)."""
    radius = ir.call("llvm.sqrt", -2 * maths.log(1 - uniform()))
    return mu + sigma * radius * maths.cos_of_turn(uniform())


def lognormal(y: Number, mu: Number, sigma: Number) -> Term:
    term = normal(maths.log(y), mu, sigma)
    return Term(term.linear - maths.log(y), over=term.over)


def gamma(y: Number, shape: Number, rate: Number) -> Term:
    density = ELEMENTWISE["lmultiply"](shape - 1, y) - real(rate) * y
    density += shape * maths.log(rate) - log_gamma(shape)
    return Term(valid_if(positive(shape, rate) & (real(y) >= 0), density))


def gamma_draw(uniform: Uniform, shape: Number, rate: Number) -> Value:
    """Marsaglia and Tsang (2000), repeated until every lane has a draw."""
    shape = real(shape)
    small = shape < 1
    level = where(small, shape + 1, shape) - 1 / 3
    drawn = Cell.holding(ir.widen(-1, REAL, CODE.get().width > 1))
    with ir.loop(0, _MOST_ATTEMPTS, lambda: ir.any_lane(drawn.load() < 0)):
        noise = normal_draw(uniform, 0.0, 1.0)
        side = 1 + noise / ir.call("llvm.sqrt", 9 * level)
        cube = side * side * side
        fits = maths.log(uniform()) < 0.5 * noise * noise + level * (1 - cube + maths.log(cube))
        drawn.store(where((drawn.load() < 0) & fits, level * cube, drawn.load()))
    with ir.when(ir.any_lane(small), rarely=True):
        drawn.store(drawn.load() * where(small, maths.power(uniform(), 1 / shape), 1.0))
    return valid_if(positive(shape, rate), drawn.load() / rate)


def beta(y: Number, one: Number, two: Number) -> Term:
    density = ELEMENTWISE["lmultiply"](one - 1, y) + ELEMENTWISE["lmultiply"](two - 1, 1 - y)
    density += log_gamma(one + two) - log_gamma(one) - log_gamma(two)
    return Term(valid_if(positive(one, two) & (real(y) >= 0) & (real(y) <= 1), density))


def beta_draw(uniform: Uniform, one: Number, two: Number) -> Value:
    part = gamma_draw(uniform, one, 1.0)
    return part / (part + gamma_draw(uniform, two, 1.0))


def flat(y: Number, low: Number, high: Number) -> Term:
    inside = (real(y) >= low) & (real(y) <= high) & positive(high - low)
    return Term(valid_if(inside, -maths.log(high - low)))


def exponential_draw(uniform: Uniform, rate: Number) -> Value:
    return -log(1 - uniform()) / rate


def inv_gamma(y: Number, shape: Number, scale: Number) -> Term:
    return Term(gamma(1 / real(y), shape, scale).linear - 2 * log(y))


def beta_proportion(y: Number, mean: Number, count: Number) -> Term:
    return Term(valid_if(positive(count), beta(y, mean * count, (1 - mean) * count).linear))


def scaled(standard: Callable[[Value], Value], *, density: bool = True) -> Callable[..., Term]:
    """Give a location and a scale to the logarithm of a density, or else of a tail."""

    def term(y: Number, mu: Number, sigma: Number) -> Term:
        value = standard((y - mu) * (1 / real(sigma)))
        return Term(
            valid_if(positive(sigma) & finite(mu), value - log(sigma) if density else value)
        )

    return term


def mirrored(lcdf: Callable[..., Term]) -> Callable[..., Term]:
    """The upper tail of a symmetric distribution."""
    return lambda y, mu, sigma: lcdf(-y, -mu, sigma)


def student_t(y: Number, freedom: Number, mu: Number, sigma: Number) -> Term:
    half = real(freedom) / 2
    constant = log_gamma(half + 0.5) - log_gamma(half) - 0.5 * log(math.tau * half)
    return scaled(lambda z: constant - (half + 0.5) * log1p(z * z / freedom))(y, mu, sigma)


def student_t_draw(uniform: Uniform, freedom: Number, mu: Number, sigma: Number) -> Value:
    half = real(freedom) / 2
    return normal_draw(uniform, mu, sigma / sqrt(gamma_draw(uniform, half, half)))


def weibull_lccdf(y: Number, shape: Number, scale: Number) -> Term:
    valid = positive(shape, scale) & (real(y) >= 0)
    return Term(valid_if(valid, -maths.power(real(y) / scale, shape)))


def weibull(y: Number, shape: Number, scale: Number) -> Term:
    hazard = log(real(shape) / scale) + ELEMENTWISE["lmultiply"](shape - 1, real(y) / scale)
    return Term(hazard + weibull_lccdf(y, shape, scale).linear)


def weibull_lcdf(y: Number, shape: Number, scale: Number) -> Term:
    return Term(ELEMENTWISE["log1m_exp"](weibull_lccdf(y, shape, scale).linear))


def exp_mod_normal(y: Number, mu: Number, sigma: Number, rate: Number) -> Term:
    shift = real(rate) * sigma * sigma
    tail = normal_lcdf(y - shift, mu, sigma)
    rest = log(rate) + rate * (mu - y + 0.5 * shift)
    return Term(valid_if(positive(rate), tail.linear + rest), tail.times)
