"""Stan's distributions, each with its density and its draw. To add one, add a row."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from qqw_bayes.engines.kernel import continuous, diffusion, discrete, ir, maths
from qqw_bayes.engines.kernel.continuous import exponential_draw, mirrored, normal_draw, scaled
from qqw_bayes.engines.kernel.functions import ELEMENTWISE
from qqw_bayes.engines.kernel.ir import Value
from qqw_bayes.engines.kernel.maths import exp, log, log1p, log1p_exp, magnitude, real
from qqw_bayes.engines.kernel.terms import (
    Term,
)


@dataclass(frozen=True)
class Distribution:
    """Functions of the response, or of a source of uniform numbers, and then of the arguments.

    The last argument of one that `takes_vector` belongs to a single response.
    """

    density: Callable[..., Term]
    draw: Callable[..., Value]
    lcdf: Callable[..., Term] | None = None
    lccdf: Callable[..., Term] | None = None
    takes_vector: bool = False


_cauchy_lcdf = scaled(lambda z: log(ir.call("atan2", 1, -z) / math.pi), density=False)
_logistic_lcdf = scaled(lambda z: -log1p_exp(-z), density=False)
_normal_lccdf = mirrored(continuous.normal_lcdf)

DISTRIBUTIONS = {
    "bernoulli": Distribution(discrete.bernoulli, lambda uniform, chance: uniform() < chance),
    "bernoulli_logit": Distribution(
        discrete.bernoulli_logit, lambda uniform, log_odds: uniform() < maths.inv_logit(log_odds)
    ),
    "beta": Distribution(continuous.beta, continuous.beta_draw),
    "beta_binomial": Distribution(
        discrete.beta_binomial,
        lambda uniform, n, *both: discrete.binomial_draw(
            uniform, n, continuous.beta_draw(uniform, *both)
        ),
    ),
    "beta_proportion": Distribution(
        continuous.beta_proportion,
        lambda uniform, mean, n: continuous.beta_draw(uniform, mean * n, (1 - mean) * n),
    ),
    "binomial": Distribution(discrete.binomial, discrete.binomial_draw),
    "binomial_logit": Distribution(
        discrete.binomial_logit,
        lambda uniform, n, log_odds: discrete.binomial_draw(uniform, n, maths.inv_logit(log_odds)),
    ),
    "categorical": Distribution(discrete.categorical, discrete.categorical_draw, takes_vector=True),
    "categorical_logit": Distribution(
        discrete.categorical_logit, discrete.softmax_draw, takes_vector=True
    ),
    "cauchy": Distribution(
        scaled(lambda z: -log1p(z * z) - math.log(math.pi)),
        lambda uniform, mu, sigma: mu + sigma * ir.call("tan", math.pi * (uniform() - 0.5)),
        _cauchy_lcdf,
        mirrored(_cauchy_lcdf),
    ),
    "double_exponential": Distribution(
        scaled(lambda z: -magnitude(z) - math.log(2)),
        lambda uniform, mu, sigma: mu + sigma * log((1 - uniform()) / (1 - uniform())),
    ),
    "exp_mod_normal": Distribution(
        continuous.exp_mod_normal,
        lambda uniform, mu, sigma, rate: normal_draw(
            uniform, mu + exponential_draw(uniform, rate), sigma
        ),
    ),
    "exponential": Distribution(
        lambda y, rate: continuous.gamma(y, 1.0, rate),
        exponential_draw,
        lambda y, rate: continuous.weibull_lcdf(y, 1, 1 / real(rate)),
        lambda y, rate: continuous.weibull_lccdf(y, 1, 1 / real(rate)),
    ),
    "gamma": Distribution(continuous.gamma, continuous.gamma_draw),
    "inv_gamma": Distribution(
        continuous.inv_gamma, lambda *given: 1 / continuous.gamma_draw(*given)
    ),
    "logistic": Distribution(
        scaled(lambda z: -magnitude(z) - 2 * log1p(exp(-magnitude(z)))),
        lambda uniform, mu, sigma: mu + sigma * ELEMENTWISE["logit"](uniform()),
        _logistic_lcdf,
        mirrored(_logistic_lcdf),
    ),
    "lognormal": Distribution(
        continuous.lognormal,
        lambda *given: exp(normal_draw(*given)),
        lambda y, mu, sigma: continuous.normal_lcdf(log(y), mu, sigma),
        lambda y, mu, sigma: _normal_lccdf(log(y), mu, sigma),
    ),
    "normal": Distribution(continuous.normal, normal_draw, continuous.normal_lcdf, _normal_lccdf),
    "ordered_logistic": Distribution(
        discrete.ordered_logistic, discrete.ordered_logistic_draw, takes_vector=True
    ),
    "poisson": Distribution(
        lambda y, rate: discrete.poisson_log(y, log(rate)), discrete.poisson_draw
    ),
    "poisson_log": Distribution(
        discrete.poisson_log,
        lambda uniform, log_rate: discrete.poisson_draw(uniform, exp(log_rate)),
    ),
    "std_normal": Distribution(
        lambda y: continuous.normal(y, 0.0, 1.0),
        lambda uniform: normal_draw(uniform, 0.0, 1.0),
        lambda y: continuous.normal_lcdf(y, 0.0, 1.0),
        lambda y: _normal_lccdf(y, 0.0, 1.0),
    ),
    "student_t": Distribution(continuous.student_t, continuous.student_t_draw),
    "uniform": Distribution(
        continuous.flat, lambda uniform, low, high: low + (high - low) * uniform()
    ),
    "weibull": Distribution(
        continuous.weibull,
        lambda uniform, shape, scale: (
            scale * maths.power(exponential_draw(uniform, 1), 1 / real(shape))
        ),
        continuous.weibull_lcdf,
        continuous.weibull_lccdf,
    ),
    "wiener": Distribution(diffusion.wiener, diffusion.wiener_draw),
}
