"""Imports point one way, between files and folders, and only engines touch Stan's libraries."""

import ast
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import qqw_bayes

LAYERS = [
    {"cache", "errors", "stan_models", "__version__"},
    {"data", "language"},
    {"engines"},
    {"models"},
    {"inference"},
    {"simulation"},
    {"comparison"},
    {"discovery", "recovery"},
    {"reproduction"},
    {"plots"},
    {"pages"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
ROOT = Path(qqw_bayes.__file__).parent


@cache
def nodes_in(code):
    kinds = ast.Import | ast.ImportFrom | ast.Call
    return [node for node in ast.walk(ast.parse(code)) if isinstance(node, kinds)]


def imports():
    for path in ROOT.glob("*/**/*.py"):
        for node in nodes_in(path.read_text(encoding="utf-8")):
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


def module_name(path, root):
    return ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")


def names_imported(path, module):
    """Dotted names, wherever in the file they are imported."""
    package = module.split(".")[: None if path.name == "__init__.py" else -1]
    for node in nodes_in(path.read_text(encoding="utf-8")):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(source, aliases, level):
                start = package[: len(package) + 1 - level] if level else []
                yield from (".".join(filter(None, [*start, source, x.name])) for x in aliases)
            case ast.Call(ast.Name("import_module")) if len(package) > 1:
                # A package that loads its modules by name may load any of them.
                yield from (".".join([*package, x.stem]) for x in path.parent.glob("[!_]*.py"))


def import_graph(root, homes):
    """For each file, those that it runs. `homes` has the module behind each lazy public name."""
    files = {module_name(path, root): path for path in root.rglob("*.py")}
    public = {f"{root.name}.{name}": [f"{root.name}.{home}"] for name, home in homes.items()}
    public[root.name] = [home for (home,) in public.values()]
    graph = {module: set() for module in files}
    for module, path in files.items():
        for name in (y for x in names_imported(path, module) for y in public.get(x, [x])):
            parts = name.split(".")
            on_the_way = [".".join(parts[: k + 1]) for k in range(len(parts))]
            if found := [x for x in on_the_way if x in files]:
                # The packages on the way run too, except those that hold this file and have run.
                packages = [x for x in found[:-1] if not f"{module}.".startswith(f"{x}.")]
                graph[module] |= {*packages, found[-1]}
    return graph


def a_cycle(root, homes):
    try:
        TopologicalSorter(import_graph(root, homes)).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


def test_no_file_imports_itself_by_way_of_others():
    assert a_cycle(ROOT, qqw_bayes._HOMES | qqw_bayes._SUBMODULES) is None


@pytest.mark.parametrize(
    "planted",
    [
        {"low.py": "import toy.high"},
        {"low.py": "from . import high"},
        {"low.py": "def later():\n    from toy.high import Thing"},
        {"low.py": "if TYPE_CHECKING:\n    from toy.high import Thing"},
        {"low.py": "from toy import Thing"},
        {"low.py": "import toy"},
        {"low.py": "from toy.inner.leaf import x", "inner/__init__.py": "import toy.high"},
        {"inner/leaf.py": "from toy.inner import x", "inner/__init__.py": "import_module(name)"},
    ],
)
def test_a_planted_cycle_is_found(tmp_path, planted):
    root = tmp_path / "toy"
    (root / "inner").mkdir(parents=True)
    sound = dict.fromkeys(["__init__.py", "low.py", "inner/__init__.py", "inner/leaf.py"], "")
    sound["high.py"] = "from toy.low import x"
    for files, has_cycle in ((sound, False), (planted, True)):
        for name, text in files.items():
            (root / name).write_text(text, encoding="utf-8")
        assert bool(a_cycle(root, {"Thing": "high"})) == has_cycle
