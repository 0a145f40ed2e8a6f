"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import re
import runpy
from pathlib import Path

import pytest
from scipy.special import expit

import qqw_bayes as qb

ROOT = Path(__file__).parents[1]
GUIDE = ROOT / "docs" / "guide"
MANUAL = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("notebooks/*.md")]
PAGES = {
    path.relative_to(ROOT).as_posix(): examples
    for path in sorted(MANUAL)
    if path.parent != GUIDE
    and (examples := re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL))
}


def assert_written(code, folder):
    for name in re.findall(r'(?:save|savefig|report|to_csv)\((?:\w+, )?"([^"]+)"', code):
        assert (folder / name).stat().st_size > 0


@pytest.mark.filterwarnings("error::qqw_bayes.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [x if x == "README.md" else pytest.param(x, marks=pytest.mark.slow) for x in PAGES]
)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    code = "\n".join(PAGES[page])
    if "datasets.load" in code:
        originals = request.getfixturevalue("shared") / "data" / "originals"
        monkeypatch.setenv("QQW_DATA_MIRROR", str(originals))
        monkeypatch.setenv("QQW_DATA_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert_written(code, tmp_path)


@pytest.mark.filterwarnings("error::qqw_bayes.ConvergenceWarning")
@pytest.mark.slow
def test_the_guide_runs_and_finds_what_was_simulated(tmp_path):
    pages, session = runpy.run_path(GUIDE / "refresh.py")["run"](tmp_path)
    assert_written("".join(pages.values()), tmp_path)

    # make_study.py puts the groups 1.2 logits apart around 0.5, in alpha_pos alone.
    contrasts = session["fit"].contrasts().set_index("parameter")
    lower, upper = contrasts.loc["alpha_pos", ["lower", "upper"]]
    assert lower < expit(-0.6) - expit(0.6) < upper < 0
    for alike in ("alpha_neg", "beta"):
        assert contrasts.loc[alike, "lower"] < 0 < contrasts.loc[alike, "upper"]
    assert session["result"].winner == "rw_asym"
    assert session["result"].with_kernel is None


def test_the_generated_pages_are_current_and_name_everything_public():
    pages = runpy.run_path(ROOT / "docs" / "generate.py")["pages"]()
    for name, text in pages.items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run docs/generate.py"
    assert set(re.findall(r"`qb\.(\w+)", pages["api.md"])) == set(qb.__all__)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        yield (page.parent / file if file else page).resolve(), anchor


def test_links_lead_to_a_file_and_a_heading():
    broken = [
        (page.name, target.name, anchor)
        for page in MANUAL
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_an_index_lists_every_page():
    indexes = ["README.md", "docs/README.md", "CONTRIBUTING.md", "notebooks/README.md"]
    listed = {target for index in indexes for target, _ in links(ROOT / index)}
    pages = {path.resolve() for path in [*MANUAL, *ROOT.glob("notebooks/*.ipynb")]}
    assert pages - listed == {(ROOT / "README.md").resolve()}
