"""The catalogue of rules, tasks and parameters, as text."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qqw_bayes.errors import require_known
from qqw_bayes.models.abstract import AbstractModel
from qqw_bayes.models.classic.aliases import ALIASES
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.model import Model
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.rules import RULES
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.pages.priors import PARAMETER_COLUMNS, PRIORS_EXPLAINED, parameter_row
from qqw_bayes.simulation.environments import SHORTHANDS

# A heading, or the cells of a row.
Line = str | Sequence[str]


class Entry(NamedTuple):
    name: str
    meaning: str
    parameters: Sequence[Parameter]


def one_model(model: AbstractModel) -> str:
    summary = f": the change in Q is {model.rule.summary}" if model.rule else ""
    title = model.name + f" in the {model.task} task{summary}" * (model.task in TASKS)
    title = f"{model.name}: {model.summary}" if isinstance(model, ProgramModel) else title
    return _laid_out([title, PARAMETER_COLUMNS, *map(parameter_row, model.parameters.values())])


def everything(only_task: str | None) -> str:
    if only_task:
        require_known("task", only_task, [*TASKS, *CLASSIC])
    lines: list[Line] = [
        "A model is a rule and its options, such as rw+kernel. Every rule works in every task.",
        'A rule may also be an equation, such as "a*r - b*Q^3", or a .stan file.',
        "",
        "RULES (the change in the value Q after outcome r on trial t)",
        PARAMETER_COLUMNS,
        *_entry_lines(rule_entries()),
    ]
    for task in [only_task] if only_task else TASKS:
        if task in CLASSIC:
            lines += ["", f"TASK {task}", *_entry_lines(classic_entries(task))]
            continue
        lines += ["", f"TASK {task} (environments: {', '.join(SHORTHANDS[task])})"]
        lines += _entry_lines(task_entries(task))
    lines += ["", "NAMED MODELS AND CLASSIC TASKS (for details: qqw models NAME, or --task TASK)"]
    for task in [only_task] if only_task else [*TASKS, *CLASSIC]:
        options = CLASSIC[task].options if task in CLASSIC and CLASSIC[task].parameters else None
        own = [f"any rule, with +{', +'.join(options)}"] if options else []
        if named := [name for name, alias in ALIASES.items() if alias.task == task]:
            own.append(", ".join(named))
        lines += textwrap.wrap(
            f"  {task}: {'; '.join(own)}", 100, subsequent_indent="      "
        ) * bool(own)
    return _laid_out(lines)


def rule_entries() -> list[Entry]:
    return [Entry(rule.name, rule.summary, rule.parameters) for rule in RULES.values()]


def task_entries(name: str) -> list[Entry]:
    """What the task adds to any rule, then its options, then its models without a rule."""
    task, plain = TASKS[name], Model("rw", name)
    entries = [Entry("", "with any rule", task.parameters(plain))]
    for option, meaning in task.OPTIONS.items():
        own = task.parameters(Model("rw", name, options=[option]))
        added = [p for p in own if p not in entries[0].parameters]
        entries.append(Entry(f"+{option}", meaning, added))
    for learner, meaning in task.WITHOUT_RULE.items():
        parameters = list(Model(learner, name).parameters.values())
        entries.append(Entry(learner, f"in place of a rule, {meaning}", parameters))
    return entries


def classic_entries(name: str) -> list[Entry]:
    task = CLASSIC[name]
    options = [Entry(f"+{k}", x.meaning, x.parameters) for k, x in task.options.items()]
    return [Entry("", "with any rule", task.parameters), *options] if task.parameters else []


def _entry_lines(entries: Iterable[Entry]) -> list[Line]:
    lines: list[Line] = []
    for name, meaning, parameters in entries:
        lines += [f"  {name}: {meaning}"] * bool(name)
        lines += map(parameter_row, parameters)
    return lines


def _laid_out(lines: list[Line]) -> str:
    rows = [line for line in lines if not isinstance(line, str)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    texts = [
        line
        if isinstance(line, str)
        else "    " + "  ".join(map(str.ljust, line, widths, strict=False)).rstrip()
        for line in lines
    ]
    return "\n".join([*texts, "", PRIORS_EXPLAINED.replace(". ", ".\n")])
