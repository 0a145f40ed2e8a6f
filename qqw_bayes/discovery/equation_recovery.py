"""Whether sparse regression finds the equation of learners whose rule is known."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.discovery.changes import rule_step
from qqw_bayes.discovery.library import columns, equation_text, library_terms, predicted
from qqw_bayes.discovery.sparse import PUBLISHED_RIDGE, sindy_path
from qqw_bayes.errors import QqwError, require_count, require_known
from qqw_bayes.models.expression import Expression
from qqw_bayes.models.model import Model
from qqw_bayes.models.rules import Rule
from qqw_bayes.simulation.play import seeded

_NEXT_VALUE_RIDGE = 0.05
_GOOD_ENOUGH = 0.9


def recover_equation(
    rule: Rule | str,
    parameters: Mapping[str, float | Sequence[float]],
    *,
    trials: int | Sequence[int] = 100,
    state_noise: float | Sequence[float] = 0.0,
    report_noise: float | Sequence[float] = 0.0,
    target: str = "next_value",
    learners: int = 100,
    runs: int = 1,
    seed: int | None = None,
) -> pd.DataFrame:
    """Simulate identical learners, and see which equation the regression finds.

    Every combination of the listed values is run. The reward rate starts anywhere from 0.1 to 0.9
    and walks within that range with an SD of 0.1.

    Parameters
    ----------
    rule : str or Rule
        Any rule that remembers only its value.
    parameters : dict
        One value or a list for each of the rule's parameters.
    trials : int or list
    state_noise, report_noise : float or list
        The SD of noise that is added to the belief, where it stays, or only to its report.
    target : {"next_value", "change"}
        The recipe. ``"next_value"`` is that of the published simulations: unscaled terms, a ridge
        of 0.05, and the sparsest equation with an R² of 0.9 on one further learner. ``"change"``
        is that of `discover`.
    learners, runs : int
        The learners in each study, and the studies for each combination.
    seed : int, optional

    Returns
    -------
    DataFrame
        One row for each study: its settings, the ``equation`` found and its ``weights``, whether it
        has the rule's own terms (``exact``, which is False for a rule that the library cannot
        express), and its root mean square ``error`` against the rule, for Q from 0 to 1.

    Examples
    --------
    >>> recover_equation("rw", {"alpha": 0.3}, seed=1)[["equation", "exact"]].values.tolist()
    [['0.3*r + 0.7*Q', True]]
    """
    require_known("target", target, ["next_value", "change"])
    require_count("learners", learners)
    require_count("runs", runs)
    model = Model(rule)
    assert model.rule
    if model.rule.states or model.rule.columns or model.options:
        raise QqwError(
            f"{model.name} is more than an equation in Q, r and t, so none could be recovered. "
            "Give a rule without options, columns or further states."
        )
    own = {p.name: parameters.get(p.name, p.value) for p in model.rule.parameters}
    for name in parameters:
        require_known("parameter", name, own, f" in the rule {model.name}")
    settings = {"trials": trials, "state_noise": state_noise, "report_noise": report_noise}
    grid = {name: _levels(name, given, name in own) for name, given in (own | settings).items()}
    rng, studies = seeded(seed), []
    for combination in itertools.product(*grid.values(), range(1, runs + 1)):
        study = dict(zip([*grid, "run"], combination, strict=True))
        values = {name: study[name] for name in own}
        reports, outcomes = _learn(model, values, study, learners + 1, rng)
        found = _regress(reports, outcomes, target)
        studies.append(study | _judge(found, rule_step(model, values), target, study["trials"]))
    return pd.DataFrame(studies)


def _levels(name: str, given: Any, signed: bool) -> list[Any]:
    levels = np.ravel(given)
    if not (len(levels) and levels.dtype.kind in "iuf" and np.isfinite(levels).all()):
        raise QqwError(f"{name} needs a number or a list of numbers; got {given!r}.")
    if name == "trials":
        for count in levels:
            require_count(name, count, 3)
    if not signed and levels.min() < 0:
        raise QqwError(f"{name} is a standard deviation, 0 or more; got {given!r}.")
    return levels.tolist()


def _learn(
    model: Model, values: dict[str, float], study: dict[str, Any], n: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Reports from before the first trial on, and outcomes, shaped (trial, learner)."""
    rate, beliefs, outcomes = rng.uniform(0.1, 0.9, n), [np.full(n, 0.5)], []
    step_at = rule_step(model, values)
    for t in range(1, study["trials"] + 1):
        outcomes.append((rng.random(n) < rate) * 1.0)
        step = step_at(Q=beliefs[-1], r=outcomes[-1], t=t)
        if not np.isfinite(step).all():
            raise QqwError(f"{model.name} diverges on trial {t} at {values}. Give other values.")
        beliefs.append(rng.normal(beliefs[-1] + step, study["state_noise"]).clip(0, 1))
        rate = rng.normal(rate, 0.1).clip(0.1, 0.9)
    return rng.normal(beliefs, study["report_noise"]).clip(0, 1), np.array(outcomes)


def _terms(target: str) -> list[Expression]:
    return library_terms("code", elapsed="t" if target == "next_value" else "(t - 1)")


def _regress(reports: NDArray, outcomes: NDArray, target: str) -> dict[Expression, float]:
    terms, (n_trials, n_learners) = _terms(target), outcomes.shape
    time = np.tile(np.arange(1.0, n_trials + 1), n_learners)
    design = columns(terms, {"Q": reports[:-1].T.ravel(), "r": outcomes.T.ravel(), "t": time})
    goal = reports[1:] if target == "next_value" else np.diff(reports, axis=0)
    held_out, training = np.split(np.column_stack([design, goal.T.ravel()]), [n_trials])
    if target == "change":
        path = sindy_path(training, PUBLISHED_RIDGE)
        return path.equation(terms, path.size)
    path = sindy_path(training, _NEXT_VALUE_RIDGE, unit_columns=False)
    errors = ((path.weights @ held_out[:, :-1].T - held_out[:, -1]) ** 2).mean(axis=1)
    r2 = 1 - errors / max(held_out[:, -1].var(), 1e-12)
    # The bar falls in steps of 0.01 until some equation clears it.
    bar = min(_GOOD_ENOUGH, np.floor(100 * r2.max()) / 100)
    return path.equation(terms, int((r2 >= bar).argmax()) + 1)


def _judge(
    found: dict[Expression, float], step_at: Callable[..., NDArray], target: str, n: int
) -> dict[str, Any]:
    def everywhere(last_trial: int) -> tuple[dict[str, NDArray], NDArray]:
        axes = np.meshgrid(np.linspace(0, 1, 11), [0.0, 1.0], np.arange(1.0, last_trial + 1))
        grid = {name: axis.ravel() for name, axis in zip("Qrt", axes, strict=True)}
        return grid, step_at(**grid) + grid["Q"] * (target == "next_value")

    # Over a few trials the terms in t are too alike to tell which the rule consists of.
    terms, (grid, truth) = _terms(target), everywhere(100)
    design = columns(terms, grid)
    design /= np.linalg.norm(design, axis=0)
    shares = np.linalg.lstsq(design, truth)[0]
    needed = {term for term, share in zip(terms, shares, strict=True) if abs(share) > 1e-6}
    expressible = np.allclose(design @ shares, truth, rtol=0, atol=1e-9)
    grid, truth = everywhere(n)
    miss = predicted(found, grid) - truth
    return {
        "equation": equation_text(found, numbers=True),
        "weights": {str(term): weight for term, weight in found.items()},
        "exact": expressible and needed == set(found),
        "error": float(np.sqrt(np.mean(miss**2))),
    }
