"""The whole analysis, on simulated learners whose rule is known."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from messages import one_names
from scipy.stats import linregress

import qqw_bayes as qb
from qqw_bayes.discovery import stable_point_test, stable_points
from qqw_bayes.discovery.instruments import Instrumented
from qqw_bayes.discovery.library import equation_text, everywhere
from qqw_bayes.discovery.refit import Candidate, Contest
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.models.expression import parse

QUICK = {"simulations": 4, "resamples": 20, "starts": 4, "seed": 1, "cores": 1}


def learners(model, subjects=30, **values):
    table = qb.simulate(model, subjects=subjects, parameters=values, environment="study2", seed=1)
    # Columns that are named like the weights of a found equation must not stand in its way.
    return qb.read_trials(table.assign(a=1, b=1), quiet=True)


@pytest.fixture(scope="module")
def noisy_linear():
    return qb.discover(learners("rw", alpha=0.2, sigma=0.2, autocorrelation=0), **QUICK)


@pytest.fixture(scope="module")
def quadratic():
    return qb.discover(learners("qqw", a=0.15, b=0.3, sigma=0.08), **QUICK | {"starts": 8})


def test_a_false_quadratic_is_exposed(noisy_linear):
    found = noisy_linear
    assert (found.sparse_equation, found.sparse_rule.name) == ("a*r - b*Q^2", "qqw")
    assert (found.supported_equation, found.rule.name) == ("alpha*(r - Q)", "rw")
    assert found.terms["verdict"].to_dict() == {"r": "supported", "Q^2": "not supported"}
    square = found.terms.loc["Q^2"]
    assert square["null_inclusion"] > 0.9
    assert square["least_squares"] < square["weight"] and square["upper"] < 0
    assert "alpha*(r - Q)" in str(found).splitlines()[0]
    assert one_names(str(found).splitlines(), "quadratic", "not supported")


def test_instruments_find_no_curve_in_linear_learners(noisy_linear):
    """One small study in twenty lies two errors from 0, so the weight is judged on a large one."""

    def square(subjects):
        trials = learners("rw", subjects, alpha=0.2, sigma=0.2, autocorrelation=0)
        rows = regression_rows(trials)
        return Instrumented(trials, rows).estimate(rows).loc["Q^2"]

    assert abs(square(600)["estimate"]) < 0.05
    reported = noisy_linear.terms.loc["Q^2", ["iv_estimate", "iv_se"]]
    assert reported.tolist() == pytest.approx(square(30).tolist())


def test_simulated_studies_have_the_data_s_noise(noisy_linear):
    simulated = noisy_linear.simulations.query("model == 'rw' and term == 'Q^2'")["weight"]
    assert simulated.nunique() == 4
    assert simulated.mean() == pytest.approx(noisy_linear.terms.loc["Q^2", "weight"], abs=0.02)


def test_a_real_quadratic_is_supported_and_can_be_fitted(quadratic):
    assert quadratic.supported_equation == "a*r - b*Q^2"
    square = quadratic.terms.loc["Q^2"]
    assert (square["verdict"], square["null_iv"]) == ("supported", 0)
    fit = qb.fit(quadratic.trials, quadratic.rule, "mle", starts=8, seed=1)
    assert fit.subjects[["a", "b"]].median().tolist() == pytest.approx([0.15, 0.3], abs=0.02)


def test_z_is_the_mean_lead_over_its_standard_error(quadratic):
    ours, rival = (quadratic.fits[m].subjects["log_lik"] for m in ("qqw", "rw+gain+bias"))
    lead = (ours - 5) - (rival - 6)
    found = quadratic.tests.set_index(["model", "rival"]).loc[("qqw", "rw+gain+bias"), "z"]
    assert found == pytest.approx(lead.mean() / (lead.std() / np.sqrt(30)))


def test_the_benchmark_s_short_cut_decides_as_discover_does(noisy_linear):
    contest = Regression(noisy_linear.trials).contest(starts=4, seed=1, cores=2)
    assert contest.winner.model.rule == noisy_linear.rule
    assert contest.table.equals(noisy_linear.refits)


def test_a_curve_gets_no_credit_for_another_term_s_work():
    trials = learners("a*r - b*Q + c*t", 15, a=0.1, b=0.3, c=0.0015, sigma=0.03)
    weights = {parse("r"): 0.1, parse("Q^2"): -0.3, parse("t"): 0.001}
    rule = qb.Rule.from_equation("a*r - b*Q^2 + c*t", bounds={"c": (0, 0.01)})
    grid = everywhere(regression_rows(trials).variables)
    entered = [Candidate(qb.Model(rule), rule.name, weights)]
    contest = Contest(trials, entered, grid, starts=4, seed=1, cores=1)
    beaten = contest.tests.set_index("rival")["beaten"]
    assert beaten.drop("a*r + b*t - c*Q").all() and not beaten["a*r + b*t - c*Q"]
    assert contest.winner.name != rule.name


@pytest.mark.parametrize(("lead", "wins"), [(1.1, False), (4.4, True)])
def test_a_challenger_must_lead_by_4_however_well_the_subjects_agree(lead, wins):
    entered = Candidate(qb.Model("qqw"), "a*r - b*Q^2", {parse("r"): 1, parse("Q^2"): -1})

    def fitter(trials, model, method):
        scores = np.linspace(0.9, 1.1, 10) * lead / 10 * (model.name == entered.model.name)
        subjects = pd.DataFrame({"n_obs": 50, "log_lik": scores + len(model.free)})
        return SimpleNamespace(subjects=subjects)

    grid = everywhere(regression_rows(learners("rw", 2)).variables)
    contest = Contest(None, [entered], grid, fitter)
    assert (contest.tests["z"] > 10).all() and (contest.winner is entered) == wins


def test_an_idle_term_is_not_carried_along_by_a_real_one():
    trials = learners("qqw", 10, a=0.15, b=0.3, sigma=0.03)
    square, grid = {parse("r"): 1, parse("Q^2"): -1}, everywhere(regression_rows(trials).variables)
    longer = square | {parse("Q*r"): 1}
    entered = [Candidate(qb.Model(equation_text(x)), equation_text(x), x) for x in (square, longer)]
    contest = Contest(trials, entered, grid, starts=8, seed=1, cores=1)
    assert contest.tests.query("not beaten")["rival"].tolist() == ["a*r - b*Q^2"]
    assert contest.winner.equation == "a*r - b*Q^2"


def test_a_rule_from_the_user_s_own_terms_is_found_and_usable():
    trials = learners("a*r - b*Q^4", 15, a=0.15, b=0.4, sigma=0.02)
    found = qb.discover(trials, library=["r"], terms=["Q^4"], recipe="published", **QUICK)
    assert found.rule.equation == found.supported_equation == "a*r - b*Q^4"
    assert found.terms["verdict"].tolist() == ["supported", "supported", "not supported"]
    assert found.r2_published == pytest.approx(found.r2, abs=0.01)
    assert np.isfinite(qb.simulate(found.rule, "bandit", seed=1)["outcome"]).all()


def test_the_json_is_strict_and_its_equations_are_rules(quadratic, tmp_path):
    path = tmp_path / "discovery.json"
    quadratic.save(path)
    saved = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert saved == quadratic.to_dict()
    assert qb.Rule.from_equation(saved["supported_equation"]).name == "a*r - b*Q^2"
    assert qb.Rule.from_equation(saved["sparse_equation"]).name == quadratic.sparse_equation
    assert [row["size"] for row in saved["path"]] == list(range(1, 21))
    with pytest.raises(qb.QqwError, match="already exists"):
        quadratic.save(path)


def test_the_sparse_stable_point(noisy_linear):
    a, b = noisy_linear.terms["weight"].abs()
    points = noisy_linear.stable_point
    assert points["estimate"].tolist() == pytest.approx([np.sqrt(a / b), a / b])
    assert points["estimate"].between(points["lower"], points["upper"]).all()
    assert noisy_linear.stable_point_test.loc[(1, "below"), "p"] < 0.001


@pytest.mark.filterwarnings("ignore::qqw_bayes.errors.ConvergenceWarning")
def test_posterior_stable_points(quadratic):
    trials = quadratic.trials.select(quadratic.trials.subjects[:4])
    fit = qb.fit(trials, "qqw+iid", seed=1, chains=2, draws=100, warmup=100, budget=1, cores=1)
    group, each = stable_points(fit), stable_points(fit, by_subject=True)
    assert group["median"].tolist() == pytest.approx([np.sqrt(0.5), 0.5], abs=0.03)
    draws = fit.idata["posterior"].to_dataset().sel(subject=trials.subjects[2])
    expected = np.quantile(draws["a"] / draws["b"], [0.5, 0.025, 0.975])
    assert each.loc[(trials.subjects[2], "crossing_point")].tolist() == pytest.approx(expected)
    with pytest.raises(qb.QqwError, match="need the posterior"):
        stable_points(quadratic.fits["qqw"])


def test_plots_show_the_result_s_numbers(noisy_linear):
    lines = {x.get_label(): x for x in qb.plot.changes(noisy_linear).axes[0].get_lines()}
    seen = noisy_linear.changes.loc[1, "mean"].to_numpy()
    assert lines["Data"].get_ydata() == pytest.approx(seen)
    assert lines["rw: reports"].get_ydata() == pytest.approx(seen, abs=0.06)
    assert lines["rw: belief"].get_ydata()[[0, -1]] == pytest.approx([0.2, 0], abs=0.03)
    path = qb.plot.sparsity_path(noisy_linear).axes[0].get_lines()[1]
    assert path.get_ydata()[1] == noisy_linear.r2_held_out
    data = qb.plot.term_evidence(noisy_linear, "Q**2").axes[1].get_lines()[-1]
    assert data.get_xdata()[0] == noisy_linear.terms.loc["Q^2", "iv_estimate"]
    with pytest.raises(qb.QqwError, match="no model 'kalman'"):
        qb.plot.changes(noisy_linear, "kalman")


def test_a_ragged_study_with_blocks_and_silent_subjects():
    world = qb.environments.Reports(drift=0.1, blocks=2)
    table = qb.simulate("rw", subjects=6, trials=30, environment=world, seed=1).iloc[:-20]
    first, second = table["subject"].unique()[:2]
    table.loc[table["subject"] == first, "report"] = np.nan
    table.loc[table["subject"] == second, "report"] = 1.0
    found = qb.discover(table, library="rw", **QUICK | {"starts": None})
    assert "48 starts" in qb.methods_text(found)
    assert (found.settings["subjects"], found.settings["rows"]) == (5, 4 * 28 + 9)
    assert found.enough_subjects is None and found.stable_point is None
    assert np.isfinite(found.refits["score"]).all() and json.loads(found.to_json())


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda t: t[t["subject"] == t["subject"][0]], {}, "3 or more"),
        (lambda t: t.assign(report=0.5), {}, "change in the report"),
        (lambda t: t.assign(report=t["report"].where(t["trial"] % 2 == 0)), {}, "No two adjacent"),
        (lambda t: qb.simulate("rw", "two_step", seed=1), {}, "two_step"),
        (None, {"terms": ["a*Q"]}, "'a'"),
        (None, {"terms": "log(Q)"}, "not finite"),
        (None, {"library": []}, "empty"),
        (None, {"library": "cod"}, "'code'"),
        (None, {"recipe": "paper"}, "'paper'"),
        (None, {"ridge": 0}, "ridge"),
        (None, {"seed": -1}, "seed"),
    ],
)
def test_bad_input(change, settings, message):
    table = qb.simulate("rw", subjects=4, trials=10, seed=1)
    with pytest.raises(qb.QqwError, match=message):
        qb.discover(change(table) if change else table, **settings)


def test_a_threshold_outside_the_reports_gives_no_estimate():
    table = qb.simulate("rw", subjects=4, trials=10, seed=1)
    assert stable_point_test(table.assign(report=0.6), 0.1).isna().all(axis=None)
    with pytest.raises(qb.QqwError, match="between 0 and 1"):
        stable_point_test(table, 68)


def test_identical_subjects_get_the_errors_of_least_squares():
    values = {"alpha": 0.2, "sigma": 0.2, "autocorrelation": 0}
    one = qb.simulate("rw", subjects=1, trials=40, parameters=values, seed=1)
    table = pd.concat(one.assign(subject=name) for name in "ABC")
    earlier = np.append(0.5, one["report"][:-1])
    rewarded = one["outcome"] == 1
    line = linregress(
        np.tile(earlier[rewarded] < 0.6, 3), np.tile((one["report"] - earlier)[rewarded], 3)
    )
    found = stable_point_test(table, 0.6).loc[(1, "below"), ["estimate", "se"]]
    assert found.tolist() == pytest.approx([line.slope, line.stderr], rel=1e-3)
