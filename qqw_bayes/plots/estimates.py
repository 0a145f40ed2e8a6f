"""Plot parameter estimates: the group's posteriors, and each subject's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import Fits
from qqw_bayes.inference.summaries import NATURAL, slope_scales
from qqw_bayes.plots.style import FAINT, colour, compress, labelled_fits, legend, panels, plain

_NAMED_SUBJECTS = 25


def posteriors(
    *fits: Fits, parameters: str | Sequence[str] | None = None, ax: Any = None
) -> Figure:
    """Overlay the posteriors of each parameter's median over subjects.

    For a hierarchical fit that is the population's median, and otherwise the median of these
    subjects. A fit by optimisation appears as a vertical line.

    Parameters
    ----------
    *fits : Fit
        The fits, or one list of them, or one dict of them by label.
    parameters : str or list of str, optional
        By default all, and any derived quantities, each in a panel.
    ax : Axes, or one for each panel, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", "bandit", subjects=4, seed=1), "rw", method="map", seed=1)
    >>> [ax.get_xlabel() for ax in posteriors(fit).axes]
    ['alpha', 'beta']
    """
    labels, shown = zip(*labelled_fits(fits).items(), strict=True)
    names = _parameter_names(shown, parameters)
    figure, axes = panels(len(names), ax, size=(3.4, 2.6))
    for name, panel in zip(names, axes, strict=True):
        for number, (fit, label) in enumerate(zip(shown, labels, strict=True)):
            if name in fit.names:
                _draw_density(panel, _median_draws(fit, name), colour(number), label)
        panel.set(xlabel=_axis_label(shown, name), yticks=[], ylim=(0, None))
        panel.spines["left"].set_visible(False)
    if ax is None:
        figure.suptitle("Median over subjects")
    legend(axes, ax is None)
    return figure


def subjects(*fits: Fits, parameters: str | Sequence[str] | None = None, ax: Any = None) -> Figure:
    """Each subject's estimate and 90% interval, in rising order.

    With a per-subject and a hierarchical fit, lines show how far pooling moves each estimate.

    Parameters
    ----------
    *fits : Fit
        The fits, or one list of them, or one dict of them by label.
    parameters : str or list of str, optional
        By default all, and any derived quantities, each in a panel.
    ax : Axes, or one for each panel, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", "bandit", subjects=4, seed=1), "rw", method="map", seed=1)
    >>> subjects(fit, parameters="alpha").axes[0].get_ylabel()
    'alpha'
    """
    labels, shown = zip(*labelled_fits(fits).items(), strict=True)
    names = _parameter_names(shown, parameters)
    figure, axes = panels(len(names), ax, columns=2, size=(5.6, 3.0))
    for name, panel in zip(names, axes, strict=True):
        having = [k for k, fit in enumerate(shown) if name in fit.names]
        leader = max((shown[k] for k in having), key=lambda fit: fit.pooling == "hierarchical")
        order = leader.subjects[name].sort_values().index
        for k in having:
            order = order.union(shown[k].subjects.index, sort=False)
        x, size = np.arange(1, len(order) + 1), float(np.clip(30 / np.sqrt(len(order)), 1.6, 5))
        shrinks = len(having) == 2 and len({shown[k].pooling for k in having}) == 2
        if shrinks:
            ends = [shown[k].subjects[name].reindex(order) for k in having]
            panel.vlines(x, ends[0], ends[1], color=FAINT, lw=size / 4, label="shrinkage")
        for place, k in enumerate(having):
            table, shade = shown[k].subjects.reindex(order), colour(k)
            at = x + (0 if shrinks else 0.6 * (place + 0.5) / len(having) - 0.3)
            if f"{name}_lower" in table and (shown[k] is leader or not shrinks):
                ends = [table[f"{name}_lower"], table[f"{name}_upper"]]
                panel.vlines(at, ends[0], ends[1], color=shade, lw=size / 2, alpha=0.3)
            on_top = 3 + (shown[k] is leader)
            panel.plot(at, table[name], "o", color=shade, ms=size, label=labels[k], zorder=on_top)
        if len(order) <= _NAMED_SUBJECTS:
            panel.set_xticks(x, [plain(subject) for subject in order], rotation=90, size="small")
        panel.set(xlabel="subjects, in order of estimate", ylabel=_axis_label(shown, name))
        drawn = pd.concat([shown[k].subjects.filter([name, f"{name}_upper"]) for k in having])
        _tame_outliers(panel, drawn[name].dropna().to_numpy(), drawn.max(axis=None))
    legend(axes, ax is None)
    return figure


def _tame_outliers(ax: Axes, estimates: NDArray, top: float) -> None:
    """An optimum or an interval that reaches far, as to a beta of 1000, would flatten the rest."""
    if len(estimates) and estimates.min() >= 0 and top > max(1, 20 * np.median(estimates)) > 1:
        compress(ax, "y", np.median(estimates))
        ax.set_ylim(0, 1.3 * top)


def _axis_label(fits: Sequence[Fit], name: str) -> str:
    scales = {k: scale for fit in fits for k, scale in slope_scales(fit.problem.design).items()}
    scale = scales.get(name, NATURAL)
    return plain(name) + f", {scale} scale" * (scale != NATURAL)


def _parameter_names(fits: Sequence[Fit], wanted: str | Sequence[str] | None) -> list[str]:
    known = list(dict.fromkeys(name for fit in fits for name in fit.names))
    names = known if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    for name in names:
        require_known("parameter", name, known, " in these fits")
    if not names:
        raise QqwError("Name at least one parameter to plot.")
    return names


def _median_draws(fit: Fit, name: str) -> NDArray:
    if fit.method != "mcmc":
        return np.array([fit.subjects[name].median()])
    return fit.median_draws(name).ravel()


def _draw_density(ax: Axes, draws: NDArray, shade: str, label: str) -> None:
    if np.isnan(draws).any():
        return
    if np.ptp(draws) == 0:
        ax.axvline(draws[0], color=shade, ls="--", label=label)
        return
    grid = np.linspace(draws.min(), np.quantile(draws, 0.999), 200)
    # SciPy's gaussian_kde, with Scott's bandwidth, takes longer to import than this to draw.
    width = draws.std(ddof=1) * len(draws) ** -0.2
    places, centres = (((x - grid[0]) / width).astype(np.float32) for x in (grid, draws))
    heights = np.exp(-0.5 * np.minimum((places[:, None] - centres) ** 2, 80))
    density = heights.mean(axis=1) / (width * np.sqrt(2 * np.pi))
    ax.fill_between(grid, density, color=shade, alpha=0.2, lw=0)
    ax.plot(grid, density, color=shade, label=label)
