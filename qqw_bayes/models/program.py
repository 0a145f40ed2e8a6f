"""Assemble a Stan program from a rule, a task and a population."""

from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FunctionLoader

from qqw_bayes.models.rules import STAN_MODELS
from qqw_bayes.models.tasks import TASKS

if TYPE_CHECKING:
    from qqw_bayes.models.model import Model


@cache
def _templates() -> Environment:
    loader = FunctionLoader(lambda name: (STAN_MODELS / name).read_text(encoding="utf-8"))
    return Environment(
        loader=loader, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )


def _context(model: Model) -> dict[str, Any]:
    task = TASKS[model.task]
    return task.template_context(model) | {
        "task": model.task,
        "rule": model.rule,
        "learner": model.learner,
        "options": model.options,
        "parameters": list(model.parameters),
        "varying": model.varying,
        "above": {name: p.above for name, p in model.parameters.items() if p.above},
        "correlated": model.correlated,
        "domains": ("cell", "obs", *task.DOMAINS),
    }


def assemble(
    model: Model, population: str, features: frozenset[str], *, pointwise: bool = False
) -> str:
    """The program for one population: ``lanes``, ``independent`` or ``hierarchical``."""
    template = _templates().get_template(f"populations/{population}.stan")
    return template.render(_context(model), features=features, pointwise=pointwise)


def one_trial_functions(model: Model) -> str:
    """A program that holds only the rule's and the task's functions, for calling one at a time."""
    functions = _templates().get_template("functions.stan").render(_context(model))
    return f"functions {{\n{functions}}}\n"
