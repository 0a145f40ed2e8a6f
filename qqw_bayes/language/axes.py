"""Tell a vector from a row, and a matrix from an array, by the declared types."""

import re
from collections.abc import Mapping

from qqw_bayes.language import tree as t

ARRAY, DOWN, ACROSS = "array", "down", "across"
MATRIX = (DOWN, ACROSS)

# What each index of a value runs along. A number has none.
type Axes = tuple[str, ...]

# By the names of types and of functions. Any other function acts on each element.
_BY_NAME: dict[str, Axes] = {
    r"int|real|complex|void|sum|prod|mean|sd|variance|min|max|size|rows|cols|num_elements|log_mix"
    r"|dot_\w+|norm[12]|\w*distance|trace|\w*determinant|\w+_(lu?p[dm]f|l?c?cdf)"
    r"|(categorical|ordered)\w*_rng": (),
    r"row|\w*row_vector": (ACROSS,),
    r"col|diagonal|\w*(vector|simplex|ordered)": (DOWN,),
    r"\w*matrix|cholesky_factor_\w+": MATRIX,
    r"to_array_1d|(linspaced|one_hot|ones|zeros)_\w*array": (ARRAY,),
}


def _by_name(name: str) -> Axes | None:
    return next((x for pattern, x in _BY_NAME.items() if re.fullmatch(pattern, name)), None)


def declared(kind: t.Type) -> Axes:
    return (ARRAY,) * len(kind.array) + (_by_name(kind.base) or ())


def of_program(program: t.Program) -> dict[str, Axes]:
    """Those of the data, the parameters and, as ``name()``, what each function returns."""
    known = {x.name: declared(x.type) for x in program.data + program.parameters}
    return known | {f"{x.name}()": declared(x.returns) for x in program.functions}


def of_product(left: Axes, right: Axes) -> Axes:
    if not (left and right):
        return left or right
    return (DOWN,) * (DOWN in left) + (ACROSS,) * (ACROSS in right)


def of_joined(along: str, *parts: Axes) -> Axes:
    return (along,) if all(x in ((), (along,)) for x in parts) else MATRIX


def _of_call(name: str, arguments: list[Axes]) -> Axes:
    if name == "rep_array":
        return (ARRAY,) * (len(arguments) - 1) + arguments[0]
    if name in ("append_row", "append_col"):
        return of_joined(DOWN if name == "append_row" else ACROSS, *arguments)
    if name == "log_sum_exp" and len(arguments) == 1:
        return ()
    named = _by_name(name)
    return max(arguments, key=len, default=()) if named is None else named


def of(node: t.Expression | None, known: Mapping[str, Axes]) -> Axes:
    """Those of an expression that stanc accepts, given those of its names."""
    match node:
        case t.Name(name):
            return known.get(name, ())
        case t.Span():
            return (ARRAY,)
        case t.Index(base, indices):
            own = of(base, known)
            kept = (axis for axis, index in zip(own, indices, strict=False) if of(index, known))
            return (*kept, *own[len(indices) :])
        case t.Listing("{}", (first, *_)):
            return (ARRAY, *of(first, known))
        case t.Listing(_, items):
            return MATRIX if items and of(items[0], known) else (ACROSS,)
        case t.Unary("'", operand):
            return tuple(DOWN if x == ACROSS else ACROSS for x in reversed(of(operand, known)))
        case t.Unary(_, inner) | t.Conditional(_, inner, _) | t.Binary("\\", _, inner):
            return of(inner, known)
        case t.Binary("*", left, right):
            return of_product(of(left, known), of(right, known))
        case t.Binary(_, left, right):
            return of(left, known) or of(right, known)
        case t.Call(name, _) if f"{name}()" in known:
            return known[f"{name}()"]
        case t.Call(name, arguments):
            return _of_call(name, [of(x, known) for x in arguments])
    return ()


def of_each(looped: t.Expression, known: Mapping[str, Axes]) -> Axes:
    """Those of a loop's variable, given the container or the start of the range."""
    own = of(looped, known)
    return own[1:] if ARRAY in own else ()
