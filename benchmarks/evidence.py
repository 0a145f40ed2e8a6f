"""The accuracy and the cost of subjects' marginal likelihoods and of leaving subjects out.

    python benchmarks/evidence.py [refits] [real] [speed] [large]

refits: subject LOO against a refit without each subject. real: marginal likelihoods of real
subjects against a far longer run of another estimator. speed, large: the cost beside the fit's.
"""

import sys
import tracemalloc
import warnings

import numpy as np
from measuring import HERE, TIDY, stopwatch
from scipy.special import logsumexp
from scipy.stats import multivariate_t

import qqw_bayes as qb
from qqw_bayes.comparison.evidence import log_evidence
from qqw_bayes.inference.likelihood import Likelihood

sys.path.append(str(HERE.parent / "tests"))
from refits import left_out_by_refit

HOW = {"seed": 1, "cores": 1, "progress": False}


def agreement(name, found, expected, error):
    gap = found["log_evidence"] - expected
    standard = gap / np.hypot(found["mcse"], error)
    print(
        f"{name}: gaps of {np.sqrt((gap**2).mean()):.3f} (RMS) and {gap.abs().max():.3f} (most), "
        f"or {np.sqrt((standard**2).mean()):.1f} and {standard.abs().max():.1f} errors; in all "
        f"{gap.sum():+.2f} ± {np.sqrt((found['mcse'] ** 2 + error**2).sum()):.2f}; largest error "
        f"{found['mcse'].max():.3f} (reference {max(error):.3f}); "
        f"{(~found['reliable']).sum()} of {len(found)} unreliable",
        flush=True,
    )


def refits():
    ages = {"age": np.linspace(10, 40, 12)}
    table = qb.simulate("rw", "bandit", subjects=12, trials=80, covariates=ages, seed=2)
    table.loc[table["subject"] == "12", "choice"] = 1
    designs = {
        "rw": {"correlated": False},
        "correlated, beta ~ age": {"correlated": True, "formulas": {"beta": "~ age"}},
    }
    for name, design in designs.items():
        found = log_evidence(qb.fit(table, "rw", **design, **HOW))
        slow = [
            left_out_by_refit(table, s, "rw", 25, budget=1, **design, **HOW) for s in found.index
        ]
        agreement(name, found, *np.transpose(slow))


def long_run(fit, subject, count=150_000):
    """Importance sampling from the prior and from kernels on a long chain's draws, by SciPy."""
    rng, links = np.random.default_rng(1), fit.problem.design.coefficients
    prior = np.array([p.prior_normal for p in links.parameters]).T
    draws = fit.draws.evenly(None)[..., subject]
    parts = [multivariate_t(prior[0], np.diag(prior[1] ** 2), df=8)] * 4
    whitened = draws / draws.std(axis=0)
    for centre in rng.choice(len(draws), 36, replace=False):
        near = draws[np.argsort(((whitened - whitened[centre]) ** 2).sum(axis=1))[:300]]
        parts.append(multivariate_t(near.mean(axis=0), 2 * np.cov(near.T), df=5))
    z = np.concatenate([part.rvs(count // len(parts), rng) for part in parts])
    supply = logsumexp([part.logpdf(z) for part in parts], axis=0) - np.log(len(parts))
    log_lik = Likelihood(fit.problem, np.array([subject])).of_coefficients(z[..., None])
    log_weight = (log_lik + links.log_prior(z[..., None]))[:, 0] - supply
    total = logsumexp(log_weight)
    return total - np.log(len(z)), np.exp(log_weight - total).std() * np.sqrt(len(z))


def real():
    cases = {"study2": "qqw", "lefebvre2017_exp1": "rw_asym+kernel", "potter2017": "rw"}
    for study, model in cases.items():
        trials = qb.read_trials(TIDY / f"{study}.csv", quiet=True)
        trials = trials.select(trials.subjects[:16])
        sampled = qb.fit(trials, model, pooling="none", **HOW)
        slow = np.transpose([long_run(sampled, k) for k in range(len(trials.subjects))])
        for fit in (sampled, qb.fit(trials, model, "mle", **HOW)):
            agreement(f"{study}, {model}, {fit.method}", log_evidence(fit), *slow)


def cost(name, trials, model, **how):
    with stopwatch() as fitting:
        fit = qb.fit(trials, model, **HOW | how)
    with stopwatch() as integrating:
        found = log_evidence(fit)
    print(
        f"{name}, {fit.title}: fit {fitting['cpu']:.1f} CPU s, evidence {integrating['cpu']:.1f}; "
        f"largest error {found['mcse'].max():.3f}, {(~found['reliable']).sum()} unreliable",
        flush=True,
    )
    return fit


def speed():
    # Loading ArviZ is no part of any one fit's cost.
    import arviz_stats.base  # noqa: F401

    for study, model in (("lefebvre2017_exp1", "rw"), ("study2", "qqw")):
        trials = qb.read_trials(TIDY / f"{study}.csv", quiet=True)
        ways = ({}, {"pooling": "none"}, {"method": "mle"})
        _, sampled, optimised = (log_evidence(cost(study, trials, model, **how)) for how in ways)
        agreement("mle against mcmc", optimised, sampled["log_evidence"], sampled["mcse"])


def large():
    table = qb.simulate("rw", "bandit", subjects=2000, trials=200, seed=7)
    # The evidence uses 1,000 draws however many there are, so a short fit shows its cost.
    short = {"draws": 250, "warmup": 100, "budget": 1}
    fit = qb.fit(table[["subject", "choice", "outcome"]], "rw", **short, **HOW)
    tracemalloc.start()
    with stopwatch() as taken:
        found = log_evidence(fit)
    print(
        f"2,000 x 200: subject LOO in {taken['cpu']:.0f} CPU s, with arrays of at most "
        f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB; "
        f"{(~found['reliable']).sum()} unreliable"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", qb.ConvergenceWarning)
    for part in sys.argv[1:] or ["refits", "real", "speed", "large"]:
        {"refits": refits, "real": real, "speed": speed, "large": large}[part]()
