import warnings
from dataclasses import replace

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from messages import one_names

import qqw_bayes as qb
from qqw_bayes.comparison import criteria
from qqw_bayes.inference.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.errors.ConvergenceWarning")
SHORT = {"seed": 1, "budget": 1, "chains": 2, "draws": 500, "warmup": 100, "cores": 1}


def read(table):
    return qb.read_trials(table, quiet=True)


def mle(trials, model, **settings):
    return qb.fit(trials, model, "mle", seed=1, starts=4, **settings)


@pytest.fixture(scope="module")
def choices():
    """Learners, one subject who always picks option 1, and one with a single trial."""
    table = qb.simulate("rw", "bandit", subjects=8, trials=40, parameters={"beta": 8}, seed=1)
    table.loc[table["subject"] == "7", "choice"] = 1
    return table[(table["subject"] != "8") | (table["trial"] == 1)]


@pytest.fixture(scope="module")
def sampled(choices):
    return {model: qb.fit(read(choices), model, **SHORT) for model in ("random", "rw")}


@pytest.fixture(scope="module")
def optimised(choices):
    return {model: mle(read(choices), model) for model in ("random", "rw")}


def test_bic_is_at_the_maximum_likelihood_whatever_the_method(choices, sampled):
    first = (choices["choice"] == 1).groupby(choices["subject"], sort=False)
    n, p = first.size(), first.mean()
    best = n * np.log(p**p * (1 - p) ** (1 - p))
    narrow = qb.fit(read(choices), "random", "map", priors={"p_first": "beta(50, 50)"})
    for fit in (sampled["random"], narrow):
        found = qb.compare(fit).subjects["bic"]["random"]
        assert found.to_numpy() == pytest.approx((np.log(n) - 2 * best).to_numpy(), abs=1e-4)


def test_the_refit_keeps_to_the_bounds(choices):
    fit = qb.fit(read(choices), "random", "map", bounds={"p_first": (0.2, 0.8)})
    expected = np.log(40) - 2 * 40 * np.log(0.8)
    assert qb.compare(fit).subjects["bic"]["random"]["7"] == pytest.approx(expected, abs=1e-4)


def test_a_published_map_fit_keeps_its_mode_and_says_so(choices, optimised):
    published = qb.fit(read(choices), "rw", "map", preset="published", seed=1)
    result = qb.compare({"published": published, "plain": optimised["rw"]})
    assert result.loc["published", "bic"] == pytest.approx(published.subjects["bic"].sum())
    assert result.loc["published", "bic"] > result.loc["plain", "bic"] + 1
    assert one_names(result.notes, "published", "mode")


def test_loo_agrees_with_arviz_on_the_full_matrix():
    trials = read(qb.simulate("rw", "report", subjects=4, trials=40, seed=2))
    fit = qb.fit(trials, "rw", **SHORT | {"draws": 1000})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = arviz_stats.loo(fit.add_log_likelihood(), pointwise=True)
    ours = qb.compare(fit)
    # ArviZ smooths every trial, with one relative efficiency for all: Monte Carlo error apart.
    assert ours.loc["rw", "elpd_loo"] == pytest.approx(theirs.elpd, abs=0.25)
    assert ours.loc["rw", "p_loo"] == pytest.approx(theirs.p, abs=0.25)
    gaps = np.abs(ours.scores.by_trial["elpd_loo"]["rw"].to_numpy() - theirs.elpd_i.to_numpy())
    assert np.median(gaps) < 1e-4
    terms = fit.idata["log_likelihood"]["response"].to_numpy().reshape(2000, -1)
    waic = np.log(np.exp(terms).mean(axis=0)).sum() - terms.var(axis=0, ddof=1).sum()
    assert ours.loc["rw", "elpd_waic"] == pytest.approx(waic)


def test_arviz_scores_and_compares_bandits_whose_first_trials_are_constant(choices, sampled):
    trees = {name: replace(fit).add_log_likelihood() for name, fit in sampled.items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?s).*constant")
        found = arviz_stats.loo(trees["rw"], pointwise=True)
        ranking = arviz_stats.compare(trees, round_to="none")
    # Two options of equal value are chosen with probability 1/2, whatever the parameters.
    first = (choices["trial"] == 1).to_numpy()
    assert found.elpd_i.to_numpy()[first] == pytest.approx(np.log(0.5), abs=1e-8)
    assert (found.pareto_k.to_numpy()[first] < 0.5).all() and np.isfinite(found.pareto_k).all()
    ours = qb.compare(sampled)["elpd_loo"]
    assert ranking["elpd"].to_dict() == pytest.approx(ours.to_dict(), abs=0.25)


def test_chunks_and_windows_change_nothing(sampled, monkeypatch):
    whole = criteria.predictive_by_trial(sampled["rw"], Workers())
    monkeypatch.setattr(criteria, "_CELLS_PER_CHUNK", 90_000)
    monkeypatch.setattr(criteria, "_MOST_CELLS", 35_000)
    pd.testing.assert_frame_equal(criteria.predictive_by_trial(sampled["rw"], Workers(2)), whole)


def test_awkward_subjects_are_scored_without_a_false_alarm(sampled):
    result = qb.compare(sampled)
    assert result.best == "rw" and result.criterion == "elpd_loo_subject"
    assert result.subjects["elpd_loo"]["rw"]["8"] == pytest.approx(np.log(0.5))
    # Subject 7's sixth trial, where it stays after three losses, does sway its estimates.
    flagged = criteria.predictive_by_trial(sampled["rw"], Workers())["high_k"]
    assert not flagged["7"].drop(5).any() and not flagged["8"].any()
    assert np.isfinite(result.table.select_dtypes("number").to_numpy()).all()
    assert one_names(result.notes, 7, "same response")


def test_differences_are_clustered_by_subject(sampled):
    result = qb.compare(*sampled.values())
    for name, sign in (("bic", -1), ("elpd_loo", 1), ("elpd_waic", 1), ("elpd_loo_subject", 1)):
        leads = result.subjects[name]["random"] - result.subjects[name]["rw"]
        assert result.loc["random", f"{name}_diff"] == pytest.approx(leads.sum())
        assert result.loc["random", f"{name}_diff_se"] == pytest.approx(8**0.5 * leads.std())
        assert result.loc["random", f"{name}_n_best"] == (sign * leads > 1e-3).sum()


def test_a_fit_that_has_not_converged_is_marked_everywhere(sampled, optimised):
    stuck = replace(optimised["rw"].result, settled=np.arange(8) > 0)
    with pytest.warns(qb.ConvergenceWarning, match="rw"):
        result = qb.compare(replace(optimised["rw"], result=stuck), optimised["random"])
    assert result["converged"].to_dict() == {"rw": False, "random": True}
    assert result.conclusion.startswith("NOT CONVERGED: rw.")
    assert "rw [NOT CONVERGED]" in repr(result) and "rw [NOT CONVERGED]" in result._repr_html_()


def test_mixed_methods_are_ranked_by_bic_and_namesakes_told_apart(sampled, optimised):
    fit = optimised["rw"]
    result = qb.compare([sampled["rw"], fit, fit, mle(fit.trials, "rw", fixed={"beta": 5})])
    assert set(result["model"]) == {
        "rw (hierarchical)",
        "rw (mle) #1",
        "rw (mle) #2",
        "rw (mle, beta=5)",
    }
    assert "elpd_loo" not in result and one_names(result.notes, "LOO", "mcmc")


def test_the_conclusion_says_when_a_lead_is_within_its_error(choices, optimised):
    learners = read(choices).select(range(1, 7))
    assert "rw is the best" in qb.compare(mle(learners, "rw"), mle(learners, "random")).conclusion
    near = [mle(learners, "rw", fixed={"beta": beta}) for beta in (8, 8.1)]
    assert "within its error" in qb.compare(near).conclusion
    assert "are tied" in qb.compare(optimised["rw"], optimised["rw"]).conclusion


def test_one_subject_takes_errors_from_trials(choices):
    alone = read(choices).select("1")
    result = qb.compare([qb.fit(alone, model, **SHORT) for model in ("random", "rw")])
    leads = result.scores.by_trial["elpd_loo"].diff(axis=1).iloc[:, 1]
    assert result["elpd_loo_diff_se"].iloc[1] == pytest.approx(40**0.5 * leads.std())
    assert np.isnan(result["bic_diff_se"]).sum() == 1 and "nan" not in repr(result)


def test_the_order_of_subjects_does_not_matter(choices, optimised):
    backwards = choices.sort_values("subject", ascending=False, kind="stable")
    result = qb.compare(mle(read(backwards), "rw"), optimised["random"])
    pd.testing.assert_frame_equal(result.table, qb.compare(optimised).table, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table[table["subject"] != "3"], 'only one has subject "3"'),
        (lambda table: table.iloc[1:], "281 and 280 trials"),
        (lambda table: table.assign(outcome=1 - table["outcome"]), 'column "outcome" differs'),
    ],
)
def test_different_data_are_refused(choices, optimised, change, cause):
    with pytest.raises(qb.QqwError, match=f"different data: .*{cause}"):
        qb.compare(optimised["rw"], mle(read(change(choices)), "random"))


def test_a_program_with_as_many_trials_of_other_subjects_is_refused(choices, tmp_path):
    (tmp_path / "mine.stan").write_text(qb.Model("rw", "bandit").stan_code("none"))
    one, other = (read(choices.drop(choices.index[row])) for row in (39, 79))
    with pytest.raises(qb.QqwError, match='subject "1"'):
        qb.compare(mle(one, "rw"), mle(other, str(tmp_path / "mine.stan")))


def test_different_scored_trials_are_refused():
    trials = read(qb.simulate("rw", "two_step", subjects=2, trials=20, seed=1))
    with pytest.raises(qb.QqwError, match=r"score different trials \(80 and 60.*--burn-in"):
        qb.compare(mle(trials, "rw"), mle(trials, "rw", burn_in=5))


def test_densities_and_tail_probabilities_are_refused_only_if_a_report_is_censored():
    table = qb.simulate("rw", "report", subjects=2, trials=20, seed=1)
    table["report"] = table["report"].clip(0.01, 0.99)
    assert len(qb.compare(mle(read(table), "rw"), mle(read(table), "rw+iid"))) == 2
    table.loc[3, "report"] = 1.0
    with pytest.raises(qb.QqwError, match=r"rw\+iid.* rw .*scale.* 1 report"):
        qb.compare(mle(read(table), "rw"), mle(read(table), "rw+iid"))


@pytest.mark.parametrize("arguments", [(), ("rw", "qqw"), ([],), ({"a": 1},)])
def test_anything_but_fits_is_refused(arguments):
    with pytest.raises(qb.QqwError, match="results of fit"):
        qb.compare(*arguments)


def test_labels_stay_text_and_files_are_not_replaced(optimised, tmp_path):
    result = qb.compare({"=<b>": optimised["rw"], "plain": optimised["random"]})
    assert "=<b>" not in result._repr_html_() and "=&lt;b&gt;" in result._repr_html_()
    result.to_csv(tmp_path / "table.csv")
    written = pd.read_csv(tmp_path / "table.csv")
    assert list(written) == list(result.columns) and written["model"][0] == "'=<b>"
    assert written["bic"].tolist() == pytest.approx(result["bic"].tolist(), rel=1e-14)
    with pytest.raises(qb.QqwError, match="already exists"):
        result.to_csv(tmp_path / "table.csv")


def test_a_subject_who_decides_the_ranking_is_named():
    """Nine subjects split their choices evenly, and one never varies."""
    choice = [1, 2] * 9 * 20 + [1] * 40
    table = pd.DataFrame({"subject": np.repeat(list("ABCDEFGHIZ"), 40), "choice": choice})
    trials = read(table.assign(outcome=[0, 1, 1, 0] * 100))
    leaning = mle(trials, "random", bounds={"p_first": (0.6, 1)})
    result = qb.compare(
        {"leaning": leaning, "even": mle(trials, "random", bounds={"p_first": (0, 0.5)})}
    )
    assert result.best == "leaning"
    assert one_names(result.cautions, "Z", "constant", "flips")


TINY = SHORT | {"draws": 50, "warmup": 50}


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_bic_fits_and_counts_each_subject_s_slopes(choices, unit):
    """A slope frees the second half's rate of choosing option 1. Subject 8 has no second half."""
    table = choices.assign(late=(choices["trial"] > 20) * unit, first=choices["choice"] == 1)
    halves = table.groupby(["subject", "late"], sort=False)["first"]
    n, p = halves.size(), halves.mean()
    best = (n * np.log(p**p * (1 - p) ** (1 - p))).groupby("subject")
    expected = best.size() * np.log(n.groupby("subject").sum()) - 2 * best.sum()
    fit = qb.fit(read(table), "random", formulas={"p_first": "~ late"}, **TINY)
    found = criteria.bic_by_subject(fit, Workers())["bic"]
    assert found.to_dict() == pytest.approx(expected.to_dict(), abs=1e-2)


def test_a_formula_within_subjects_has_the_bic_of_a_value_for_each_level():
    trials = read(qb.simulate("rw", "bandit", subjects=4, seed=2).eval("late = 1 * (trial > 50)"))
    sloped = qb.fit(trials, "rw", formulas={"alpha": "~ late"}, **TINY)
    expected = qb.fit(trials, "rw", "mle", by={"alpha": "late"}, seed=1).subjects["bic"]
    found = qb.compare(sloped).subjects["bic"]["rw"]
    assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-2)


@pytest.mark.parametrize(
    ("design", "term"),
    [
        ({"formulas": {"alpha": "~ arm"}}, "alpha:arm=b"),
        ({"by": {"alpha": "arm"}}, "alpha by arm"),
    ],
)
def test_bic_gives_no_verdict_on_how_subjects_differ(choices, design, term):
    trials = read(choices.assign(arm=np.where(choices["subject"] < "5", "a", "b")))
    plain, designed = qb.fit(trials, "rw", **TINY), qb.fit(trials, "rw", **design, **TINY)
    result = qb.compare(plain, designed)
    assert result.table.filter(like="bic").isna().all(axis=None)
    assert "BIC" not in result.overview() and "nan" not in repr(result)
    assert "BIC" not in " ".join([result.conclusion, *result.cautions])
    assert one_names(result.notes, "BIC", "AIC", term)
    with pytest.raises(qb.QqwError, match="bic"):
        qb.plot.comparison(result, criterion="bic")
    shared = qb.compare(designed)
    assert shared.table[["bic", "aic"]].notna().all(axis=None) and one_names(shared.notes, term)
    with pytest.raises(qb.QqwError, match=f"{term}.*BIC"):
        qb.compare(designed, mle(trials, "rw"))


def test_bic_gives_no_verdict_on_correlations(choices):
    result = qb.compare([qb.fit(read(choices), "rw", correlated=x, **TINY) for x in (None, False)])
    assert result.table.filter(like="bic").isna().all(axis=None)
    assert one_names(result.notes, "BIC", "correlations")


def test_bic_declares_no_tie_between_priors(choices, sampled):
    trials, narrow = read(choices), {"p_first": "beta(50, 50)"}
    modes = [qb.fit(trials, "random", "map", priors=priors, seed=1) for priors in ({}, narrow)]
    assert qb.compare(modes).conclusion.startswith("BIC cannot tell")
    unpooled = qb.fit(trials, "random", pooling="none", priors=narrow, **SHORT)
    assert "BIC" not in qb.compare(sampled["random"], unpooled).conclusion
