"""The chains, and their sweeps through the moves that the folder moves/ states in Stan."""

import math
import operator
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines.kernel import CHAIN_LANES
from qqw_bayes.engines.kernel.routine import Memory
from qqw_bayes.inference.draws import Draws, Sampling
from qqw_bayes.inference.group import GroupState
from qqw_bayes.inference.likelihood import Likelihood, naming_the_row, subject_groups
from qqw_bayes.inference.workers import Workers
from qqw_bayes.language import printing
from qqw_bayes.models.posterior import population_data
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import stan_file

# Variables of the state, each shaped (chain, draw, ...) and with any subjects last.
type Trace = dict[str, NDArray]

SWEEP = ("group", "subjects", "propose", "noncentred", "decide")
MOST_COMPONENTS = 24
# For each draw, the evaluations of a subject's likelihood that one unit of budget buys.
_EVALUATIONS = 20
_TRIALS_PER_TASK = 6000
_TRACED = {"z": float, "deviate": np.float32, "wait": np.float32}
_TRACED_OF_GROUP = dict.fromkeys(("effect", "root", "coordinates"), float)


@cache
def source(name: str) -> str:
    code = (Path(__file__).parent / "moves" / f"{name}.stan").read_text(encoding="utf-8")
    links = printing.statements(stan_file("populations", "hierarchical").functions)
    return code.replace("#include links", links)


class Chains:
    """The chains of `some` subjects. `memory` holds the variables of moves/state.stan."""

    def __init__(
        self, problem: Problem, some: NDArray, sampling: Sampling, workers: Workers, pooled: bool
    ) -> None:
        self.likelihood = Likelihood(problem, some, lanes=CHAIN_LANES)
        self.sampling, self.workers, design = sampling, workers, problem.design
        self.rng = np.random.default_rng([sampling.seed, some[0]])
        self.budget = sampling.budget * _EVALUATIONS * sampling.draws
        self.n_sweeps, self.evaluations = 0, np.zeros(len(some))
        n, data = len(design.owners), population_data(design, some)
        mean, sd = np.array([p.prior_normal for p in design.group_parameters().parameters]).T
        bounded = np.flatnonzero(np.equal(data["prior_link"][:n], 3))
        numbers = np.c_[*(data[f"prior_{x}"] for x in ("low", "high", "one", "two", "bends"))]
        data |= {
            "n_subjects": len(some), "n_inputs": len(design.input_owners), "pooled": pooled,
            "n_priors": len(mean) + n, "prior_numbers": numbers, "n_numbers": numbers.shape[1],
            "prior_kind": np.transpose([data["prior_link"], data["prior_family"]]),
            "effect_mean": mean, "effect_precision": sd**-2, "prior_power": 1,
            "n_bounded": len(bounded), "bounded": bounded + 1, "n_shear_columns": n + 2,
            "n_gaussian_rows": n + 1, "n_slots": MOST_COMPONENTS + 1, "n_steps": 2,
            "n_products": math.comb(n + 2, 2), "half_power": n // 2 + 3, "power": 1,
            "n_coordinates": len(mean) + n + design.pairs.shape[1], "group_step": 0.5,
            "effect": mean[:, None], "root": np.diag(sd[:n])[..., None], "log_lik": -np.inf,
        }  # fmt: skip
        n_batches = math.ceil(sampling.chains / CHAIN_LANES)
        self.memory = Memory(source("state"), data, n_batches, self.likelihood.kernel)
        self._start(mean[:n, None], sd[:n, None])
        parts = subject_groups(problem.n_rows[some], _TRIALS_PER_TASK)
        self.sweep: tuple[str, ...] = ("subjects",)
        self._moves = {
            name: [
                self.memory.routine(source(name), self.rng, first=own[0] + 1, last=own[-1] + 1)
                for own in (parts if name in ("subjects", "noncentred") else parts[:1])
            ]
            for name in (SWEEP if pooled else self.sweep)
        }

    def _start(self, mean: NDArray, sd: NDArray) -> None:
        """From the priors. A chain that finds no finite likelihood jumps to where another has."""
        z, log_lik = self.view("z"), self.view("log_lik")
        for _ in range(50):
            lost = np.isinf(log_lik)
            np.copyto(z, self.rng.normal(mean, sd, z.shape), where=lost[:, :, None])
            log_lik[...] = [self.likelihood.of_coefficients(batch) for batch in z]
            if np.isfinite(log_lik).all():
                return
        self.likelihood.require_finite(log_lik.max(axis=(0, 1)))

    @property
    def left(self) -> NDArray:
        """The share of each subject's budget that is left."""
        return 1 - self.evaluations / self.budget

    def view(self, name: str) -> NDArray:
        """A variable of the state, shaped (batch, lane, ...) and with any subjects last."""
        by_chain = np.moveaxis(self.memory[name], -1, 1)
        return by_chain.mT if name in ("z", "deviate") else by_chain

    def run(self, count: int, thin: float = 1, adapt: Callable[[], None] | None = None) -> Trace:
        """Keep `count` draws, `thin` sweeps apart on average. `adapt` follows every sweep."""
        kinds = _TRACED | (_TRACED_OF_GROUP if len(self.sweep) > 1 else {})
        views = {name: self.view(name) for name in kinds}
        shapes = {name: (*x.shape[:2], count, *x.shape[2:]) for name, x in views.items()}
        trace = {name: np.empty(shapes[name], kinds[name]) for name in kinds}
        with naming_the_row(self.likelihood.problem, self.likelihood.subjects):
            for draw in range(count):
                for _ in range(int((draw + 1) * thin) - int(draw * thin)):
                    for move in self.sweep:
                        self.workers.map(operator.call, self._moves[move])
                    self.workers.advance()
                    if adapt:
                        adapt()
                for name, view in views.items():
                    trace[name][:, :, draw] = view
        self.n_sweeps += (sweeps := int(count * thin))
        self.evaluations += sweeps * (self.memory["n_steps"] + ("noncentred" in self.sweep))
        return {name: x.reshape(len(x) * CHAIN_LANES, *x.shape[2:]) for name, x in trace.items()}

    def run_tempered(self, count: int, power: float, prior_power: float) -> Trace:
        """Move the subjects alone, with their likelihoods and priors raised to these powers."""
        memory, sweep, self.sweep = self.memory, self.sweep, ("subjects",)
        memory["power"][...], memory["prior_power"][...] = power, prior_power
        self.run(count // 4)
        trace = self.run(count - count // 4)
        memory["power"][...], memory["prior_power"][...], self.sweep = 1, 1, sweep
        return trace

    def draws(self, trace: Trace) -> Draws:
        """Of the chains that were asked for, in a hierarchical model."""
        z, effect, root = (trace[name][: self.sampling.chains] for name in ("z", "effect", "root"))
        spread = np.linalg.norm(root, axis=-1)
        rows, correlated = root / spread[..., None], self.likelihood.problem.design.correlated
        return Draws(z, GroupState(effect, spread, rows @ rows.mT if correlated else None))
