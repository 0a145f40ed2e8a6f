"""Write the pages that come from the code: the catalogue of models, and the API.

python docs/generate.py
"""

import inspect
from annotationlib import Format
from functools import cached_property
from pathlib import Path

import qqw_bayes as qb
from qqw_bayes.cli.listing import classic_entries, rule_entries, task_entries
from qqw_bayes.models.classic.aliases import ALIASES
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.pages.priors import PARAMETER_COLUMNS, PRIORS_EXPLAINED, parameter_row

NOTICE = "<!-- Written by docs/generate.py. Change the code, and run it again. -->"
TOPICS = {
    "Data": "read_trials Trials datasets.available datasets.load datasets.citation",
    "Models": "Model Rule",
    "Fitting": "fit Fit load log_likelihood",
    "Comparing": "compare Comparison select Selection",
    "Simulating and checking": "simulate true_parameters environments.Reports environments.Bandit "
    "environments.TwoStep regressors predictive prior_predictive",
    "Discovery": "discover Discovery discovery.recover_equation discovery.stable_points "
    "discovery.stable_point_test",
    "Recovery": "recover Recovery calibrate Calibration",
    "Reports": "report estimates_table methods_text reproduce Reproduction",
    "Plots": " ".join(f"plot.{name}" for name in qb.plot.__all__),
    "Errors": "QqwError ConvergenceWarning",
}
# The package's own layers call these. Users have no need to.
INTERNAL = {
    "arguments", "columns", "columns_read", "complete", "correlated", "extent", "has", "how",
    "inputs", "offers", "restarts", "settled_for", "terms", "varying",
}  # fmt: skip


def table(header, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    lines.insert(1, " | ".join(["---"] * len(header)))
    return "\n".join(f"| {line} |" for line in lines)


def entry_tables(entries, what, meaning):
    def label(entry):
        return f"`{entry.name}`" if entry.name else "any"

    listed = [(label(entry), meaning.format(entry.meaning)) for entry in entries if entry.name]
    rows = [
        (label(entry), f"`{name}`", *rest)
        for entry in entries
        for name, *rest in map(parameter_row, entry.parameters)
    ]
    return [table(what, listed), table([what[0], *map(str.capitalize, PARAMETER_COLUMNS)], rows)]


def catalogue():
    parts = [
        "# Catalogue of models",
        "Every rule works in every task below. [Models](models.md) explains the tasks, and how to "
        f"change a prior. {PRIORS_EXPLAINED} The figures are for outcomes of 0 and 1.",
        "## Rules",
        *entry_tables(rule_entries(), ["Rule", "Change in Q after outcome r on trial t"], "`{}`"),
    ]
    for task in TASKS:
        parts += [
            f"## Task `{task}`",
            *entry_tables(task_entries(task), ["Model", "Meaning"], "{}"),
        ]
    for task in filter(classic_entries, CLASSIC):
        parts += [
            f"## Task `{task}`",
            *entry_tables(classic_entries(task), ["Model", "Meaning"], "{}"),
        ]
    named = [
        (f"`{name}`", f"`{x.task}`", ", ".join(f"`{p.name}`" for p in x.parameters), x.citation)
        for name, x in ALIASES.items()
    ]
    return [
        *parts,
        "## Named models",
        "[Classic models](classic-models.md) explains their tasks. `qqw models NAME` gives the "
        "meaning, range and prior of each parameter.",
        table(["Model", "Task", "Parameters", "Source"], named),
    ]


def described(name, thing, called):
    """A table's row: the name, the arguments that go by position, and the docstring's summary."""
    if called:
        shown = [
            "..."
            if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD)
            else str(p.replace(annotation=p.empty))
            for p in inspect.signature(thing, annotation_format=Format.STRING).parameters.values()
            if p.name != "self"
        ]
        name += f"({', '.join(dict.fromkeys(shown))})"
    return f"`{name}`", " ".join(inspect.getdoc(thing).split("\n\n")[0].split())


def api_rows(path):
    thing = qb
    for name in path.split("."):
        thing = getattr(thing, name)
    yield described(f"qb.{path}", thing, not inspect.isclass(thing))
    if inspect.isclass(thing) and "." not in path and not issubclass(thing, Exception):
        for name, member in inspect.getmembers(thing):
            attribute = isinstance(member, property | cached_property)
            public = name[0] != "_" and name not in INTERNAL
            if public and (attribute or inspect.isroutine(member)) and member.__doc__:
                yield described(f"{path}.{name}", member, not attribute)


def api():
    parts = [
        "# Python API",
        "Everything is reached from `import qqw_bayes as qb`. `...` stands for keyword arguments. "
        "`help(qb.fit)` gives every argument and an example, and `help(qb.Fit)` every attribute.",
    ]
    for topic, paths in TOPICS.items():
        rows = [row for path in paths.split() for row in api_rows(path)]
        parts += [f"## {topic}", table(["Name", "Summary"], rows)]
    return parts


def pages():
    made = {"catalogue.md": catalogue(), "api.md": api()}
    return {name: "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
