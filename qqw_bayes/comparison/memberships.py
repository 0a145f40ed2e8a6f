"""Sample how many subjects follow each model, by sequential Monte Carlo.

The frequencies have a Dirichlet prior, so given those counts they have a Dirichlet posterior.
Subjects join one at a time, and each particle is one way to count those so far (Chopin, 2002).
When the particles' weights grow uneven, they are resampled and moved by the Gibbs step of Penny et
al. (2010). That step alone would crawl where many subjects are undecided, and would not give the
probability of the data, which the omnibus risk needs.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A subject whose other models are this much less likely can be counted without sampling.
_CERTAIN = 1e-13
_LEAST_EFFECTIVE_SHARE = 0.6
_CELLS_PER_BLOCK = 200_000


class Memberships(NamedTuple):
    """The posterior, as a weighted mixture of Dirichlet distributions.

    Attributes
    ----------
    counts : array of int, shaped (particle, model)
    weights : array, shaped (particle,)
    log_probability : float
        Of the data, in the likelihood's units.
    posterior : array, shaped (subject, model)
        The probability that a subject follows a model.
    """

    counts: NDArray
    weights: NDArray
    log_probability: float
    posterior: NDArray


def sample_memberships(
    likelihood: NDArray, prior: float, particles: int, rng: np.random.Generator
) -> Memberships:
    """From likelihoods shaped (subject, model), of which each subject's highest is 1."""
    certain = likelihood.sum(axis=1) < 1 + _CERTAIN
    known = likelihood[certain].round().sum(axis=0).astype(int)
    start = prior + known
    log_probability = _log_beta(start) - _log_beta(np.full(len(start), prior))
    # In the order given, a run of like subjects could lead every particle astray.
    undecided = rng.permutation(likelihood[~certain])
    counts = np.zeros((len(start), particles if len(undecided) else 1), dtype=int)
    weights = np.full(counts.shape[1], 1 / counts.shape[1])
    for n, own in enumerate(undecided):
        if 1 / (weights @ weights) < _LEAST_EFFECTIVE_SHARE * particles:
            counts = _moved(counts[:, _resampled(weights, rng)], start, undecided[:n], rng)
            weights.fill(1 / particles)
        joint = (start[:, None] + counts) * own[:, None]
        weights *= joint.sum(axis=0) / (start.sum() + n)
        log_probability += math.log(weights.sum())
        weights /= weights.sum()
        counts += _one_each(joint[:, None], rng)

    shares, posterior = _shares(start, counts, rng), likelihood.copy()
    for rows in _blocks(np.flatnonzero(~certain), particles):
        posterior[rows] *= (weights / (likelihood[rows] @ shares)) @ shares.T
    return Memberships(known + counts.T, weights, log_probability, posterior)


def _log_beta(counts: NDArray) -> float:
    from scipy import special

    return float(special.gammaln(counts).sum() - special.gammaln(counts.sum()))


def _blocks(rows: NDArray, particles: int) -> Iterator[NDArray]:
    size = max(1, _CELLS_PER_BLOCK // particles)
    return (rows[first : first + size] for first in range(0, len(rows), size))


def _resampled(weights: NDArray, rng: np.random.Generator) -> NDArray:
    evenly = (np.arange(len(weights)) + rng.random()) / len(weights)
    return np.searchsorted(weights.cumsum()[:-1], evenly)


def _shares(start: NDArray, counts: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw each particle's frequencies, shaped (model, particle)."""
    sizes = rng.standard_gamma(start[:, None] + counts) + 1e-100
    return sizes / sizes.sum(axis=0)


def _one_each(joint: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw a model by odds shaped (model, subject, particle), and count each model's subjects."""
    remaining = rng.random(joint.shape[1:]) * joint.sum(axis=0)
    beyond = [np.full(joint.shape[2], joint.shape[1])]
    for odds in joint[:-1]:
        remaining -= odds
        beyond.append((remaining >= 0).sum(axis=0))
    return -np.diff(beyond, axis=0, append=0)


def _moved(
    counts: NDArray, start: NDArray, likelihood: NDArray, rng: np.random.Generator
) -> NDArray:
    """Draw frequencies, let pairs of models trade theirs, and count the subjects afresh."""
    n_models, particles = counts.shape
    blocks, each = list(_blocks(likelihood, particles)), np.arange(particles)

    def log_likelihood(shares: NDArray) -> NDArray:
        return np.sum([np.log(block @ shares).sum(axis=0) for block in blocks], axis=0)

    shares = _shares(start, counts, rng)
    current = log_likelihood(shares)
    for _ in range(n_models):
        # A split from the prior is accepted most where the data can least tell the two apart.
        one = rng.integers(n_models, size=particles)
        other = (one + rng.integers(1, n_models, size=particles)) % n_models
        pair = np.array([one, other])
        offered = shares.copy()
        split = rng.standard_gamma(start[pair]) + 1e-100
        offered[pair, each] = shares[pair, each].sum(axis=0) * (split / split.sum(axis=0))
        proposed = log_likelihood(offered)
        taken = current - proposed < rng.standard_exponential(particles)
        shares, current = np.where(taken, offered, shares), np.where(taken, proposed, current)
    drawn = (_one_each(block.T[:, :, None] * shares[:, None], rng) for block in blocks)
    return sum(drawn, np.zeros_like(counts))
