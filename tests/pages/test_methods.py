"""The methods text is held to the program that ran, and the table to the draws."""

import re
from pathlib import Path

import numpy as np
import pytest
from own_programs import LEARN, SCORE, looping
from own_programs import study as own_study
from prior_fits import prior_fit, study

import qqw_bayes as qb
from qqw_bayes.inference import summaries
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.models.classic.aliases import ALIASES
from qqw_bayes.models.classic.tasks import CLASSIC
from qqw_bayes.models.description import on_link_scale
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import RULES
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.pages.references import cited_in

CITATION = re.compile(r"[A-Z][\w-]+(?: & [A-Z]\w+| et al\.)?, \d{4}")


def text_of(table, name, task, **settings):
    """The text of a fit whose estimates are made up, which needs nothing compiled."""
    model = qb.Model(name, task, **settings)
    problem = Problem(model.read(table, quiet=True), model)
    shape = len(problem.design.owners), len(problem.subjects)
    optima = Optima(np.ones(shape), np.zeros(shape, bool), np.zeros(3), np.ones(shape[1], bool))
    return qb.methods_text(qb.Fit(problem, optima, "map", "none", "embedded", 1)), problem.model


def assert_complete(text, model):
    body, _, listed = text.partition("\n\nReferences\n\n")
    assert len(set(CITATION.findall(body))) == len(listed.splitlines())
    assert all(f"{name} (" in body for name in model.free)


@pytest.fixture(scope="module")
def tables():
    sides = {"two_step": {"left1": 1}}
    return {
        task: qb.simulate("rw", task, subjects=2, trials=30, seed=1).assign(**sides.get(task, {}))
        for task in TASKS
    }


@pytest.mark.parametrize("task", TASKS)
def test_every_rule_is_cited_and_only_those_with_a_guard_state_one(tables, task):
    for rule in RULES:
        text, model = text_of(tables[task], rule, task)
        assert_complete(text, model)
        assert cited_in(text.partition("Values start")[0])
        # Beliefs are never negative, and so are clipped in place of a guard.
        assert ("guard" in text) == (rule.startswith("qqw") and task != "report")
        assert ("clipped" in text) == (task == "report" and rule != "kalman")


@pytest.mark.parametrize("task", TASKS)
def test_every_option_changes_what_is_said_of_the_model(tables, task):
    table, reading = tables[task], qb.read_trials
    if task == "bandit":
        signed = table.assign(outcome=np.resize([-2, 0, 1], len(table)), rt=0.5)
        table = reading(signed.assign(outcome_unchosen=1), quiet=True)

    def mechanism(name):
        text, model = text_of(table, name, task)
        assert_complete(text, model)
        return text.replace(name, "", 1).partition("The free parameters")[0]

    options = [option for option in TASKS[task].OPTIONS if option != "probability"]
    said = {mechanism(name) for name in ("rw", *(f"rw+{option}" for option in options))}
    assert len(said) == 1 + len(options)


def test_the_numbers_are_those_of_the_model_that_ran(tables):
    points = tables["bandit"].assign(outcome=np.resize([40, 55, 100], 60), rt=0.5)
    text, _ = text_of(points, "rw+ddm", "bandit", priors={"alpha": "beta(2, 7)"})
    for fact in ("start at 70", "divided by 100", "beta(2, 7)", "lapse = 0.02", "contaminants"):
        assert fact in text
    # The default prior of beta has a median of 3 over the outcome scale.
    assert f"log(beta) ~ normal({np.log(0.03):.3g}, 1)" in text
    text, _ = text_of(tables["two_step"], "rw", "two_step", preset="published", transition=0.8)
    for fact in ("start at 0.", "first 9 trials", "18 of 60", "probability of 0.8", "gamma(3, 1)"):
        assert fact in text


def test_an_equation_has_no_guard_and_no_source(tables):
    text, _ = text_of(tables["bandit"], "a*r - b*Q^2", "bandit")
    assert "guard" not in text and "ruled out" in text and "References" not in text


def test_every_named_model_has_its_reference():
    assert all(len(cited_in(alias.citation)) == 1 for alias in ALIASES.values())
    meanings = [x.meaning for task in CLASSIC.values() for x in task.options.values()]
    assert all(len(cited_in(text)) == len(CITATION.findall(text)) for text in meanings)


@pytest.mark.parametrize(("name", "task"), [("qqw+apart", "aversive"), ("gng_m3", "go_no_go")])
def test_a_classic_model_is_described_from_its_program(name, task):
    text, model = text_of(qb.simulate(name, task, subjects=2, trials=20, seed=1), name, task)
    assert_complete(text, model)
    assert ("guard" in text) == ("clipped" in text) == (task == "aversive")


def test_a_program_of_ones_own_has_its_own_priors_and_no_source(tmp_path):
    (path := tmp_path / "mine.stan").write_text(looping(SCORE + LEARN))
    text, model = text_of(own_study(), str(path), None)
    assert_complete(text, model)
    assert "alpha ~ beta(2, 2)" in text and "beta ~ gamma(4, 1)" in text and "mine" in text


@pytest.mark.parametrize("ends", [(0, 1), (-0.9, 0.98), (0, 5), (0.01, np.inf), (-np.inf, 2)])
def test_the_link_as_written_is_the_link_that_is_used(ends):
    parameter = Parameter("x", "", *ends)
    names = {"x": 0.3, "log": np.log, "logit": lambda p: np.log(p / (1 - p))}
    assert eval(on_link_scale(parameter), names) == pytest.approx(parameter.unconstrain(0.3))


def test_an_effect_has_its_prior_and_its_estimate_in_the_covariates_units():
    table = study().rename(columns={"age in years": "age"})
    settings = {"formulas": {"beta": "~ age"}, "priors": {"beta:age": "normal(0, 0.25)"}}
    fit = prior_fit(table, by={"alpha": "stake"}, **settings)
    text, estimates = qb.methods_text(fit), qb.estimates_table(fit)
    assert "beta:age ~ normal(0, 0.25)" in text and "NOT converge" in text
    posterior = fit.idata["posterior"]
    medians = [posterior[f"alpha[stake={stake}]_median"] for stake in (1, 5)]
    drawn = {"beta: age": posterior["beta:age"], "alpha, stake: 5 - 1": medians[1] - medians[0]}
    for name, draws in drawn.items():
        cells = " ".join(estimates.loc[name, ["Median", "90% interval"]])
        shown = list(map(float, re.findall(r"-?[\d.]+", cells)))
        expected = np.quantile(draws, [0.5, 0.05, 0.95])
        assert shown == pytest.approx(expected, abs=(expected[2] - expected[1]) / 20)
    assert set(estimates["Converged"]) == {"NO"}
    assert summaries.RANGE_AT_CENTRES in estimates.attrs["caption"]


def test_a_comparison_says_what_its_models_share_once(tables):
    trials = qb.read_trials(tables["bandit"], quiet=True)
    result = qb.compare([qb.fit(trials, name, "mle", seed=1) for name in ("rw", "qqw")])
    text, estimates = qb.methods_text(result), qb.estimates_table(result)
    assert text.count("softmax") == text.count("inverse temperature") == text.count("guard") == 1
    assert "~" not in text and re.search(r"In qqw, [^.]*guard", text)
    median = result.fits["rw"].subjects["alpha"].median()
    assert float(estimates.loc[("rw", "alpha"), "Median"]) == pytest.approx(median, abs=0.01)


def test_a_derived_quantity_has_its_rows_and_its_definition():
    fit = prior_fit(study(), by={"alpha": "stake"}).derive(gain="alpha * beta", far="beta - 500")
    estimates, posterior = qb.estimates_table(fit), fit.idata["posterior"]
    assert "gain = alpha * beta" in qb.methods_text(fit)
    low, high = (posterior[f"alpha[stake={k}]_median"] * posterior["beta_median"] for k in (1, 5))
    for name, draws in {"gain[stake=1]": low, "gain, stake: 5 - 1": high - low}.items():
        assert float(estimates.loc[name, "Median"]) == pytest.approx(np.median(draws), abs=0.051)
    # A product of positive parameters has no direction to be sure of, but a difference has.
    assert estimates["pd"][["beta", "gain[stake=1]", "far"]].tolist() == ["", "", "> 0.999"]
    assert estimates.loc["gain, stake: 5 - 1", "pd"]


def test_refits_with_a_kernel_are_in_the_text_the_table_and_the_page(tmp_path, monkeypatch):
    sticky = {"alpha": 0.3, "beta": 3, "kernel_rate": 0.5, "kernel_weight": 2}
    table = qb.simulate("rw+kernel", "bandit", subjects=4, trials=150, parameters=sticky, seed=1)
    trials = qb.read_trials(table, quiet=True)
    result = qb.compare([qb.fit(trials, name, "mle", seed=1) for name in ("rw", "rw_asym")])
    text, models = qb.methods_text(result), qb.estimates_table(result).index.unique("Model")
    assert models.tolist() == [*result.with_kernel.fits, *result.fits]
    assert_complete(text, result.with_kernel.fits["rw_asym+kernel"].model)
    assert text.count("score test") == text.count("BIC and AIC") == 1
    assert not any(note in text for note in result.notes)
    assert "Sugawara" in text and "pseudo-R²" in text
    monkeypatch.setattr("qqw_bayes.pages.report.page_html", as_words)
    page = qb.report(result, tmp_path).read_text("utf-8")
    assert result.with_kernel.overview()["AIC"].iloc[1] in page
    assert all(page.count(note) == 1 for note in (result.conclusion, *result.notes))


def as_words(block):
    """In place of HTML, so that no figure is drawn."""
    return block.content.to_string() if block.kind == "table" else block.text


@pytest.mark.parametrize("name", ["two_step_within", "report_retest", "report_nuts_each"])
def test_a_fit_of_the_first_release_is_not_credited_with_todays_sampler(name):
    fit = qb.load(Path(__file__).parents[1] / "inference" / "format_1" / f"{name}.nc")
    text, estimates = qb.methods_text(fit), qb.estimates_table(fit)
    assert_complete(text, fit.model)
    assert "Tran" not in text and ("U-Turn" in text) == ("nuts" in name)
    assert not estimates.index.str.replace(" ", "").has_duplicates


def test_the_command_line_says_a_note_once(tables, qqw):
    signed = tables["bandit"][["subject", "choice", "outcome"]].replace({"outcome": {0: -1}})
    signed.to_csv("signed.csv", index=False)
    note, *_ = qb.read_trials("signed.csv", quiet=True).notes
    run = qqw("fit signed.csv --model rw --method mle")
    assert " ".join((run.out + run.err).split()).count(note) == 1
