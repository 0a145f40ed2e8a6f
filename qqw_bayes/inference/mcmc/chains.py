"""Move every subject at once.

Given their priors or their group, subjects are independent. So one pass over all lanes proposes a
move for every subject of every chain, and each accepts or rejects alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.mcmc.group import accepts
from qqw_bayes.inference.mcmc.proposal import Proposal

# Scouts see the likelihood raised to this power, so they cross valleys and show the mixtures where
# the posterior's far tails lie. They run during warm-up only.
SCOUT_POWER = 0.35
_ROUND_SHARES = (0.08, 0.16, 0.28, 0.48)


def warmup_rounds(sweeps: int) -> list[int]:
    """The lengths of the rounds between which proposals are refitted."""
    return [max(round(share * sweeps), 16) for share in _ROUND_SHARES]


@dataclass(frozen=True)
class Moves:
    """Some subjects' positions among the chains', with their likelihood and their proposal."""

    subjects: NDArray | slice
    likelihood: Likelihood
    proposal: Proposal


@dataclass(frozen=True)
class Setting:
    """The prior in which subjects move, and the map from their proposals to their coefficients."""

    log_prior: Callable[[NDArray], NDArray]
    shift: NDArray | float = 0.0
    scale: NDArray | float = 1.0


class Chains:
    """The subjects of some chains, shaped (chain, coefficient, subject).

    With `scouts`, as many chains again follow the real ones until `dismiss_scouts`.
    """

    def __init__(
        self, likelihood: Likelihood, z: NDArray, scouts: bool, rng: np.random.Generator
    ) -> None:
        self.count, self.rng = len(z), rng
        self.power = np.repeat([1.0, SCOUT_POWER] if scouts else [1.0], len(z))[:, None]
        self.z = np.resize(z, (len(self.power), *z.shape[1:]))
        self.log_lik = self.power * likelihood.of_coefficients(self.z)

    def dismiss_scouts(self) -> None:
        self.z, self.log_lik, self.power = (
            array[: self.count] for array in (self.z, self.log_lik, self.power)
        )

    @np.errstate(invalid="ignore", over="ignore")
    def jump(self, moves: Moves, setting: Setting, count: int, every: int | None = None) -> NDArray:
        """Make independence moves, which cross between modes, and return every so many states."""
        own = (..., moves.subjects)
        z, log_lik = self.z[own], self.log_lik[own]
        # Jumps do not depend on where the chain is, so all are scored at once.
        drawn = moves.proposal.draw(self.rng, count * len(z))
        points = np.concatenate(
            [z[None], setting.shift + setting.scale * drawn.reshape(-1, *z.shape)]
        )
        scores = moves.likelihood.of_coefficients(points[1:].reshape(drawn.shape))
        scores = np.concatenate([log_lik[None], self.power * scores.reshape(-1, *log_lik.shape)])
        here = (z - setting.shift) / setting.scale
        density = moves.proposal.log_density(np.concatenate([here, drawn]))
        weights = scores + setting.log_prior(points) - density.reshape(scores.shape)

        margins = weights[1:] + self.rng.standard_exponential(weights[1:].shape)
        weight, taken = weights[0], np.zeros(margins.shape, dtype=bool)
        for margin, offered, take in zip(margins, weights[1:], taken, strict=True):
            np.greater(margin, weight, out=take)
            np.copyto(weight, offered, where=take)
        current = np.maximum.accumulate(taken * np.arange(1, count + 1)[:, None, None])
        current = current[(every or count) - 1 :: every or count]
        visited = points.take(current[:, :, None] * z.size + np.arange(z.size).reshape(z.shape))
        self.z[own] = visited[-1]
        self.log_lik[own] = np.take_along_axis(scores, current[-1:], axis=0)[0]
        return visited

    def walk(self, moves: Moves, setting: Setting) -> None:
        """Make a local step, which leaves places that the mixtures cover poorly."""
        here = (self.z[..., moves.subjects] - setting.shift) / setting.scale
        step = moves.proposal.step_from(here, self.rng)
        self._consider(setting.shift + setting.scale * step, moves, setting)

    def lunge(self, moves: Moves, setting: Setting, spread: NDArray) -> None:
        """Move one coefficient about as far as the group is wide.

        This crosses a plateau on which that coefficient has ceased to matter, such as a variance
        near 0, whether or not the mixtures know of it.
        """
        z = self.z[..., moves.subjects]
        shape = (len(z), 1, z.shape[2])
        chosen = self.rng.integers(z.shape[1], size=shape) == np.arange(z.shape[1])[:, None]
        step = chosen * spread[..., None] * self.rng.standard_normal(shape)
        self._consider(z + step, moves, setting)

    @np.errstate(invalid="ignore", over="ignore")
    def _consider(self, point: NDArray, moves: Moves, setting: Setting) -> None:
        """Accept or reject a symmetric step."""
        own = (..., moves.subjects)
        z, log_lik = self.z[own], self.log_lik[own]
        score = self.power * moves.likelihood.of_coefficients(point)
        new, old = setting.log_prior(np.array([point, z]))
        take = accepts(self.rng, score + new - log_lik - old)
        self.z[own], self.log_lik[own] = (
            np.where(take[:, None], point, z),
            np.where(take, score, log_lik),
        )
