"""Rewrite a program that is meant for the kernel, so that stanli can run it.

Names that are added end in an underscore.
"""

from dataclasses import replace
from typing import Any

from qqw_bayes.engines import faults
from qqw_bayes.language import axes, population
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_trial_loop
from qqw_bayes.language.parse import parse_expression, parse_functions, parse_statements

# stanli can stop only by `reject`. A message that starts with this goes on with a line and a cause.
FAULT = "fault on line "
REJECTED = "rejected by the program"
GIVEN = "_given_"
UNGUARDED, PASSWORD = "unguarded_", 1234.5

_LACKING = """
real wiener_upper_share(real width, real start, real drift) {
  real pull = -2 * abs(drift) * width;
  if (pull > -1e-100) return start;
  return expm1(pull * start) / expm1(pull) * (drift < 0 ? exp(pull * (1 - start)) : 1);
}
int binomial_logit_rng(int n, real log_odds) { return binomial_rng(n, inv_logit(log_odds)); }
"""
_RETURN = t.Leave("return", t.Number("0"))
_TERMS, _TRIAL, _SLOTS = t.Name("terms_"), t.Name("trial_"), t.Name("slots_")


def called(node: Any) -> dict[str, int]:
    """The functions that are called, each with a line on which that happens."""
    lines, line = {}, 0
    for part in t.walk(node):
        line = getattr(part, "line", 0) or line
        if isinstance(part, t.Call):
            lines[part.function] = line
    return lines


def written(program: t.Program) -> tuple[t.Declare, ...]:
    """The data that a program assigns to."""
    body = t.walk((program.transformed_parameters, program.model))
    names = {t.written_by(x) for x in body}
    return tuple(x for x in program.data if x.name in names)


def _reject(message: str) -> t.Statement:
    return t.Perform(t.Call("reject", (t.Text(f'"{message}"'),)))


def _tamed(node: Any) -> Any:
    """As in the kernel, no bound is checked and nothing is printed."""
    match node:
        case t.Type():
            plain = {(axes.DOWN,): "vector", axes.MATRIX: "matrix"}.get(
                axes.declared(t.Type(node.base))
            )
            base = node.base if plain is None or "complex" in node.base else plain
            return t.Type(base, node.array, node.shape[len(node.array) :])
        case t.Perform(t.Call("print")):
            return ()
        case t.Perform(t.Call("reject")):
            return _reject(REJECTED)
        case t.Perform(t.Call("fatal_error") as call):
            return _reject(f"{FAULT}{node.line}: {faults.fatal(call)}")
        # stanli runs on past a bare `return`, so every function gets a value.
        case t.Leave("return", None):
            return _RETURN
        case t.Function(t.Type("void")):
            return replace(node, returns=t.Type("real"), body=(*node.body, _RETURN))
        case t.Perform(call) if call.function.endswith("_lp"):
            return t.Increment(call)
        case t.Perform(call):
            return t.Block((t.Declare(t.Type("real"), "ignored_", call),))
    return node


def _counted(body: t.Body, counter: str, most: int) -> t.Body:
    """All the `while` loops of a block share one limit of steps."""

    def change(node: Any) -> Any:
        if not isinstance(node, t.While):
            return node
        stop = _reject(f"{FAULT}{node.line}: {faults.TOO_MANY_STEPS.format(most)}")
        check = t.If(parse_expression(f"{counter} > {most}"), (stop,))
        return replace(node, body=(*parse_statements(f"{counter} += 1;"), check, *node.body))

    if not any(isinstance(x, t.While) for x in t.walk(body)):
        return body
    return parse_statements(f"int {counter} = 0;") + t.transform(body, change)


def scoring(program: t.Program, n_trials: int) -> t.Program:
    """The program whose log density is the kernel's total, for a subject with up to `n_trials`."""
    most = min(faults.STEPS_AT_LEAST + faults.STEPS_PER_TRIAL * n_trials, 2**31 - 2)
    program = t.transform(population.normalised(replace(program, generated_quantities=())), _tamed)
    missing = called(program).keys() - {x.name for x in program.functions}
    return t.Program(
        tuple(x for x in parse_functions(_LACKING) if x.name in missing)
        + tuple(replace(x, body=_counted(x.body, "steps_", most)) for x in program.functions),
        program.data,
        _counted(program.transformed_data, "data_steps_", most),
        program.parameters,
        model=_counted(program.transformed_parameters + program.model, "steps_", most),
    )


def _into_terms(body: t.Body, trial: t.Expression, known: dict[str, axes.Axes]) -> t.Body:
    """Add to a trial's term what was added to the target. An `_lp` function returns all terms."""

    def change(node: t.Statement) -> t.Statement:
        match node:
            case t.Increment(t.Call(name, arguments)) if name.endswith("_lp"):
                call = t.Call(f"{name}_rng", (*arguments, trial, _SLOTS))
                return t.Assign(_TERMS, "+=", call)
            case t.Increment(value):
                total = t.Call("sum", (t.Call("to_array_1d", (value,)),))
                return t.Assign(
                    t.Index(_TERMS, (trial,)), "+=", total if axes.of(value, known) else value
                )
            case t.Declare(kind, name):
                known[name] = axes.declared(kind)
            case t.Leave("return", value) if value:
                return t.Block((change(t.Increment(value)), t.Leave("return", _TERMS)))
            case t.If(condition, then, otherwise):
                return t.If(
                    condition, _into_terms(then, trial, known), _into_terms(otherwise, trial, known)
                )
            case t.For(name, first):
                known[name] = axes.of_each(first, known)
                own = t.Name(name) if is_trial_loop(node) else trial
                return replace(node, body=_into_terms(node.body, own, known))
            case t.While() | t.Block():
                return replace(node, body=_into_terms(node.body, trial, known))
        return node

    return tuple(replace(change(x), line=x.line) for x in body)


def _by_element(place: t.Expression, value: t.Expression, depth: int) -> t.Statement:
    """The kernel lets an array take a vector or a matrix, and Stan does not."""
    if not depth:
        return t.Assign(place, "=", value)
    index = t.Name(f"index{depth}_")
    inner = _by_element(t.Index(place, (index,)), t.Index(value, (index,)), depth - 1)
    return t.For(index.name, t.Number("1"), t.Call("size", (place,)), (inner,))


def generating(program: t.Program) -> t.Program:
    """Move the model of a `scoring` program into generated quantities.

    They are each trial's term, what belongs to no trial, and then the `written` data.

    stanli drops generated quantities that fail at a few points of its own choosing. So unless the
    datum `UNGUARDED` is 1, the model runs only where a last parameter equals the `PASSWORD`.
    """
    copies, known = written(program), axes.of_program(program)
    known |= {
        x.name: axes.declared(x.type) for x in program.transformed_data if isinstance(x, t.Declare)
    }
    given = {x.name: t.Name(x.name + GIVEN) for x in copies}

    def change(node: Any) -> Any:
        match node:
            case t.Assign(place, "=", value) if t.root_of(place) in given and t.root_of(value):
                along = axes.of(place, known)
                return _by_element(place, value, len(along)) if set(along) == {axes.ARRAY} else node
            case t.Function(_, name, arguments, body) if name.endswith("_lp"):
                more = (t.Declare(t.Type("int"), x.name) for x in (_TRIAL, _SLOTS))
                own = known | {x.name: axes.declared(x.type) for x in arguments}
                body = start + _into_terms(body, _TRIAL, own)
                return t.Function(t.Type("vector"), f"{name}_rng", (*arguments, *more), body)
        return node

    start = parse_statements("vector[slots_] terms_ = rep_vector(0, slots_);")
    data = (replace(x, name=x.name + GIVEN) if x in copies else x for x in program.data)
    guard = parse_expression(f"{UNGUARDED} || password_ == {PASSWORD}")
    count = TRIAL_COUNT if TRIAL_COUNT in known else "0"
    return t.Program(
        t.transform(program.functions, change),
        (*data, t.Declare(t.Type("int"), UNGUARDED)),
        t.substitute(program.transformed_data, given)
        + parse_statements(f"int slots_ = {count} + 1;"),
        (*program.parameters, t.Declare(t.Type("real"), "password_")),
        generated_quantities=(
            *start,
            *(replace(x, value=given[x.name]) for x in copies),
            t.If(guard, _into_terms(t.transform(program.model, change), _SLOTS, known)),
        ),
    )
