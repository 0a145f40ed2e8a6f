"""Profile intervals around each subject's optimum.

An interval holds the values of one parameter at which the others can keep the log-likelihood (or
log posterior) within a set drop of its maximum. Unlike a curvature at the optimum, that stays
meaningful on a bound and along a ridge, where these estimates often lie.
"""

from functools import partial
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.bfgs import Climb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.optimise import Box, Optima, Target
from qqw_bayes.inference.summaries import INTERVAL
from qqw_bayes.models.problem import Problem

DROP = NormalDist().inv_cdf(INTERVAL[1]) ** 2 / 2
_STIFFNESS = 2.0
_ROUNDS = 4
# Beyond this share of the range, a lane gains with the logarithm of how far it gets. That makes
# the search the same for narrow and wide intervals.
_NEAR = 1e-4


def profile_intervals(
    problem: Problem, optima: Optima, *, with_prior: bool, engine: str = "embedded"
) -> NDArray:
    """The lower and upper ends of 90% intervals, shaped (end, coefficient, subject).

    One lane for each end pushes its parameter outwards, while an augmented Lagrangian holds the
    drop at its limit.
    """
    links = problem.design.coefficients
    box, count = Box(links), len(links.names)
    push = np.concatenate([-np.eye(count), np.eye(count)])[:, :, None]
    target = Target(Likelihood(problem, engine=engine), box, with_prior)
    centre = box.across(optima.values)[0]
    angle = box.angles(links.add_floors(optima.values, -1))
    top = optima.log_lik
    if with_prior:
        excesses = links.add_floors(optima.values, -1)
        top = top + links.each("log_prior_as_written", excesses).sum(axis=0)

    def pull(multiplier: NDArray, height: NDArray) -> NDArray:
        return np.clip(multiplier + _STIFFNESS * (top - height - DROP), 0, 1e100)

    def reach(multiplier: NDArray, angle: NDArray) -> tuple[NDArray, NDArray]:
        height, uphill = target(angle)
        excesses, slope = box.values(angle)
        share, share_slope = box.across(links.add_floors(excesses))
        distance = (push * (share - centre)).sum(axis=1)
        outwards = push * share_slope / np.hypot(distance, _NEAR)[:, None]
        force = pull(multiplier, height)
        return (
            np.arcsinh(distance / _NEAR) - force**2 / (2 * _STIFFNESS),
            links.gradient_for_excesses(outwards) * slope + force[:, None] * uphill,
        )

    angle = np.repeat(angle[None], 2 * count, axis=0)
    # This multiplier is exact for a quadratic log-likelihood.
    multiplier = np.full((2 * count, len(top)), 0.5 / DROP)
    for _ in range(_ROUNDS):
        climb = Climb(partial(reach, multiplier), angle, longest_step=0.2)
        climb.run(8 + 6 * count, 1e-4, lambda: None)
        angle, multiplier = climb.x, pull(multiplier, target(climb.x)[0])
    values = links.add_floors(box.values(angle)[0])
    lower, upper = (np.abs(push) * values).sum(axis=1).reshape(2, count, -1)
    # An estimate on a bound stays a hair inside it, yet its interval should hold the bound.
    low, high = np.array([p.search_range for p in links.parameters]).T[:, :, None]
    lower, upper = np.minimum(lower, optima.values), np.maximum(upper, optima.values)
    ends = np.array([lower, upper])
    for bound in (low, high):
        ends = np.where(np.abs(box.across(ends)[0] - box.across(bound)[0]) < _NEAR, bound, ends)
    return ends
