"""Write the pages that come from the code: the catalogue of models, and the API.

python docs/generate.py
"""

import inspect
from annotationlib import Format
from collections import defaultdict
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import qqw_bayes as qb
from qqw_bayes.cli.listing import classic_entries, rule_entries, task_entries
from qqw_bayes.models.classic.aliases import ALIASES
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.pages.priors import parameter_row

NOTICE = "<!-- Written by docs/generate.py. Change the code, and run it again. -->"
TOPICS = {
    "Data": "read_trials Trials datasets.available datasets.load datasets.citation",
    "Models": "Model Rule",
    "Fitting": "fit Fit load log_likelihood",
    "Comparing": "compare Comparison select Selection",
    "Simulating and checking": "simulate true_parameters environments.Reports environments.Bandit "
    "environments.TwoStep regressors predictive prior_predictive to_arviz",
    "Discovery": "discover Discovery discovery.ReportDiscovery discovery.recover_equation "
    "discovery.stable_points discovery.stable_point_test",
    "Recovery": "recover Recovery calibrate Calibration",
    "Reports": "report estimates_table methods_text reproduce Reproduction",
    "Plots": " ".join(f"plot.{name}" for name in qb.plot.__all__),
    "Errors": "QqwError ConvergenceWarning",
}
# Most of a model's members serve the package's own layers. Users need only these.
MEMBERS = {"Model": ["free", "parameters", "read()", "replace()", "stan_code()"]}
INTERNAL = {"arguments", "columns", "columns_read", "complete", "correlated", "extent", "has",
    "how", "inputs", "offers", "restarts", "settled_for", "terms", "varying"}  # fmt: skip


def table(header, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    lines.insert(1, " | ".join(["---"] * len(header)))
    return "\n".join(f"| {line} |" for line in lines)


def code(names):
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def grouped(pairs):
    """The values that share each key, so that a row which recurs is written once."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups.items()


def parameter_table(owned):
    """One row for each distinct parameter, from pairs of a rule or a task and its parameter."""
    rows = []
    for cells, owners in grouped((parameter_row(p), owner) for owner, p in owned):
        name, bounds, _, likely, meaning = cells
        rows.append((f"`{name}`", code(owners), meaning, bounds.replace("inf", "∞"), likely))
    rows.sort(key=lambda row: row[0].strip("`"))
    return table(["Parameter", "In", "Meaning", "Bounds", "90% of prior"], rows)


def catalogue():
    rules = rule_entries()
    entries = [(task, entry) for task in TASKS for entry in task_entries(task)]
    entries += [(task, entry) for task in CLASSIC for entry in classic_entries(task)]
    options = grouped(
        ((x.name, x.meaning, code(p.name for p in x.parameters)), task)
        for task, x in entries
        if x.name
    )
    named = grouped(((x.task, x.citation), name) for name, x in ALIASES.items())
    owned = [(x.name, p) for x in rules for p in x.parameters]
    first = {}
    for task, entry in entries:
        for p in entry.parameters:
            # An option is named only where it changes a parameter that its task already has.
            changed = first.setdefault((task, p.name), parameter_row(p)) != parameter_row(p)
            owned.append((task + entry.name * changed, p))
    return [
        "# Catalogue of models",
        "Look up a rule, an option or a parameter here. [Models](models.md) explains how they fit "
        "together. `qqw models NAME --task TASK` shows one model, with its exact priors.",
        "## Rules",
        table(
            ["Rule", "Change in the value Q after outcome r on trial t"],
            [(f"`{x.name}`", f"`{x.meaning}`") for x in rules],
        ),
        "## Options",
        table(
            ["Option", "Tasks", "Meaning", "Parameters"],
            [(f"`{name}`", code(tasks), *rest) for (name, *rest), tasks in options],
        ),
        "## Parameters",
        "The last column is the range that holds 90% of the default prior, for outcomes of 0 and "
        "1. In a hierarchical fit, that is the prior of the group's median.",
        parameter_table(owned),
        "## Named models",
        "These come from the literature, and keep its names for their parameters. "
        "[Classic models](classic-models.md) explains their tasks.",
        table(
            ["Models", "Task", "Source"],
            [(code(names), f"`{task}`", source) for (task, source), names in named],
        ),
    ]


def signature(function):
    """The arguments that go by position, and ... for the rest."""
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    shown = [
        "..." if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else str(p.replace(annotation=p.empty))
        for p in parameters.values()
    ]
    return f"({', '.join(dict.fromkeys(shown))})"


def members(kind):
    for name, member in inspect.getmembers(kind):
        public = name[0] != "_" and name not in INTERNAL and member.__doc__
        if public and inspect.isroutine(member) and not isinstance(member, cached_property):
            yield f"{name}()"
        elif public and isinstance(member, property | cached_property):
            yield name


def api_entry(path):
    thing = attrgetter(path)(qb)
    summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
    if not inspect.isclass(thing):
        return f"- `qb.{path}{signature(thing)}`: {summary}"
    if "." not in path and not issubclass(thing, Exception):
        summary += f" It has {code(MEMBERS.get(path) or members(thing))}."
    return f"- `qb.{path}`: {summary}"


def api():
    parts = [
        "# Python API",
        "Everything is reached from `import qqw_bayes as qb`. `...` stands for keyword arguments. "
        "`help(qb.fit)` gives every argument and an example, and `help(qb.Fit)` explains every "
        "attribute.",
    ]
    for topic, paths in TOPICS.items():
        parts += [f"## {topic}", "\n".join(map(api_entry, paths.split()))]
    return parts


def pages():
    made = {"catalogue.md": catalogue(), "api.md": api()}
    return {name: "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
