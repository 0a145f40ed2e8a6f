"""Let parameters take another value on each trial."""

from collections.abc import Collection
from dataclasses import replace

from qqw_bayes.errors import QqwError
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_data, parse_expression

TRIAL_COUNT = "n_trials"


def is_trial_loop(node: t.Node) -> bool:
    return isinstance(node, t.For) and node.last == t.Name(TRIAL_COUNT)


def is_per_trial(datum: t.Declare) -> bool:
    return (datum.type.array + datum.type.sizes)[:1] == (t.Name(TRIAL_COUNT),)


def _at(names: Collection[str], trial: str) -> dict[str, t.Expression]:
    return {name: parse_expression(f"{name}[level_{name}[{trial}]]") for name in names}


def _assigned(node: t.Statement | t.Body | tuple[t.Node, ...]) -> set[str | None]:
    return {t.written_by(x) for x in t.walk(node) if isinstance(x, t.Assign)}


def _only_sets(node: t.Statement, names: set[str | None]) -> bool:
    statements = (x for x in t.walk(node) if isinstance(x, t.Statement))
    return all(
        isinstance(x, t.For | t.If | t.Block) or t.written_by(x) in names for x in statements
    )


def with_levels(program: t.Program, varying: Collection[str]) -> t.Program:
    """Give each of these parameters a vector of levels, and data that say which a trial has.

    In the loop over trials a parameter is that trial's level, and so is whatever was derived from
    it before. A variable that the loop goes on to change starts from the first trial's level.
    """
    if not varying:
        return program
    body = program.transformed_parameters + program.model
    changed, learned = _assigned(body), _assigned(tuple(filter(is_trial_loop, t.walk(body))))
    derived: list[t.Declare] = []
    rewritten: list[t.Statement] = []
    for node in body:
        own = {x.name: x.value for x in derived if x.value}
        if isinstance(node, t.For) and is_trial_loop(node):
            inside = t.substitute((*derived, *node.body), _at(varying, node.name))
            rewritten.append(replace(node, body=inside))
        elif not t.names_in(node) & {*varying, *own}:
            rewritten.append(node)
        elif isinstance(node, t.Declare) and not {node.name, *t.names_in(node)} & changed:
            derived.append(replace(node, type=replace(node.type, lower=None, upper=None)))
        elif _only_sets(node, learned) and not any(map(is_trial_loop, rewritten)):
            for name in reversed(own):
                node = t.substitute(node, {name: own[name]})
            rewritten.append(t.substitute(node, _at(varying, "1")))
        else:
            raise QqwError(
                f"Line {node.line} of the program uses a parameter that differs between trials, "
                "but belongs to no trial. Move it into the loop over trials."
            )
    levels = "".join(
        f"int<lower=1> n_level_{name}; array[{TRIAL_COUNT}] int level_{name};" for name in varying
    )
    parameters = tuple(
        replace(x, type=replace(x.type, base="vector", sizes=(t.Name(f"n_level_{x.name}"),)))
        if x.name in varying
        else x
        for x in program.parameters
    )
    return replace(
        program,
        data=program.data + parse_data(levels),
        parameters=parameters,
        transformed_parameters=(),
        model=tuple(rewritten),
    )
