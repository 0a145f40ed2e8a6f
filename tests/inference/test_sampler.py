"""The blocked sampler against NUTS, quadrature and simulation-based calibration."""

import io
import json

import numpy as np
import oracles
import pandas as pd
import pytest
from nuts_references import CASES, FILE, moments
from scipy import stats
from scipy.special import expit, softmax

import qqw_bayes as qb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mcmc.chains import Chains, Moves, Setting
from qqw_bayes.inference.mcmc.draws import Draws, Sampling
from qqw_bayes.inference.mcmc.group import Group, GroupState
from qqw_bayes.inference.mcmc.mixture import LaneMixture, Mixture
from qqw_bayes.inference.mcmc.repair import LARGEST_PULL, pull_on_group, redraw
from qqw_bayes.inference.mcmc.sampler import Sampler
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.ConvergenceWarning")


def be_thorough(monkeypatch):
    """Make the sampler take the measures that it reserves for rounds that went badly."""
    warm_up = Sampler.warm_up

    def thoroughly(sampler, sweeps):
        draws = warm_up(sampler, sweeps)
        sampler.become_thorough(draws)
        return draws

    monkeypatch.setattr(Sampler, "warm_up", thoroughly)


@pytest.mark.parametrize("case", CASES)
def test_means_and_sds_agree_with_a_long_nuts_run(case, monkeypatch):
    (task, model, settings), nuts = CASES[case], json.loads(FILE.read_text())[case]
    # Make every kind of move, whether or not this posterior calls for it.
    monkeypatch.setattr("qqw_bayes.inference.mcmc.sampler._RIDGE_CORRELATION", 0)
    if task == "report" or "correlated" in settings:
        be_thorough(monkeypatch)
    table = pd.read_csv(io.StringIO(nuts["table"]))
    ours, our_errors = moments(qb.fit(table, model, seed=1, draws=2000, budget=2, **settings))
    assert nuts["passed"] and nuts["diverged"] <= 0.005
    theirs, their_errors = nuts["moments"], nuts["errors"]
    distance = (ours - theirs) / np.hypot(our_errors, their_errors)
    assert np.abs(distance).max() < 4
    assert np.sqrt((distance**2).mean()) < 1.5


@pytest.mark.parametrize(
    ("pooling", "thorough"), [("none", False), ("hierarchical", False), ("hierarchical", True)]
)
def test_two_separate_modes_get_the_weights_that_quadrature_gives(pooling, thorough, monkeypatch):
    if thorough:
        be_thorough(monkeypatch)
    # The learning rate is the same for one positive and one negative root.
    rule = qb.Rule.from_equation("(k^2 + 0.6*k^3)*(r - Q)", bounds={"k": (-1, 1)})
    values = {"alpha": 0.2, "q0": 0.5, "sigma": 0.1}
    table = qb.read_trials(
        qb.simulate("rw+iid", subjects=3, trials=40, parameters=values, seed=1)
    ).table
    priors = {"k": "link_normal(0.4, 1)"}
    if pooling == "hierarchical":
        priors = {"k": "link_normal(0.4, 0.001)", "k_spread": "lognormal(0, 0.001)"}
    fixed = {"q0": 0.5, "sigma": 0.1}
    fit = qb.fit(table, rule, pooling=pooling, options=["iid"], priors=priors, fixed=fixed, seed=1)
    assert fit.converged

    z = np.linspace(-3, 3, 241)
    k = 2 * expit(z) - 1
    for subject, own in table.groupby("subject"):
        log_lik = [oracles.report(own, "rw+iid", fixed | {"alpha": x**2 + 0.6 * x**3}) for x in k]
        density = np.exp(log_lik - np.max(log_lik)) * stats.norm.pdf(z, 0.4, 1)
        assert density[120] < 1e-6 * density.max()
        expected = density[z < 0].sum() / density.sum()
        assert 0.2 < expected < 0.8
        found = (fit.idata.posterior["k"].sel(subject=subject) < 0).mean().item()
        assert found == pytest.approx(expected, abs=0.035)


def uniformity(draws, truth):
    """The p-value of the true values' ranks among draws shaped (chain, draw, ...)."""
    return stats.kstest((draws < truth).mean(axis=(0, 1)).ravel(), "uniform").pvalue


@pytest.mark.parametrize(("distortion", "calibrated"), [(1, True), (1.3, False)])
def test_calibration_per_subject_passes_unless_the_likelihood_is_wrong(distortion, calibrated):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"alpha": rng.beta(2, 3, 300), "beta": rng.gamma(4, 1, 300)})
    simulated = {"alpha": truth["alpha"].to_numpy(), "beta": distortion * truth["beta"].to_numpy()}
    table = qb.simulate("rw", "bandit", parameters=simulated, trials=60, seed=1)
    priors = {"alpha": "beta(2, 3)", "beta": "gamma(4, 1)"}
    fit = qb.fit(
        table, "rw", pooling="none", priors=priors, draws=200, warmup=100, budget=1, seed=1
    )
    worst = min(uniformity(fit.idata.posterior[n].to_numpy(), truth[n].to_numpy()) for n in truth)
    assert (worst > 0.005) == calibrated


def test_hierarchical_calibration():
    rng = np.random.default_rng(0)
    priors = {
        "alpha": "link_normal(-1, 1)",
        "beta": "link_normal(1, 0.5)",
        "beta_spread": "normal(0, 0.5)",
    }
    draws, truths = [], []
    for seed in range(40):
        location, spread = rng.normal([-1, 1], [1, 0.5]), np.abs(rng.normal(0, [1, 0.5]))
        z = rng.normal(location, spread, (6, 2)).T
        values = {"alpha": expit(z[0]), "beta": np.exp(z[1])}
        table = qb.simulate("rw", "bandit", parameters=values, trials=30, seed=seed)
        fit = qb.fit(
            table, "rw", priors=priors, chains=2, draws=200, warmup=80, budget=1, seed=seed
        )
        first_subject = fit.draws.z[..., 0]
        draws.append(np.concatenate([fit.draws.group_columns(), first_subject], axis=2))
        truths.append(np.concatenate([location, spread, z[:, 0]]))
    draws, truths = np.stack(draws, axis=-1), np.stack(truths, axis=-1)
    assert min(uniformity(draws[:, :, k], truths[k]) for k in range(6)) > 0.002
    assert uniformity(draws, truths) > 0.005


def test_a_conjugate_posterior_is_exact():
    table = pd.DataFrame({"subject": "A", "choice": [1] * 9 + [2], "outcome": [0, 1] * 5})
    fit = qb.fit(table, "random", priors={"p_first": "beta(2, 1)"}, draws=5000, seed=1)
    found, exact = fit.subjects.iloc[0], stats.beta(11, 2)
    expected = [exact.median(), exact.std(), *exact.ppf([0.05, 0.95])]
    columns = ["p_first", "p_first_sd", "p_first_lower", "p_first_upper"]
    assert found[columns].tolist() == pytest.approx(expected, abs=0.007)


@pytest.mark.parametrize(
    "settings", [{"pooling": "none"}, {"formulas": {"beta": "~ age"}, "correlated": True}]
)
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(settings, monkeypatch):
    monkeypatch.setattr("qqw_bayes.inference.mcmc.sampler._RIDGE_CORRELATION", 0)
    table = qb.simulate("rw", "bandit", subjects=100, trials=160, seed=1)
    table["age"] = table["subject"].astype(int)
    quick = settings | {"draws": 20, "warmup": 50, "budget": 3}
    one, two = (qb.fit(table, "rw", seed=5, cores=cores, **quick).draws.z for cores in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_lunges_alone_reach_the_posterior_that_quadrature_gives():
    table = qb.read_trials(qb.simulate("rw", "bandit", subjects=1, trials=30, seed=3))
    likelihood = Likelihood(Problem(table, qb.Model("rw", "bandit")))
    prior = Setting(lambda z: -0.5 * (z**2).sum(axis=-2))
    chains = Chains(likelihood, np.full((2000, 2, 1), 2.0), False, np.random.default_rng(0))
    for _ in range(200):
        chains.lunge(Moves(slice(None), likelihood, None), prior, np.ones((2000, 2)))

    grid = np.stack(np.meshgrid(*[np.linspace(-4.5, 4.5, 19)] * 2), axis=-1).reshape(-1, 2)
    values = [{"alpha": expit(a), "beta": np.exp(b)} for a, b in grid]
    log_lik = np.array([oracles.bandit(table.table, "rw", own) for own in values])
    weight = softmax(log_lik - 0.5 * (grid**2).sum(axis=1))
    mean = weight @ grid
    assert chains.z.mean(axis=0)[:, 0] == pytest.approx(mean, abs=0.07)
    assert chains.z.var(axis=0)[:, 0] == pytest.approx(weight @ (grid - mean) ** 2, rel=0.12)


def test_rounds_that_subjects_spoil_bring_one_thorough_search(monkeypatch):
    monkeypatch.setattr("qqw_bayes.inference.mcmc.hierarchical._WORTH_KEEPING", 0)
    searches, search = [], Sampler.become_thorough
    monkeypatch.setattr(Sampler, "become_thorough", lambda *own: searches.append(search(*own)))
    table = qb.simulate("rw+iid", subjects=12, trials=60, seed=1)
    fit = qb.fit(table, "rw+iid", seed=1, draws=20, warmup=50, budget=40)
    assert len(searches) == 1
    assert fit.draws.z.shape == (4, 20, 3, 12)


def test_a_mixture_survives_a_mode_that_is_narrower_than_rounding():
    rng = np.random.default_rng(0)
    broad, narrow = rng.normal(0, 0.3, (300, 2, 1)), rng.normal(1, 1e-10, (300, 2, 1))
    scales = np.array([[0.1 * np.eye(2), 1e-18 * np.eye(2)]])
    mixture = Mixture(np.array([[0.5, 0.5]]), np.array([[[0.0, 0.0], [1.0, 1.0]]]), scales)
    fitted = mixture.refit(np.concatenate([broad, narrow]), 5)
    assert fitted.weight[0] == pytest.approx([0.5, 0.5], abs=0.01)
    assert (LaneMixture(fitted).density(narrow) > 1e6).all()


def test_redrawing_a_stuck_subject_restores_its_posterior_and_measures_its_pull():
    trials = qb.read_trials(qb.simulate("rw", "bandit", subjects=40, trials=100, seed=2))
    problem = Problem(trials, qb.Model("rw", "bandit"))
    sampler = Sampler(problem, Sampling(4, 500, 100, 1, 0.9, 1), Workers())
    sampler.warm_up(100)
    draws, first = sampler.run(500), np.array([0])
    stuck = Draws(draws.z.copy(), draws.group)
    stuck.z[0, :, :, 0] = draws.z[0, 0, :, 0] + 1.5

    sampler.help_slow_subjects(draws, np.where(np.arange(40) == 0, 1, 9999))
    group, rng = sampler.group, np.random.default_rng(0)
    z = redraw(stuck, sampler.plan.slow, 4, group, sampler.plan.frame, rng, Workers())
    expected = draws.z[..., first]
    sd = expected.std(axis=(0, 1))
    assert (np.abs(z.mean(axis=(0, 1)) - expected.mean(axis=(0, 1))) < 0.12 * sd).all()
    assert z.std(axis=(0, 1)) == pytest.approx(sd, rel=0.1)
    assert pull_on_group(stuck, z, first, group) > LARGEST_PULL
    needless = redraw(draws, sampler.plan.slow, 4, group, sampler.plan.frame, rng, Workers())
    assert pull_on_group(draws, needless, first, group) < LARGEST_PULL


def test_a_redraw_that_changes_nothing_but_a_correlation_counts_as_a_pull():
    table = qb.read_trials(qb.simulate("rw", "bandit", subjects=8, trials=10, seed=1))
    group = Group(Problem(table, qb.Model("rw", "bandit", correlated=True)).design, True)
    rng, shape = np.random.default_rng(0), (4, 500)
    rho = rng.choice([-0.1, 0.1], shape)[..., None, None]
    correlation = np.where(np.eye(2), 1, rho)
    states = GroupState(np.zeros((*shape, 2)), np.ones((*shape, 2)), correlation)
    z = np.ones((*shape, 2, 8))
    # Each subject's score for the correlation is the product of its coefficients: now -1, not 1.
    pull = pull_on_group(Draws(z, states), z[..., :3] * [[1], [-1]], np.arange(3), group)
    assert pull == pytest.approx(3 * 2 * 0.1, rel=0.05)
