"""Score many parameter values for many subjects at once."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines import Program, embedded, get_engine
from qqw_bayes.errors import QqwError
from qqw_bayes.models.problem import Problem

# One program's intermediate values should stay in the processor's cache, and its vectors should
# be long enough to outweigh the interpreter's cost per operation.
_CELLS_PER_PROGRAM = 30_000
_WIDE_ENOUGH = 48


def subject_groups(n_rows: NDArray, cells: int = _CELLS_PER_PROGRAM) -> list[NDArray]:
    """Split subjects into consecutive groups of about as many trials as suit one program."""
    count = max(1, min(math.ceil(n_rows.sum() / cells), len(n_rows) // _WIDE_ENOUGH))
    group = (np.cumsum(n_rows) - n_rows) * count // n_rows.sum()
    return np.split(np.arange(len(n_rows)), np.flatnonzero(np.diff(group)) + 1)


class _Pack:
    """One loaded program: some subjects, each in `copies` lanes."""

    def __init__(self, owner: Likelihood, members: NDArray) -> None:
        problem, subjects = owner.problem, owner.subjects[members]
        self.span = slice(members[0], members[-1] + 1)
        self._problem, self._engine = problem, owner.engine
        if owner.engine == "embedded":
            wanted = min(
                2 * _WIDE_ENOUGH // len(members), 100_000 // problem.n_rows[subjects].sum()
            )
            self.copies = math.gcd(owner.replicates, 1 << max(int(wanted), 1).bit_length() - 1)
        else:
            self.copies = owner.replicates
        self._lanes = np.tile(subjects, self.copies)

        parameters = problem.model.parameters
        values = [p.value for name, p in parameters.items() for _ in range(problem.n_levels(name))]
        self._free = np.flatnonzero([value is None for value in values])
        self._held = np.setdiff1d(np.arange(len(values) + 1), self._free)
        self._fixed = np.array([*(value or 0.0 for value in values), 1.0])[:, None, None]

    @cached_property
    def totals(self) -> Program:
        code, data = self._problem.lanes_program(self._lanes, pointwise=False)
        return get_engine(self._engine).load(code, data)

    @cached_property
    def pointwise(self) -> embedded.Program:
        return embedded.load(*self._problem.lanes_program(self._lanes, pointwise=True))

    def batches(self, inputs: NDArray) -> Iterator[tuple[slice, NDArray]]:
        """Lay replicates out as the program's parameters, with a last row of lane weights."""
        own = inputs[:, :, self.span]
        x = np.empty((len(self._fixed), self.copies, own.shape[2]))
        x[self._held] = self._fixed[self._held]
        # Lanes that no replicate fills must still hold valid values.
        x[self._free, len(own) :] = own[0][:, None]
        for first in range(0, len(own), self.copies):
            batch = own[first : first + self.copies]
            x[self._free, : len(batch)] = batch.swapaxes(0, 1)
            yield slice(first, first + len(batch)), x

    def values(self, x: NDArray) -> NDArray:
        if isinstance(self.totals, embedded.Program):
            return self.totals.transformed(x.reshape(-1)).reshape(x.shape[1:])
        return self.gradient(x)[0]

    def gradient(self, x: NDArray) -> tuple[NDArray, NDArray]:
        gradient = self.totals.gradient(x.reshape(-1))[1].reshape(x.shape)
        return gradient[-1], gradient[self._free].swapaxes(0, 1)


class Likelihood:
    """The log-likelihood of some subjects, as a function of their free parameters.

    Inputs are on the natural scale and shaped (replicate, input, subject), where replicates may be
    starts, chains or draws. Whatever is not finite scores minus infinity.

    Parameters
    ----------
    problem : Problem
    subjects : array of int, optional
        Positions in ``problem.subjects``; by default all.
    replicates : int
        How many replicates a call usually has. Any other number works too.
    engine : {"embedded", "cmdstan"}
    """

    def __init__(
        self,
        problem: Problem,
        subjects: NDArray | None = None,
        replicates: int = 1,
        engine: str = "embedded",
    ) -> None:
        self.problem, self.replicates, self.engine = problem, replicates, engine
        self.subjects = np.arange(len(problem.subjects)) if subjects is None else subjects
        self._packs = [
            _Pack(self, group) for group in subject_groups(problem.n_rows[self.subjects])
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.problem, self.subjects, self.replicates, self.engine)

    def load(self) -> None:
        """Load the programs now, and not at the first call."""
        for pack in self._packs:
            _ = pack.totals

    def __call__(self, inputs: NDArray) -> NDArray:
        """Log-likelihoods, shaped (replicate, subject)."""
        total = np.empty((len(inputs), len(self.subjects)))
        for pack in self._packs:
            for which, x in pack.batches(inputs):
                total[which, pack.span] = pack.values(x)[: which.stop - which.start]
        total[~np.isfinite(total)] = -np.inf
        return total

    def with_gradient(self, inputs: NDArray) -> tuple[NDArray, NDArray]:
        """Log-likelihoods, and gradients shaped like the inputs."""
        total, gradient = np.empty((len(inputs), len(self.subjects))), np.empty(inputs.shape)
        for pack in self._packs:
            for which, x in pack.batches(inputs):
                values, slopes = pack.gradient(x)
                total[which, pack.span] = values[: which.stop - which.start]
                gradient[which, :, pack.span] = slopes[: which.stop - which.start]
        broken = ~(np.isfinite(total) & np.isfinite(gradient).all(axis=1))
        return np.where(broken, -np.inf, total), np.where(broken[:, None], 0, gradient)

    def pointwise(self, inputs: NDArray) -> NDArray:
        """Each scored trial's log-likelihood in the table's order, shaped (replicate, trial)."""
        parts = []
        for pack in self._packs:
            batches = [
                pack.pointwise.transformed(x[:-1].reshape(-1)).reshape(pack.copies, -1)
                for _, x in pack.batches(inputs)
            ]
            parts.append(np.concatenate(batches)[: len(inputs)])
        terms = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        terms[~np.isfinite(terms)] = -np.inf
        return terms

    def of_coefficients(self, z: NDArray) -> NDArray:
        """Log-likelihoods of link-scale coefficients, shaped (replicate, coefficient, subject)."""
        return self(self.inputs_of(z))

    def inputs_of(self, z: NDArray) -> NDArray:
        design = self.problem.design
        return design.inputs.constrain(design.linked_inputs(z, self.subjects))

    def gradient_of_coefficients(self, z: NDArray) -> tuple[NDArray, NDArray]:
        total, gradient = self.with_gradient(self.inputs_of(z))
        return total, self.problem.design.gradient_for_coefficients(gradient, z, self.subjects)

    def require_finite(self, best: NDArray) -> None:
        """Stop if some subject's likelihood was not finite anywhere that a search went."""
        hopeless = self.problem.subjects[self.subjects[~np.isfinite(best)]]
        if len(hopeless):
            raise QqwError(
                f'{self.problem.model.name} has no finite likelihood for subject "{hopeless[0]}" '
                "at any of the values tried: the rule diverges, or it makes a response impossible. "
                "Narrow its bounds, or check the fixed values."
            )

    def check_gradient(self) -> None:
        """Compare the engine's gradient with finite differences, at random points of the prior.

        A kink, such as a belief reaching its clip, can spoil a difference here and there, whereas
        a fault in the engine spoils most.
        """
        rng = np.random.default_rng(0)
        coefficients = self.problem.design.coefficients
        shape = (max(1, 16 // len(self.subjects)), len(coefficients.names), len(self.subjects))
        z = coefficients.each("prior_quantile", rng.uniform(0.2, 0.8, shape))
        step = 1e-6 * rng.standard_normal(shape)
        total, gradient = self.gradient_of_coefficients(z)
        with np.errstate(invalid="ignore"):
            measured = (self.of_coefficients(z + step) - self.of_coefficients(z - step)) / 2
            tolerance = 1e-3 * np.abs(gradient * step).sum(axis=1) + 1e-12 * (1 + np.abs(total))
            wrong = np.abs(measured - (gradient * step).sum(axis=1)) > tolerance
        finite = np.isfinite(measured)
        if finite.any() and wrong[finite].mean() > 0.5:
            raise QqwError(
                f"The {self.engine} engine's gradient for {self.problem.model.name} does not match "
                "finite differences, so a fit would be wrong. If the rule is your own, remove any "
                'branch or rounding that depends on a parameter; otherwise try engine="cmdstan".'
            )
