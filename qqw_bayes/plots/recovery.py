"""Plot what a recovery study found."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.plots.style import (
    FAINT,
    INK,
    colour,
    compress,
    legend,
    panels,
    plain,
    require_result,
)
from qqw_bayes.recovery.result import Recovery
from qqw_bayes.recovery.study import NOT_CONVERGED
from qqw_bayes.recovery.wording import ENOUGH, criterion_title, own_shares

Size = tuple[int, int] | None
_MOST_INTERVALS = 60
# Estimates that stray this many times as far as the true values get logarithmic axes.
_STRAYING = 3


def _of_model(result: Recovery, table: pd.DataFrame, model: str, size: Size) -> pd.DataFrame:
    require_known("model", model, result.study.simulated, " in this study")
    table = result.at(table, size)
    return table[table["model"] == model]


def recovery(
    result: Recovery, model: str | None = None, *, size: Size = None, ax: Any = None
) -> Figure:
    """Each parameter's estimates against its true values.

    Parameters
    ----------
    result : Recovery
    model : str, optional
        By default the first.
    size : (int, int), optional
        The numbers of subjects and trials, in a grid. By default the largest.
    ax : Axes, one for each parameter, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> recovery(qb.recover("wsls", "bandit", subjects=9, seed=1)).axes[0].get_xlabel()
    'true epsilon'
    """
    require_result(result, Recovery, "recover")
    model = model or next(iter(result.study.simulated))
    estimates = _of_model(result, result.estimates, model, size)
    summary = _of_model(result, result.parameters, model, size).set_index("parameter")
    figure, axes = panels(len(summary), ax, size=(3.6, 3.5))
    for panel, (name, own) in zip(axes, estimates.groupby("parameter", sort=False), strict=True):
        _scatter(panel, own.dropna(subset="estimate"))
        figures = summary.loc[name]
        title = f"coverage {figures['coverage']:.0%}"
        if not np.isnan(figures["rank_correlation"]):
            title = f"rank correlation {figures['rank_correlation']:.2f}, {title}"
        if figures["n_failed"]:
            title += f"\n{figures['n_failed']:,} of {figures['n']:,} failed"
        panel.set_title(title, fontsize="medium")
        panel.set(xlabel=f"true {plain(name)}", ylabel=f"estimated {plain(name)}")
    legend(axes, ax is None)
    return figure


def _scatter(panel: Axes, own: pd.DataFrame) -> None:
    if own.empty:
        return
    true, estimate = own["true"], own["estimate"]
    size, unsettled = np.clip(2000 / len(own), 4, 20), own["status"] == NOT_CONVERGED
    panel.scatter(true[~unsettled], estimate[~unsettled], size, colour(0), alpha=0.6, linewidths=0)
    if unsettled.any():
        points = true[unsettled], estimate[unsettled]
        panel.scatter(*points, size, colour(1), marker="x", linewidths=0.8, label="not converged")
    low, high = min(true.min(), estimate.min()), max(true.max(), estimate.max())
    if max(-low, high) > _STRAYING * max(true.abs().quantile(0.9), 1):
        for which in "xy":
            compress(panel, which, true.abs().median())
    panel.plot([low, high], [low, high], color=INK, linewidth=0.8, zorder=0)
    if len(own) <= _MOST_INTERVALS:
        panel.autoscale_view()
        panel.set_ylim(panel.get_ylim())
        panel.vlines(true, own["lower"], own["upper"], color=FAINT, linewidth=0.7, zorder=0)


def _matrix(panel: Axes, table: pd.DataFrame, palette: str, least: float) -> None:
    values = table.to_numpy(float)
    panel.imshow(values, cmap=palette, vmin=least, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        ink = "white" if abs(value) > 0.6 else INK
        text = "" if np.isnan(value) else f"{value:.2f}"
        panel.text(column, row, text, ha="center", va="center", color=ink)
    names = list(map(plain, table.columns))
    panel.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(table)), list(map(plain, table.index)))
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)


def _matrix_size(table: pd.DataFrame) -> tuple[float, float]:
    longest = max(len(str(name)) for name in table.columns)
    return 2 + 0.55 * table.shape[1] + 0.08 * longest, 1.6 + 0.45 * len(table) + 0.05 * longest


def tradeoffs(
    result: Recovery, model: str | None = None, *, size: Size = None, ax: Any = None
) -> Figure:
    """The rank correlations between the errors of a model's parameters.

    The arguments are those of `recovery`, with one panel.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> len(tradeoffs(qb.recover("rw", "bandit", subjects=9, trials=30, seed=1)).axes[0].texts)
    1
    """
    require_result(result, Recovery, "recover")
    model = model or next(iter(result.study.simulated))
    pairs = _of_model(result, result.tradeoffs, model, size)
    if pairs.empty:
        raise QqwError(f"{model} has one parameter, so nothing can trade off.")
    table = pairs.pivot(index="other", columns="parameter", values="error_correlation")
    table = table.loc[pairs["other"].unique(), pairs["parameter"].unique()]
    figure, (panel,) = panels(1, ax, size=_matrix_size(table))
    _matrix(panel, table, "RdBu_r", -1)
    panel.set_title("Correlation of errors", fontsize="medium")
    return figure


def confusion(result: Recovery, *, size: Size = None, ax: Any = None) -> Figure:
    """The confusion matrix, and beside it the inversion matrix.

    Parameters
    ----------
    result : Recovery
    size : (int, int), optional
        The numbers of subjects and trials, in a grid. By default the largest.
    ax : two Axes, or one for the confusion matrix alone, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> result = qb.recover(["random", "wsls"], "bandit", subjects=9, cores=1, seed=1)
    >>> confusion(result).axes[0].get_xlabel()
    'best by BIC'
    """
    require_result(result, Recovery, "recover")
    if result.confusion is None or result.inversion is None:
        raise QqwError("A confusion matrix needs a study of two or more models.")
    tables = {"P(best | simulated)": result.confusion, "P(simulated | best)": result.inversion}
    figure, axes = panels(2 - isinstance(ax, Axes), ax, size=_matrix_size(result.confusion))
    for panel, (title, table) in zip(axes, tables.items(), strict=False):
        _matrix(panel, result.at(table, size), "Blues", 0)
        panel.set_title(title, fontsize="medium")
        panel.set(xlabel=f"best by {criterion_title(result.study)}", ylabel="simulated")
    return figure


def design(result: Recovery, *, ax: Any = None) -> Figure:
    """Power, model recovery and parameter recovery against the size of the experiment.

    Parameters
    ----------
    result : Recovery
        A study over a grid of subjects or trials.
    ax : Axes, one for each effect, each model of several, and each model's parameters, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> result = qb.recover("wsls", "bandit", subjects=9, trials=[10, 40], cores=1, seed=1)
    >>> design(result).axes[0].get_xlabel()
    'trials'
    """
    require_result(result, Recovery, "recover")
    if not result.is_grid:
        raise QqwError("This plot needs a grid, such as recover(..., trials=[50, 100, 200]).")
    curves = _curves(result)
    figure, axes = panels(len(curves), ax, size=(3.9, 3.3))
    for panel, (title, measure, table) in zip(axes, curves, strict=True):
        varies = table[["n_subjects", "n_trials"]].nunique() > 1
        across = "n_trials" if varies["n_trials"] else "n_subjects"
        if varies.all():
            counted = table["n_subjects"].astype(str) + " subjects"
            table = table.assign(line=(table["line"] + ", " + counted).str.removeprefix(", "))
        for k, (name, own) in enumerate(table.groupby("line", sort=False)):
            points = own[across], own["value"], own["error"].fillna(0)
            panel.errorbar(
                *points, color=colour(k), marker="os^"[k // 8 % 3], ms=4, label=plain(name)
            )
        panel.axhline(ENOUGH, color=FAINT, linestyle=":", zorder=0)
        panel.set(xscale="log", xlabel=across.removeprefix("n_"), ylabel=measure)
        panel.set_ylim(min(0, np.nan_to_num(table["value"].min())) - 0.02, 1.02)
        panel.set_xticks(ticks := table[across].unique(), [f"{tick:,}" for tick in ticks])
        panel.minorticks_off()
        panel.set_title(plain(title), fontsize="medium")
        if table["line"].any():
            panel.legend(frameon=False, fontsize="small")
    return figure


def _curves(result: Recovery) -> list[tuple[str, str, pd.DataFrame]]:
    """Each panel's title, its measure, and its ``value`` and ``error`` by size and ``line``."""
    curves = []
    if result.power is not None:
        table = result.power.rename(columns={"power": "value", "power_se": "error"})
        for (model, name), own in table.groupby(["model", "parameter"], sort=False):
            curves.append((f"{name} in {model}", "power", own.assign(line="")))
    if result.confusion is not None:
        table = own_shares(result.confusion).rename(columns={"share": "value", "simulated": "line"})
        count = result.study.replications * table["n_subjects"] ** (result.study.level == "subject")
        table["error"] = np.sqrt(table["value"] * (1 - table["value"]) / count)
        curves.append((f"Models by {criterion_title(result.study)}", "share recognised", table))
    names = {"rank_correlation": "value", "rank_correlation_se": "error", "parameter": "line"}
    table = result.parameters.rename(columns=names)
    # More subjects hardly change how well each one's parameters come back.
    if table["n_trials"].nunique() > 1:
        table = table[table["n_subjects"] == table["n_subjects"].max()]
    for model, own in table.groupby("model", sort=False):
        curves.append((f"Parameters of {model}", "rank correlation", own))
    return curves
