"""Exponentials, logarithms and normal tails on all lanes at once, for which LLVM has no code.

Each reduces its argument to a short range, and there evaluates a polynomial that interpolates the
function at Chebyshev points (Cody and Waite 1980; Trefethen 2013).
"""

import math
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import batched

import numpy as np

from qqw_bayes.engines.kernel import ir
from qqw_bayes.engines.kernel.ir import REAL, Cell, Number, Value, compare, where

# LLVM turns a comparison with infinity into many operations on bits, so compare with this.
LARGEST = sys.float_info.max
_LN2 = math.log(2)
# Added to a small number, this rounds it and leaves it, as an exponent, in the lowest bits.
_ROUNDER = 1.5 * 2**52 + 1023
_TAIL_KNEE = 5.0
_PADE = (1, 1 / 9, 1 / 1008), (1 / 2, 1 / 72, 1 / 30240)


def _bits(x: float) -> int:
    return struct.unpack("q", struct.pack("d", x))[0]


@cache
def _interpolant(f: Callable[[float], float], degree: int, low: float, high: float) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(f), degree, (low, high))
    return series.convert(kind=np.polynomial.Polynomial).coef.tolist()


def _polynomial(x: Value, coefficients: Sequence[Number]) -> Value:
    """By Estrin's scheme, whose steps need not wait for each other as Horner's do."""
    first, *parts = coefficients
    power = x
    while len(parts) > 1:
        parts = [y[0] + power * y[1] if y[1:] else y[0] for y in batched(parts, 2, strict=False)]
        power = power * power
    # The largest term comes last, so that it is rounded once.
    return parts[0] * x + first


def real(x: Number) -> Value:
    return ir.widen(x, REAL)


def magnitude(x: Number) -> Value:
    return ir.call("llvm.fabs", x)


def sqrt(x: Number) -> Value:
    return ir.call("llvm.sqrt", x)


def at_least(floor: Number, x: Number) -> Value:
    """The larger of the two, or NaN if `x` is."""
    return where(compare(">", floor, x), floor, x)


def _coth_part(square: float) -> float:
    return math.sqrt(square) / math.tanh(math.sqrt(square) / 2)


@cache
def _small_fraction() -> tuple[list[float], list[float]]:
    """Even and odd polynomials for which (even + odd) / (even - odd) is exp, to 3e-14.

    Like Pade's of degree 4, but exact at Chebyshev points and not only around 0.
    """
    square = (_LN2 / 2 * np.cos(np.pi * np.arange(0.5, 4) / 9)) ** 2
    ratio = np.vectorize(_coth_part)(square)
    terms = np.stack([square**0, square, -ratio, -ratio * square], axis=1)
    solved = np.linalg.solve(terms, -(square**2)).tolist()
    return [*solved[:2], 1.0], solved[2:]


def _reduced(x: Value) -> tuple[Value, Value]:
    """A power of two, and the small rest whose exponential it multiplies."""
    rounded = x * (1 / _LN2) + _ROUNDER
    power_of_two = ir.reinterpret(ir.instruction("shl", ir.reinterpret(rounded), 52))
    return power_of_two, (rounded - _ROUNDER) * -_LN2 + x


def _within_reach(x: Value) -> Value:
    """At these ends, the power of two has the bits of 0 and of infinity."""
    x = at_least(-709.0, x)
    return where(x > 709.8, 709.8, x)


def _exp_slope(x: float) -> float:
    return math.expm1(x) / x if x else 1.0


def exp(x: Number) -> Value:
    power_of_two, rest = _reduced(_within_reach(real(x)))
    near_one = _polynomial(rest, [1.0, *_interpolant(_exp_slope, 10, -_LN2 / 2, _LN2 / 2)])
    return power_of_two * near_one


def exp_fraction(x: Value) -> tuple[Value, Value]:
    """As a fraction, for what must divide anyway. It is Pade's of degree 5, good to 1e-15."""
    power_of_two, rest = _reduced(_within_reach(x))
    even, odd = (_polynomial(rest * rest, own) for own in _PADE)
    above, below = (ir.call("llvm.fmuladd", odd, side, even) for side in (rest, -rest))
    return power_of_two * above, below


def small_exp(x: Value) -> tuple[Value, Value]:
    """For x <= 0, as a fraction whose denominator is near 1,680. Likelihoods need not divide."""
    power_of_two, rest = _reduced(at_least(-700.0, x))
    even, odd = (_polynomial(rest * rest, own) for own in _small_fraction())
    above, below = (ir.call("llvm.fmuladd", odd, side, even) for side in (rest, -rest))
    return power_of_two * above, below


def split(x: Value) -> tuple[Value, Value]:
    """A positive, normal number as a factor near 1, and the log of the power of two beside it."""
    moved = ir.reinterpret(x) + (_bits(1) - _bits(0.5**0.5))
    factor = ir.reinterpret((moved & (2**52 - 1)) + _bits(0.5**0.5))
    exponent = ir.reinterpret(ir.instruction("lshr", moved, 52) | _bits(2**52))
    return factor, (exponent - (2.0**52 + 1023)) * _LN2


def _atanh_ratio(square: float) -> float:
    return 2 * sum(square**k / (2 * k + 3) for k in range(20))


def split_any(x: Value) -> tuple[Value, Value]:
    """As `split`, for any number. If its logarithm is not finite, that is the second part."""
    tiny = x < 1e-300
    factor, whole = split(where(tiny, x * 2.0**64, x))
    whole = where(x <= LARGEST, whole - where(tiny, 64 * _LN2, 0.0), x)
    return factor, where(x <= 0, where(x < 0, math.nan, -math.inf), whole)


def log(x: Number) -> Value:
    factor, whole = split_any(real(x))
    ratio = (factor - 1) / (factor + 1)
    rest = ratio * ratio * _polynomial(ratio * ratio, _interpolant(_atanh_ratio, 6, 0, 0.0295))
    return ratio * (rest + 2) + whole


def log1p(x: Number) -> Value:
    x = real(x)
    total = 1 + x
    return log(total) + where(magnitude(x) < 0.5, (x - (total - 1)) / total, 0.0)


def log1p_exp(x: Number) -> Value:
    return at_least(0.0, real(x)) + log1p(exp(-magnitude(x)))


def inv_logit(x: Number) -> Value:
    above, below = exp_fraction(-real(x))
    return below / (above + below)


def power(base: Number, exponent: Number) -> Value:
    base = real(base)
    if ir.kind_of(exponent) != REAL and not ir.has_lanes(exponent):
        return _whole_power(base, exponent)
    exponent = real(exponent)
    size = exp(exponent * log(magnitude(base)))
    half = exponent * 0.5
    fraction = half - ir.call("llvm.floor", half)
    sign = where(compare("==", fraction, 0.5), -1.0, where(fraction > 0, math.nan, 1.0))
    signed = where(base < 0, sign * size, size)
    return where(compare("==", exponent, 0) | compare("==", base, 1), 1.0, signed)


def _whole_power(base: Value, exponent: Number) -> Value:
    """By repeated squaring, after which LLVM leaves only a product for a small constant."""
    bits = exponent.bit_length() if isinstance(exponent, int) else 32
    exponent = ir.widen(exponent, ir.INT)
    count = where(exponent < 0, -exponent, exponent)
    result = Cell.holding(where(ir.truth(count & 1), base, 1.0))
    with ir.when(count > 1, rarely=True):
        square = Cell.holding(base)
        with ir.loop(1, bits) as place:
            rest = ir.instruction("lshr", count, place)
            with ir.when(rest > 0):
                square.store(square.load() * square.load())
                result.store(result.load() * where(ir.truth(rest & 1), square.load(), 1.0))
    with ir.when(exponent < 0, rarely=True):
        result.store(1 / result.load())
    return result.load()


def _sine_ratio(square: float) -> float:
    return math.sin(math.tau * math.sqrt(square)) / math.sqrt(square)


def cos_of_turn(share: Value) -> Value:
    """The cosine of a share of a full turn, from 0 to 1."""
    angle = magnitude(share - 0.5) - 0.25
    return angle * _polynomial(angle * angle, _interpolant(_sine_ratio, 7, 0, 1 / 16))


def _scaled_tail(position: float) -> float:
    """The normal tail beyond z, times exp(z^2 / 2) and z + knee, with z mapped to (-1, 1)."""
    z = _TAIL_KNEE * (1 + position) / (1 - position)
    if z < 3:
        return 0.5 * math.erfc(z / math.sqrt(2)) * math.exp(z * z / 2) * (z + _TAIL_KNEE)
    fraction = z  # Laplace's continued fraction for Mills' ratio
    for k in range(200, 0, -1):
        fraction = z + k / fraction
    return (z + _TAIL_KNEE) / fraction / math.sqrt(math.tau)


def normal_cdf(z: Number) -> tuple[Value, Value]:
    """The normal distribution function as exp(first) * second, so that no tail underflows."""
    z = real(z)
    size, exponent = where(magnitude(z) > 1e150, 1e150, magnitude(z)), -0.5 * z * z
    inverse = 1 / (size + _TAIL_KNEE)
    tail = inverse * _polynomial(
        1 - 2 * _TAIL_KNEE * inverse, _interpolant(_scaled_tail, 17, -1, 1)
    )
    above, below = small_exp(exponent)
    return where(z > 0, 0.0, exponent), where(z > 0, 1 - above / below * tail, tail)


def normal_quantile(share: Number) -> Value:
    """Newton's method on the logarithm of the smaller tail, from Hastings' approximation."""
    share = real(share)
    wanted = log(where(share > 0.5, 1 - share, share))
    root = sqrt(-2 * wanted)
    z = Cell.holding(
        _polynomial(root, (2.30753, 0.27061)) / _polynomial(root, (1, 0.99229, 0.04481)) - root
    )
    with ir.loop(0, 4):
        exponent, factor = normal_cdf(now := z.load())
        slope = exp(-0.5 * now * now - exponent) / (factor * math.sqrt(math.tau))
        z.store(now - (exponent + log(factor) - wanted) / slope)
    lower = where(compare("==", root, math.inf), -math.inf, z.load())
    # Near the median only Taylor's series keeps all digits.
    near = math.sqrt(math.tau) * (share - 0.5)
    series = near * _polynomial(near * near, (1, 1 / 6, 7 / 120, 127 / 5040, 4369 / 362880))
    return where(magnitude(near) < 0.075, series, where(share > 0.5, -lower, lower))
