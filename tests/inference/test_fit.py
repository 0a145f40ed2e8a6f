import arviz_stats
import numpy as np
import pandas as pd
import pytest
from random_tables import random_table
from scipy import stats
from scipy.special import expit, logit

import qqw_bayes as qb
from qqw_bayes.engines.kernel import Kernel


@pytest.fixture(scope="module")
def awkward():
    """A study with a subject who always picks one option, one with one trial, and one with none."""
    table = qb.simulate("rw", "bandit", subjects=10, trials=60, seed=1)[
        ["subject", "choice", "outcome"]
    ]
    others = pd.DataFrame(
        {
            "subject": ["same"] * 30 + ["once", "never"],
            "choice": [1] * 30 + [2, np.nan],
            "outcome": [1, 0] * 15 + [1, np.nan],
        }
    )
    return qb.read_trials(pd.concat([table, others], ignore_index=True))


@pytest.fixture(scope="module")
def fit(awkward):
    return qb.fit(awkward, "rw", seed=1)


def test_awkward_subjects_converge_by_default_and_are_named(fit):
    assert fit.converged and fit.subjects["converged"].all() and fit.group["converged"].all()
    assert fit.subjects.loc[["same", "once"], "n_obs"].tolist() == [30, 1]
    assert "never" not in fit.subjects.index
    assert "subject(s) never" in repr(fit) and "Subject(s) same gave" in repr(fit)


def test_tables_summarise_the_posterior_that_arviz_sees(fit):
    posterior = fit.idata.posterior
    assert posterior["alpha"].dims == ("chain", "draw", "subject")
    assert posterior["alpha_median"].dims == posterior["alpha_spread"].dims == ("chain", "draw")
    beta, over = posterior["beta"], ("chain", "draw")
    assert fit.subjects["beta"].to_numpy() == pytest.approx(beta.median(over).to_numpy())
    assert fit.subjects["beta_upper"].to_numpy() == pytest.approx(
        beta.quantile(0.95, over).to_numpy()
    )
    assert fit.group.loc["alpha", "mean"] == pytest.approx(posterior["alpha_median"].mean().item())
    checks = fit.diagnostics.query("parameter == 'beta'")["ess_bulk"].to_numpy()
    assert checks == pytest.approx(arviz_stats.ess(fit.idata)["beta"].to_numpy(), rel=0.01)


def test_the_log_prior_and_likelihood_serve_arviz(fit):
    linked = logit(fit.idata.posterior["alpha_median"].to_numpy())
    expected = stats.norm.logpdf(linked, logit(0.25), 1.5)
    assert fit.idata.log_prior["alpha_median"].to_numpy() == pytest.approx(expected)
    tree = fit.add_log_likelihood()
    draw = tree.posterior.to_dataset().isel(chain=1, draw=7)
    total = qb.log_likelihood(fit.trials, "rw", {n: draw[n].to_series() for n in ("alpha", "beta")})
    assert tree.log_likelihood["response"][1, 7].sum().item() == pytest.approx(total.sum())


def test_a_fit_that_has_not_converged_says_so_everywhere(awkward):
    with pytest.warns(
        qb.ConvergenceWarning, match=r"NOT CONVERGED.*alpha_median.*subjects.*budget"
    ):
        short = qb.fit(awkward, "rw", seed=1, draws=30, budget=1)
    assert not short.converged and not short.subjects["converged"].any()
    assert "NOT CONVERGED" in repr(short) and "NOT CONVERGED" in short._repr_html_()


@pytest.mark.parametrize("pooling", ["none", "hierarchical"])
def test_divergences_are_faults(awkward, pooling):
    reckless = {"sampler": "nuts", "target_accept": 0.02, "draws": 60, "warmup": 60, "chains": 2}
    with pytest.warns(qb.ConvergenceWarning, match=r"diverged.*target_accept"):
        qb.fit(awkward.select([1, 2, 3]), "rw", pooling=pooling, seed=1, **reckless)


def test_a_subject_who_never_moves_the_slider_breaks_nothing():
    table = qb.simulate("rw+iid", subjects=8, trials=40, seed=1)
    table.loc[table["subject"] == table["subject"].iloc[0], "report"] = 1.0
    for model in ("rw+iid", "rw"):
        fit = qb.fit(table, model, seed=1)
        assert fit.converged and "same response" in repr(fit)


def test_a_formula_recovers_effects_in_the_users_units():
    rng = np.random.default_rng(0)
    age, patient = rng.uniform(10, 70, 40), np.arange(40) % 2
    base = -1 + 0.02 * (age - 40) + 0.2 * rng.standard_normal(40)
    shift = 0.4 + 0.8 * patient + 0.1 * rng.standard_normal(40)
    values = {"alpha[block=1]": expit(base - shift / 2), "alpha[block=2]": expit(base + shift / 2)}
    design = qb.simulate("rw+iid", subjects=40, trials=60, seed=1)[
        ["subject", "trial", "outcome", "report"]
    ]
    design = design.assign(block=1 + (design["trial"] > 30), age=np.repeat(age, 60))
    design["group"] = np.repeat(np.where(patient, "patient", "control"), 60)
    table = qb.simulate(
        "rw+iid",
        environment=qb.read_trials(design, blocks="fresh"),
        by={"alpha": "block"},
        parameters=values | {"sigma": 0.05},
        seed=2,
    )
    fit = qb.fit(table, "rw+iid", formulas={"alpha": "~ age + group * C(block)"}, seed=1)
    effects = fit.effects.set_index("term")
    truth = {"age": 0.02, "group=patient": 0, "block=2": 0.8, "group=patient:block=2": 0.8}
    assert list(effects.index) == list(truth)
    assert (abs(effects["mean"] - pd.Series(truth)) < 3 * effects["sd"]).all()
    assert effects.loc["age", "sd"] < 0.004 and effects["sd"].max() < 0.15


@pytest.mark.parametrize(
    ("task", "model", "settings", "message"),
    [
        ("report", "qqw+gain+bias", {}, "not identified"),
        ("bandit", "qqw", {"free": ["q0"]}, "not identified"),
        ("bandit", "rw", {"method": "mle", "pooling": "hierarchical"}, "each subject alone"),
        ("bandit", "rw", {"method": "mle", "priors": {"alpha": "beta(2, 2)"}}, "uses no priors"),
        ("bandit", "rw", {"method": "map", "formulas": {"alpha": "~ stake"}}, "hierarchical fit"),
        ("bandit", "rw", {"fixed": {"alpha": 0.1, "beta": 1}}, "Every parameter"),
        ("bandit", "rw", {"chains": 0}, "chains must be"),
        ("bandit", "rw", {"seed": 2**32}, "seed must be"),
        ("bandit", "rw", {"method": "vb"}, "no method 'vb'"),
        ("bandit", "rw", {"chain": 2}, "no setting 'chain'"),
        ("bandit", "rw", {"by": {"alpha": "dose"}}, "no column 'dose'"),
        ("bandit", "rw", {"formulas": {"alpha": "~ print(stake)"}}, "is not a column"),
        ("bandit", "rw", {"formulas": {"alpha": "~ stake + (1 | subject)"}}, "Cannot use"),
        ("bandit", "rw", {"formulas": {"alpha": "~ stake:block"}}, "interaction lacks"),
        ("bandit", "rw", {"formulas": {"alpha": "~ stake + C(stake)"}}, "cannot be told apart"),
        ("bandit", "rw", {"correlated": True, "method": "map"}, "need a hierarchical fit"),
        ("bandit", "rw", {"correlated": True, "pooling": "none"}, "need a hierarchical fit"),
        ("bandit", "rw", {"correlated": "no"}, "takes True or False"),
        ("report", "rw", {"fixed": {"sigma": 0}, "method": "mle"}, "no finite likelihood"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(task, model, settings, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.fit(random_table(task), model, **settings)


def test_a_kernel_that_disagrees_with_stan_stops_the_fit(monkeypatch):
    right = Kernel.totals
    monkeypatch.setattr(Kernel, "totals", lambda *given, **named: right(*given, **named) + 1e-5)
    with pytest.raises(qb.QqwError, match="where Stan gives"):
        qb.fit(random_table("report"), "rw", "mle")


@pytest.mark.filterwarnings("ignore::qqw_bayes.ConvergenceWarning")
def test_what_the_data_cannot_affect_gets_no_estimate_or_is_named():
    table = random_table("report", lengths=(40, 40, 2)).assign(half=lambda t: t["trial"] // 21)
    table["group"] = table["subject"] == "s0"
    by = {"alpha": "group", "q0": "half"}
    fit = qb.fit(table, "rw+iid", pooling="none", by=by, draws=20, warmup=50, budget=1, seed=1)
    blank = fit.subjects.filter(regex=r"\]$").isna()
    assert blank.to_numpy().tolist() == [[1, 0, 0, 1], [0, 1, 0, 1], [0, 1, 0, 1]]
    assert "s2 have no more responses than parameters" in repr(fit)
