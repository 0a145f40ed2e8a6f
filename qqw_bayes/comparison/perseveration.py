"""Find perseveration that the compared models lack, and refit them with a choice kernel.

A tendency to repeat choices passes for a learning rule, such as one that learns more from good news
than from bad (Sugawara & Katahira, 2021).
"""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.comparison.caching import once_per_fit
from qqw_bayes.data.grouping import place_in_group
from qqw_bayes.errors import ConvergenceWarning, QqwError
from qqw_bayes.inference import fitting
from qqw_bayes.inference.draws import Sampling
from qqw_bayes.inference.fit import Fit
from qqw_bayes.language.drawing import CODES, SCORED
from qqw_bayes.models.model import Model
from qqw_bayes.models.tasks.bandit import has_kernel
from qqw_bayes.simulation.play import Play, play_trials, seeded

# The kernel's rate is not identified without its weight, so it is tried fast and slow.
_RATES = np.array([1.0, 0.2])
_LEVEL = 0.05
_DRAWS = 64
# A program's response with more values than this is taken for a count or a rating.
_MOST_OPTIONS = 12
# Fitting a subject alone lowers their expected score: by 0.3 to 0.8 in simulations, whether of 40
# trials or 300. Over many subjects that would pass for alternation.
_LARGEST_BIAS = 1.0
_OPTIONS = {*(field.name for field in fields(Sampling)), "sampler", "starts"}


@dataclass(frozen=True)
class Perseveration:
    """A test of whether choices follow recent ones more, or less, than a model expects.

    Attributes
    ----------
    model : str
        The label of the model that was tested.
    p : float
        The p-value, corrected for the several tests behind it.
    pattern : {"perseveration", "alternation", "both perseveration and alternation", ""}
        Whether choices repeat more than the model expects, less, or differ in that by subject.
        It is empty if nothing was found.
    """

    model: str
    p: float
    pattern: str

    @property
    def found(self) -> bool:
        return self.p < _LEVEL


def offers_kernel(fit: Fit) -> bool:
    """Whether this is a built-in model, in a task that has the option."""
    return "kernel" in getattr(fit.problem.task, "OPTIONS", ())


def perseveration_in(ranked: Mapping[str, Fit]) -> Perseveration | None:
    """Test the best built-in model, if any has a learning rule and no rule has the kernel.

    A worse model will not do: true `rw_asym` learners repeat themselves more than `rw` expects.
    With no built-in rule, test the best model if it is a whole program that can draw choices.
    """
    if len(ranked) < 2:
        return None
    built_in = {label: fit for label, fit in ranked.items() if offers_kernel(fit)}
    learners = [fit.model for fit in built_in.values() if fit.model.rule]
    if learners:
        label, best = next(iter(built_in.items()))
        if any(map(has_kernel, (best.model, *learners))):
            return None
        return _score_test(label, best, _bandit_scores(best))
    label, best = next(iter(ranked.items()))
    scores = _program_scores(best)
    return None if scores is None else _score_test(label, best, scores)


def replayed_means(fit: Fit, names: list[str]) -> NDArray:
    """Some of the model's quantities on each real trial, averaged over its draws."""
    play, inputs = Play("replay", seeded(0)), fit.inputs(_DRAWS)
    played = play_trials(fit.problem, inputs, play, summary=lambda x: x.mean(1, keepdims=True))
    return np.hstack([played[name] for name in names])


def _score_test(label: str, fit: Fit, by_trial: NDArray) -> Perseveration:
    """Rao's score test of a kernel weight of 0, which needs no fit of the larger model.

    A trial's score is the trace of the chosen option, less the trace that the model expects. A t
    test of subjects' totals finds a tendency that they share, and a chi-square test one that is
    strong in a few or differs in sign. The second errs towards finding none, since it ignores what
    the fitted parameters have absorbed.
    """
    from scipy import special

    n_rows, count = fit.problem.n_rows, len(fit.problem.subjects)
    score, variance = np.add.reduceat(np.nan_to_num(by_trial), n_rows.cumsum() - n_rows, axis=2)
    z = score / np.sqrt(np.maximum(variance, 1e-9))
    squares = np.vecdot(z, z)
    p: list[float] = special.chdtrc(count, squares).tolist()
    # The subjects who stand out most give the direction, unless all share one.
    own = z[squares.argmax()]
    size = np.abs(own)
    stands_out = size >= min(3.0, 2 / 3 * float(size.max()))
    signs = own[stands_out]
    if count > 1:
        mean, sd = score.mean(axis=1), score.std(axis=1, ddof=1)
        bias = 0 if fit.pooling == "hierarchical" else _LARGEST_BIAS
        t = (mean - mean.clip(-bias, 0)) * count**0.5 / sd.clip(1e-9)
        p += (shared := 2 * special.stdtr(count - 1, -np.abs(t))).tolist()
        if len(p) * shared.min() < _LEVEL:
            signs = t[[shared.argmin()]]
    pattern = "perseveration" if signs.min() >= 0 else "alternation"
    if signs.min() < 0 < signs.max():
        pattern = "both perseveration and alternation"
    corrected = min(1.0, len(p) * min(p))
    return Perseveration(label, corrected, pattern if corrected < _LEVEL else "")


def _bandit_scores(fit: Fit) -> NDArray:
    rows, options = fit.problem.rows, np.arange(fit.problem.rows["offered"].shape[1])
    probability = replayed_means(fit, [f"probability_{k + 1}" for k in options])
    choice = rows["choice"] - 1
    chosen = np.eye(len(options))[choice]
    traces = _traces(chosen, rows["offered"], rows["sequence"])
    return _scores(traces, chosen, probability) * rows["n_obs"]


def _program_scores(fit: Fit) -> NDArray | None:
    """Of the first response. A program names no probabilities, so they are estimated by drawing."""
    problem, name = fit.problem, next(iter(fit.problem.task.responses), "")
    codes = problem.constants.get(CODES + name, ())
    if not (problem.task.findings and 2 <= len(codes) <= _MOST_OPTIONS):
        return None

    def shares(drawn: NDArray) -> NDArray:
        return np.equal.outer(drawn, codes).mean(axis=1)

    inputs, play = fit.inputs(_DRAWS), Play("one_step", seeded(0))
    inputs = inputs[np.arange(_DRAWS) % len(inputs)]
    try:
        probability = play_trials(problem, inputs, play, keep=[name], summary=shares)[name]
    except QqwError:
        return None
    scored = problem.rows[SCORED + name]
    chosen = np.equal.outer(problem.rows[name], codes) * scored[:, None]
    traces = _traces(chosen, scored[:, None], problem.rows["sequence"])
    scores = _scores(traces, chosen, probability) * scored
    # The draws add noise to a score, and understate its variance.
    scores[1] *= (_DRAWS + 1) / (_DRAWS - 1)
    return scores


def _scores(traces: NDArray, chosen: NDArray, probability: NDArray) -> NDArray:
    """The scores and their variances, each shaped (rate, trial)."""
    expected, second = (np.vecdot(x, probability) for x in (traces, traces**2))
    return np.stack([np.vecdot(traces, chosen) - expected, second - expected**2])


def _traces(chosen: NDArray, offered: NDArray, sequence: NDArray) -> NDArray:
    """The choice kernel before each trial, shaped (rate, trial, option)."""
    rate = _RATES[:, None, None]
    traces = np.empty((len(rate), *chosen.shape))
    current = np.zeros((len(rate), sequence.max() + 1, chosen.shape[1]))
    place = place_in_group(sequence)
    ends = np.bincount(place).cumsum()
    for now in np.split(place.argsort(), ends[:-1]):
        own = sequence[now]
        traces[:, now] = before = current[:, own]
        change = chosen[now] - offered[now] * before
        current[:, own] = before + rate * change
    return traces


def _with_kernel(fit: Fit) -> Model | None:
    """None if the model has the kernel, or cannot take it."""
    model = fit.model
    if not offers_kernel(fit) or has_kernel(model):
        return None
    try:
        if model.learner == "random":
            # The same model if the kernel has no weight. It refuses any setting of p_first.
            return Model("kernel+bias", model.task, **model.settings)
        return model.replace(options=[*model.named_options, "kernel"])
    except QqwError:
        return None


@once_per_fit
def refitted(fit: Fit, cores: int | None, progress: bool) -> Fit | None:
    """The fit made again with a kernel and all else equal, if there is one to add."""
    if not (model := _with_kernel(fit)):
        return None
    options = {name: value for name, value in fit.settings.items() if name in _OPTIONS}
    options |= {"seed": fit.seed, "engine": fit.engine, "cores": cores, "progress": progress}
    if not (model.rule and model.rule.own_code) and fit.engine != "embedded":
        # A saved fit must compare without CmdStan.
        options |= {"engine": "embedded", "sampler": None}
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            refit = fitting.fit(fit.trials, model, fit.method, fit.pooling, **options)
    except QqwError as error:
        raise QqwError(
            f"The choices show perseveration or alternation, but {model.name} could not be fitted. "
            f"{error} To compare without refits, pass perseveration=False (--no-perseveration)."
        ) from error
    for name, text in fit.expressions.items():
        # The refit of `random` has other parameters.
        with suppress(QqwError):
            refit = refit.derive(**{name: text})
    return refit
