"""Discovery from choices. benchmarks/discovery_choices.py measures how often it is right."""

import json
import shlex
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal

import qqw_bayes as qb
from qqw_bayes.discovery.choices import analysis
from qqw_bayes.discovery.choices.library import Library
from qqw_bayes.discovery.choices.marginal import fit_group
from qqw_bayes.discovery.choices.search import Search, winsorised_duel
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem

QUICK = {"simulations": 2, "resamples": 20, "starts": 2, "seed": 1}


def study(model="rw", subjects=16, trials=150, environment="drifting", **parameters):
    sizes = {"subjects": subjects, "trials": trials, "environment": environment}
    return qb.simulate(model, "bandit", parameters=parameters, seed=1, **sizes)


def plain_problem(table, **reading):
    return Problem(qb.read_trials(table, quiet=True, **reading), qb.Model("rw", "bandit"))


def test_the_evidence_and_the_group_match_quadrature():
    table = study(subjects=30, trials=80)
    found = fit_group(plain_problem(table), np.random.default_rng(1))
    grid = np.stack(np.meshgrid(np.linspace(-6, 5, 90), np.linspace(-2, 4.5, 90)), -1).reshape(
        -1, 2
    )
    alpha, beta = expit(grid[:, 0]), np.exp(grid[:, 1])
    log_joint = []
    for _, own in table.groupby("subject", sort=False):
        value = np.full((2, len(grid)), 0.5)
        total = multivariate_normal(found.group.mean, found.group.covariance).logpdf(grid)
        for choice, outcome in zip(own["choice"].astype(int) - 1, own["outcome"], strict=True):
            total -= np.logaddexp(0, beta * (value[1 - choice] - value[choice]))
            value[choice] += alpha * (outcome - value[choice])
        log_joint.append(total)
    evidence = logsumexp(log_joint, axis=1)
    assert found.log_evidence == pytest.approx(evidence + np.log(11 / 89 * 6.5 / 89), abs=0.1)
    # At a maximum of the evidence, the group's mean is that of its subjects' posteriors.
    posterior = np.exp(log_joint - evidence[:, None]).mean(axis=0)
    assert found.group.mean == pytest.approx(posterior @ grid, abs=0.03)


@pytest.mark.parametrize(
    ("terms", "ours", "model", "theirs"),
    [
        ({"asymmetry"}, {"asymmetry": 0.5}, "rw_asym", {"alpha_pos": 0.45, "alpha_neg": 0.15}),
        ({"curvature"}, {"curvature": -1}, "qqw", {"a": 0.3, "b": 0.3}),
        # Choices cannot see the scale of values: separate weights for r and Q only move q0.
        ({"q0"}, {"q0": 0.25}, "linear", {"a": 0.6, "b": 0.3, "beta": 2}),
        # With two options, fictive updates are forgetting at the learning rate.
        ({"fictive"}, {}, "rw+forgetting", {"forgetting_rate": 0.3, "beta": 8}),
        ({"fictive", "fictive_weight"}, {"fictive_weight": 0}, "rw", {}),
    ],
)
def test_terms_are_the_models_that_the_manual_says(terms, ours, model, theirs):
    table, shared = study(subjects=1, trials=40), {"alpha": 0.3, "beta": 4}
    own = Library(plain_problem(table), None, ()).model(terms)
    theirs = {x: (shared | theirs)[x] for x in qb.Model(model, "bandit").free}
    expected = qb.log_likelihood(table, model, theirs).item()
    assert qb.log_likelihood(table, own, shared | ours).item() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:This table alone")
def test_the_library_holds_only_what_these_choices_could_identify():
    def library(environment, *further, **reading):
        table = study(subjects=3, trials=30, environment=environment)
        return Library(plain_problem(table, **reading), None, further)

    bandit = qb.environments.Bandit
    binary = library(bandit(), "1", "r^2", "Q*r", "Q^3", "bonus")
    assert {"asymmetry", "curvature", "c4", "bonus"} <= set(binary.terms)
    assert not {"product", "utility", "confirmation", "c1", "c2", "c3"} & set(binary.terms)
    assert len(binary.notes) == 3
    assert {"product", "utility"} <= set(library(bandit(noise=0.2)).terms)
    assert {"forgetting", "fictive"} & set(library(bandit(options=3)).terms) == {"forgetting"}
    both_shown = set(library(bandit(unchosen_feedback=True)).terms)
    assert {"forgetting", "fictive", "confirmation"} & both_shown == {"confirmation"}
    signed = library(bandit(outcomes=(-1, 1)), signed_outcomes=True)
    assert str(signed.terms["curvature"].expression) == "Q^2 - 1"


def test_every_supported_term_passes_its_own_test():
    search = Search.__new__(Search)
    search.library = Library(plain_problem(study(subjects=3, trials=20)), None, ())
    rng, names = np.random.default_rng(1), ("asymmetry", "forgetting", "kernel")
    sets = [frozenset(x for k, x in enumerate(names) if bits >> k & 1) for bits in range(8)]
    sizes = set()
    for _ in range(100):
        scores = {x: rng.normal(0.3 * len(x), rng.uniform(0.1, 1.5), 20) for x in sets}
        search.fits = {x: SimpleNamespace(scores=scores[x]) for x in sets}
        winner = search.supported()
        sizes.add(len(winner))
        assert all(search.duel(winner, winner - {name}).beaten for name in winner)
    assert sizes == {0, 1, 2, 3}


@pytest.fixture(scope="module")
def sticky():
    table = study("rw+kernel", kernel_weight=2, kernel_rate=0.4)
    table.loc[::17, ["choice", "outcome"]] = np.nan
    return qb.discover(table, library=["asymmetry"], **QUICK)


def test_perseveration_does_not_pass_for_asymmetric_learning(sticky):
    scores = sticky.refits["score"]
    assert scores["rw + asymmetry"] > scores["rw"] + 10
    assert sticky.model.name == "rw+kernel"
    kernel = sticky.terms.loc["kernel"]
    assert kernel["weight"] == pytest.approx(2, abs=0.5)
    assert (kernel["inclusion"], kernel["null_inclusion"]) == (1, 0)
    assert list(sticky.terms["power"].notna()) == list(sticky.terms.index != "kernel")
    assert "repeated" in sticky.conclusion[1]
    assert sticky.path.loc[sticky.path["chosen"], "model"].to_dict() == {1: "rw + kernel"}


def test_the_result_is_saved_plotted_and_reported(sticky, tmp_path):
    saved = json.loads(sticky.to_json())
    assert (saved["supported_model"], len(saved["terms"])) == ("rw+kernel", len(sticky.terms))
    labels = qb.plot.term_evidence(sticky).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == list(sticky.terms.index)
    page = qb.report(sticky, tmp_path).read_text(encoding="utf-8")
    assert page.count("<img") == 4 and "Huys, Cools" in page
    with pytest.raises(qb.QqwError, match="reports"):
        qb.plot.changes(sticky)


def test_cores_do_not_change_the_result_and_the_bar_covers_the_work(sticky, monkeypatch):
    shown, fitted_beside_bar, is_open = [], [], []

    @contextmanager
    def working(title, cores, progress):
        is_open.append(True)
        yield Workers(cores, lambda **update: shown.append(update))
        is_open.clear()

    def watched(*arguments):
        fitted_beside_bar.append(bool(is_open))
        return fit_group(*arguments)

    monkeypatch.setattr(analysis, "working", working)
    monkeypatch.setattr(analysis, "fit_group", watched)
    again = qb.discover(sticky.trials, library=["asymmetry"], cores=1, **QUICK)
    assert again.to_dict() == sticky.to_dict()
    assert fitted_beside_bar == [True]
    assert QUICK["resamples"] in [update.get("total") for update in shown]


def test_the_path_has_the_best_of_each_size_even_if_another_is_supported(sticky):
    columns = {"terms": [1, 1, 0], "score": [-10, -12, -50], "supported": [False, True, False]}
    refits = pd.DataFrame(columns, pd.Index(["rw + trend", "rw + kernel", "rw"], name="model"))
    result = replace(sticky, refits=refits, path=analysis._path(refits))
    assert result.path["model"].tolist() == ["rw", "rw + trend"]
    *_, best, supported = qb.plot.sparsity_path(result).axes[0].lines
    assert best.get_xydata().tolist() == [[0, -38], [1, 2]]
    assert supported.get_xydata().tolist() == [[1, 0]] and "kernel" in supported.get_label()


@pytest.mark.slow
def test_two_mechanisms_are_found_and_named():
    values = {"alpha_pos": 0.6, "alpha_neg": 0.15, "forgetting_rate": 0.1, "beta": 6}
    table = study("rw_asym+forgetting", **values)
    result = qb.discover(table, library=["asymmetry", "forgetting", "fictive"], **QUICK)
    assert result.model.name == "rw_asym+forgetting"
    assert result.terms["weight"]["asymmetry"] == pytest.approx(0.6, abs=0.2)
    assert "Good news" in result.conclusion[1] and "towards 0.5" in result.conclusion[2]


@pytest.mark.slow
def test_a_column_is_a_term_and_the_command_says_how_to_fit_it(qqw):
    stakes = qb.environments.Bandit(drift=0.1, conditions={"stake {x}": [0, 1]})
    rates = {"alpha[stake {x}=0]": 0.4, "alpha[stake {x}=1]": 0.02, "beta": 8}
    model = qb.Model("rw", "bandit", by={"alpha": "stake {x}"})
    study(model, subjects=8, environment=stakes, **rates).to_csv("study.csv", index=False)
    line = "discover study.csv --library rw --simulations 2 --starts 2 --seed 1 --term"
    found = qqw(line, "`stake {x}`*(r - Q)")
    flags = shlex.split(found.out.splitlines()[-1].partition(": ")[2])
    assert flags == ["--model", "alpha*(r - Q + c1*`stake {x}`*(r - Q))", "--bound", "c1=-1,1"]
    assert "falls" in found.out
    assert qqw("fit study.csv --method map", *flags).code == 0


@pytest.mark.slow
def test_one_subject_who_always_presses_one_button_hides_nothing():
    table = study("rw+bias", subjects=14, trials=100, bias=0.7, beta=5)
    table.loc[table["subject"] == table["subject"][0], "choice"] = 1
    assert qb.discover(table, library="rw", **QUICK).model.name == "rw+bias"


def test_a_winsorised_duel_keeps_its_level():
    rng = np.random.default_rng(1)
    for count in (5, 14, 60):
        wins = [winsorised_duel(lead, 0).beaten for lead in rng.normal(0, 100, (1000, count))]
        assert 0.005 < np.mean(wins) < 0.06


def test_choices_that_ignore_outcomes_are_said_to():
    table = study("kernel", subjects=8, trials=80, kernel_weight=2)
    table["outcome"] *= 40 + 40 * (table["trial"] % 2)
    result = qb.discover(table, library="rw", **QUICK)
    assert "no clear learning" in result.conclusion[0]
    assert "80" in result.notes[0], "the units of r and Q"


@pytest.mark.parametrize(
    ("change", "settings", "fact"),
    [
        (lambda t: t[t["subject"] == t["subject"][0]], {}, "3 or more"),
        (lambda t: t.assign(outcome=1), {}, "outcome"),
        (None, {"terms": ["a*Q"]}, "'a'"),
        (None, {"terms": ["forgeting"]}, "forgetting"),
        (None, {"terms": "log(Q)"}, "log"),
        (None, {"terms": ["`steak`*r"]}, "steak"),
        (None, {"terms": [f"Q^{k}" for k in range(3, 40)]}, "30"),
        (None, {"library": "code"}, "code"),
        (None, {"recipe": "published"}, "recipe"),
        (None, {"starts": 1}, "starts"),
    ],
)
def test_bad_input(change, settings, fact):
    table = study(subjects=4, trials=10)
    with pytest.raises(qb.QqwError, match=fact):
        qb.discover(change(table) if change else table, **settings)
