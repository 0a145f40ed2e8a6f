"""Fit the moves' proposals to draws that are then thrown away.

Nothing here can change the posterior. The numbers were chosen for speed on the published tables.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.bfgs import Climb
from qqw_bayes.inference.convergence import rough_ess
from qqw_bayes.inference.draws import evenly
from qqw_bayes.inference.mcmc.chains import SWEEP, Chains, Trace
from qqw_bayes.inference.mcmc.frames import Frames
from qqw_bayes.inference.mcmc.jumps import Jumps

# With this many steps for each of a subject's usual wait, successive draws hardly correlate.
_STEPS_PER_WAIT = 3.5
_MOST_STEPS = 24
_LONG_WAIT = 20
_STEP_ACCEPTANCE = 0.27
_FLATTENING = 0.5


class Tuning:
    """Sets the tuning in the chains' memory.

    Attributes
    ----------
    wait : array
        Each subject's mean wait for a jump, in steps. A long one is forgotten only by halves.
    autocorrelation_time : float
        Of the group's slowest coordinate in the last round, in sweeps.
    """

    def __init__(self, chains: Chains) -> None:
        self._chains, self._memory = chains, chains.memory
        self.wait, self.autocorrelation_time = np.zeros(len(chains.evaluations)), 1.0
        shear, gaussian = (self._memory[name].copy() for name in ("shear", "gaussian"))
        typical = self._typical({name: chains.view(name) for name in ("effect", "root")})
        self._frames = Frames(self._memory["bounded"] - 1, shear, gaussian, *typical)
        self._jumps = Jumps(chains, self._frames)

    def _typical(self, trace: Trace) -> tuple[NDArray, NDArray]:
        covariance = (trace["root"] @ trace["root"].mT).mean(axis=(0, 1))
        on = np.equal.outer(self._memory["effect_on"] - 1, np.arange(len(covariance)))
        location = self._memory["regressor"].T * trace["effect"].mean(axis=(0, 1)) @ on
        return location, np.linalg.inv(covariance)

    def anneal(self, sweeps: int, power: float) -> None:
        """Move the subjects within their priors, with their likelihoods raised to a power."""
        trace = self._chains.run_tempered(sweeps, power, 1)
        if power == 1 and self._memory["pooled"]:
            self._refit_frames(trace, self._frames.location, self._frames.precision)
            self._chains.sweep = SWEEP[:3]
        self._jumps.refit(self._frames, trace)

    def round(self, sweeps: int, n_starts: int) -> Trace:
        """Run the chains, and learn from the last three quarters."""
        chains, thin = self._chains, max(1, sweeps / 200)
        adapt = self._adapt_step if chains.sweep == SWEEP else None
        chains.run(round(0.25 * sweeps / thin), thin, adapt)
        trace = chains.run(round(0.75 * sweeps / thin), thin, adapt)
        self.learn(trace, thin, n_starts)
        return trace

    def _adapt_step(self) -> None:
        """A step of Robbins and Monro (1951) towards the acceptance that suits a random walk."""
        step_size, rate = self._memory["group_step"], self._memory["accepted"].mean()
        step_size[...] = min(step_size * math.exp(0.15 * (rate - _STEP_ACCEPTANCE)), 5)

    def learn(self, trace: Trace, thin: float, n_starts: int) -> None:
        """Fit all proposals to some draws, and to more from a flattened posterior for its tails."""
        state = {name: self._memory[name].copy() for name in ("z", "log_lik", "wait")}
        self._visit_modes(n_starts)
        count = int(np.clip(trace["z"].shape[1] // 2, 12, 120))
        flat = self._chains.run_tempered(count, _FLATTENING, _FLATTENING)
        for name, values in state.items():
            self._memory[name][...] = values
        if self._memory["pooled"]:
            self._refit_frames(trace, *self._typical(trace))
            self._refit_group(points := evenly(trace["coordinates"], None))
            self.autocorrelation_time = thin * len(points) / rough_ess(trace["coordinates"]).min()
            self._chains.sweep = SWEEP
        self._jumps.refit(self._frames, trace, flat)
        remembered = np.where(self.wait > _LONG_WAIT, self.wait / 2, 0)
        self.wait = np.maximum(trace["wait"].mean(axis=(0, 1)), remembered)
        self.allot_steps(max(4, self.autocorrelation_time / 4))

    def _visit_modes(self, n_starts: int, patience: int = 16) -> None:
        """Put chains on the modes that BFGS finds. One that cannot jump off needs a component."""
        chains, centre, precision = self._chains, self._frames.location.T, self._frames.precision

        def log_posterior(z: NDArray) -> tuple[NDArray, NDArray]:
            log_lik, gradient = chains.likelihood.gradient_of_coefficients(z)
            pull = precision @ (centre - z)
            return log_lik + 0.5 * (pull * (z - centre)).sum(axis=1), gradient + pull

        z, log_lik, wait = (chains.view(name)[0] for name in ("z", "log_lik", "wait"))
        reach = 2 * np.linalg.cholesky(np.linalg.inv(precision))
        usual = (steps := self._memory["n_steps"]).copy()
        steps[usual > 0] = patience
        for _ in range(math.ceil(n_starts / len(z))):
            climb = Climb(log_posterior, centre + reach @ chains.rng.standard_normal(z.shape), 1.5)
            climb.run(3 * len(centre) + 3, 0.02, partial(chains.workers.advance, 0))
            np.copyto(z, climb.x, where=np.isfinite(climb.value)[:, None])
            log_lik[...], wait[...] = chains.likelihood.of_coefficients(z), 0
            chains.run_tempered(1, 1, 1)
            stuck = np.where(wait < patience, -np.inf, climb.value)
            best = stuck.argmax(axis=0), ..., np.arange(len(steps))
            self._jumps.add_modes(np.isfinite(stuck[best]), climb.x[best], climb.covariance[best])
        steps[:] = usual

    def allot_steps(self, thin: float, effort: float = 1) -> None:
        """Give each subject steps by its wait, for draws that are `thin` sweeps apart."""
        wanted = np.maximum(_STEPS_PER_WAIT * self.wait / thin, np.sqrt(self.wait) - 0.4)
        steps = self._memory["n_steps"]
        steps[steps > 0] = np.clip(np.ceil(effort * wanted), 1, effort * _MOST_STEPS)[steps > 0]

    def _refit_frames(self, trace: Trace, *typical: NDArray) -> None:
        _, count, n, _ = trace["z"].shape
        z = evenly(trace["z"], int(np.clip(1.5 * count, 8 * n, 400)))
        gradient = self._chains.likelihood.gradient_of_coefficients(z)[1]
        self._frames = new = Frames.fitted(z.T, gradient.T, self._frames.bounded, *typical)
        self._memory["shear"][...], self._memory["gaussian"][...] = new.shear, new.gaussian
        self._memory["usual_precision"][...] = np.diag(new.precision)

    def _refit_group(self, points: NDArray) -> None:
        """Step furthest along the axes on which the posterior is widest against a Gibbs step."""
        memory, count = self._memory, len(self.wait)
        sd, on = np.diag(np.linalg.inv(self._frames.precision)) ** 0.5, memory["effect_on"] - 1
        gibbs, partners = np.full(points.shape[1], count**-0.5), np.arange(len(sd))
        gibbs[: len(on)] = sd[on] / np.linalg.norm(memory["regressor"], axis=1)
        partners %= memory["block_size"]
        gibbs[len(on) + np.cumsum(partners + 1) - partners - 1] = np.sqrt(sd / (8 * count))
        sizes, axes = np.linalg.eigh(np.cov((points / gibbs).T))
        sizes = np.maximum(sizes, 0.5)
        memory["group_centre"][...] = points.mean(axis=0)
        memory["group_shape"][...] = gibbs[:, None] * axes * np.sqrt(sizes)
        memory["group_inverse_shape"][...] = np.linalg.inv(memory["group_shape"])
        memory["axis_step"][...] = np.minimum(1, sizes / np.quantile(sizes, 0.9))
