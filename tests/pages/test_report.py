import re
from html.parser import HTMLParser

import pytest

import qqw_bayes as qb

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.errors.ConvergenceWarning")
MARKUP = "<script>$\\bad{$ {{ 7*7 }}"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.html = path.read_text("utf-8")
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def simulated(task):
    table = qb.simulate("rw", task, subjects=[MARKUP, "007", "Zoë"], trials=25, seed=1)
    return qb.read_trials(table, quiet=True)


def test_a_fit_page_is_self_contained_and_states_its_priors(tmp_path):
    fit = qb.fit(simulated("two_step"), "rw", "map", starts=2, priors={"alpha": "beta(2, 3)"})
    page = Page(qb.report(fit, tmp_path))
    assert MARKUP in page.text and "Zoë" in page.text and "script" not in page.tags
    assert all(address.startswith(("#", "data:image/png")) for address in page.addresses)
    assert page.html.count("<img") == 3
    assert "beta(2, 3)" in page.text and f"seed {fit.seed}" in page.text
    assert fit.versions["engine"] in page.text and "Vehtari" not in page.text
    with pytest.raises(qb.QqwError, match="already exists"):
        qb.report(fit, tmp_path / "report.html")


def test_a_comparison_page_leads_with_its_conclusion_and_its_failures(tmp_path):
    short = {"seed": 1, "draws": 50, "warmup": 50, "budget": 1}
    fits = {MARKUP: qb.fit(simulated("bandit"), "rw", **short)}
    result = qb.compare(fits | {"guess": qb.fit(simulated("bandit"), "random", **short)})
    page = Page(qb.report(result, tmp_path / "page.html"))
    sections = ["Conclusion", "Diagnostics", "Posteriors", "Correlations", "Predictive checks"]
    assert re.findall("<h2>(.*?)</h2>", page.html) == [*sections, "Methods"]
    assert re.search(r'<h2>Conclusion</h2>\s*<p class="alarm">NOT CONVERGED', page.html)
    assert result.conclusion in page.text and "script" not in page.tags
    assert page.html.count("<img") == 5
    assert all(line in page.text for line in qb.methods_text(result).splitlines())


def test_a_comparison_page_has_the_effects_of_every_model(tmp_path):
    table = qb.simulate("random", "bandit", subjects=6, covariates={"arm": ["a", "b"]}, seed=1)
    short = {"seed": 1, "draws": 50, "warmup": 50, "budget": 1}
    fit = qb.fit(table, "random", formulas={"p_first": "~ arm"}, **short)
    result = qb.compare({"null": qb.fit(table, "random", **short), MARKUP: fit})
    page = Page(qb.report(result, tmp_path))
    assert {"Effects", "Contrasts"} < set(re.findall("<h2>(.*?)</h2>", page.html))
    drawn = fit.idata["posterior"]["p_first:arm=b"]
    estimates = page.html.partition("<h2>Posteriors")[2].partition("<h2>")[0]
    (upper,) = re.findall(r"p_first: arm=b<.*?, (-?[\d.]+)\]", estimates)
    assert float(upper) == pytest.approx(drawn.quantile(0.95).item(), abs=0.051)
    assert "&lt;script&gt;" in page.html.partition("<h2>Effects")[2].partition("<h2>")[0]
    assert "each level of arm" in page.text and "left out here" not in page.text


def test_a_page_of_per_subject_fits_gives_the_models_frequencies(tmp_path):
    trials = simulated("bandit")
    fits = {
        MARKUP: qb.fit(trials, "rw", "mle", seed=1),
        "b": qb.fit(trials, "random", "mle", seed=1),
    }
    page = Page(qb.report(qb.compare(fits), tmp_path))
    assert re.findall("<h2>(.*?)</h2>", page.html)[:2] == ["Conclusion", "Model frequencies"]
    assert qb.select(fits).conclusion in page.text and "script" not in page.tags
    assert "NeuroImage, 84" in page.text


def test_only_results_are_reported(tmp_path):
    with pytest.raises(qb.QqwError, match="not a str"):
        qb.report("rw", tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("columns", ["choice", "choice1,state2,choice2"])
def test_a_single_trial_has_no_predictive_figure(tmp_path, columns):
    path = tmp_path / "one.csv"
    path.write_text(f"subject,outcome,{columns}\na,0" + ",1" * len(columns.split(",")))
    page = Page(qb.report(qb.fit(path, "rw", "mle", seed=1), tmp_path))
    assert "too few trials for any check" in page.text
