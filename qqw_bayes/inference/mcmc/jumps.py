"""The mixtures from which subjects jump, fitted by EM and grown where a chain had to wait."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.draws import evenly
from qqw_bayes.inference.mcmc.chains import MOST_COMPONENTS, Chains, Trace
from qqw_bayes.inference.mcmc.frames import Frames
from qqw_bayes.inference.mixture import DEGREES_OF_FREEDOM, Mixture

_LEAST_COMPONENTS = 3
# Points at which a chain waited longer than this count for more.
_USUAL_WAIT = 10
# As multiples of the typical subject's mean wait.
_LONG_WAITS = (30, 100, 300)
_POINTS = 900
# The chains draw with half of EM's degrees of freedom, and this makes up for the heavier tails.
_NARROWING = 0.4
_SUBJECTS_PER_TASK = 24


class Jumps:
    """Each subject's mixture of straightened points in a typical group. At first, the prior."""

    def __init__(self, chains: Chains, frames: Frames) -> None:
        self._memory, self._workers, self._frames = chains.memory, chains.workers, frames
        prior = np.linalg.inv(frames.precision)[None, None]
        self._mixtures = [Mixture(np.ones((1, 1)), x[None, None], prior) for x in frames.location]
        self._load(np.arange(len(self._mixtures)), Mixture.joined(self._mixtures))

    def _load(self, some: NDArray, points: Mixture) -> None:
        """With a wide copy of the whole, as a defence (Hesterberg 1995)."""
        mixture = self._frames.standard(points.blended(points.overall(4), 0.03), some, _NARROWING)
        self._memory["n_components"][some] = count = mixture.weight.shape[1]
        for name, values in {
            "weight": mixture.weight, "height": mixture.height, "centre": mixture.mean,
            "shape": DEGREES_OF_FREEDOM**0.5 * mixture.root,
            "form": mixture.stretch(0 * mixture.centre),
        }.items():  # fmt: skip
            self._memory[name][some, :count] = values

    def _change(self, kinds: NDArray, change: Callable[[Mixture, NDArray], Mixture]) -> None:
        """Change the mixtures of subjects of a kind above 0, a few that are alike at a time."""

        def change_some(some: NDArray) -> None:
            self._load(some, new := change(Mixture.joined([self._mixtures[k] for k in some]), some))
            for k, subject in enumerate(some):
                self._mixtures[subject] = new.of([k])

        kinds, size = kinds * (self._memory["n_steps"] > 0), _SUBJECTS_PER_TASK
        both = kinds + 10 * self._memory["n_components"]
        alike = [np.flatnonzero(both == own) for own in np.unique(both[kinds > 0])]
        tasks = [x[k : k + size] for x in alike for k in range(0, len(x), size)]
        self._workers.map(change_some, tasks)

    def add_modes(self, wanted: NDArray, z: NDArray, covariance: NDArray) -> None:
        """Give some subjects a component at a mode, no wider than the group."""
        bend = self._frames.bend(z[..., None], np.arange(len(z)))[..., 0]
        points = z - bend
        root = np.linalg.cholesky(np.linalg.inv(self._frames.precision))
        whiten = np.linalg.inv(root)
        sizes, axes = np.linalg.eigh(whiten @ np.nan_to_num(covariance) @ whiten.T)
        scale = root @ (axes * np.clip(1.5 * sizes, 1e-8, 1)[:, None]) @ axes.mT @ root.T
        self._change(
            wanted, lambda old, k: old.with_component_at(points[k], MOST_COMPONENTS, scale[k])
        )

    def refit(self, frames: Frames, trace: Trace, flat: Trace | None = None) -> None:
        """Learn from draws that were made in the old frames, for use in these."""
        runs, old, self._frames = [trace, flat] if flat else [trace], self._frames, frames
        longest = np.max([run["wait"].max(axis=(0, 1)) for run in runs], axis=0) * bool(flat)
        # A longer wait brings more new components, and has every draw looked at.
        typical = max(np.median(trace["wait"].mean(axis=(0, 1))), 1.2)
        births = np.searchsorted(_LONG_WAITS, longest / typical)
        births = np.maximum(births, self._memory["n_components"] <= _LEAST_COMPONENTS)

        def refitted(mixture: Mixture, some: NDArray) -> Mixture:
            count = trace["wait"][..., 0].size
            count = count if births[some[0]] > 1 else min(count, _POINTS)
            parts = list(zip(runs, (count, count // 2), strict=False))
            z, deviates, waits = (
                np.concatenate([evenly(run[name][..., some], n) for run, n in parts]).T
                for name in ("z", "deviate", "wait")
            )
            points = old.points_at(deviates, some) + old.bend(z, some) - frames.bend(z, some)
            weight = np.sqrt(np.maximum(waits.T / _USUAL_WAIT, 1))
            for _ in range(births[some[0]]):
                point = points[np.arange(len(some)), :, waits.argmax(axis=1)]
                grown = mixture.with_component_at(point, MOST_COMPONENTS).refit(points.T, 1, weight)
                if births[some[0]] > 1:
                    waits = waits * np.minimum(mixture.density(points) / grown.density(points), 1)
                mixture = grown
            return mixture.refit(points.T, 2, weight)

        self._change(1 + births, refitted)
