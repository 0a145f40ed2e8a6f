"""Plot one subject's trials: what happened, and what a model made of it."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qqw_bayes.data.read import read_trials
from qqw_bayes.data.simulated import is_simulated
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import Fits
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.base import usual_regressors
from qqw_bayes.plots.style import (
    FAINT,
    INK,
    colour,
    fit_label,
    labelled_fits,
    legend,
    panels,
    plain,
)
from qqw_bayes.simulation.play import Play, play_trials, rows_of_subjects, seeded
from qqw_bayes.simulation.regressors import replayed

_LEADS = {"value_mb_lead": "model-based", "value_mf_lead": "model-free"}
_DRAWS = 1000
_SIZE = (9.0, 2.4)


def game(source: Any, subject: object = None, *, context: object = None, ax: Any = None) -> Figure:
    """One subject's responses and outcomes over trials, with the model's values and kernel.

    Parameters
    ----------
    source : Fit, DataFrame, Trials or path
        A fit or a simulated table. A real table alone shows responses and outcomes only.
    subject, context : optional
        By default the first subject and, if there are contexts, that subject's first context.
    ax : Axes, or one for each panel, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> figure = game(qb.simulate("rw+kernel", "bandit", subjects=1, seed=1))
    >>> [ax.get_ylabel() for ax in figure.axes]
    ['value', 'kernel', 'choice']
    """
    if isinstance(source, Fit) and source.problem.task.findings:
        return trajectory(source, subject=subject, context=context, ax=ax)
    if isinstance(source, Fit):
        trials, rows = source.trials, _rows(source.trials, subject, context)
        held = replayed(source, rows["subject"].iloc[0]).loc[rows.index]
        title = f"{_title(rows, trials)}: {fit_label(source)}"
    else:
        trials = read_trials(source, quiet=True)
        rows = _rows(trials, subject, context)
        held = rows[usual_regressors(list(rows)) if is_simulated(rows.columns) else []]
        title = _title(rows, trials)

    curves = {
        name: {
            f"option {plain(trials.options[int(column.split('_')[1]) - 1])}": column
            for column in held
            if re.fullmatch(rf"{name}_\d+", column)
        }
        for name in ("value", "kernel")
    }
    curves["lead of option 1"] = {label: name for name, label in _LEADS.items() if name in held}
    curves = {name: columns for name, columns in curves.items() if columns}
    size = _SIZE if curves else (_SIZE[0], 3.4)
    figure, axes = panels(len(curves) + 1, ax, columns=1, size=size)
    for panel, (name, columns) in zip(axes, curves.items(), strict=False):
        for number, (label, column) in enumerate(columns.items()):
            _draw_curve(panel, held, column, colour(number + 2 * (column in _LEADS)), label)
        _mark_blocks(panel, rows)
        panel.set_ylabel(name)
    if not trials.options:
        draw_reports(axes[-1], rows)
        if "belief" in held:
            _draw_curve(axes[-1], held, "belief", colour(0), "belief")
    else:
        _draw_choices(axes[-1], rows, trials)
    _mark_blocks(axes[-1], rows)
    axes[0].set_title(title)
    axes[-1].set_xlabel(_trial_label(trials))
    legend(axes, ax is None)
    return figure


def trajectory(
    *fits: Fits, subject: object = None, context: object = None, ax: Any = None
) -> Figure:
    """One subject's responses, with what each fit expects given the real trials before.

    That is the noise-free report, or the probability of the first option, with its 90% interval.
    If the offer changes, it is shown on the trials that offered that option. For a program of your
    own, it is the mean of 1,000 drawn responses.

    Parameters
    ----------
    *fits : Fit
        Fits of the same trials, or one list of them, or one dict of them by label.
    subject, context : optional
        By default the first subject and, if there are contexts, that subject's first context.
    ax : Axes, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", subjects=2, trials=30, seed=1), "rw", method="map", seed=1)
    >>> trajectory(fit, subject=2).axes[0].get_title()
    'Subject 2'
    """
    labelled = labelled_fits(fits)
    trials = next(iter(labelled.values())).trials
    rows = _rows(trials, subject, context)
    figure, (panel,) = panels(1, ax, size=(_SIZE[0], 3.6))
    is_own = any(fit.problem.task.findings for fit in labelled.values())
    (_draw_means if is_own else _draw_expected)(panel, labelled, rows, context)
    _mark_blocks(panel, rows)
    panel.set(title=_title(rows, trials), xlabel=_trial_label(trials))
    legend([panel], ax is None)
    return figure


def _draw_means(panel: Axes, fits: dict[str, Fit], rows: pd.DataFrame, context: object) -> None:
    """For any program: the mean of responses that are drawn on each trial, in the first's codes."""
    subject, first = rows["subject"].iloc[0], next(iter(fits.values()))
    response = first.problem.task.drawn_columns(False)[0]
    for number, (label, fit) in enumerate(fits.items()):
        problem, own = fit.problem, _rows(fit.trials, subject, context)
        name, at = problem.task.drawn_columns(False)[0], rows_of_subjects(problem, subject)
        inputs = np.resize(fit.inputs(_DRAWS), (_DRAWS, *fit.inputs(1).shape[1:]))
        drawn = play_trials(problem, inputs, Play("one_step", seeded(0)), rows=at, keep=[name])
        means = (drawn | problem.task.bounded(drawn))[name].mean(axis=1)
        held = pd.DataFrame({name: means}, fit.trials.table.index[problem.rows["row"][at]])
        if len(own) == len(rows) and np.array_equal(own[name], rows[response], equal_nan=True):
            _draw_curve(panel, held.reindex(own.index), name, colour(number), label)
    panel.plot(_x(rows), rows[response], "o", color=INK, ms=3, label="observed")
    panel.set_ylabel(plain(response))


def _draw_expected(panel: Axes, fits: dict[str, Fit], rows: pd.DataFrame, context: object) -> None:
    trials, subject = next(iter(fits.values())).trials, rows["subject"].iloc[0]
    first, shown = _first_on_offer(rows, trials)
    column = TASKS[trials.task].EXPECTED.replace("_1", f"_{first}")
    for number, (label, fit) in enumerate(fits.items()):
        own = _rows(fit.trials, subject, context)
        if fit.trials.task != trials.task or not np.array_equal(
            own["outcome"], rows["outcome"], equal_nan=True
        ):
            raise QqwError("These fits are of different trials. Plot each by itself.")
        held = replayed(fit, subject).loc[own.index]
        held = held.filter(like=column).where(pd.Series(shown, held.index), axis=0)
        _draw_curve(panel, held, column, colour(number), label)
    if not trials.options:
        draw_reports(panel, rows)
    else:
        choice = rows[TASKS[trials.task].RESPONSE]
        _draw_results(
            panel, rows, trials, np.where(choice == first, 1.06, -0.06), choice.notna() & shown
        )
        panel.set_ylabel(f"P(option {plain(trials.options[first - 1])})")


def _rows(trials: Trials, subject: object, context: object) -> pd.DataFrame:
    rows = trials.select([trials.subjects[0] if subject is None else subject]).table
    if not trials.has("context"):
        if context is not None:
            raise QqwError('These trials have no column "context". Leave context= out.')
        return rows
    contexts = rows["context"].astype(str)
    context = contexts.iloc[0] if context is None else str(context)
    require_known("context", context, contexts.unique(), " for this subject")
    return rows[contexts == context]


def _first_on_offer(rows: pd.DataFrame, trials: Trials) -> tuple[int, NDArray]:
    """The first option that these rows ever offer, and which of them do."""
    offers = rows[trials.offers].to_numpy() if trials.offers else np.ones((len(rows), 1))
    first = int(np.nanmin(offers, initial=max(len(trials.options), 1)))
    return first, (offers == first).any(axis=1)


def _has_contexts(trials: Trials) -> bool:
    return trials.has("context") and trials.table["context"].nunique() > 1


def _title(rows: pd.DataFrame, trials: Trials) -> str:
    context = f", context {rows['context'].iloc[0]}" if _has_contexts(trials) else ""
    return plain(f"Subject {rows['subject'].iloc[0]}{context}")


def _trial_label(trials: Trials) -> str:
    return "trial in context" if _has_contexts(trials) else "trial"


def _x(rows: pd.DataFrame) -> NDArray:
    return np.arange(1, len(rows) + 1)


def _draw_curve(ax: Axes, held: pd.DataFrame, column: str, shade: str, label: str) -> None:
    known = held[column].notna().to_numpy()
    x, held = _x(held)[known], held[known]
    if f"{column}_lower" in held:
        ends = held[f"{column}_lower"], held[f"{column}_upper"]
        ax.fill_between(x, *ends, color=shade, alpha=0.25, lw=0)
    ax.plot(x, held[column], color=shade, lw=1.4, label=label)


def draw_reports(ax: Axes, rows: pd.DataFrame) -> None:
    ax.plot(_x(rows), rows["report"], "o", color=INK, ms=3, label="report")
    ax.plot(_x(rows), 1.14 * rows["outcome"] - 0.07, "|", color=colour(6), label="outcome (0 or 1)")
    ax.set(ylabel="probability", yticks=np.linspace(0, 1, 5))


def _draw_choices(ax: Axes, rows: pd.DataFrame, trials: Trials) -> None:
    choice = rows[TASKS[trials.task].RESPONSE]
    _draw_results(ax, rows, trials, choice.to_numpy(), choice.notna())
    if (
        "state2" in TASKS[trials.task].FOLLOWING
        and (crossed := (choice - rows["state2"]).abs() == 1).any()
    ):
        x, y = _x(rows)[crossed], choice[crossed] + 0.2
        ax.plot(x, y, "v", color=colour(4), ms=4, label="reached the other state")
    numbers = np.arange(1, len(trials.options) + 1)
    ax.set_yticks(numbers, [plain(label) for label in trials.options])
    ax.set(ylabel="choice", ylim=(0.5, len(numbers) + 0.5))


def _draw_results(ax: Axes, rows: pd.DataFrame, trials: Trials, y: NDArray, made: Any) -> None:
    """A dot for each choice, as dark as its outcome was good."""
    scaled = trials.table["outcome"].to_numpy() / trials.outcome_scale
    outcome, size = scaled[trials.table.index.get_indexer(rows.index)], 22 - 12 * (len(rows) > 120)
    graded = len(np.unique(scaled[~np.isnan(scaled)])) > 2
    least, made = min(0, np.nanmin(scaled)), np.asarray(made)
    made, blind = made & ~np.isnan(outcome), made & np.isnan(outcome)
    darkness = np.nan_to_num((outcome - least) / (1 - least)).clip(0, 1)
    greys = np.repeat(1 - 0.87 * darkness[made, None], 3, axis=1)
    ax.scatter(_x(rows)[made], y[made], size, greys, edgecolors=INK, lw=0.6)
    if blind.any():
        ax.scatter(_x(rows)[blind], y[blind], size, INK, marker="x", lw=0.8, label="no outcome")
    if trials.has("forced") and (forced := (made | blind) & (rows["forced"] == 1).to_numpy()).any():
        at = _x(rows)[forced], y[forced]
        ax.scatter(*at, 3 * size, "none", marker="s", edgecolors=colour(4), lw=0.9, label="forced")
    labels = ("highest outcome", "lowest outcome") if graded else ("win", "no win")
    for label, fill in zip(labels, (INK, "white"), strict=True):
        ax.scatter([], [], size, fill, edgecolors=INK, lw=0.6, label=label)


def _mark_blocks(ax: Axes, rows: pd.DataFrame) -> None:
    for start in np.flatnonzero(np.diff(rows["block"].factorize()[0])):
        ax.axvline(start + 1.5, color=FAINT, lw=0.8)
    ax.set_xlim(0, len(rows) + 1)
