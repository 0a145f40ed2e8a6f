"""Stan's operators and functions. To add one, add a row."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from qqw_bayes.engines.kernel import ir, maths
from qqw_bayes.engines.kernel.containers import (
    REQUIRE,
    Container,
    elementwise,
    fold,
    kept,
    listed,
    position,
    select,
    shape_of,
    specimen,
)
from qqw_bayes.engines.kernel.ir import REAL, Number, Value, compare, where
from qqw_bayes.engines.kernel.maths import exp, log, log1p, log1p_exp, real

type Table = dict[str, Callable[..., Any]]


def _whole_division(name: str, x: Number, y: Number) -> Value:
    nonzero = compare("!=", y, 0)
    REQUIRE.get()(nonzero, "{} is divided by {}", 0 if ir.has_lanes(x) else x, 0)
    # The one quotient that overflows would stop the whole process, as a divisor of 0 would.
    safe = nonzero & (compare("!=", y, -1) | compare("!=", x, -(2**63)))
    return ir.instruction(name, ir.widen(x, ir.INT), where(safe, ir.widen(y, ir.INT), 1))


def _divide(x: Number, y: Number) -> Value:
    whole = REAL not in (ir.kind_of(x), ir.kind_of(y))
    return _whole_division("sdiv", x, y) if whole else real(x) / y


def _abs(x: Number) -> Value:
    return maths.magnitude(x) if ir.kind_of(x) == REAL else where(compare("<", x, 0), -x, x)


def _larger(x: Number, y: Number) -> Value:
    return where(compare(">", x, y), x, y)


def _smaller(x: Number, y: Number) -> Value:
    return where(compare("<", x, y), x, y)


def _extreme(pick: Callable[..., Value], sign: int, x: Any, other: Number = None) -> Number:
    if other is not None:
        return pick(x, other)
    whole = ir.kind_of(specimen(x)) != REAL
    return fold(pick, x, sign * (2**62 if whole else math.inf))


largest = partial(_extreme, _larger, -1)


def total(x: Any) -> Number:
    return fold(operator.add, x, 0)


def _log_add_exp(x: Number, y: Number) -> Value:
    gap = maths.magnitude(real(x) - y)
    return _larger(x, y) + where(compare("==", x, y), math.log(2), log1p(exp(-gap)))


def _log1m_exp(x: Number) -> Value:
    return where(real(x) > -math.log(2), log(-ir.call("expm1", x)), log1p(-exp(x)))


def _multiply_log(x: Number, y: Number) -> Value:
    return where(compare("==", x, 0) & compare("==", y, 0), 0.0, x * log(y))


def _variance(x: Container) -> Value:
    count = math.prod(shape_of(x))
    mean = real(total(x)) / count
    squares = total(elementwise(lambda element: (element - mean) * (element - mean), x))
    return real(squares) / _larger(count - 1, 1)


def _log_sum_exp(x: Any, other: Any = None) -> Value:
    if other is not None:
        return elementwise(_log_add_exp, x, other)
    top = largest(x)
    rest = log(total(elementwise(lambda element: exp(element - top), x)))
    return where(maths.magnitude(top) < math.inf, top + rest, top)


def _softmax(x: Container) -> Container:
    if isinstance(x.size, int) and x.size == 2:
        # The larger weight is 1, so one exponential is enough.
        lead = real(x.at(0)) - x.at(1)
        less, more = maths.exp_fraction(-maths.magnitude(lead))
        share = 1 / (less + more + 0 * largest(x))  # NaN if the larger is infinite
        pair = where(lead > 0, more, less), where(lead > 0, less, more)
        return kept(listed([share * weight for weight in pair]))
    top = largest(x)
    weights = kept(elementwise(lambda element: exp(element - top), x))
    return elementwise(operator.mul, weights, 1 / total(weights))


def _phi(x: Number) -> Value:
    exponent, factor = maths.normal_cdf(x)
    return exp(exponent) * factor


def _repeated(x: Any, *sizes: Number) -> Any:
    return Container(sizes[0], lambda _: _repeated(x, *sizes[1:])) if sizes else x


def _filled(x: Number, size: Number) -> Container:
    return _repeated(real(x), size)


def _one_hot(kind: str, size: Number, index: Number) -> Container:
    place = position(index, size)
    return Container(size, lambda k: ir.widen(compare("==", k, place), kind))


def _evenly(size: Number, low: Number, high: Number) -> Container:
    step = (real(high) - low) / (size - 1)
    return Container(size, lambda k: where(compare("==", k, size - 1), high, low + k * step))


def _evenly_whole(size: Number, low: Number, high: Number) -> Container:
    """Stan takes the longest whole step that fits, or else repeats each number."""
    gap = high - low
    step = _divide(gap, _larger(size - 1, 1))
    repeats = _larger(_divide(size + gap, _larger(gap + 1, 1)), 1)
    first = where(compare("==", size, 1), high, low)
    return Container(size, lambda k: first + where(repeats > 1, _divide(k, repeats), k * step))


def _log_beta(x: Number, y: Number) -> Value:
    value = ir.call("lgamma", x) + ir.call("lgamma", y) - ir.call("lgamma", x + y)
    return where((real(x) >= 0) & (real(y) >= 0), value, math.nan)


def _upper_share(width: Number, start: Number, drift: Number) -> Value:
    """The probability that a diffusion hits its upper boundary. Stan has no such function."""
    pull = -2 * maths.magnitude(drift) * width
    favoured = ir.call("expm1", pull * start) / ir.call("expm1", pull)
    share = favoured * where(real(drift) < 0, exp(pull * (1 - start)), 1.0)
    valid = (real(width) > 0) & (real(start) >= 0) & (real(start) <= 1)
    return where(valid, where(pull > -1e-100, start, share), math.nan)


def transposed(x: Container) -> Container:
    shape = shape_of(x)
    if len(shape) == 1:
        return x
    return Container(shape[1], lambda j: Container(shape[0], lambda i: x.at(i).at(j)))


OPERATORS: Table = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    ".*": operator.mul,
    "/": _divide,
    "./": _divide,
    "%/%": _divide,
    "%": partial(_whole_division, "srem"),
    "^": maths.power,
    ".^": maths.power,
    **{sign: partial(compare, sign) for sign in ("<", "<=", ">", ">=", "==", "!=")},
}

_BY_LLVM = ("sqrt", "floor", "ceil", "round", "trunc")
# These are rare, and run lane by lane.
_BY_C_LIBRARY = (
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "erf",
    "erfc", "exp2", "expm1", "fdim", "fmod", "hypot", "lgamma", "log10", "log2", "sin", "sinh",
    "tan", "tanh", "tgamma",
)  # fmt: skip

# Of numbers. Given containers, they act on each element.
ELEMENTWISE: Table = {
    **{name: partial(ir.call, f"llvm.{name}") for name in _BY_LLVM},
    **{name: partial(ir.call, name) for name in _BY_C_LIBRARY},
    "abs": _abs,
    "e": lambda: math.e,
    "exp": exp,
    "fma": lambda x, y, z: real(x) * y + z,
    "fmax": partial(ir.call, "llvm.maxnum"),
    "fmin": partial(ir.call, "llvm.minnum"),
    "inv": lambda x: 1 / real(x),
    "inv_cloglog": lambda x: -ir.call("expm1", -exp(x)),
    "inv_logit": maths.inv_logit,
    "inv_Phi": maths.normal_quantile,
    "inv_sqrt": lambda x: 1 / ir.call("llvm.sqrt", x),
    "inv_square": lambda x: 1 / (real(x) * x),
    "is_inf": lambda x: compare("==", maths.magnitude(x), math.inf),
    "is_nan": lambda x: compare("!=", x, x),
    "lbeta": _log_beta,
    "lchoose": lambda n, k: -_log_beta(k + 1, n - k + 1) - log1p(n),
    "lmultiply": _multiply_log,
    "log": log,
    "log1m": lambda x: log1p(-x),
    "log1m_exp": _log1m_exp,
    "log1m_inv_logit": lambda x: -log1p_exp(x),
    "log1p": log1p,
    "log1p_exp": log1p_exp,
    "log_diff_exp": lambda x, y: x + _log1m_exp(real(y) - x),
    "log_inv_logit": lambda x: -log1p_exp(-x),
    "log_mix": lambda share, x, y: _log_add_exp(log(share) + x, log1p(-share) + y),
    "logit": lambda x: log(real(x) / (1 - x)),
    "negative_infinity": lambda: -math.inf,
    "not_a_number": lambda: math.nan,
    "Phi": _phi,
    "Phi_approx": lambda x: maths.inv_logit(0.07056 * x * x * x + 1.5976 * x),
    "pi": lambda: math.pi,
    "positive_infinity": lambda: math.inf,
    "pow": maths.power,
    "square": lambda x: real(x) * x,
    "step": lambda x: where(compare("<", x, 0), 0.0, 1.0),
    "to_int": lambda x: ir.whole(real(x)),
    "wiener_upper_share": _upper_share,
}

OF_CONTAINERS: Table = {
    "col": lambda x, index: select(x, [slice(None), index]),
    "dot_product": lambda x, y: total(elementwise(operator.mul, x, y)),
    "dot_self": lambda x: total(elementwise(operator.mul, x, x)),
    "head": lambda x, count: select(x, [slice(1, count)]),
    "linspaced_array": _evenly,
    "linspaced_int_array": _evenly_whole,
    "linspaced_row_vector": _evenly,
    "linspaced_vector": _evenly,
    "log_softmax": lambda x: elementwise(operator.sub, x, _log_sum_exp(x)),
    "log_sum_exp": _log_sum_exp,
    "max": largest,
    "mean": lambda x: real(total(x)) / math.prod(shape_of(x)),
    "min": partial(_extreme, _smaller, 1),
    "num_elements": lambda x: math.prod(shape_of(x)),
    "one_hot_int_array": partial(_one_hot, ir.INT),
    "one_hot_row_vector": partial(_one_hot, REAL),
    "one_hot_vector": partial(_one_hot, REAL),
    "ones_row_vector": partial(_filled, 1),
    "ones_vector": partial(_filled, 1),
    "prod": lambda x: fold(operator.mul, x, 1),
    "rep_array": _repeated,
    "rep_row_vector": _filled,
    "rep_vector": _filled,
    "reverse": lambda x: Container(x.size, lambda k: x.at(position(x.size - k, x.size))),
    "row": lambda x, index: select(x, [index]),
    "sd": lambda x: ir.call("llvm.sqrt", _variance(x)),
    "segment": lambda x, first, count: select(x, [slice(first, first + count - 1)]),
    "softmax": _softmax,
    "sum": total,
    "tail": lambda x, count: select(x, [slice(x.size - count + 1, None)]),
    "variance": _variance,
    "zeros_array": partial(_filled, 0),
    "zeros_int_array": partial(_repeated, 0),
    "zeros_row_vector": partial(_filled, 0),
    "zeros_vector": partial(_filled, 0),
}
