"""Imports point one way, and only the engines touch Stan's libraries."""

import ast
from pathlib import Path

import qqw_bayes

LAYERS = [
    {"cache", "errors", "stan_models", "__version__"},
    {"data", "language"},
    {"engines"},
    {"models"},
    {"inference"},
    {"comparison", "simulation"},
    {"discovery", "recovery"},
    {"reproduction"},
    {"plots"},
    {"pages"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
ROOT = Path(qqw_bayes.__file__).parent


def imports():
    for path in ROOT.glob("*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(ROOT), (prefix + alias.name).split(".")


def test_no_package_imports_from_its_own_level_or_above():
    upward = [
        (str(path), target[1])
        for path, target in imports()
        if target[0] == "qqw_bayes"
        and len(target) > 1
        and target[1] not in (path.parts[0], *qqw_bayes.__all__)
        and LEVEL[target[1]] >= LEVEL[path.parts[0]]
    ]
    assert upward == []


def test_only_the_engines_import_stan():
    users = {
        path.parts[0]
        for path, target in imports()
        if target[0] in ("llvmlite", "stanli", "cmdstanpy")
    }
    assert users == {"engines"}
