"""What a sampler is asked for, and what it returns."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import Mixing, mixing
from qqw_bayes.inference.group import GroupState


@dataclass(frozen=True)
class Sampling:
    """The settings of an MCMC fit; see `fit` for their meaning."""

    chains: int
    draws: int
    warmup: int
    budget: float
    target_accept: float
    seed: int


def evenly(draws: NDArray, count: int | None) -> NDArray:
    """At most `count` draws, spread over all chains and joined on one axis."""
    flat = draws.reshape(-1, *draws.shape[2:])
    if count is None or count >= len(flat):
        return flat
    return flat[np.linspace(0, len(flat) - 1, count).astype(int)]


@dataclass
class Draws:
    """Posterior draws on the link scale. Every array begins with the axes (chain, draw).

    Attributes
    ----------
    z : array, shaped (chain, draw, coefficient, subject)
    group : GroupState, optional
    stats : dict of arrays
        The sampler's own statistics.
    mixing : Mixing, optional
        The diagnostics of the subjects' parameters, if the sampler has computed them already.
    """

    z: NDArray
    group: GroupState | None = None
    stats: dict[str, NDArray] = field(default_factory=dict)
    mixing: Mixing | None = None

    @property
    def subject_mixing(self) -> Mixing:
        self.mixing = self.mixing or mixing(self.z)
        return self.mixing

    def evenly(self, count: int | None) -> NDArray:
        """Subjects' draws, shaped (draw, coefficient, subject); by default all, chain by chain."""
        return evenly(self.z, count)

    def thinned(self, count: int) -> Draws:
        """About `count` draws, evenly spaced within each chain."""
        chains, length = self.z.shape[:2]
        kept = np.linspace(0, length - 1, min(math.ceil(count / chains), length)).astype(int)
        group = self.group and self.group.map(lambda array: array[:, kept])
        return Draws(self.z[:, kept], group, {k: x[:, kept] for k, x in self.stats.items()})

    def group_columns(self) -> NDArray:
        """Effects, SDs and correlations side by side, shaped (chain, draw, column)."""
        if self.group is None:
            return np.empty((*self.z.shape[:2], 0))
        columns = [self.group.effect, self.group.spread]
        if self.group.correlation is not None:
            # Between blocks a correlation is held at exactly zero, and is no variable.
            estimated = np.triu(self.group.correlation[0, 0], 1) != 0
            columns.append(self.group.correlation[:, :, estimated])
        return np.concatenate(columns, axis=2)
