"""Draw groups and subjects from a model's priors alone."""

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.group import Group, GroupState, block_diagonal
from qqw_bayes.models.parameters import Links
from qqw_bayes.models.problem import Problem


def prior_draws(problem: Problem, pooling: str, count: int, rng: np.random.Generator) -> Draws:
    """Independent draws, as one chain."""
    design, n_subjects = problem.design, len(problem.subjects)

    def drawn(links: Links, width: int) -> NDArray:
        return links.each("prior_quantile", rng.random((count, len(links.names), width)))

    if pooling == "none":
        return Draws(drawn(design.coefficients, n_subjects)[None])
    group, size = Group(design), design.block_size
    effect, log_spread = (drawn(links, 1)[..., 0] for links in (group.effects, group.spreads))
    deviation, correlation = rng.standard_normal((count, len(design.owners), n_subjects)), None
    if design.correlated:
        # The correlations of a Wishart matrix with these degrees of freedom follow the LKJ prior.
        freedom = round(size - 1 + 2 * design.lkj_shape)
        points = rng.standard_normal((count, len(design.owners) // size, size, freedom))
        points /= np.linalg.norm(points, axis=-1, keepdims=True)
        correlation = block_diagonal(points @ points.mT)
        deviation = np.linalg.cholesky(correlation) @ deviation
    state = GroupState(effect, np.exp(log_spread), correlation)
    z = group.location(state) + state.spread[..., None] * deviation
    return Draws(z[None], state.map(lambda array: array[None]))
