"""Run the guide's code, and put what it prints and draws back into its pages.

python docs/guide/refresh.py
"""

import io
import re
import shutil
import tempfile
import textwrap
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

GUIDE = Path(__file__).resolve().parent
# A block of code, and the block of its output if the page shows one.
EXAMPLE = re.compile(r"(```python\n(.*?)```\n)(\n```text\n.*?```\n)?", re.DOTALL)


def wrapped(line):
    """Fold long prose, and leave the rows of a table whole."""
    return line.rstrip() if "  " in line else textwrap.fill(line, 100, break_on_hyphens=False)


def run(folder):
    """Run the pages in order, as one session. Return each one's new text, and the variables."""
    session = {}

    def rerun(example):
        block, code, shows_output = example.groups()
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
            exec(code, session)
        output = "".join(f"{wrapped(line)}\n" for line in printed.getvalue().splitlines())
        return f"{block}\n```text\n{output}```\n" if shows_output else block

    shutil.copy(GUIDE / "study.csv", folder)
    with chdir(folder):
        pages = sorted(GUIDE.glob("*.md"))
        return {page: EXAMPLE.sub(rerun, page.read_text("utf-8")) for page in pages}, session


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for page, text in run(folder)[0].items():
            page.write_text(text, encoding="utf-8")
            for picture in re.findall(r"!\[.*\]\((.*)\)", text):
                shutil.copy(Path(folder, picture), GUIDE)
