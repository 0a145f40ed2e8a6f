"""The time at which a diffusion with unit noise hits its upper boundary (Navarro and Fuss 2009).

The boundaries lie `width` apart, and the `start` is a share of that, from the lower one.
"""

import math

from qqw_bayes.engines.kernel import ir, maths
from qqw_bayes.engines.kernel.containers import SPEND
from qqw_bayes.engines.kernel.continuous import normal_draw
from qqw_bayes.engines.kernel.ir import Cell, Number, Value, where
from qqw_bayes.engines.kernel.maths import exp, magnitude, real, sqrt
from qqw_bayes.engines.kernel.terms import Term, Uniform, finite, positive, valid_if

# The scaled time at which one series takes over from the other.
_SWITCH = 0.4


def _from_midway(time: Value) -> tuple[Value, Value]:
    """Here the two series mirror each other, so one exponential serves both."""
    scaled = math.tau * time
    inverse, early = 1 / scaled, scaled < 1
    lead = math.pi / 4 * maths.at_least(inverse, scaled)
    decay = exp(-8 * lead)
    series = 1 + decay * (5 * decay * decay - 3)
    return -lead, math.pi * series * where(early, inverse * sqrt(inverse), 1.0)


def _standard(time: Value, distance: Number) -> tuple[Value, Value]:
    """The density without drift and for a width of 1, as exp(first) * second."""
    if isinstance(distance, float) and distance == 0.5:
        return _from_midway(time)
    w, inverse, early = real(distance), 1 / time, time < _SWITCH
    exponent = where(early, -0.5 * w * w * inverse, -(math.pi**2) / 2 * time)
    far, near = exp(where(early, 2 * (w - 1) * inverse, exponent)), exp(-2 * w * inverse)

    # Early on, the images of the start in both boundaries: k from -3 to 2.
    both = far * near
    second, twice = far * both, both * both
    images = w + (w - 2) * far + (w + 2) * both * near + (w - 4) * second * second
    images += twice * twice * ((w + 4) * near * near + (w - 6) * second * second * far)

    # Later, four sines, each a multiple of the first.
    sine, cosine = maths.cos_of_turn(magnitude(w / 2 - 0.25)), maths.cos_of_turn(w / 2)
    cube, double = far * far * far, 2 * cosine
    fifth = cube * far * far
    fourth_sine = 4 * double * (double * double - 2) * fifth * far * far
    sines = 1 + cube * (2 * double + fifth * (3 * (double * double - 1) + fourth_sine))
    return exponent, where(
        early, images * inverse * sqrt(inverse / math.tau), math.pi * sine * sines
    )


def _valid(width: Number, delay: Number, start: Number, drift: Number) -> Value:
    return positive(width, delay, start, 1 - start) & finite(drift)


def wiener(y: Number, width: Number, delay: Number, start: Number, drift: Number) -> Term:
    time, scale = real(y) - delay, 1 / (real(width) * width)
    exponent, factor = _standard(time * scale, 1 - start)
    # NaN for a bad argument. The first part is the same in all trials, and so is computed once.
    check = valid_if(positive(width, delay, start, 1 - start), 0.0) + 0 * real(drift)
    pull = drift * (real(width) * (1 - start) - 0.5 * drift * time)
    return Term(valid_if(time > 0, exponent + pull + check), scale=factor * scale)


def _passage_draw(uniform: Uniform, distance: Value, speed: Value) -> Value:
    """With one boundary: inverse Gaussian (Michael et al. 1976), in a form that is Levy's at 0."""
    noise, pull = normal_draw(uniform, 0.0, 1.0), speed * distance
    half = 0.5 * noise * noise
    short = distance * distance / (pull + half + sqrt(half * (2 * pull + half)))
    ratio = short * speed / distance
    return where(uniform() * (1 + ratio) < 1, short, short / (ratio * ratio))


def wiener_draw(
    uniform: Uniform, width: Number, delay: Number, start: Number, drift: Number
) -> Value:
    """Given that the upper boundary is hit, which makes the sign of the drift irrelevant.

    A path to that boundary is kept with the chance that it missed the other. The share that is
    kept is at least `start`.
    """
    distance, speed = 1 - real(start), magnitude(drift) * width
    drawn = Cell.holding(where(_valid(width, delay, start, drift), -1.0, math.nan))
    with ir.loop(0, 2**62, lambda: drawn.load() < 0):
        SPEND.get()(1, 1)
        time = _passage_draw(uniform, distance, speed)
        exponent, factor = _standard(time, distance)
        missed = exp(exponent + 0.5 * distance * distance / time) * factor
        kept = uniform() * distance < missed * time * sqrt(math.tau * time)
        drawn.store(where(kept, time, -1.0))
    return delay + drawn.load() * width * width
