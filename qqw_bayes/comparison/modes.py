"""A cheap first look at each subject's posterior: its modes and their widths."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.comparison.proposal import Mixtures, Scales
from qqw_bayes.inference.bfgs import Climb, latin_hypercube
from qqw_bayes.inference.likelihood import STEP, Likelihood
from qqw_bayes.inference.mixture import Mixture, floored
from qqw_bayes.inference.workers import Workers

# A mode with less than exp(-12) of the best one's mass is negligible.
_NEGLIGIBLE = 12.0
_COMPONENTS = 3
# Starts lie within this many prior SDs of the prior's centre.
_REACH = 2.5


def find_modes(likelihood: Likelihood, rng: np.random.Generator, workers: Workers) -> Mixtures:
    """Climb from starts all over the prior, and put a component on each distinct mode."""
    links = likelihood.problem.design.coefficients
    dimensions, n_subjects = len(links.names), len(likelihood.subjects)
    centre, sd = np.array([p.prior_normal for p in links.parameters]).T[..., None]

    log_prior = partial(links.each, "log_prior")

    def log_posterior(z: NDArray) -> tuple[NDArray, NDArray]:
        total, gradient = likelihood.gradient_of_coefficients(z)
        here = log_prior(z)
        return total + here.sum(axis=1), gradient + (log_prior(z + STEP) - here) / STEP

    def climb_from(starts: NDArray) -> Climb:
        climb = Climb(log_posterior, starts, longest_step=1.5)
        climb.run(6 + 3 * dimensions, 0.01, partial(workers.advance, 0))
        climb.keep_best(_COMPONENTS + 1)
        climb.run(3 * dimensions, 0.01, partial(workers.advance, 0))
        return climb

    shares = latin_hypercube(rng, 4 * min(dimensions + 1, 5), dimensions)
    starts = centre + sd * _REACH * (2 * shares - 1) + np.zeros(n_subjects)
    climbs = [climb_from(half) for half in np.split(starts, 2)]
    x, value, covariance = (
        np.concatenate([getattr(climb, name) for climb in climbs])
        for name in ("x", "value", "covariance")
    )
    likelihood.require_finite(value.max(axis=0))

    # BFGS may overstate a width, and no posterior is much wider than its prior.
    prior_scale = sd * sd.T
    sizes, axes = np.linalg.eigh(np.nan_to_num(covariance.transpose(3, 0, 1, 2)) / prior_scale)
    sizes = np.clip(sizes, 1e-8, 1)
    scale = (axes * sizes[:, :, None]) @ axes.mT * prior_scale
    height = value.T - value.T.max(axis=1, keepdims=True)
    mass = height + 0.5 * np.log(sizes).sum(axis=2)
    modes = _distinct(x.transpose(2, 0, 1), scale, height, mass, _COMPONENTS, rng)
    return Mixtures.around(Scales(likelihood.problem), modes)


def _distinct(
    mean: NDArray,
    scale: NDArray,
    height: NDArray,
    mass: NDArray,
    count: int,
    rng: np.random.Generator,
) -> Mixture:
    """Take end points from the highest down, passing over those close to one already taken."""
    everyone = np.arange(len(mean))
    best = everyone, height.argmax(axis=1)
    open_ = mass > mass[best][:, None] - _NEGLIGIBLE
    chosen, repeats = [], []
    for _ in range(count):
        repeats.append(~open_.any(axis=1))
        chosen.append(
            np.where(repeats[-1], best[1], np.where(open_, height, -np.inf).argmax(axis=1))
        )
        taken = everyone, chosen[-1]
        centre, spread = mean[taken][:, None], scale[taken]
        offsets = (mean - centre).mT
        open_ &= (offsets * np.linalg.solve(spread, offsets)).sum(axis=1) > 4

    index = everyone[:, None], np.array(chosen).T
    noise = rng.standard_normal((*mean[index].shape, 1)) * np.array(repeats).T[..., None, None]
    apart = 0.4 * (np.linalg.cholesky(scale[index]) @ noise)[..., 0]
    # These masses are rough, so they only tilt the weights.
    weight = np.exp((mass[index] - mass[index].max(axis=1, keepdims=True)) / 3)
    return Mixture(floored(weight), mean[index] + apart, scale[index])
