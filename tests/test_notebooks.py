"""The notebooks run from top to bottom, and are committed as a clean run left them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
SLOWEST = "7-published-choices.ipynb"
QUICKER = sorted({path.name for path in FOLDER.glob("*.ipynb")} - {SLOWEST})
# One takes longer than all the others together, so a parallel run should begin with it.
every_notebook = pytest.mark.parametrize("name", [SLOWEST, *QUICKER])
ABSOLUTE_PATH = re.compile(r"(?<![^\s\"'(=>])(?:/[A-Za-z][\w.-]*/[\w.]|[A-Z]:\\\w)")


def code_cells(path):
    return [c for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]


def faults(path):
    cells = code_cells(path)
    outputs = [output for cell in cells for output in cell["outputs"]]
    data = [item for output in outputs for item in output.get("data", {}).items()]
    texts = [cell["source"] for cell in cells] + [output.get("text", "") for output in outputs]
    text = "\n".join(map("".join, texts + [x for kind, x in data if kind.startswith("text/")]))
    found = {
        "not run in order": [c["execution_count"] for c in cells] != [*range(1, len(cells) + 1)],
        "no figure": not any(kind.startswith("image/") for kind, _ in data),
        "an error": any(output["output_type"] == "error" for output in outputs),
        "a warning": re.search(r"\wWarning: ", text),
        "an absolute path": ABSOLUTE_PATH.search(text),
        "a progress bar": any("widget" in kind for kind, _ in data),
        "timings": any("execution" in cell["metadata"] for cell in cells),
    }
    return [fault for fault, present in found.items() if present]


@every_notebook
def test_a_committed_notebook_is_a_clean_run(name):
    assert faults(FOLDER / name) == []


def test_an_unclean_notebook_is_noticed(tmp_path):
    outputs = [
        {"output_type": "stream", "text": ["/home/me/fit.py:3: UserWarning: slow\n"]},
        {"output_type": "display_data", "data": {"application/vnd.jupyter.widget-view+json": {}}},
        {"output_type": "error"},
    ]
    cell = {"cell_type": "code", "source": [], "execution_count": 2, "outputs": outputs}
    path = tmp_path / "unclean.ipynb"
    path.write_text(json.dumps({"cells": [cell | {"metadata": {"execution": {}}}]}))
    assert len(faults(path)) == 7
    assert not ABSOLUTE_PATH.search("https://doi.org/10.1073/pnas a/b/c <td>1</td> exp(t)/tau/2")


@pytest.mark.notebooks
@every_notebook
def test_a_notebook_runs(name, tmp_path, monkeypatch, request):
    copy = Path(shutil.copy(FOLDER / name, tmp_path))
    # Any other notebook gets a mirror with nothing in it, and so cannot download unnoticed.
    mirror = tmp_path / "offline"
    if any("qb.datasets" in "".join(cell["source"]) for cell in code_cells(copy)):
        mirror = request.getfixturevalue("mirror")
    monkeypatch.setenv("QQW_DATA_MIRROR", str(mirror))
    monkeypatch.setenv("QQW_DATA_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, FOLDER / "execute.py", copy]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert faults(copy) == []
