"""Every row of the kernel's tables of functions and distributions, against NumPy and SciPy."""

import math
import re
from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from qqw_bayes.engines import embedded
from qqw_bayes.engines.kernel import Kernel
from qqw_bayes.engines.kernel.distributions import DISTRIBUTIONS
from qqw_bayes.engines.kernel.functions import ELEMENTWISE, OF_CONTAINERS, OPERATORS
from qqw_bayes.engines.kernel.matrices import OF_MATRICES
from qqw_bayes.language import population, printing
from qqw_bayes.language.parse import parse_program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SIZES = [5e-324, 1e-305, 1e-20, 1e-9, 0.3, 0.5, 0.999999, 1, 2, 2.5, 3, 9, 37, 700, 1e5, 1e100]
NUMBERS = np.array([0, np.nan, np.inf, -np.inf, *SIZES, *np.negative(SIZES)])
NUMBERS = np.append(NUMBERS, np.random.default_rng(0).normal(0, 4, 100))
PAIRS = np.array(list(product([0, np.nan, np.inf, 1e-9, 0.3, 1, 2, 3, 40, -0.3, -2, -3], repeat=2)))
FINITE_PAIRS = PAIRS[np.isfinite(PAIRS).all(axis=1)]

_SAME_NAME = (
    "abs acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 expm1 floor log log10"
)
_SAME_NAME += " log1p log2 sin sinh sqrt square tan tanh trunc"
OF_ONE = {f"{name}(a)": getattr(np, name) for name in _SAME_NAME.split()} | {
    "erf(a)": special.erf,
    "erfc(a)": special.erfc,
    "lgamma(abs(a) + 3)": lambda a: special.gammaln(abs(a) + 3),
    "tgamma(abs(a))": lambda a: special.gamma(abs(a)),
    "round(a)": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "inv(a)": np.reciprocal,
    "inv_sqrt(a)": lambda a: 1 / np.sqrt(a),
    "inv_square(a)": lambda a: a**-2,
    "inv_logit(a)": special.expit,
    "inv_cloglog(a)": stats.gumbel_l.cdf,
    "logit(a)": special.logit,
    "log1m(a)": lambda a: np.log1p(-a),
    "log1m_exp(a)": lambda a: np.where(a > -1, np.log(-np.expm1(a)), np.log1p(-np.exp(a))),
    "log1p_exp(a)": special.softplus,
    "log_inv_logit(a)": special.log_expit,
    "log1m_inv_logit(a)": lambda a: special.log_expit(-a),
    "Phi(a)": special.ndtr,
    "Phi_approx(a)": lambda a: special.expit(0.07056 * a**3 + 1.5976 * a),
    "inv_Phi(a)": special.ndtri,
    "is_inf(a)": np.isinf,
    "is_nan(a)": np.isnan,
    "step(a)": lambda a: ~(a < 0),
    "to_int(n_trials * 0.0 - 2.7)": lambda a: -2,
    "a ^ 2": np.square,
    "a ^ (-3)": lambda a: a**-3,
    "a ^ (n_trials - n_trials + 5)": lambda a: a**5,
    "e() - pi()": lambda a: math.e - math.pi,
    "negative_infinity()": lambda a: -np.inf,
    "positive_infinity()": lambda a: np.inf,
    "not_a_number()": lambda a: np.nan,
}
OF_TWO = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "a / b": np.divide,
    "a ^ b": np.power,
    "pow(a, b)": np.power,
    "([a] .* [b])[1]": np.multiply,
    "([a] ./ [b])[1]": np.divide,
    "([a] .^ [b])[1]": np.power,
    "a < b": np.less,
    "a <= b": np.less_equal,
    "a > b": np.greater,
    "a >= b": np.greater_equal,
    "a == b": np.equal,
    "a != b": np.not_equal,
    # Stan's integers divide towards zero.
    "(7 - 14 * (a < b)) %/% 2": lambda a, b: np.where(a < b, -3, 3),
    "(7 - 14 * (a < b)) % 4": lambda a, b: np.where(a < b, -3, 3),
    "atan2(a, b)": np.atan2,
    "fdim(a, b)": lambda a, b: np.where(a <= b, 0, a - b),
    "fma(a, b, 2)": lambda a, b: a * b + 2,
    "fmax(a, b)": np.fmax,
    "fmin(a, b)": np.fmin,
    "fmod(a, b)": np.fmod,
    "hypot(a, b)": np.hypot,
    "lmultiply(a, b)": lambda a, b: np.where((a == 0) & (b == 0), 0, a * np.log(b)),
    "log_diff_exp(a, b)": lambda a, b: a + np.log(-np.expm1(b - a)),
    "log_mix(0.3, a, b + 5)": lambda a, b: np.logaddexp(np.log(0.3) + a, np.log(0.7) + b + 5),
    "log_sum_exp(a, b)": np.logaddexp,
    "log_sum_exp([a], [b])[1]": np.logaddexp,
}
# `v` is the vector of a, b and 0.5, and `u` has them three times, so that loops are not unrolled.
OF_VECTORS = {
    "dot_product(v, reverse(v))": lambda v: v @ v[::-1],
    "dot_self(u)": lambda v: 3 * v @ v,
    "log_softmax(v)[2]": lambda v: special.log_softmax(v)[1],
    "softmax(u)[1]": lambda v: special.softmax(v)[0] / 3,
    "log_sum_exp(u)": lambda v: special.logsumexp(v) + np.log(3),
    "max(v) + 2 * max(u) + max(1, 4) + max({-5, -9})": lambda v: 3 * v.max() - 1,
    "min(v) + 2 * min(u) + min(1, 4)": lambda v: 3 * v.min() + 1,
    "mean(u) + mean(rep_matrix(a, 2, 4))": lambda v: v.mean() + v[0],
    "num_elements(rep_array(v, 2, 4)) + size(u)": lambda v: 33,
    "rows(rep_matrix(a, 2, 4)) + 10 * cols(rep_matrix(a, 2, 4))": lambda v: 42,
    "prod(v)": np.prod,
    "sd(v)": lambda v: v.std(ddof=1),
    "variance(u)": lambda v: np.tile(v, 3).var(ddof=1),
    "sum(head(v, 2)) + 3 * sum(tail(u, 2)) + 9 * segment(u, 2, 3)[3]": lambda v: v @ [10, 4, 3],
    "sum(rep_vector(a, 9)) + sum(to_vector(rep_row_vector(b, 2)))": lambda v: v @ [9, 2, 0],
    "lbeta(1 + abs(a), 2.5)": lambda v: special.betaln(1 + abs(v[0]), 2.5),
    "lchoose(45, abs(b) + 1)": lambda v: np.log(special.binom(45, abs(v[1]) + 1)),
}
# These are held to stanli. `m` has two rows and three columns, and the datum `n` is 7.
OF_SHAPES = [
    "v' * v + (v * v')[1, 2] + (m * v)[2] + (v[:2]' * m)[3] + (m * m')[1, 2] + u' * (u * u') * u",
    "turned(v) * v + softmax(v)' * (m' * (2 * m))[, 2] + m[1] * m[2]' + sum(m[, {1}] * m[{2}])",
    "append_row(v, a)[4] + 2 * append_row(u, v)[11] + 3 * append_row(m, v')[3, 2]",
    "append_col(1, v')[2] + 2 * append_col(m, m[, 1])[2, 4] + append_col(v, -v)[2] * v[:2]",
    "cumulative_sum(u)[8] + cumulative_sum({1, 2, 4})[3] / 2",
    "to_vector(m)[2] + to_row_vector(m)[3:5] * v + to_array_1d(m)[4] + to_vector({a, b})[2]",
    "to_array_1d({{a, 1.0, b}, {2.0, 3.0, 4.0}})[3] + to_array_1d({{1, 3}, {5, 7}})[3] / 2",
    "col(m, 2)[1] + row(m, 2) * v + rep_matrix(v, 2)[2, 1] + 3 * rep_matrix(v', 2)[2, 1]",
    "size(m) + 10 * size({v, v}) + 100 * rows(v) + 1e3 * rows(v') + 1e4 * cols(v') + size(a) / 9.0",
    "sum(zeros_vector(n)) + ones_row_vector(3) * v + zeros_row_vector(3) * ones_vector(3)",
    "zeros_array(2)[1] + zeros_int_array(n)[2] + one_hot_int_array(n, 2)[2] / 2",
    "one_hot_row_vector(3, 2) * v + v' * one_hot_vector(3, 1) / 2",
    "linspaced_row_vector(3, 1, 2) * v + linspaced_vector(n, 0, 3)[2]",
    "linspaced_array(1, 2, 5)[1] + linspaced_int_array(1, 2, 5)[1]",
    "linspaced_int_array(n, 1, 3)[5] + 10 * linspaced_int_array(3, 1, 8)[3]",
]


def _valid(condition, density):
    return np.where(condition, density, np.nan)


def _logits(a, b):
    return special.log_softmax([a, b, 0 * a + 0.5], axis=0)


# Of the pairs' first and second numbers. Stan's rules say which arguments are invalid.
DENSITIES = {
    "normal_lpdf(0.4 | a, b)": lambda a, b: stats.norm.logpdf(0.4, a, b),
    "normal_lcdf(0.4 | a, b)": lambda a, b: stats.norm.logcdf(0.4, a, b),
    "normal_lccdf(0.4 | a, b)": lambda a, b: stats.norm.logsf(0.4, a, b),
    "lognormal_lpdf(0.4 | a, b)": lambda a, b: stats.norm.logpdf(np.log(0.4), a, b) - np.log(0.4),
    "gamma_lpdf(0.4 | a, b)": lambda a, b: _valid(b > 0, stats.gamma.logpdf(0.4, a, 0, 1 / b)),
    "beta_lpdf(0.4 | a, b)": lambda a, b: stats.beta.logpdf(0.4, a, b),
    "exponential_lpdf(a | b)": lambda a, b: _valid(a >= 0, np.log(_valid(b > 0, b)) - a * b),
    "uniform_lpdf(0.4 | a, b)": lambda a, b: _valid((a <= 0.4) & (b >= 0.4), -np.log(b - a)),
    "bernoulli_lpmf({1, 0, 0} | a)": lambda a, b: stats.bernoulli.logpmf([[1], [0], [0]], a).sum(0),
    "bernoulli_lpmf(1 | 1e-310 * a)": lambda a, b: np.log(1e-310 * a),
    "bernoulli_logit_lpmf(1 | a * b)": lambda a, b: special.log_expit(a * b),
    "bernoulli_logit_lpmf(0 | a * b)": lambda a, b: special.log_expit(-a * b),
    "categorical_lpmf(2 | [1 - a, a]')": lambda a, b: _valid(a <= 1, np.log(a)),
    "categorical_lpmf(1 | [a, b]')": lambda a, b: _valid(
        (abs(a + b - 1) < 1e-8) & (b >= 0), np.log(a)
    ),
    "categorical_logit_lpmf(2 | 30 * [a, b]')": lambda a, b: special.log_expit(30 * (b - a)),
    "categorical_logit_lpmf(1 | [30 * a, b, 0.5]')": lambda a, b: _logits(30 * a, b)[0],
    "std_normal_lpdf(a)": lambda a, b: stats.norm.logpdf(a),
    "std_normal_lcdf(a)": lambda a, b: stats.norm.logcdf(a),
    "std_normal_lccdf(a)": lambda a, b: stats.norm.logsf(a),
    "normal_cdf({0.4, 0.4} | a, b)": lambda a, b: stats.norm.cdf(0.4, a, b) ** 2,
    "lognormal_lcdf(0.4 | a, b)": lambda a, b: stats.norm.logcdf(np.log(0.4), a, b),
    "lognormal_lccdf(0.4 | a, b)": lambda a, b: stats.norm.logsf(np.log(0.4), a, b),
    "exponential_lcdf(0.4 | b)": lambda a, b: _valid(b > 0, stats.expon.logcdf(0.4 * b)),
    "exponential_lccdf(a | b)": lambda a, b: _valid((a >= 0) & (b > 0), -a * b),
    "student_t_lpdf(0.4 | a, -1, b)": lambda a, b: stats.t.logpdf(0.4, a, -1, b),
    "cauchy_lpdf(0.4 | a, b)": lambda a, b: stats.cauchy.logpdf(0.4, a, b),
    "cauchy_lcdf(0.4 | a, b)": lambda a, b: stats.cauchy.logcdf(0.4, a, b),
    "cauchy_lccdf(0.4 | a, b)": lambda a, b: stats.cauchy.logsf(0.4, a, b),
    "logistic_lpdf(0.4 | a, b)": lambda a, b: stats.logistic.logpdf(0.4, a, b),
    "logistic_lcdf(0.4 | a, b)": lambda a, b: stats.logistic.logcdf(0.4, a, b),
    "logistic_lccdf(0.4 | a, b)": lambda a, b: stats.logistic.logsf(0.4, a, b),
    "double_exponential_lpdf(0.4 | a, b)": lambda a, b: (
        stats.expon.logpdf(abs(0.4 - a), 0, b) - np.log(2)
    ),
    "weibull_lpdf(0.4 | a, 0.1 + b)": lambda a, b: stats.weibull_min.logpdf(0.4, a, 0, 0.1 + b),
    "weibull_lcdf(0.4 | a, b)": lambda a, b: stats.weibull_min.logcdf(0.4, a, 0, b),
    "weibull_lccdf(0.4 | a, 0.1 + b)": lambda a, b: stats.weibull_min.logsf(0.4, a, 0, 0.1 + b),
    "inv_gamma_lpdf(0.4 | a, b)": lambda a, b: stats.invgamma.logpdf(0.4, a, 0, b),
    "exp_mod_normal_lpdf(0.4 | a, 0.2, b)": lambda a, b: _valid(
        b > 0, stats.exponnorm.logpdf(0.4, 5 / b, a, 0.2)
    ),
    "beta_proportion_lpdf(0.4 | a, b)": lambda a, b: (
        stats.beta.logpdf(0.4, a * b, (1 - a) * abs(b)) + _valid(b > 0, 0)
    ),
    "poisson_lpmf({0, 3} | a)": lambda a, b: stats.poisson.logpmf([[0], [3]], a).sum(0),
    "poisson_log_lpmf(7 | a)": lambda a, b: stats.poisson.logpmf(7, np.exp(a)),
    "binomial_lpmf({0, 2} | 5, a)": lambda a, b: stats.binom.logpmf([[0], [2]], 5, a).sum(0),
    "binomial_lpmf(5 | 5, a)": lambda a, b: stats.binom.logpmf(5, 5, a),
    "binomial_logit_lpmf(2 | 5, -a)": lambda a, b: stats.binom.logpmf(2, 5, special.expit(-a)),
    "beta_binomial_lpmf(2 | 5, a, b)": lambda a, b: stats.betabinom.logpmf(2, 5, a, b),
    "ordered_logistic_lpmf({1, 3} | [a, -a]', [0.5, b]')": lambda a, b: _valid(
        b > 0.5, special.log_expit(0.5 - a) + special.log_expit(-a - b)
    ),
    "ordered_logistic_lpmf(2 | a, [0.5, 2]')": lambda a, b: np.log(
        special.expit(2 - a) * special.expit(a - 0.5) * -np.expm1(-1.5)
    ),
}
DRAWS = {
    "normal_rng(2, 3)": stats.norm(2, 3),
    "lognormal_rng(-1, 0.5)": stats.lognorm(0.5, scale=np.exp(-1)),
    "gamma_rng(2.5, 4)": stats.gamma(2.5, 0, 0.25),
    "gamma_rng(0.3, 1)": stats.gamma(0.3),
    "beta_rng(2, 0.7)": stats.beta(2, 0.7),
    "exponential_rng(4)": stats.expon(0, 0.25),
    "uniform_rng(-1, 2)": stats.uniform(-1, 3),
    "bernoulli_rng(0.3)": [0.7, 0.3],
    "bernoulli_logit_rng(log(3))": [0.25, 0.75],
    "categorical_rng([0.2, 0, 0.5, 0.3, 0]')": [0, 0.2, 0, 0.5, 0.3, 0],
    "categorical_logit_rng(log([1, 2, 3, 4, 5, 6, 7]') + 800)": np.arange(8) / 28,
    "std_normal_rng()": stats.norm(),
    "student_t_rng(3, 1, 2)": stats.t(3, 1, 2),
    "cauchy_rng(1, 2)": stats.cauchy(1, 2),
    "logistic_rng(1, 2)": stats.logistic(1, 2),
    "double_exponential_rng(1, 2)": stats.laplace(1, 2),
    "weibull_rng(1.5, 2)": stats.weibull_min(1.5, 0, 2),
    "inv_gamma_rng(3, 2)": stats.invgamma(3, 0, 2),
    "exp_mod_normal_rng(1, 2, 0.25)": stats.exponnorm(2, 1, 2),
    "beta_proportion_rng(0.3, 5)": stats.beta(1.5, 3.5),
    "poisson_rng(1e8)": stats.norm(1e8, 1e4),
    "min(20, poisson_log_rng(log(9.5)))": [
        *stats.poisson.pmf(range(20), 9.5),
        stats.poisson.sf(19, 9.5),
    ],
    "binomial_rng(7, 0.4)": stats.binom.pmf(range(8), 7, 0.4),
    "binomial_logit_rng(1000000000, 0)": stats.norm(5e8, 2.5e8**0.5),
    "beta_binomial_rng(5, 2, 3)": stats.betabinom.pmf(range(6), 5, 2, 3),
    "ordered_logistic_rng(1, [0, 2]')": np.diff(special.expit([-np.inf, -np.inf, -1, 1, np.inf])),
}


@pytest.fixture
def values(one_subject):
    """Expressions by point. Each is a trial's term, which keeps infinities and NaN apart."""

    def evaluate(expressions, points, before="", **options):
        chain = "".join(f"if (t == {k + 1}) target += {x};\n" for k, x in enumerate(expressions))
        code = "data { int n_trials; } parameters { real a; real b; }\n"
        code += f"model {{ {before} for (t in 1:n_trials) {{ {chain} }} }}"
        kernel = one_subject(code, {"n_trials": len(expressions)}, **options)
        return dict(zip(expressions, kernel.terms(points[..., None]).T, strict=True))

    return evaluate


def test_every_row_is_tested():
    text = " " + " ".join([*OF_ONE, *OF_TWO, *OF_VECTORS, *OF_SHAPES]).replace("(", "( ")
    rows = [*ELEMENTWISE, *OF_CONTAINERS, *OF_MATRICES]
    # The diffusion has a file of its own.
    assert [x for x in rows if f" {x}(" not in text] == ["wiener_upper_share"]
    assert [x for x in OPERATORS if f" {x} " not in text] == []
    for tested in (DENSITIES, DRAWS):
        assert {*re.findall(r"(\w+)_(?:lp.f|rng)", " ".join(tested)), "wiener"} == {*DISTRIBUTIONS}


def test_functions_of_one_number(processor, values):
    for name, found in values(OF_ONE, np.stack([NUMBERS] * 2, axis=1)).items():
        expected = np.array(OF_ONE[name](NUMBERS), dtype=float)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-300, err_msg=name)


def test_functions_of_two_numbers(processor, values):
    for name, found in values(OF_TWO, PAIRS).items():
        np.testing.assert_allclose(found, 1.0 * OF_TWO[name](*PAIRS.T), rtol=1e-12, err_msg=name)


def test_functions_of_containers(processor, values):
    before = "vector[3] v = [a, b, 0.5]'; vector[9] u = v[{1, 2, 3, 1, 2, 3, 1, 2, 3}];"
    for name, found in values(OF_VECTORS, FINITE_PAIRS, before).items():
        expected = [OF_VECTORS[name](np.append(pair, 0.5)) for pair in FINITE_PAIRS]
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14, err_msg=name)


@pytest.mark.parametrize("expression", OF_SHAPES)
def test_functions_of_shapes(one_subject, expression):
    code = f"""functions {{ row_vector turned(vector x) {{ return reverse(x'); }} }}
    data {{ int n; }} parameters {{ real a; real b; }}
    model {{
      vector[3] v = [a, b, 0.5]';
      vector[9] u = v[{{1, 2, 3, 1, 2, 3, 1, 2, 3}}];
      matrix[2, 3] m = [[1, a, 3], [b, 5, 7]];
      target += {expression};
    }}"""
    points = np.array([[0.3, -1.7], [2.9, 1.3]])
    found = one_subject(code, {"n": 7}).totals(points[..., None])[:, 0]
    np.testing.assert_allclose(found, embedded.log_densities(code, {"n": 7}, points), rtol=1e-12)


@pytest.mark.parametrize(
    ("statement", "y", "truth", "ends"),
    [
        ("a ~ normal(1, 2) T[0, ];", lambda a: [a], lambda a: stats.norm(1, 2), (0, np.inf)),
        (
            "v ~ logistic(0, 2) T[, 2];",
            lambda a: [a, 1],
            lambda a: stats.logistic(0, 2),
            (-np.inf, 2),
        ),
        ("1 ~ normal(v, 2) T[0, 3];", lambda a: [1, 1], lambda a: stats.norm([a, 1], 2), (0, 3)),
        (
            "for (x in v) x ~ cauchy(0, 1) T[0, 2];",
            lambda a: [a, 1],
            lambda a: stats.cauchy,
            (0, 2),
        ),
        ("v[2] ~ normal(a, 1) T[, ];", lambda a: [1], stats.norm, (-np.inf, np.inf)),
    ],
)
def test_truncation_here_and_in_stan(one_subject, statement, y, truth, ends):
    code = f"parameters {{ real a; }} model {{ vector[2] v = [a, 1]'; {statement} }}"
    points, expected = np.array([[-1], [0.5], [2.5]]), []
    for a in points[:, 0]:
        inside = (ends[0] <= np.array(y(a))) & (np.array(y(a)) <= ends[1])
        share = truth(a).cdf(ends[1]) - truth(a).cdf(ends[0])
        expected.append(np.log(inside * truth(a).pdf(y(a)) / share).sum())
    np.testing.assert_allclose(one_subject(code).totals(points[..., None])[:, 0], expected, 1e-12)
    written_out = printing.program(population.normalised(parse_program(code)))
    np.testing.assert_allclose(embedded.log_densities(written_out, {}, points), expected, 1e-12)


@pytest.mark.parametrize("in_place", [False, True])
def test_densities_and_their_invalid_arguments(processor, values, in_place):
    for name, found in values(DENSITIES, FINITE_PAIRS, in_place=in_place).items():
        expected = DENSITIES[name](*FINITE_PAIRS.T)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13, err_msg=name)


def test_the_normal_tail_holds_far_out(processor, values):
    z = np.concatenate([-np.geomspace(1e-3, 1e100, 300), np.linspace(-40, 40, 801)])
    (found,) = values(["normal_lcdf(a | 0, 1)"], np.stack([z, z], axis=1)).values()
    np.testing.assert_allclose(found, special.log_ndtr(z), rtol=1e-12, atol=1e-13)


def test_products_of_many_trials_neither_overflow_nor_hide_a_nan(processor, one_subject):
    code = """data { int n_trials; } parameters { real a; real b; }
    model { for (t in 1:n_trials) { 1 ~ bernoulli_logit(t == 3 ? b : a); 0.5 ~ normal(0, a); } }"""
    a = np.geomspace(1e-3, 1e3, 7)
    inputs = np.array([[*a, 1], [*a, np.nan]]).T[..., None]
    expected = 20_000 * (special.log_expit(a) + stats.norm.logpdf(0.5, 0, a))
    totals = one_subject(code, {"n_trials": 20_000}).totals(inputs)[:, 0]
    np.testing.assert_allclose(totals, [*expected, -np.inf], rtol=1e-11)


def test_draws_follow_their_densities(processor):
    shape = (20_000, len(DRAWS))
    body = "".join(f"drawn[t, {k + 1}] = {x};" for k, x in enumerate(DRAWS))
    code = f"data {{ int n_trials; array[n_trials, {shape[1]}] real drawn; }}"
    code += f"model {{ for (t in 1:n_trials) {{ {body} }} }}"
    kernel = Kernel(code, {"drawn": np.zeros(shape)}, np.array(shape[:1]), in_place=True)
    kernel.terms(np.zeros((1, 0, 1)), rng=np.random.default_rng(1))
    for (name, truth), drawn in zip(DRAWS.items(), kernel.data["drawn"].T, strict=True):
        if hasattr(truth, "cdf"):
            assert stats.kstest(drawn, truth.cdf).pvalue > 0.001, name
            continue
        chances, counts = np.array(truth), np.bincount(drawn.astype(int), minlength=len(truth))
        assert not counts[chances == 0].any(), name
        assert stats.chisquare(counts[chances > 0], shape[0] * chances[chances > 0])[1] > 0.001, (
            name
        )
