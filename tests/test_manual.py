"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import re
import runpy
from pathlib import Path

import pytest

import qqw_bayes as qb

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: examples
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (examples := re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.filterwarnings("error::qqw_bayes.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    code = "\n".join(PAGES[page])
    if "datasets.load" in code:
        originals = request.getfixturevalue("shared") / "data" / "originals"
        monkeypatch.setenv("QQW_DATA_MIRROR", str(originals))
        monkeypatch.setenv("QQW_DATA_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    for written in re.findall(r'(?:save|savefig|report)\((?:\w+, )?"([^"]+)"', code):
        assert (tmp_path / written).stat().st_size > 0


def test_the_generated_pages_are_current_and_name_everything_public():
    pages = runpy.run_path(ROOT / "docs" / "generate.py")["pages"]()
    for name, text in pages.items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run docs/generate.py"
    assert set(re.findall(r"`qb\.(\w+)", pages["api.md"])) == set(qb.__all__)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading_and_the_readme_lists_every_page():
    broken, linked = [], set()
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
            if page == ROOT / "README.md":
                linked.add(target)
    assert broken == []
    assert set(ROOT.glob("docs/**/*.md")) <= linked
