"""A model as a Stan program for one subject: its task, with its rule and without what it lacks."""

import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from qqw_bayes.data.trials import Trials
from qqw_bayes.language import conditions, printing, simplify
from qqw_bayes.language import tree as t
from qqw_bayes.language.merge import merge, reading_columns
from qqw_bayes.language.parse import parse_expression, parse_functions, parse_program
from qqw_bayes.models.own_rule import RULE_ARGUMENTS
from qqw_bayes.models.rules import STAN_MODELS
from qqw_bayes.models.specification import Specification
from qqw_bayes.models.tasks import TASKS

# A task makes further names from those of a rule's states and parameters.
_DERIVED = ("first_", "second_", "other_", "new_", "level_", "n_", "record_", "my_")


@cache
def stan_file(folder: str, name: str) -> t.Program:
    text = (STAN_MODELS / folder / f"{name}.stan").read_text(encoding="utf-8")
    return parse_program(text, f"{name}.stan")


@cache
def library() -> tuple[t.Function, ...]:
    return parse_functions((STAN_MODELS / "functions.stan").read_text(encoding="utf-8"))


@cache
def drawing_library() -> tuple[t.Function, ...]:
    return parse_functions((STAN_MODELS / "draws.stan").read_text(encoding="utf-8"))


@cache
def _taken() -> frozenset[str]:
    """The names that our own Stan code may declare around a rule."""
    files = (x for folder in ("tasks", "populations") for x in (STAN_MODELS / folder).iterdir())
    text = "".join(
        file.read_text(encoding="utf-8") for file in files if file.name.endswith(".stan")
    )
    text += "".join(task.WORLD for task in TASKS.values())
    words = re.findall(r"(?:\bint|\breal|\bfor \(|[\]>]) ?(?=([a-z]\w*))", text)
    fixed = {"first_row", "last_row", "subject_lp", "each_category", "max_of", "min_of"}
    return frozenset({*words, *fixed} - {*RULE_ARGUMENTS, "alpha", "rule_step", "guard"})


def stan_name(name: str) -> str:
    """What a rule's own name is called in a program, where another thing may have it already."""
    return f"my_{name}" if name in _taken() or name.startswith(_DERIVED) else name


@dataclass(frozen=True)
class Recipe:
    """All that a model's likelihood depends on, so that equal models share their compiled code.

    Attributes
    ----------
    task, rule : str
        The file of the one, and the code of the other.
    states : tuple of (state, its starting parameter)
    held : tuple of (name, Stan expression)
    free, fixed, varying : tuple of str
        Parameters, by their names in the program.
    columns : tuple of str
        The rule's arguments that come from the table.
    """

    task: str
    rule: str
    states: tuple[tuple[str, str], ...]
    held: tuple[tuple[str, str], ...]
    free: tuple[str, ...]
    fixed: tuple[str, ...]
    varying: tuple[str, ...]
    columns: tuple[str, ...] = ()

    def statements(self) -> t.Program:
        return likelihood_program(self)

    def finished(self, program: t.Program) -> t.Program:
        """Any reading of `statements`, ready to run."""
        return program


def names_in_program(model: Specification) -> dict[str, str]:
    own = {p.name for p in model.rule.parameters} if model.rule else set()
    return {name: stan_name(name) if name in own else name for name in model.parameters}


def recipe_of(model: Specification, trials: Trials | None) -> Recipe:
    task, names, rule = TASKS[model.task], names_in_program(model), model.rule
    constants = task.held(model.options, model.burn_in, trials)
    held = {k: v if isinstance(v, str) else str(int(v)) for k, v in constants.items()}
    return Recipe(
        task.program_name(model),
        rule.code if rule else "",
        tuple(rule.states.items()) if rule else (),
        tuple(held.items()),
        tuple(names[name] for name in model.free),
        tuple(names[name] for name in model.parameters if name not in model.free),
        tuple(names[name] for name in model.varying),
        tuple(rule.columns) if rule else (),
    )


def rule_functions(code: str, on_log_odds: bool) -> tuple[t.Function, ...]:
    """A rule's functions, under names that no task uses."""
    functions = parse_functions(code)
    defined = {x.name for x in functions} - {"rule_step"}

    def function_name(name: str) -> str:
        if name.startswith("next_"):
            return f"next_{stan_name(name.removeprefix('next_'))}"
        return stan_name(name) if name in defined else name

    arguments = {
        a.name for x in functions if x.name.startswith(("rule_step", "next_")) for a in x.arguments
    }

    def rename(node: Any) -> Any:
        match node:
            case t.Name(name) | t.Declare(name=name) | t.For(name) if name in arguments:
                return replace(node, name=stan_name(name))
            case t.Function(name=name):
                return replace(node, name=function_name(name))
            case t.Call(function):
                return replace(node, function=function_name(function))
        return node

    return simplify.answer(t.transform(functions, rename), "steps_log_odds", on_log_odds)


@lru_cache(maxsize=256)
def likelihood_program(recipe: Recipe) -> t.Program:
    """The likelihood alone. Free parameters have no bounds, and fixed ones are data."""
    task, own = stan_file("tasks", recipe.task), recipe.free + recipe.fixed
    held = {x.name: "0" for x in task.parameters} | dict(recipe.held)
    if recipe.rule:
        states = {stan_name(state): stan_name(start) for state, start in recipe.states}
        task = merge(task, rule_functions(recipe.rule, held.get("on_log_odds") == "1"), states)
    if recipe.columns:
        task = reading_columns(task, recipe.columns)
    task = simplify.fold(task, {k: parse_expression(v) for k, v in held.items() if k not in own})
    task = replace(
        task,
        data=task.data + tuple(t.Declare(t.Type("real"), name) for name in recipe.fixed),
        parameters=tuple(t.Declare(t.Type("real"), name) for name in recipe.free),
    )
    task = conditions.with_levels(simplify.prune(task), recipe.varying)
    return simplify.with_functions(task, library())


@lru_cache(maxsize=256)
def runnable(recipe: Any) -> t.Program:
    """The likelihood of a `Recipe`, or of the plan of a user's program."""
    return recipe.finished(recipe.statements())


@lru_cache(maxsize=256)
def likelihood_code(recipe: Any) -> str:
    """What the kernel scores. Each fit holds it to Stan's value for `runnable`."""
    if isinstance(recipe, Recipe) and ("ddm", "1") in recipe.held:
        recipe = replace(recipe, held=(*recipe.held, ("jointly", "1")))
    return printing.program(runnable(recipe))


def step_program(model: Specification) -> tuple[str, tuple[str, ...]]:
    """A program whose target is a rule's step, and the rule's arguments: its parameters."""
    assert model.rule
    arguments = model.rule.arguments["rule_step"]
    names = [stan_name(name) for name in arguments]
    step = parse_program(
        f"parameters {{ {''.join(f'real {name};' for name in names)} }}"
        f"model {{ target += rule_step({', '.join(names)}); }}"
    )
    task = stan_file("tasks", TASKS[model.task].program_name(model))
    own = tuple(function for function in task.functions if function.name != "rule_step")
    functions = rule_functions(model.rule.code, "logit" in model.options) + own
    program = simplify.with_functions(replace(step, functions=functions), library())
    return printing.program(program), arguments
