"""Run notebooks from top to bottom, and keep their new outputs in place.

    python notebooks/execute.py [NOTEBOOK ...]

Without names it runs all of them. A notebook in which a cell fails is left as it was.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def execute(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook, kernel_name=KERNEL["name"], record_timing=False, coalesce_streams=True
    )
    # What a notebook saves must not land beside it.
    with tempfile.TemporaryDirectory() as scratch:
        client.execute(cwd=scratch, env=os.environ | {"QQW_PROGRESS": "0"})
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
    draft = path.with_suffix(".draft")
    nbformat.write(notebook, draft)
    draft.replace(path)


if __name__ == "__main__":
    # The kernel starts in another folder, from which a relative path would lead elsewhere.
    for name in ("QQW_DATA_MIRROR", "QQW_DATA_CACHE"):
        if os.environ.get(name) and Path(os.environ[name]).is_dir():
            os.environ[name] = str(Path(os.environ[name]).absolute())
    for path in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb"))):
        started = time.perf_counter()
        execute(path)
        print(f"{path.name}: {time.perf_counter() - started:.0f} s", flush=True)
