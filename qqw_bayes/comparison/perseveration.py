"""Find perseveration that the compared models lack, and refit them with a choice kernel.

A tendency to repeat choices passes for a learning rule, such as one that learns more from good news
than from bad (Sugawara & Katahira, 2021).
"""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import special

from qqw_bayes.data.grouping import place_in_group
from qqw_bayes.errors import ConvergenceWarning, QqwError
from qqw_bayes.inference import fitting
from qqw_bayes.inference.draws import Sampling
from qqw_bayes.inference.fit import Fit
from qqw_bayes.models.model import Model
from qqw_bayes.models.tasks.bandit import has_kernel
from qqw_bayes.models.tasks.checks import Columns
from qqw_bayes.simulation.play import Play, play_trials, seeded

# The kernel's rate is not identified without its weight, so it is tried fast and slow.
_RATES = np.array([1.0, 0.2])
_LEVEL = 0.05
_DRAWS = 64
# Fitting a subject alone lowers their expected score: by 0.3 to 0.8 in simulations, whether of 40
# trials or 300. Over many subjects that would pass for alternation.
_LARGEST_BIAS = 1.0
_OPTIONS = {*(field.name for field in fields(Sampling)), "sampler", "starts"}
_REFITS: WeakKeyDictionary[Fit, Fit] = WeakKeyDictionary()


@dataclass(frozen=True)
class Perseveration:
    """A test of whether choices follow recent ones more, or less, than a model expects.

    Attributes
    ----------
    model : str
        The label of the model that was tested.
    p : float
        The p-value, corrected for the several tests behind it.
    """

    model: str
    p: float

    @property
    def found(self) -> bool:
        return self.p < _LEVEL


def offers_kernel(fit: Fit) -> bool:
    """Whether this is a built-in model, in a task that has the option."""
    return "kernel" in getattr(fit.problem.task, "OPTIONS", ())


def perseveration_in(ranked: Mapping[str, Fit]) -> Perseveration | None:
    """Test the best built-in model, if any has a learning rule and no rule has the kernel.

    A worse model will not do: true `rw_asym` learners repeat themselves more than `rw` expects.
    """
    built_in = {label: fit for label, fit in ranked.items() if offers_kernel(fit)}
    learners = [fit.model for fit in built_in.values() if fit.model.rule]
    if len(ranked) < 2 or not learners:
        return None
    label, best = next(iter(built_in.items()))
    if any(map(has_kernel, (best.model, *learners))):
        return None
    return Perseveration(label, _score_test(best))


def replayed_means(fit: Fit, names: list[str]) -> NDArray:
    """Some of the model's quantities on each real trial, averaged over its draws."""
    play, inputs = Play("replay", seeded(0)), fit.inputs(_DRAWS)
    played = play_trials(fit.problem, inputs, play, summary=lambda x: x.mean(1, keepdims=True))
    return np.hstack([played[name] for name in names])


def _score_test(fit: Fit) -> float:
    """Rao's score test of a kernel weight of 0, which needs no fit of the larger model.

    A trial's score is the trace of the chosen option, less the trace that the model expects. A t
    test of subjects' totals finds a tendency that they share, and a chi-square test one that is
    strong in a few or differs in sign. The second errs towards finding none, since it ignores what
    the fitted parameters have absorbed.
    """
    score, variance = _scores(fit)
    count = len(fit.problem.subjects)
    squares = score**2 / np.maximum(variance, 1e-9)
    p: list[float] = special.chdtrc(count, squares.sum(axis=1)).tolist()
    if count > 1:
        mean, sd = score.mean(axis=1), score.std(axis=1, ddof=1)
        bias = 0 if fit.pooling == "hierarchical" else _LARGEST_BIAS
        excess = np.abs(mean - mean.clip(-bias, 0))
        t = excess * count**0.5 / sd.clip(1e-9)
        p += (2 * special.stdtr(count - 1, -t)).tolist()
    return min(1.0, len(p) * min(p))


def _scores(fit: Fit) -> NDArray:
    """The sums of the trials' scores and of their variances, each shaped (rate, subject)."""
    rows, n_rows = fit.problem.rows, fit.problem.n_rows
    names = [f"probability_{k + 1}" for k in range(rows["offered"].shape[1])]
    probability, traces = replayed_means(fit, names), _traces(rows)
    expected, second = (np.vecdot(x, probability) for x in (traces, traces**2))
    trial, choice = np.arange(len(probability)), rows["choice"] - 1
    score, variance = traces[:, trial, choice] - expected, second - expected**2
    by_trial = np.stack([score, variance]) * rows["n_obs"]
    starts = n_rows.cumsum() - n_rows
    return np.add.reduceat(np.nan_to_num(by_trial), starts, axis=2)


def _traces(rows: Columns) -> NDArray:
    """The choice kernel before each trial, shaped (rate, trial, option)."""
    offered, sequence, rate = rows["offered"], rows["sequence"], _RATES[:, None, None]
    choice = rows["choice"] - 1
    chosen = np.eye(offered.shape[1])[choice]
    traces = np.empty((len(rate), *offered.shape))
    current = np.zeros((len(rate), sequence.max() + 1, offered.shape[1]))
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


def refitted(fit: Fit, cores: int | None, progress: bool) -> Fit:
    """The fit made again with a kernel and all else equal, or itself if there is none to add."""
    if fit not in _REFITS and (model := _with_kernel(fit)):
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
                f"The choices show perseveration, but {model.name} could not be fitted. {error} To "
                "compare without refits, pass perseveration=False (--no-perseveration)."
            ) from error
        for name, text in fit.expressions.items():
            # The refit of `random` has other parameters.
            with suppress(QqwError):
                refit = refit.derive(**{name: text})
        _REFITS[fit] = refit
    return _REFITS.get(fit, fit)
