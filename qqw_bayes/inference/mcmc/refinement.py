"""Richer mixtures for subjects whose posteriors are curved, split or funnel-shaped.

A slow chain is a poor teacher of its own proposal. So the mixture also learns from importance
samples, which cost little in lanes, and grows new components where it is thinnest.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mcmc.pilot import COMPONENTS
from qqw_bayes.inference.mcmc.proposal import Mixtures, Proposal

_ROUNDS = 4
_SAMPLES = 600
# Fitting to the posterior times this power of (posterior / proposal) favours thin spots, which is
# where an independence sampler gets stuck.
_TILT = 0.5


def refine(
    mixture: Mixtures,
    chain_draws: NDArray,
    likelihood: Likelihood,
    log_prior: Callable[[NDArray], NDArray],
    rng: np.random.Generator,
) -> Mixtures:
    """Grow and refit mixtures. Points are shaped (draw, dimension, subject)."""

    def log_posterior(z: NDArray) -> NDArray:
        return np.fmax(likelihood.of_coefficients(z) + log_prior(z), -np.inf)

    points, log_target = chain_draws, log_posterior(chain_draws)
    most = max(COMPONENTS + _ROUNDS, mixture.linked.weight.shape[1])
    proposals: list[Proposal] = []
    supply = np.full(log_target.shape, -np.inf)
    for _ in range(_ROUNDS):
        proposals.append(Proposal(mixture))
        drawn = proposals[-1].draw(rng, _SAMPLES)
        outside = np.isnan(drawn).any(axis=1)
        drawn = np.where(outside[:, None], chain_draws[0], drawn)
        log_proposal = proposals[-1].log_density(points)
        at_drawn = np.array([proposal.log_density(drawn) for proposal in proposals])
        supply = np.concatenate([np.logaddexp(supply, log_proposal), np.logaddexp.reduce(at_drawn)])
        points = np.concatenate([points, drawn])
        log_target = np.concatenate([log_target, np.where(outside, -np.inf, log_posterior(drawn))])

        weight = _pooled_weights(log_target - supply, len(chain_draws), _SAMPLES)
        thinness = _relative(log_target - np.concatenate([log_proposal, at_drawn[-1]]))
        place = (weight * thinness / rng.standard_exponential(weight.shape)).argmax(axis=0)
        mixture = mixture.with_component_at(points[place, :, np.arange(len(place))].T, most)
        typical = np.exp((weight * np.log(thinness + 1e-300)).sum(axis=0))
        weight *= np.clip(thinness / typical, 0.2, 30) ** _TILT
        weight *= weight.sum(axis=0) / (weight**2).sum(axis=0)
        mixture = mixture.refit(points, 3, weight)
    return mixture


def _relative(log_ratio: NDArray) -> NDArray:
    return np.exp(log_ratio - log_ratio.max(axis=0))


def _pooled_weights(log_ratio: NDArray, n_chain: int, n_each: int) -> NDArray:
    """Weights, summing to 1, that make chain draws and importance samples one posterior sample.

    This is the balance heuristic, with the posterior's constant found as in bridge sampling.
    """
    ratio = _relative(log_ratio)
    constant = np.median(ratio[:n_chain], axis=0) + 1e-200
    for _ in range(5):
        weight = ratio / (n_each * constant + n_chain * ratio)
        constant *= weight.sum(axis=0)
    return weight / weight.sum(axis=0)
