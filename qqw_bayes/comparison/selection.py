"""Random-effects model selection: each subject follows one model, but not all the same one.

This is the model of Stephan et al. (2009), with the protection against chance of Rigoux et al.
(2014). Its posterior is sampled. Their variational one counts an undecided subject as so many
certain fractions of one, and so is far too narrow.
"""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qqw_bayes.comparison.memberships import sample_memberships
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.summaries import INTERVAL

PARTICLES = 20_000
_TAIL = 1e-14
_PARTICLES_AT_ONCE = 500


@dataclass(frozen=True)
class RandomEffects:
    """What subjects' evidence says about how common each model is in the population.

    Attributes
    ----------
    frequencies, lower, upper : arrays, shaped (model,)
        The posterior mean of the models' frequencies, and their central 90% intervals.
    exceedance : array, shaped (model,)
        The probability that a model is the most frequent, given that the frequencies differ.
    protected_exceedance : array, shaped (model,)
        The same, allowing that they may all be equal.
    omnibus_risk : float
        The probability that they are all equal, from even prior odds.
    posterior : array, shaped (subject, model)
        The probability that a subject follows a model.
    """

    frequencies: NDArray
    lower: NDArray
    upper: NDArray
    exceedance: NDArray
    protected_exceedance: NDArray
    omnibus_risk: float
    posterior: NDArray

    def of(self, models: NDArray) -> RandomEffects:
        """The same figures, with the models in another order."""
        arrays = {k: v[..., models] for k, v in vars(self).items() if k != "omnibus_risk"}
        return RandomEffects(omnibus_risk=self.omnibus_risk, **arrays)


def random_effects(
    log_evidence: ArrayLike, prior: float = 1.0, *, particles: int = PARTICLES, seed: int = 0
) -> RandomEffects:
    """Infer the models' frequencies from log marginal likelihoods shaped (subject, model).

    `prior` is each model's count in the Dirichlet prior. The default of 1 is flat. The order of
    the subjects and of the models changes no figure.

    Examples
    --------
    >>> found = random_effects([[0, -50]] * 7 + [[-50, 0]])
    >>> found.frequencies.round(2).tolist(), round(found.omnibus_risk, 3)
    ([0.8, 0.2], 0.22)
    """
    from scipy import special

    evidence = np.array(log_evidence, dtype=float)
    if evidence.ndim != 2 or not evidence.size or not np.isfinite(evidence.max(axis=1)).all():
        raise QqwError(
            "The log evidence needs a row for each subject and a column for each model, with no "
            "blank, and a finite value in every row."
        )
    require_prior(prior)
    likelihood = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    n_subjects, n_models = likelihood.shape
    models = np.lexsort(np.sort(likelihood, axis=0))
    subjects = np.lexsort(likelihood[:, models].T)
    counts, weights, if_free, posterior = sample_memberships(
        likelihood[np.ix_(subjects, models)], prior, particles, np.random.default_rng(seed)
    )
    counts, which = np.unique(counts, axis=0, return_inverse=True)
    weights, total = np.bincount(which, weights), n_models * prior + n_subjects

    risk = float(special.expit(np.log(likelihood.mean(axis=1)).sum() - if_free))
    exceedance = _exceedance(counts, weights, prior)
    lower, upper = np.array([_interval(own, weights, prior, total) for own in counts.T]).T
    return RandomEffects(
        (prior + weights @ counts) / total,
        lower,
        upper,
        exceedance,
        (1 - risk) * exceedance + risk / n_models,
        risk,
        posterior[np.argsort(subjects)],
    ).of(np.argsort(models))


def require_prior(prior: object) -> None:
    if not (isinstance(prior, Real) and 0 < float(prior) < math.inf):
        raise QqwError(f"prior must be a positive number; got {prior!r}.")


def _interval(counts: NDArray, weights: NDArray, prior: float, total: float) -> list[float]:
    """One model's frequency is a mixture of beta distributions."""
    from scipy import special

    seen, which = np.unique(counts, return_inverse=True)
    shape, weights = prior + seen, np.bincount(which, weights)

    # Bisection is done sooner than scipy.optimize is imported.
    ends = np.full(2, 0.5)
    for halvings in range(2, 50):
        below = special.betainc(shape, total - shape, ends[:, None]) @ weights
        ends += np.where(below < INTERVAL, 1, -1) / 2**halvings
    return ends.tolist()


def _exceedance(counts: NDArray, weights: NDArray, prior: float) -> NDArray:
    """A Dirichlet is normalised gamma variables, so integrate over the log of the largest."""
    from scipy import special

    tops = prior + counts.max(axis=1)
    low = math.log(special.gammaincinv(tops.min(), _TAIL))
    high = math.log(special.gammainccinv(tops.max(), _TAIL / counts.shape[1]))
    # On a smooth curve that dies away at both ends, three points to an SD give every digit.
    log_x = np.arange(low, high, 0.3 / math.sqrt(tops.max() + 1))
    seen, which = np.unique(counts, return_inverse=True)
    shape, x = prior + seen[:, None], np.exp(log_x)
    below = np.maximum(special.gammainc(shape, x), 1e-300)
    hazard = np.exp(shape * log_x - x - special.gammaln(shape)) / below
    mass = np.zeros(counts.shape[1])
    for first in range(0, len(counts), _PARTICLES_AT_ONCE):
        some = slice(first, first + _PARTICLES_AT_ONCE)
        all_below = weights[some, None] * below[which[some]].prod(axis=1)
        mass += np.einsum("px,pmx->m", all_below, hazard[which[some]])
    return mass / mass.sum()
