"""Densities and draws of whole responses."""

import math
import operator
from typing import Any

from qqw_bayes.engines.kernel import ir, maths
from qqw_bayes.engines.kernel.containers import REQUIRE, Container, elementwise, position, repeat
from qqw_bayes.engines.kernel.continuous import beta_draw, gamma_draw
from qqw_bayes.engines.kernel.functions import ELEMENTWISE, OF_CONTAINERS, largest, total
from qqw_bayes.engines.kernel.ir import Cell, Number, Value, compare, where
from qqw_bayes.engines.kernel.maths import exp, log, log1p, log1p_exp, magnitude, real
from qqw_bayes.engines.kernel.terms import (
    Term,
    Uniform,
    finite,
    log_gamma,
    log_of,
    positive,
    valid_if,
)

# Each step of a draw leaves about an eighth of a rate, or half of the attempts.
_MOST_STEPS = 100
_LARGEST_RATE = 2**30


def _is_one(y: Number) -> Value:
    one = compare("==", y, 1)
    REQUIRE.get()(one | compare("==", y, 0), "the response {} is not {} or 1", y, 0)
    return one


def bernoulli(y: Number, chance: Number) -> Term:
    # A choice between the two would be a branch, which the processor cannot foresee.
    _is_one(y)
    chance, one = real(chance), real(y)
    return log_of(chance * (2 * one - 1) + (1 - one), (chance >= 0) & (chance <= 1))


def bernoulli_logit(y: Number, log_odds: Number) -> Term:
    lead = real(log_odds) * (2 * _is_one(y) - 1)
    above, below = maths.small_exp(-magnitude(lead))
    return Term(where(lead > 0, 0.0, lead), below, above + below)


def categorical(y: Number, chances: Container) -> Term:
    simplex = (magnitude(total(chances) - 1) <= 1e-8) & (real(OF_CONTAINERS["min"](chances)) >= 0)
    return log_of(real(chances.at(position(y, chances.size))), simplex)


def categorical_logit(y: Number, utilities: Container) -> Term:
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
    return Term(valid_if(finite, utilities.at(chosen) - top), over=weight)


def categorical_draw(uniform: Uniform, chances: Container) -> Value:
    """The last category that has a chance, and that starts at or before a uniform number."""
    rest, drawn = Cell.holding(uniform()), Cell.holding(1)

    def consider(k: Number) -> None:
        chance = real(chances.at(k))
        drawn.store(where((rest.load() >= 0) & (chance > 0), k + 1, drawn.load()))
        rest.store(rest.load() - chance)

    repeat(chances.size, consider)
    return drawn.load()


def softmax_draw(uniform: Uniform, utilities: Any) -> Value:
    return categorical_draw(uniform, OF_CONTAINERS["softmax"](utilities))


def _times(count: Number, log_chance: Number) -> Value:
    """What never happens may have a chance of 0."""
    return where(compare("==", count, 0), 0.0, real(count) * log_chance)


def poisson_log(y: Number, log_rate: Number) -> Term:
    density = _times(y, log_rate) - exp(log_rate) - log_gamma(y + 1)
    return Term(valid_if(real(y) >= 0, density))


def _counted(y: Number, n: Number, log_chance: Value) -> Term:
    valid = (real(y) >= 0) & (real(y) <= n)
    return Term(valid_if(valid, ELEMENTWISE["lchoose"](n, y) + log_chance))


def binomial(y: Number, n: Number, chance: Number) -> Term:
    both = _times(y, log(chance)) + _times(n - y, log1p(-chance))
    return _counted(y, n, valid_if((real(chance) >= 0) & (real(chance) <= 1), both))


def binomial_logit(y: Number, n: Number, log_odds: Number) -> Term:
    return _counted(y, n, -y * log1p_exp(-log_odds) - (n - y) * log1p_exp(log_odds))


def beta_binomial(y: Number, n: Number, one: Number, two: Number) -> Term:
    ratio = ELEMENTWISE["lbeta"](y + one, n - y + two) - ELEMENTWISE["lbeta"](one, two)
    return _counted(y, n, valid_if(positive(one, two), ratio))


def binomial_draw(uniform: Uniform, n: Number, chance: Number) -> Value:
    """How many of n uniform numbers lie below the chance, by their median (Devroye 1986)."""
    count, left, below = (Cell.holding(real(x)) for x in (0, n, chance))
    with ir.loop(0, _MOST_STEPS, lambda: left.load() > 0):
        rank = ir.call("llvm.ceil", left.load() / 2)
        median, edge = beta_draw(uniform, rank, left.load() + 1 - rank), below.load()
        count.store(count.load() + where(median < edge, rank, 0.0))
        left.store(where(median < edge, left.load() - rank, rank - 1))
        below.store(where(median < edge, (edge - median) / (1 - median), edge / median))
    return ir.whole(count.load())


def poisson_draw(uniform: Uniform, rate: Number) -> Value:
    """Count arrivals many at a time, until some come too late. An invalid rate gives -1."""
    valid = (real(rate) >= 0) & (real(rate) < _LARGEST_RATE)
    count, left, many, wait = (Cell.holding(real(x)) for x in (0, where(valid, rate, 0), 0, 0))
    with ir.loop(0, _MOST_STEPS, lambda: wait.load() <= left.load()):
        count.store(count.load() + many.load())
        left.store(left.load() - wait.load())
        many.store(ir.call("llvm.floor", 1 + 0.875 * left.load()))
        wait.store(gamma_draw(uniform, many.load(), 1.0))
    in_time = binomial_draw(uniform, many.load() - 1, left.load() / wait.load())
    return where(valid, ir.whole(count.load()) + in_time, -1)


def ordered_logistic(y: Number, level: Number, cuts: Container) -> Term:
    place = position(y, cuts.size + 1)
    first, last = compare("==", place, 0), compare("==", place, cuts.size)
    low = where(first, -math.inf, cuts.at(position(where(first, 1, place), cuts.size)))
    high = where(last, math.inf, cuts.at(position(where(last, place, place + 1), cuts.size)))
    density = (
        ELEMENTWISE["log1m_exp"](low - high) - log1p_exp(low - level) - log1p_exp(level - high)
    )
    disorder = total(Container(cuts.size - 1, lambda k: ~(real(cuts.at(k)) < cuts.at(k + 1))))
    return Term(valid_if(compare("==", disorder, 0) & finite(level), density))


def ordered_logistic_draw(uniform: Uniform, level: Number, cuts: Container) -> Value:
    felt = level + ELEMENTWISE["logit"](uniform())
    return total(elementwise(lambda cut: felt > cut, cuts)) + 1
