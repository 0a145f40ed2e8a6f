"""The blocked sampler against NUTS, quadrature and simulation-based calibration."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from nuts_references import CASES, FILE, moments
from scipy import stats
from scipy.special import expit

import qqw_bayes as qb
from qqw_bayes.inference.mcmc import chains, schedule
from qqw_bayes.inference.mixture import Mixture

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.ConvergenceWarning")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_means_and_sds_agree_with_a_long_nuts_run(case):
    (_, model, settings), nuts = CASES[case], json.loads(FILE.read_text())[case]
    table = pd.read_csv(io.StringIO(nuts["table"]))
    ours, our_errors = moments(qb.fit(table, model, seed=1, draws=4000, **settings))
    assert nuts["passed"] and nuts["diverged"] <= 0.005
    theirs, their_errors = nuts["moments"], nuts["errors"]
    distance = (ours - theirs) / np.hypot(our_errors, their_errors)
    assert np.abs(distance).max() < 4
    assert np.sqrt((distance**2).mean()) < 1.5


@pytest.mark.parametrize("pooling", ["none", "hierarchical"])
@pytest.mark.slow
def test_two_separate_modes_get_the_weights_that_quadrature_gives(pooling):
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
        value, log_lik = 0.5, 0
        for outcome, report in zip(own["outcome"], own["report"], strict=True):
            value = np.clip(value + (k**2 + 0.6 * k**3) * (outcome - value), 0, 1)
            log_lik -= 0.5 * ((report - value) / 0.1) ** 2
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


@pytest.mark.slow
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
        correlation = 2 * rng.beta(2, 2) - 1  # LKJ(2)
        covariance = np.outer(spread, spread) * np.where(np.eye(2), 1, correlation)
        z = rng.multivariate_normal(location, covariance, 6).T
        values = {"alpha": expit(z[0]), "beta": np.exp(z[1])}
        table = qb.simulate("rw", "bandit", parameters=values, trials=30, seed=seed)
        fit = qb.fit(table, "rw", priors=priors, draws=100, warmup=80, budget=1, seed=seed)
        first_subject = fit.draws.z[..., 0]
        draws.append(np.concatenate([fit.draws.group_columns(), first_subject], axis=2))
        truths.append(np.concatenate([location, spread, [correlation], z[:, 0]]))
    draws, truths = np.stack(draws, axis=-1), np.stack(truths, axis=-1)
    assert min(uniformity(draws[:, :, k], truths[k]) for k in range(7)) > 0.002
    assert uniformity(draws, truths) > 0.005


def test_a_conjugate_posterior_is_exact():
    table = pd.DataFrame({"subject": "A", "choice": [1] * 9 + [2], "outcome": [0, 1] * 5})
    fit = qb.fit(table, "random", priors={"p_first": "beta(2, 1)"}, draws=5000, seed=1)
    found, exact = fit.subjects.iloc[0], stats.beta(11, 2)
    expected = [exact.median(), exact.std(), *exact.ppf([0.05, 0.95])]
    columns = ["p_first", "p_first_sd", "p_first_lower", "p_first_upper"]
    assert found[columns].tolist() == pytest.approx(expected, abs=0.007)


@pytest.mark.parametrize("settings", [{"pooling": "none"}, {"formulas": {"beta": "~ age"}}])
@pytest.mark.slow
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(settings):
    table = qb.simulate("rw", "bandit", subjects=100, trials=160, seed=1)
    table["age"] = table["subject"].astype(int)
    quick = settings | {"draws": 20, "warmup": 50, "budget": 3}
    one, two = (qb.fit(table, "rw", seed=5, cores=cores, **quick).draws.z for cores in (1, 2))
    np.testing.assert_array_equal(one, two)


def distance_from_the_prior(monkeypatch, moves, n_subjects, change=("", ""), draws=100):
    """The worst p-value of a group's draws, where the data say nothing and only these moves run."""
    source = chains.source
    monkeypatch.setattr(chains, "source", lambda name: source(name).replace(*change))

    def with_these_moves(own, thin):
        own.sweep = moves
        own.run(1, 2000)
        trace = own.run(draws, 200)
        return own.draws(trace), trace, thin

    monkeypatch.setattr(schedule, "_run", with_these_moves)
    table = qb.simulate("rw", "bandit", subjects=n_subjects, trials=4, seed=1)
    # With an inverse temperature of 0, no other parameter has any effect.
    priors = {"alpha": "beta(2, 5)", "q0_spread": "gamma(3, 4)"}
    settings = {"fixed": {"beta": 0, "kernel_weight": 0}, "free": ["q0"], "priors": priors}
    group = qb.fit(table, "rw+kernel", seed=1, **settings).draws.group
    # Under LKJ(2), each correlation among three coefficients is a stretched beta(2.5, 2.5).
    lkj = stats.beta(2.5, 2.5, -1, 2)
    expected = [(expit(group.effect[..., 0]), stats.beta(2, 5))]
    expected += [
        (group.spread[..., k], x)
        for k, x in enumerate([stats.halfnorm, stats.gamma(3, 0, 0.25), stats.halfnorm])
    ]
    expected += [(group.correlation[..., i, j], lkj) for i, j in ((0, 1), (0, 2), (1, 2))]
    return min(stats.kstest(drawn.ravel(), exact.cdf).pvalue for drawn, exact in expected)


GIBBS, NONCENTRED = ("group", "subjects"), ("subjects", "propose", "noncentred", "decide")


@pytest.mark.parametrize(("moves", "n_subjects"), [(GIBBS, 2), (GIBBS, 5), (NONCENTRED, 5)])
def test_each_group_move_alone_keeps_the_prior(moves, n_subjects, monkeypatch):
    assert distance_from_the_prior(monkeypatch, moves, n_subjects) > 0.001


@pytest.mark.parametrize(
    ("moves", "change"),
    [
        (GIBBS, (" + log_jacobian)", ")")),
        (NONCENTRED, ("group_log_ratio = log_jacobian +", "group_log_ratio =")),
    ],
)
@pytest.mark.slow
def test_a_move_without_its_jacobian_does_not(moves, change, monkeypatch):
    assert distance_from_the_prior(monkeypatch, moves, 5, change, draws=40) < 1e-6


def test_nothing_is_tuned_during_the_kept_draws_and_none_is_rewritten(monkeypatch):
    runs, run = [], chains.Chains.run

    def recording(own, *arguments):
        tuning = [own.memory[x].tobytes() for x in ("gaussian", "shape", "n_steps", "group_step")]
        trace = run(own, *arguments)
        runs.append((tuning, trace["z"].copy()))
        return trace

    monkeypatch.setattr(chains.Chains, "run", recording)
    table = qb.simulate("qqw", "bandit", subjects=12, trials=60, seed=1)
    # Whether a run needs lengthening turns on its seed, and on the processor's rounding.
    for seed in range(1, 9):
        fit = qb.fit(table, "qqw", seed=seed, draws=100)
        if len(last := [z for tuning, z in runs if tuning == runs[-1][0]]) > 1:
            break
    assert len(last) > 1, "The run was not lengthened, so this shows little."
    made = {z[:, k].tobytes() for z in last for k in range(z.shape[1])}
    assert all(fit.draws.z[:, k].tobytes() in made for k in range(100))
    assert fit.settings["sweeps"] > 100 and fit.settings["warmup_sweeps"] >= 300


@pytest.mark.parametrize("count", [2, 11])
def test_any_number_of_chains_gives_that_many_different_ones(count):
    table = qb.simulate("rw", "bandit", subjects=5, trials=40, seed=1)
    z = qb.fit(table, "rw", seed=1, chains=count, draws=50, budget=2).draws.z
    assert z.shape == (count, 50, 2, 5) and len(np.unique(z[:, -1, 0, 0])) == count


def test_a_mixture_survives_a_mode_that_is_narrower_than_rounding():
    rng = np.random.default_rng(0)
    broad, narrow = rng.normal(0, 0.3, (300, 2, 1)), rng.normal(1, 1e-10, (300, 2, 1))
    scales = np.array([[0.1 * np.eye(2), 1e-18 * np.eye(2)]])
    mixture = Mixture(np.array([[0.5, 0.5]]), np.array([[[0.0, 0.0], [1.0, 1.0]]]), scales)
    fitted = mixture.refit(np.concatenate([broad, narrow]), 5)
    assert fitted.weight[0] == pytest.approx([0.5, 0.5], abs=0.01)
    assert (fitted.density(narrow.T) > 1e6).all()
