"""Plot what a study asks: effects, contrasts, a parameter across conditions, and reliability."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.models.coding import level_text
from qqw_bayes.plots.style import FAINT, colour, fit_label, legend, name_rows, panels, plain

_POINTS_ON_A_CURVE = 40


def effects(fit: Fit, *, parameter: str | None = None, ax: Any = None) -> Figure:
    """Each term of a fit's formulas, with its 90% interval and probability of direction.

    A covariate is drawn per SD, so that it can share an axis with factors.

    Parameters
    ----------
    fit : Fit
    parameter : str, optional
        The one parameter to show. By default each has a panel.
    ax : Axes, or one for each panel, optional
    """
    label = fit_label(fit)
    if fit.effects is None:
        raise QqwError("This fit has no effects. Fit with formulas=, or plot its contrasts.")
    table, names, sizes = fit.effects.copy(), [], []
    design = fit.problem.design
    parts = {(design.owners[d], effect.term): effect.parts for d, effect in design.effects}
    for owner, term in zip(table["parameter"], table["term"], strict=True):
        scales = {c.name: c.scale for c in design.codings[owner].values() if not c.levels}
        own = [scales[part] for part in parts[owner, term] if part in scales]
        sizes.append(np.prod(own))
        names.append(term + f"\n(per SD, {' × '.join(f'{x:.3g}' for x in own)})" * bool(own))
    drawn = ["median", "lower", "upper"]
    table[drawn] = table[drawn].mul(sizes, axis=0)
    return _forests(table.assign(name=names), parameter, "effect on {}, link scale", label, ax)


def contrasts(
    source: Fit | pd.DataFrame, *, parameter: str | None = None, ax: Any = None
) -> Figure:
    """Contrasts on the natural scale, with their 90% intervals and probabilities of direction.

    Parameters
    ----------
    source : Fit or DataFrame
        A fit, for every term of its model, or a table from ``fit.contrasts``.
    parameter : str, optional
        The one parameter to show. By default each has a panel.
    ax : Axes, or one for each panel, optional
    """
    table, label = source, ""
    if isinstance(source, Fit):
        table, label = source.contrasts(), fit_label(source)
    if not (isinstance(table, pd.DataFrame) and "contrast" in table and len(table)):
        raise QqwError("Give a fit, or a table from its contrasts().")
    names = table["contrast"].str.replace(") × (", ")\n× (").str.replace(" at ", "\nat ")
    return _forests(table.assign(name=names), parameter, "difference in median {}", label, ax)


def reliability(fit: Fit, *, ax: Axes | None = None) -> Figure:
    """Each parameter's test-retest correlation, with its 90% interval.

    Parameters
    ----------
    fit : Fit
        A fit with ``retest=``.
    ax : Axes, optional
    """
    label, table = fit_label(fit), fit.reliability
    if table is None:
        raise QqwError('This fit has no reliabilities. Fit with retest="session".')
    figure, (panel,) = panels(1, ax, size=(5.6, 1.2 + 0.4 * len(table)))
    sessions = (" (" + table["sessions"] + ")") if table["sessions"].nunique() > 1 else ""
    _forest(panel, table.assign(name=table["parameter"] + sessions))
    least = min(0, table["lower"].min()) - 0.05
    panel.set(xlabel="test-retest correlation, 90% interval", xlim=(least, 1), title=label)
    return figure


def medians(
    fit: Fit, column: str, by: str | None = None, *, parameter: str | None = None, ax: Any = None
) -> Figure:
    """The population's median across a covariate or a factor, with its 90% interval.

    Parameters
    ----------
    fit : Fit
    column : str
        The column along the horizontal axis.
    by : str, optional
        A further column, whose values get a colour each.
    parameter : str, optional
        The one parameter to show. By default each that depends on the columns has a panel.
    ax : Axes, or one for each panel, optional
    """
    label = fit_label(fit)
    if by == column:
        raise QqwError(f'by= takes a column other than "{column}".')
    further = dict.fromkeys([] if by is None else [by])
    names = _chosen(fit.medians([column, *further]), parameter)
    figure, axes = panels(len(names), ax)
    seen = fit.trials.table[column].iloc[fit.problem.rows["row"]]
    codings = [part.codings.get(column) for part in fit.problem.design.expansions.values()]
    curve = not any(coding and coding.levels for coding in codings) and seen.nunique() > 2
    grid = np.linspace(seen.min(), seen.max(), _POINTS_ON_A_CURVE) if curve else None
    every = fit.medians({column: grid} | further)
    for name, panel in zip(names, axes, strict=True):
        table = every[every.iloc[:, 0] == name]
        # By position, since a user's column may share a name with a statistic.
        groups = list(table.groupby(table.iloc[:, 2 if further else 0], sort=False))
        for k, (value, rows) in enumerate(groups):
            x, (median, lower, upper) = rows.iloc[:, 1], rows.iloc[:, -5:-2].to_numpy().T
            style: dict[str, Any] = {"color": colour(k)}
            named = plain(f"{by}={level_text(value)}") if further else None
            if curve:
                panel.fill_between(x, lower, upper, alpha=0.2, lw=0, **style)
                panel.plot(x, median, label=named, **style)
            else:
                places = np.arange(len(x)) + 0.3 * ((k + 0.5) / len(groups) - 0.5)
                panel.vlines(places, lower, upper, lw=2, **style)
                panel.plot(places, median, "o:", label=named, **style)
                panel.set_xticks(range(len(x)), [plain(level_text(level)) for level in x])
                panel.set_xlim(-0.5, len(x) - 0.5)
        panel.set(xlabel=plain(column), ylabel=f"{plain(name)}\nmedian, 90% interval", title=label)
    legend(axes, ax is None)
    return figure


def _chosen(table: pd.DataFrame, parameter: str | None) -> list[str]:
    names = list(table.loc[:, ~table.columns.duplicated()]["parameter"].unique())
    if parameter is None:
        return names
    require_known("parameter", parameter, names, " to plot here")
    return [parameter]


def _forests(table: pd.DataFrame, parameter: str | None, axis: str, title: str, ax: Any) -> Figure:
    """One panel for each parameter, since each has a scale of its own."""
    parts = {name: table[table["parameter"] == name] for name in _chosen(table, parameter)}
    heights = [0.7 + 0.42 * len(rows) for rows in parts.values()]
    figure, axes = panels(len(parts), ax, columns=1, size=(6.6, (sum(heights) + 0.4) / len(parts)))
    for (name, rows), panel in zip(parts.items(), axes, strict=True):
        _forest(panel, rows)
        panel.set_xlabel(axis.format(plain(name)))
        side = panel.secondary_yaxis("right")
        chances = ["pd > 0.999" if p > 0.999 else f"pd {p:.3f}" for p in rows["p_direction"]]
        side.set_yticks(range(len(rows)), chances, size="small")
        side.tick_params(length=0)
        side.spines["right"].set_visible(False)
    if ax is None and (grid := axes[0].get_gridspec()):
        grid.set_height_ratios([len(rows) for rows in parts.values()])
    axes[0].set_title(f"{title}: " * bool(title) + "medians and 90% intervals", size="medium")
    return figure


def _forest(ax: Axes, rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    ax.axvline(0, color=FAINT, lw=1)
    ax.hlines(places, rows["lower"], rows["upper"], color=colour(0), lw=2)
    ax.plot(rows["median"], places, "o", color=colour(0))
    name_rows(ax, [plain(name) for name in rows["name"]], size="small")
