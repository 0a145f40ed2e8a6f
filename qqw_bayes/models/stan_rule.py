"""Turn a user's file of Stan functions into a rule."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from qqw_bayes.errors import QqwError
from qqw_bayes.language import printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_functions
from qqw_bayes.models.own_rule import Bounds, check_name, checked_step, declare
from qqw_bayes.models.parameters import rate

_MOST_BYTES = 1_000_000
_EXAMPLE = "real rule_step(real goal, real value, real alpha) { ... }"
# A rule is pure arithmetic. Saved fits carry its code, so it may not read files, write or hang.
_FORBIDDEN = re.compile(
    r"#\w*|\b(?:print|reject|fatal_error|profile|target|jacobian|while|\w+_rng|\w+_lp)\b"
    r"|\b(?:complex(?:_vector|_row_vector|_matrix)?|\d+i)\b|[\"~\\]|/\*|[^ -~\s]"
)


def stan_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise QqwError(f"{path} is too large: a Stan file may have {_MOST_BYTES:,} bytes.")
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise QqwError(
            f"Cannot read the rule or program {path}: {error.strerror}. Check the path."
        ) from None


def stan_fields(
    code: str, name: str, bounds: Bounds | None, typical: Mapping[str, float] | None
) -> dict[str, Any]:
    """All of a `Rule` but its name, once the code is known to be a rule and nothing more."""
    functions = functions_of_rule(code, name)
    if "rule_step" not in (x.name for x in functions):
        raise QqwError(f"{name} defines no rule_step. Write: {_EXAMPLE}")
    if len({x.name for x in functions}) < len(functions):
        raise QqwError(f"{name} defines a function twice. Give each its own name.")
    states = {x.name[5:]: f"{x.name[5:]}0" for x in functions if x.name.startswith("next_")}
    names = []
    for function in functions:
        if function.name != "rule_step" and not function.name.startswith("next_"):
            check_name(function.name, name)
            continue
        if any(
            x != t.Type("real") for x in (function.returns, *(a.type for a in function.arguments))
        ):
            raise QqwError(
                f"In {name}, {function.name} must take and return only real numbers. Write real "
                f"in place of vector, and * and / in place of .* and ./, as in: {_EXAMPLE}"
            )
        given = {"goal", "value", "time", *states, *["change"] * (function.name != "rule_step")}
        names += [argument.name for argument in function.arguments if argument.name not in given]
    for state in states:
        check_name(state, name)
    defaults = [rate(p, f"parameter of {name}") for p in dict.fromkeys([*names, *states.values()])]
    step = next(x for x in functions if x.name == "rule_step")
    taken = [argument.name for argument in step.arguments]
    own = printing.statements(t.transform(functions, _as_own_step))
    return {
        "summary": "a rule from a Stan file",
        "code": own + "\n" + checked_step(taken, f"own_step({', '.join(taken)})"),
        "parameters": declare(defaults, bounds, typical, name),
        "states": states,
        "own_code": printing.statements(functions),
    }


def _as_own_step(node: t.Node) -> t.Node:
    match node:
        case t.Function(name="rule_step"):
            return replace(node, name="own_step")
        case t.Call("rule_step"):
            return replace(node, function="own_step")
    return node


def check_with_stan(code: str, place: str, library: str) -> None:
    """Refuse what Stan refuses, in its words and at the lines of the user's file."""
    from qqw_bayes.engines import embedded

    # Each task answers this when the rule is merged into it.
    library += "int steps_log_odds() { return 0; }"
    own = functions_of_rule(code, place)
    called = {x.function for x in t.walk(own) if isinstance(x, t.Call)} - {x.name for x in own}
    # Most rules use none of it, and are then much quicker to check.
    ours = library if any(x.name in called for x in parse_functions(library)) else ""
    embedded.check(f"functions {{ {_definitions(code, place)}\n{ours}}}", place)


def _definitions(code: str, place: str) -> str:
    """The code without comments, or a functions block around it, but with its line numbers."""
    bare = re.sub(
        r"/\*.*?\*/|//[^\n]*", lambda x: "\n" * x[0].count("\n") or " ", code, flags=re.DOTALL
    )
    if found := _FORBIDDEN.search(bare):
        raise QqwError(
            f"{place} holds {found[0]!r}, which a rule cannot use. Keep to arithmetic on the "
            "arguments, with every helper function in the same file."
        )
    block = re.fullmatch(r"(\s*)functions(\s*)\{(.*)\}\s*", bare, flags=re.DOTALL)
    return "".join(block.groups()) if block else bare


def functions_of_rule(code: str, place: str) -> tuple[t.Function, ...]:
    bare = _definitions(code, place)
    try:
        return parse_functions(bare, place)
    except QqwError as error:
        raise QqwError(
            f"{error}\nA rule holds only function definitions, with matching braces and no data, "
            f"parameters or model block: {_EXAMPLE}"
        ) from None
