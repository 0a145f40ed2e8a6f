"""Score many parameter values for many subjects at once."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines import embedded
from qqw_bayes.engines.kernel import LANES, Kernel, KernelFaultError
from qqw_bayes.errors import QqwError
from qqw_bayes.language import population, printing
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial
from qqw_bayes.models.own.vetting import agrees
from qqw_bayes.models.posterior import scoring_code, study_data
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import runnable
from qqw_bayes.models.stan_code import declared_data

# Forward differences at this step keep about seven digits. They fill lanes that would be idle.
STEP = 1e-7
_TRIALS_TO_CHECK = 48


def subject_groups(n_rows: NDArray, cells: int) -> list[NDArray]:
    """Split subjects into consecutive groups of about this many trials."""
    count = min(math.ceil(n_rows.sum() / cells), len(n_rows))
    group = (np.cumsum(n_rows) - n_rows) * count // n_rows.sum()
    return np.split(np.arange(len(n_rows)), np.flatnonzero(np.diff(group)) + 1)


def with_slopes(
    score: Callable[[NDArray], NDArray], points: NDArray, moved: NDArray
) -> tuple[NDArray, NDArray]:
    """Scores at points shaped (replicate, dimension, subject), and their slopes.

    `moved` holds the value that each coordinate has one `STEP` on.
    """
    count, dimensions, n_subjects = points.shape
    stack = np.empty((count, dimensions + 1, dimensions, n_subjects))
    stack[:] = points[:, None]
    stack[:, np.arange(dimensions) + 1, np.arange(dimensions)] = moved
    scores = score(stack.reshape(-1, dimensions, n_subjects)).reshape(count, -1, n_subjects)
    with np.errstate(invalid="ignore"):
        slopes = (scores[:, 1:] - scores[:, :1]) / STEP
    return scores[:, 0], np.where(np.isfinite(slopes), slopes, 0)


def bound_kernel(
    problem: Problem, n_trials: NDArray, code: str, data: Mapping[str, Any], **options: Any
) -> Kernel:
    """A problem's program, or a reading of it, once Stan has accepted the program."""
    embedded.check(problem.code)
    return problem.task.kernel(code, data, n_trials, problem.sizes, **options)


@contextmanager
def naming_the_row(problem: Problem, subjects: NDArray) -> Iterator[None]:
    try:
        yield
    except KernelFaultError as fault:
        subject = subjects[fault.subject : fault.subject + 1]
        place = f'subject "{problem.subjects[subject[0]]}"'
        if 0 < fault.trial <= problem.n_rows[subject[0]]:
            row = problem.rows["row"][problem.order(subject)[fault.trial - 1]]
            place = problem.trials.place(row)
        if line := problem.task.where(fault.code, fault.line):
            raise QqwError(f"{line} stopped at {place}: {fault.cause}.") from None
        raise QqwError(f"{problem.model.name} stopped at {place}, on {fault}.") from None


class Likelihood:
    """The log-likelihood of some subjects, as a function of their free parameters.

    Inputs are on the natural scale and shaped (replicate, input, subject), where replicates may be
    starts, chains or draws. Whatever is not finite scores minus infinity.

    Parameters
    ----------
    problem : Problem
    subjects : array of int, optional
        Positions in ``problem.subjects``; by default all.
    engine : {"embedded", "cmdstan"}
    lanes : int
        How many replicates the kernel scores at once.
    """

    def __init__(
        self,
        problem: Problem,
        subjects: NDArray | None = None,
        *,
        engine: str = "embedded",
        lanes: int = LANES,
    ) -> None:
        self.problem, self.engine, self._lanes = problem, engine, lanes
        self.subjects = np.arange(len(problem.subjects)) if subjects is None else subjects

    @cached_property
    def kernel(self) -> Kernel:
        problem, n_rows = self.problem, self.problem.n_rows[self.subjects]
        data = problem.data(self.subjects)
        return bound_kernel(problem, n_rows, problem.code, data, lanes=self._lanes)

    def __call__(self, inputs: NDArray, counts: NDArray | None = None) -> NDArray:
        """Log-likelihoods by (replicate, subject). With `counts`, of each subject's first only."""
        if self.engine != "embedded":
            return self._by_stan(inputs, counts)
        with naming_the_row(self.problem, self.subjects):
            return self.kernel.totals(inputs, counts)

    def _by_stan(self, inputs: NDArray, counts: NDArray | None) -> NDArray:
        from qqw_bayes.engines import cmdstan

        code, data = scoring_code(self.problem), study_data(self.problem, self.subjects)
        total = np.full((len(inputs), len(self.subjects)), -np.inf)
        wanted = np.isfinite(inputs).all(axis=1)
        wanted &= np.arange(len(inputs))[:, None] < (len(inputs) if counts is None else counts)
        waiting = [np.argwhere(wanted)] * bool(wanted.any())
        while waiting:
            replicate, subject = (sets := waiting.pop()).T
            own = {"n_sets": len(sets), "subject_of": subject + 1}
            own["inputs_of"] = inputs[replicate, :, subject]
            at = {"weight": np.zeros(len(sets))}
            found = cmdstan.log_density(code, declared_data(code, data | own), at)
            if found and np.isfinite(found[1]).all():
                total[replicate, subject] = found[1]
            elif len(sets) > 1:
                # One set that Stan rejects spoils all that are scored with it.
                waiting += np.array_split(sets, 2)
        return total

    def pointwise(self, inputs: NDArray) -> NDArray:
        """Each scored trial's log-likelihood in the table's order, shaped (replicate, trial)."""
        order = self.problem.order(self.subjects)
        places = np.argsort(order)
        # Nested in one expression, these indices take mypy minutes.
        rows = order[places]
        scored = self.problem.rows["n_obs"][rows] > 0
        with naming_the_row(self.problem, self.subjects):
            terms = self.kernel.terms(inputs, places[scored])
        if not np.isfinite(np.einsum("rt->", terms)):
            terms[~np.isfinite(terms)] = -np.inf
        return terms

    def of_coefficients(self, z: NDArray) -> NDArray:
        """Log-likelihoods of link-scale coefficients, shaped (replicate, coefficient, subject)."""
        return self(self.inputs_of(z))

    def inputs_of(self, z: NDArray) -> NDArray:
        design = self.problem.design
        return design.inputs.constrain(design.linked_inputs(z, self.subjects))

    def gradient_of_coefficients(self, z: NDArray) -> tuple[NDArray, NDArray]:
        return with_slopes(self.of_coefficients, z, z + STEP)

    def require_finite(self, best: NDArray) -> None:
        """Stop if some subject's likelihood was not finite anywhere that a search went."""
        hopeless = self.problem.subjects[self.subjects[~np.isfinite(best)]]
        if len(hopeless):
            raise QqwError(
                f'{self.problem.model.name} has no finite likelihood for subject "{hopeless[0]}" '
                "at any of the values tried: the rule diverges, or it makes a response impossible. "
                "Narrow its bounds, or check the fixed values."
            )


@lru_cache(maxsize=256)
def _code_for_stan(recipe: Any) -> str:
    return printing.program(population.normalised(runnable(recipe)))


def hold_to_stan(problem: Problem, lanes: int = LANES) -> None:
    """Stop unless the kernel and Stan agree on some trials, at a few points of the prior."""
    subject, program = problem.n_rows.argmax(keepdims=True), runnable(problem.recipe)
    data, count, own = problem.data(subject), int(problem.n_rows.max()), problem.task.findings
    # A user's program may need all its trials.
    count = count if own else min(count, _TRIALS_TO_CHECK)
    data |= {x.name: data[x.name][:count] for x in program.data if is_per_trial(x)}
    data[TRIAL_COUNT] = count
    links, likelihood = problem.design.coefficients, Likelihood(problem, subject)
    shares = np.random.default_rng(0).uniform(0.2, 0.8, (16, len(links.names), 1))
    inputs = likelihood.inputs_of(links.each("prior_quantile", shares))
    with naming_the_row(problem, subject):
        kernel = bound_kernel(problem, np.array([count]), problem.code, data, lanes=lanes)
        if own and own.slow:
            return
        ours = kernel.totals(inputs)[::4, 0]
    code = _code_for_stan(problem.recipe)
    try:
        stans = embedded.log_densities(code, declared_data(code, data), inputs[::4, :, 0])
    except QqwError:
        if own:
            return
        raise
    if not (agrees(ours, stans) if own else np.allclose(ours, stans, rtol=1e-8, atol=1e-8)):
        raise QqwError(
            f"The compiled code for {problem.model.name} gives log-likelihoods of {ours}, where "
            f'Stan gives {stans}, so a fit would be wrong. Use engine="cmdstan", and report this.'
        )
