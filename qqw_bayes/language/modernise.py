"""Turn the syntax that Stan has removed into current Stan, and keep each statement's line.

The text is rewritten one level of brackets at a time. Meanwhile a numbered mark stands for what
each inner pair holds, so a comma or a semicolon that a pattern sees belongs to its own level.
"""

import re

from qqw_bayes.language.densities import DISCRETE
from qqw_bayes.language.parse import MOST_NESTED, refuse_if_long, too_deep

_LITERAL = r'"[^"\n]*"|#include\b[^\n]*'
_COMMENT = re.compile(rf"({_LITERAL})|(?://|#)[^\n]*|/\*.*?\*/|(/\*.*)", re.DOTALL)
_PIECE = re.compile(rf"({_LITERAL}|[][(){{}}])")
_MARK = re.compile(r"\0(\d+)\0")
_PLAIN_TYPE = r"(?:int|real|complex|(?:complex_)?(?:vector|row_vector|matrix))\b"
_SIZED_TYPE = r"(?:(?:\w+_)?(?:vector|matrix|ordered)|simplex|cholesky_factor_co(?:rr|v))\b"
_SQUARE = r"\[\0\d+\0\]"
_UNSIZED = re.compile(rf"\b({_PLAIN_TYPE})(\s*+)\[\0(\d+)\0\]")
_DECLARATION = re.compile(
    rf"\b((?:{_PLAIN_TYPE}|{_SIZED_TYPE})\s*+(?:<[^;<>]*+>\s*+)?(?:{_SQUARE}\s*+)?)"
    r"(\w++(?!\s*+\()[^;]*+)"
)
_DECLARED = re.compile(rf"(\s*+)(\w*+)(?:(\s*+)({_SQUARE}))?(.*)", re.DOTALL)
_ARROW = re.compile(rf"((?:^|[;}})]|\belse\b)\s*+\w++(?:\s*+{_SQUARE})*+\s*+)<-")
_CALL = re.compile(r"(~\s*+)?\b(\w++)(\s*+)\(\0(\d+)\0\)")
_DEFINITION = re.compile(rf"(?:\b{_PLAIN_TYPE}|\bvoid\b|\])\s*+(\w++)\s*+\(\s*+(?:data\s++)?(\w*+)")
_STARTS_WITH_TYPE = re.compile(rf"\s*+(?:{_PLAIN_TYPE}|(?:data|array)\b)")
_RENAMED = {
    "binomial_coefficient_log": "lchoose",
    "fabs": "abs",
    "get_lp": "target",
    "if_else": "",
    "increment_log_prob": "target += ",
    "multiply_log": "lmultiply",
}


class _Levels:
    """What each pair of brackets holds, once it is rewritten."""

    def __init__(self, code: str) -> None:
        self._held: list[str] = []
        self._own = dict(_DEFINITION.findall(code))
        self._sampled = set(re.findall(r"~\s*+(\w+)", code))
        whole = " ".join(re.findall(r"\bint\b[^;(){}]*+|\bfor\s*+\(\s*+\w+", code))
        self._whole = set(re.findall(r"\w+", whole))

    def mark(self, text: str) -> str:
        self._held.append(text)
        return f"\0{len(self._held) - 1}\0"

    def expanded(self, text: str) -> str:
        return _MARK.sub(lambda x: self.expanded(self._held[int(x[1])]), text)

    def rewritten(self, text: str) -> str:
        text = _UNSIZED.sub(self._unsized, text)
        if ";" in text:
            text = _ARROW.sub(r"\1=", _DECLARATION.sub(self._declaration, text))
        return _CALL.sub(self._call, text)

    def _unsized(self, found: re.Match[str]) -> str:
        base, space, commas = found[1], found[2], self._held[int(found[3])]
        return found[0] if commas.strip(", \t\n") else f"array[{commas}] {base}{space} "

    def _declaration(self, found: re.Match[str]) -> str:
        kind = found[1]
        names = [x.groups("") for own in found[2].split(",") if (x := _DECLARED.match(own))]
        if not any(sizes for *_, sizes, _ in names):
            return found[0]
        on_one_line = " ".join(self.expanded(kind).split()) + " "
        refuse_if_long(len(on_one_line) * len(names))
        return ";".join(
            f"{before}{sizes and f'array{sizes} '}{on_one_line if k else kind}{name}{gap}{rest}"
            for k, (before, name, gap, sizes, rest) in enumerate(names)
        )

    def _current_name(self, name: str) -> str:
        stem = name.removesuffix("_log")
        if name in _RENAMED and name not in self._own:
            return _RENAMED[name]
        if stem == name or (name in self._own and stem not in self._sampled):
            return name
        if stem.endswith(("_cdf", "_ccdf")):
            return "_l".join(stem.rsplit("_", 1))
        discrete = self._own[name] == "int" if name in self._own else DISCRETE.search(stem)
        return stem + ("_lpmf" if discrete else "_lpdf")

    def _call(self, found: re.Match[str]) -> str:
        tilde, old, space, number = found.groups()
        if tilde:
            return found[0]
        name, inside = self._current_name(old), self._held[int(number)]
        arguments = inside.split(",")
        if name.endswith(("_lpdf", "_lpmf", "_cdf", "_lcdf", "_lccdf")):
            if "|" not in inside.replace("||", "") and not _STARTS_WITH_TYPE.match(inside):
                inside = inside.replace(",", " |", 1)
        elif not name and len(arguments) == 3:
            inside = "({}) ? ({}) : ({})".format(*arguments)
        elif not name:
            return found[0]
        call = f"{name}{space}({self.mark(inside)})"
        # These two gave a real even for integers, which Stan divides without a remainder.
        if name != old and old in ("fabs", "if_else"):
            words = re.findall(r"[\w.]+", _MARK.sub("", " ".join(arguments[-2:])))
            if all(word.isdigit() or word in self._whole for word in words):
                return f"(1.0 * {call})"
        return call


def modernise(code: str) -> str:
    """Current Stan without comments. What is not understood is left for stanc to explain.

    Examples
    --------
    >>> modernise("model { real x[2]; x[1] <- normal_log(0, 1, 2); } # old")
    'model { array[2] real x; x[1] = normal_lpdf(0 | 1, 2); }  '
    """
    refuse_if_long(len(code))
    code = re.sub(r"\r\n?", "\n", code.removeprefix("\ufeff")).replace("\0", "?")
    code = _COMMENT.sub(lambda x: x[1] or x[2] or "\n" * x[0].count("\n") or " ", code)
    levels, line = _Levels(code), 1
    opened: list[list[str]] = [[]]
    for k, piece in enumerate(_PIECE.split(code)):
        line += piece.count("\n")
        if k % 2 == 0:
            opened[-1].append(piece)
        elif piece in "([{":
            opened[-1].append(piece)
            opened.append([])
            if len(opened) > MOST_NESTED:
                raise too_deep("The program", line)
        elif piece in ")]}" and len(opened) > 1:
            inside = levels.rewritten("".join(opened.pop()))
            opened[-1].append(levels.mark(inside) + piece)
        else:
            opened[-1].append(levels.mark(piece))
    # Brackets that never close keep their rewrites, so that stanc complains of the bracket.
    return levels.expanded("".join(levels.rewritten("".join(level)) for level in opened))
