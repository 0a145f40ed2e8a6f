"""The files in stan_models are plain Stan, and only a task's own folder asks for it by name."""

import ast
import math
import re
from pathlib import Path

import pytest

import qqw_bayes as qb
from qqw_bayes.engines import embedded
from qqw_bayes.language import printing
from qqw_bayes.models.program import stan_file
from qqw_bayes.models.rules import RULES, STAN_MODELS
from qqw_bayes.models.tasks import TASKS


def test_every_file_passes_stanc_as_it_stands():
    files = sorted(Path(str(STAN_MODELS)).rglob("*.stan"))
    assert len(files) > len(TASKS) + len(RULES)
    shared = (STAN_MODELS / "functions.stan").read_text(encoding="utf-8")
    for file in files:
        text = file.read_text(encoding="utf-8")
        assert not re.search(r"\{\{|\{%|\{#|\$|#include", text), file.name
        if file.parent.name == "rules":
            text = f"functions {{ int steps_log_odds() {{ return 0; }}\n{shared}\n{text} }}"
        if file.parent.name in ("tasks", "classic") and "diffusion(" in text:
            text = text.replace("functions {", f"functions {{ {shared}", 1)
        if file.name == "draws.stan":
            text = f"real wiener_rng(real a, real b, real c, real d) {{ return a; }}\n{text}"
        embedded.check(f"functions {{ {text} }}" if file.parent.name == "stan_models" else text)


@pytest.mark.parametrize("task", TASKS)
def test_every_rule_passes_stanc_in_every_task(task):
    for learner in [*RULES, *TASKS[task].WITHOUT_RULE]:
        embedded.check(qb.Model(learner, task).stan_code("none"))


@pytest.mark.parametrize("task", TASKS)
def test_qqw_fits_in_an_appendix(task):
    lines = qb.Model("qqw", task).stan_code("none").splitlines()
    assert len(lines) <= 100 and max(map(len, lines)) <= 100


@pytest.mark.parametrize("task", TASKS)
def test_the_bounds_in_a_tasks_files_are_those_that_python_declares(task):
    names = ["rw", *(f"rw+{option}" for option in TASKS[task].OPTIONS), *TASKS[task].WITHOUT_RULE]
    declared = {}
    for model in (qb.Model(name, task) for name in names):
        own = declared.setdefault(TASKS[task].program_name(model), {})
        for name, parameter in model.parameters.items():
            own.setdefault(name, (parameter.lower, parameter.upper))
    for file, expected in declared.items():
        assert expected == {
            x.name: (
                float(printing.expression(x.type.lower) or -math.inf),
                float(printing.expression(x.type.upper) or math.inf),
            )
            for x in stan_file("tasks", file).parameters
        }


def asks_by_name(source):
    """The lines that compare something with a task's name, or branch by a table of them."""

    def names(nodes):
        return {x.value for x in nodes if isinstance(x, ast.Constant)} & set(TASKS)

    def asks(node):
        match node:
            case ast.Compare(left, _, others):
                sides = [left, *others]
                return names(x for side in sides for x in getattr(side, "elts", [side]))
            case ast.MatchValue(value):
                return names([value])
            case ast.Dict(keys):
                return len(names(keys)) > 1
        return False

    if not re.search(f"['\"]({'|'.join(TASKS)})['\"]", source):
        return []
    return [node.lineno for node in ast.walk(ast.parse(source)) if asks(node)]


def test_no_code_outside_a_tasks_folder_asks_for_it_by_name():
    examples = (
        'a = x == "bandit"\nb = x in ("report", 1)\nc = {"report": 1, "bandit": 2}\nd = x == 1'
    )
    assert asks_by_name(examples) == [1, 2, 3]
    root = Path(qb.__file__).parent
    # data/ tells the tasks apart by their columns, and old fits name theirs.
    allowed = ("data/", "inference/migration.py", "models/tasks/__init__.py")
    allowed += tuple(f"models/tasks/{task}/" for task in TASKS)
    found = {
        place: lines
        for path in root.rglob("*.py")
        if not (place := path.relative_to(root).as_posix()).startswith(allowed)
        and (lines := asks_by_name(path.read_text(encoding="utf-8")))
    }
    assert found == {}
