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
    UnsupportedError,
    elementwise,
    fold,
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
    top = largest(x)
    weights = elementwise(lambda element: exp(element - top), x)
    return elementwise(operator.mul, weights, 1 / total(weights))


def _phi(x: Number) -> Value:
    exponent, factor = maths.normal_cdf(x)
    return exp(exponent) * factor


def _repeated(x: Any, *sizes: Number) -> Any:
    return Container(sizes[0], lambda _: _repeated(x, *sizes[1:])) if sizes else x


def _repeated_real(n_sizes: int, x: Number, *sizes: Number) -> Container:
    if len(sizes) != n_sizes:
        raise UnsupportedError("rep_matrix takes one number here, and two sizes")
    return _repeated(real(x), *sizes)


def _flat(x: Container) -> Container:
    if len(shape_of(x)) > 1:
        raise UnsupportedError("only a vector or a plain array can be turned into a vector")
    return elementwise(real, x)


def _size(x: Any) -> Number:
    # A matrix looks like an array of rows here, but Stan counts all its elements.
    if len(shape := shape_of(x)) > 1:
        raise UnsupportedError("size takes a vector or a plain array. Use num_elements")
    return math.prod(shape)


def _matrix_shape(x: Container) -> list[Number]:
    # A row looks like a column here.
    if len(shape := shape_of(x)) != 2:
        raise UnsupportedError("rows and cols take a matrix. Use size")
    return shape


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
    "inv_sqrt": lambda x: 1 / ir.call("llvm.sqrt", x),
    "inv_square": lambda x: 1 / (real(x) * x),
    "is_inf": lambda x: compare("==", maths.magnitude(x), math.inf),
    "is_nan": lambda x: compare("!=", x, x),
    "lmultiply": _multiply_log,
    "log": log,
    "log1m": lambda x: log1p(-x),
    "log1m_exp": _log1m_exp,
    "log1m_inv_logit": lambda x: -log1p_exp(x),
    "log1p": log1p,
    "log1p_exp": log1p_exp,
    "log_diff_exp": lambda x, y: x + _log1m_exp(real(y) - x),
    "log_inv_logit": lambda x: -log1p_exp(-x),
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
}

OF_CONTAINERS: Table = {
    "cols": lambda x: _matrix_shape(x)[1],
    "dot_product": lambda x, y: total(elementwise(operator.mul, x, y)),
    "dot_self": lambda x: total(elementwise(operator.mul, x, x)),
    "head": lambda x, count: select(x, [slice(1, count)]),
    "log_softmax": lambda x: elementwise(operator.sub, x, _log_sum_exp(x)),
    "log_sum_exp": _log_sum_exp,
    "max": largest,
    "mean": lambda x: real(total(x)) / math.prod(shape_of(x)),
    "min": partial(_extreme, _smaller, 1),
    "num_elements": lambda x: math.prod(shape_of(x)),
    "prod": lambda x: fold(operator.mul, x, 1),
    "rep_array": _repeated,
    "rep_matrix": partial(_repeated_real, 2),
    "rep_row_vector": partial(_repeated_real, 1),
    "rep_vector": partial(_repeated_real, 1),
    "reverse": lambda x: Container(x.size, lambda k: x.at(position(x.size - k, x.size))),
    "rows": lambda x: _matrix_shape(x)[0],
    "sd": lambda x: ir.call("llvm.sqrt", _variance(x)),
    "segment": lambda x, first, count: select(x, [slice(first, first + count - 1)]),
    "size": _size,
    "softmax": _softmax,
    "sum": total,
    "tail": lambda x, count: select(x, [slice(x.size - count + 1, None)]),
    "to_vector": _flat,
    "variance": _variance,
}
