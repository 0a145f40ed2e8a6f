"""Exponentials of large single-precision arrays, which are most of the cost of LOO.

NumPy's take several times as long, since they provide for overflow and subnormal results.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines.kernel.machine import MachineFunction

_WIDTH = 32
# The square of any result is neither infinite nor subnormal, which would be slow.
LIMIT = 40.0
# Added to a small number, this rounds it and leaves it, as an exponent, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127
# The leading bits of log 2, whose product with an exponent is exact.
_LN2_HEAD = 0.693359375
_DEGREE = 7


def _all(x: float) -> str:
    return f"splat (float 0x{np.float64(np.float32(x)).view(np.uint64):016X})"


@cache
def _function() -> MachineFunction:
    """A power of two times Taylor's series for what is left (Cody and Waite 1980)."""
    reals, integers = f"<{_WIDTH} x float>", f"<{_WIDTH} x i32>"

    def multiply_add(name: str, x: str, y: str, z: str) -> str:
        return f"%{name} = call {reals} @llvm.fmuladd({reals} {x}, {reals} {y}, {reals} {z})"

    series, total = [], _all(1 / math.factorial(_DEGREE))
    for k in reversed(range(_DEGREE)):
        series.append(multiply_add(f"sum{k}", total, "%rest", _all(1 / math.factorial(k))))
        total = f"%sum{k}"
    text = f"""
        define i64 @exponentiate(i64 %start, i64 %stop) {{
        entry:
          br label %body
        body:
          %address = phi i64 [%start, %entry], [%next, %body]
          %place = inttoptr i64 %address to ptr
          %given = load {reals}, ptr %place, align 4
          %low = fcmp olt {reals} %given, {_all(-LIMIT)}
          %raised = select <{_WIDTH} x i1> %low, {reals} {_all(-LIMIT)}, {reals} %given
          %high = fcmp ogt {reals} %raised, {_all(LIMIT)}
          %x = select <{_WIDTH} x i1> %high, {reals} {_all(LIMIT)}, {reals} %raised
          {multiply_add("rounded", "%x", _all(1 / math.log(2)), _all(_ROUNDER))}
          %whole = fsub {reals} %rounded, {_all(_ROUNDER)}
          {multiply_add("rough", "%whole", _all(-_LN2_HEAD), "%x")}
          {multiply_add("rest", "%whole", _all(_LN2_HEAD - math.log(2)), "%rough")}
          {"\n".join(series)}
          %bits = bitcast {reals} %rounded to {integers}
          %shifted = shl {integers} %bits, splat (i32 23)
          %power = bitcast {integers} %shifted to {reals}
          %result = fmul {reals} %power, {total}
          store {reals} %result, ptr %place, align 4
          %next = add i64 %address, {4 * _WIDTH}
          %more = icmp ult i64 %next, %stop
          br i1 %more, label %body, label %done
        done:
          ret i64 0
        }}"""
    return MachineFunction(text, "exponentiate", 2)


def exponentiate(x: NDArray) -> NDArray:
    """Replace each number by its exponential, after clipping it to `LIMIT` either side of 0.

    Examples
    --------
    >>> exponentiate(np.log(np.array([1, 2], dtype=np.float32))).round(5).tolist()
    [1.0, 2.0]
    """
    if x.dtype != np.float32 or not x.flags.carray:
        raise ValueError("The array must be contiguous, writable and of single precision.")
    flat, whole = x.reshape(-1), x.size - x.size % _WIDTH
    last = np.zeros(_WIDTH, dtype=np.float32)
    last[: x.size - whole] = flat[whole:]
    for part in (flat[:whole], last):
        if part.size:
            _function().call(part.ctypes.data, part.ctypes.data + part.nbytes)
    flat[whole:] = last[: x.size - whole]
    return x
