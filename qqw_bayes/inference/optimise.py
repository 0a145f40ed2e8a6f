"""Each subject's maximum likelihood or posterior mode, from many starts at once."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.bfgs import Climb, latin_hypercube
from qqw_bayes.inference.likelihood import STEP, Likelihood, subject_groups, with_slopes
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.parameters import Links
from qqw_bayes.models.problem import Problem

_CELLS_PER_TASK = 20_000
# Stay this far inside the bounds, at which logs and log odds may be infinite.
_MARGIN = 1e-11
_ON_BOUND = 1e-5


@dataclass(frozen=True)
class Optima:
    """The best point found for each subject.

    Attributes
    ----------
    values, on_bound : arrays, shaped (coefficient, subject)
    log_lik, settled : arrays, shaped (subject,)
        A subject has settled if a fresh search from its best point gained next to nothing.
    """

    values: NDArray
    on_bound: NDArray
    log_lik: NDArray
    settled: NDArray


class Box:
    """Coordinates without bounds in which a bound is an ordinary maximum, not a distant plateau.

    An angle's squared sine gives the share of the way across the range, measured on a scale that
    is logarithmic above the parameter's knee.
    """

    def __init__(self, links: Links) -> None:
        self.links = links
        low, high = np.array([p.search_range for p in links.parameters]).T[:, :, None]
        knees = np.array([[p.knee or math.inf] for p in links.parameters])
        self._knee = np.minimum(knees, 10 * (high - low))
        self._start = np.arcsinh(low / self._knee)
        self._width = np.arcsinh(high / self._knee) - self._start

    def values(self, angle: NDArray) -> tuple[NDArray, NDArray]:
        """Parameter values, and their derivatives over the next `STEP`."""
        cosine = np.cos(2 * angle)
        warped = self._start + self._width * (0.5 - (0.5 - _MARGIN) * cosine)
        sinh = np.sinh(warped)
        turn = self._width * (np.sin(2 * angle) + STEP * cosine)
        return self._knee * sinh, self._knee * np.sqrt(1 + sinh * sinh) * turn

    def across(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """The share of the way across the range, and its derivative."""
        share = (np.arcsinh(values / self._knee) - self._start) / self._width
        return share, 1 / (np.hypot(values, self._knee) * self._width)

    def angles(self, values: NDArray) -> NDArray:
        """The inverse of `values`, but a little inside the bounds, where every slope is zero."""
        return np.arcsin(np.sqrt(np.clip(self.across(values)[0], 1e-6, 1 - 1e-6)))

    def starts(self, rng: np.random.Generator, count: int) -> NDArray:
        """Most coordinates lie around typical values; the rest anywhere, such as at tiny rates."""
        shares = latin_hypercube(rng, count, len(self._knee))
        wide = Links([replace(p, given_prior=None) for p in self.links.parameters])
        typical = wide.each("constrain", wide.each("prior_quantile", shares))
        across = self.across(typical)[0]
        anywhere = latin_hypercube(rng, count, len(self._knee)) < 0.4
        return np.arcsin(np.sqrt(np.clip(np.where(anywhere, shares, across), 0.002, 0.998)))


class Target:
    """What optimisation maximises, and its gradient, as a function of a box's angles.

    Most lanes stop long before the last. Only those that have moved since the last call are scored
    again, packed into as few replicates as each subject needs.
    """

    def __init__(self, likelihood: Likelihood, box: Box, with_prior: bool) -> None:
        self._likelihood, self._box, self._with_prior = likelihood, box, with_prior
        self._angle = self._total = self._gradient = np.empty(0)

    def __call__(self, angle: NDArray) -> tuple[NDArray, NDArray]:
        before, self._angle = self._angle, angle
        if before.shape != angle.shape:
            self._total, self._gradient = self._score(angle, np.full(angle.shape[2], len(angle)))
        elif (moved := (angle != before).any(axis=1)).any():
            counts = moved.sum(axis=0)
            rows = np.argsort(~moved, axis=0, kind="stable")[: counts.max()]
            total, gradient = self._score(np.take_along_axis(angle, rows[:, None], axis=0), counts)
            place, subject = np.nonzero(np.arange(len(rows))[:, None] < counts)
            self._total[rows[place, subject], subject] = total[place, subject]
            self._gradient[rows[place, subject], :, subject] = gradient[place, :, subject]
        return self._total.copy(), self._gradient.copy()

    def inputs(self, values: NDArray) -> NDArray:
        """The likelihood's inputs. A formula adds each subject's slopes on the link scale."""
        links = self._box.links
        if self._likelihood.problem.design.sloped:
            return self._likelihood.inputs_of(links.each("unconstrain", values))
        return links.add_floors(values)

    def _score(self, angle: NDArray, counts: NDArray) -> tuple[NDArray, NDArray]:
        links, (values, slope) = self._box.links, self._box.values(angle)
        moved, lanes = values + STEP * slope, counts * (angle.shape[1] + 1)
        total, gradient = with_slopes(
            lambda stack: self._likelihood(self.inputs(stack), lanes), values, moved
        )
        if self._with_prior:
            here, there = (links.each("log_prior_as_written", x) for x in (values, moved))
            return total + here.sum(axis=1), gradient + (there - here) / STEP
        return total, gradient


def _box(problem: Problem) -> Box:
    """A slope is searched in its covariate's own units, whether seconds or milliseconds."""
    design = problem.design
    listed = list(design.coefficients.parameters)
    for d, (own, owner) in enumerate(zip(listed, design.owners, strict=True)):
        if owner in design.sloped and own.name != owner:
            listed[d] = replace(own, limit=own.limit * own.link_unit, knee=own.link_unit)
    return Box(Links(listed))


def _optimise_group(
    problem: Problem,
    starts: NDArray,
    with_prior: bool,
    engine: str,
    workers: Workers,
    subjects: NDArray,
) -> Optima:
    box = _box(problem)
    n_starts, dimensions, _ = starts.shape
    likelihood = Likelihood(problem, subjects, engine=engine)
    objective = Target(likelihood, box, with_prior)
    climb = Climb(objective, np.repeat(starts, len(subjects), axis=2), longest_step=0.3)
    heartbeat = partial(workers.advance, 0)
    # Every start gets a short climb, and only the promising ones a long one.
    for survivors, steps in ((n_starts, 4 + 4 * dimensions), (n_starts // 4, 6 * dimensions)):
        climb.keep_best(max(survivors, 2))
        climb.run(steps, 1e-3, heartbeat)
        workers.advance(len(subjects) * 0.4)
    likelihood.require_finite(climb.value.max(axis=0))
    climb.keep_best(2)
    for restart in range(6):
        before = climb.value.max(axis=0)
        climb.run(15 * dimensions, 1e-7, heartbeat)
        settled = climb.value.max(axis=0) - before < 0.005
        if settled.all() and restart > 0:
            break
        climb.forget_curvature()
    workers.advance(len(subjects) * 0.2)
    climb.keep_best(1)
    values = box.links.add_floors(box.values(climb.x)[0])
    on_bound = np.abs(np.sin(climb.x[0]) ** 2 - 0.5) > 0.5 - _ON_BOUND
    on_bound &= problem.uses_coefficient[:, subjects]
    inputs = objective.inputs(box.values(climb.x)[0])
    return Optima(values[0], on_bound, likelihood(inputs)[0], settled)


def optimise(
    problem: Problem,
    workers: Workers,
    *,
    with_prior: bool,
    seed: int,
    starts: int | None = None,
    engine: str = "embedded",
) -> Optima:
    """Optimise every subject. All get the same starts, whoever else is fitted."""
    links = problem.design.coefficients
    count = starts or max(4, 16 * len(links.names) - 20)
    points = _box(problem).starts(np.random.default_rng(seed), count)
    workers.stage("optimising", len(problem.subjects))
    task = partial(_optimise_group, problem, points, with_prior, engine, workers)
    parts = workers.map(task, subject_groups(problem.n_rows, _CELLS_PER_TASK), portable=True)
    return Optima(
        **{name: np.concatenate([vars(p)[name] for p in parts], axis=-1) for name in vars(parts[0])}
    )
