"""Random-effects model selection: each subject follows one model, but not all the same one.

This is the variational scheme of Stephan et al. (2009), with the protection against chance of
Rigoux et al. (2014).
"""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from qqw_bayes.errors import QqwError

_MOST_STEPS = 100_000
_TAIL = 1e-14


@dataclass(frozen=True)
class RandomEffects:
    """What subjects' evidence says about how common each model is in the population.

    Attributes
    ----------
    counts : array, shaped (model,)
        The parameters of the Dirichlet posterior of the models' frequencies.
    frequencies : array, shaped (model,)
        Its mean.
    exceedance : array, shaped (model,)
        The probability that a model is the most frequent, given that the frequencies differ.
    protected_exceedance : array, shaped (model,)
        The same, allowing that they may all be equal.
    omnibus_risk : float
        The probability that they are all equal, from even prior odds.
    posterior : array, shaped (subject, model)
        The probability that a subject follows a model.
    """

    counts: NDArray
    frequencies: NDArray
    exceedance: NDArray
    protected_exceedance: NDArray
    omnibus_risk: float
    posterior: NDArray


def random_effects(log_evidence: ArrayLike, prior: float = 1.0) -> RandomEffects:
    """Infer the models' frequencies from log marginal likelihoods shaped (subject, model).

    `prior` is each model's count in the Dirichlet prior. The default of 1 is flat. Below 1/2, the
    variational updates hand every undecided subject to whichever model is ahead by a hair.

    Examples
    --------
    >>> found = random_effects([[0, -50]] * 7 + [[-50, 0]])
    >>> found.frequencies.round(2).tolist(), round(found.omnibus_risk, 3)
    ([0.8, 0.2], 0.22)
    """
    evidence = np.array(log_evidence, dtype=float)
    if evidence.ndim != 2 or not evidence.size or not np.isfinite(evidence.max(axis=1)).all():
        raise QqwError(
            "The log evidence needs a row for each subject and a column for each model, with no "
            "blank, and a finite value in every row."
        )
    require_prior(prior)
    evidence -= evidence.max(axis=1, keepdims=True)
    n_models = evidence.shape[1]

    counts = np.full(n_models, float(prior))
    for _ in range(_MOST_STEPS):
        posterior = special.softmax(evidence + special.digamma(counts), axis=1)
        before, counts = counts, prior + posterior.sum(axis=0)
        if np.abs(counts - before).max() < 1e-9:
            break

    if_equal = special.logsumexp(evidence - math.log(n_models), axis=1).sum()
    risk = float(special.expit(if_equal - _free_energy(evidence, counts, prior)))
    exceedance = _exceedance(counts)
    protected = (1 - risk) * exceedance + risk / n_models
    return RandomEffects(counts, counts / counts.sum(), exceedance, protected, risk, posterior)


def require_prior(prior: object) -> None:
    if not (isinstance(prior, Real) and 0 < float(prior) < math.inf):
        raise QqwError(f"prior must be a positive number; got {prior!r}.")


def _free_energy(evidence: NDArray, counts: NDArray, prior: float) -> float:
    """The variational bound on the log probability of the data, if the frequencies are free."""
    log_share = special.digamma(counts) - special.digamma(counts.sum())
    divergence = _log_beta(np.full(len(counts), prior)) - _log_beta(counts)
    divergence += (counts - prior) @ log_share
    return float(special.logsumexp(evidence + log_share, axis=1).sum() - divergence)


def _log_beta(counts: NDArray) -> float:
    return float(special.gammaln(counts).sum() - special.gammaln(counts.sum()))


def _exceedance(counts: NDArray) -> NDArray:
    """A Dirichlet is normalised gamma variables, so integrate over the log of the largest."""
    top = counts.max()
    ends = special.gammaincinv(top, _TAIL), special.gammainccinv(top, _TAIL / len(counts))
    low, high = np.log(np.maximum(ends, 1e-300))
    log_x = np.linspace(low, high, 4001)
    shape, x = counts[:, None], np.exp(log_x)
    below = np.log(np.maximum(special.gammainc(shape, x), 1e-300))
    log_density = shape * log_x - x - special.gammaln(shape)
    mass = np.trapezoid(np.exp(log_density + below.sum(axis=0) - below), axis=1)
    return mass / mass.sum()
