"""Put a one-subject program inside a program for many subjects."""

from dataclasses import replace
from typing import Any

from qqw_bayes.language import densities, flow, printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial
from qqw_bayes.language.parse import parse_data, parse_expression

ROW_COUNT = "n_rows"
# Before the name of a subject's datum, where the population has that name too.
RENAMED = "subject_"
_PLACE = t.Increment(t.Number("0"))


def normalised(program: t.Program) -> t.Program:
    """Keep the constants that Stan's ``~`` would drop, so that the target is a log density."""

    def change(node: Any) -> Any:
        if isinstance(node, t.Call) and node.function.endswith(("_lupdf", "_lupmf")):
            return replace(node, function=f"{node.function[:-4]}{node.function[-3:]}")
        if not isinstance(node, t.Tilde):
            return node
        suffix = densities.suffix_of(node.distribution, program)
        density = t.Call(node.distribution + suffix, (node.left, *node.arguments))
        return t.Increment(density, line=node.line, above=node.above)

    return t.transform(densities.without_truncation(program), change)


def _inputs(parameters: tuple[t.Declare, ...]) -> list[str]:
    """Each parameter's part of the vector ``inputs``."""
    parts, count, sizes = [], 0, ""
    for parameter in parameters:
        first = f"{count + 1}{sizes}"
        if parameter.type.sizes:
            sizes += f" + {printing.expression(parameter.type.sizes[0])}"
            parts.append(f"inputs[{first}:{count}{sizes}]")
        else:
            count += 1
            parts.append(f"inputs[{first}]")
    return parts


def wrap(subject: t.Program, population: t.Program) -> t.Program:
    """The subject's statements become the function ``subject_lp``, which the population calls.

    The population marks the place with ``target += 0``, where it has an integer ``subject`` and a
    vector ``inputs`` of all parameters. Subjects' trials lie end to end in the data.
    """
    own = "first_row[subject]:last_row[subject]"
    taken = flow.variables(replace(population, functions=())) | {ROW_COUNT, "first_row", "last_row"}
    outer = {x.name: RENAMED * (x.name in taken) + x.name for x in subject.data}
    passed = [
        "last_row[subject] - first_row[subject] + 1"
        if datum.name == TRIAL_COUNT
        else outer[datum.name] + f"[{own}]" * is_per_trial(datum)
        for datum in subject.data
    ]
    arguments = tuple(map(parse_expression, passed + _inputs(subject.parameters)))
    call = t.Perform(t.Call("subject_lp", arguments))
    function = t.Function(
        t.Type("void"),
        "subject_lp",
        tuple(t.Declare(x.type.unsized, x.name) for x in subject.data + subject.parameters),
        subject.transformed_data + subject.transformed_parameters + subject.model,
        above=("", *subject.heading),
    )
    rows = parse_data(f"""

        // All subjects' trials, end to end.
        int<lower=1> {ROW_COUNT};
        array[n_subjects] int first_row;
        array[n_subjects] int last_row;""")
    shared = tuple(replace(x, name=outer[x.name]) for x in subject.data if x.name != TRIAL_COUNT)
    sizes = {name: t.Name(new) for name, new in (outer | {TRIAL_COUNT: ROW_COUNT}).items()}
    return replace(
        population,
        functions=(*subject.functions, function, *population.functions),
        data=population.data + rows + t.substitute(shared, sizes),
        model=t.transform(population.model, lambda node: call if node == _PLACE else node),
    )
