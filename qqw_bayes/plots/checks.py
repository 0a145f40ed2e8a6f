"""Plot predictive checks."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import Fits, numbered
from qqw_bayes.plots.style import INK, colour, legend, model_label, panels, plain
from qqw_bayes.simulation.play import Mode
from qqw_bayes.simulation.predictive import predictive as run_checks
from qqw_bayes.simulation.prior_check import PriorCheck
from qqw_bayes.simulation.statistics import Statistics

# Each check's title, and the names of its axes.
_WORDING = {
    "trajectory": ("Reports over trials", "trial in block", "mean report"),
    "update": ("Change in report", "previous report", "mean change"),
    "learning_curve": ("Learning curve", "trial in context", "P(best option)"),
    "win_stay_lose_shift": ("Win-stay, lose-shift", "", "probability"),
    "stay": ("Stay probability", "previous trial", "P(same first choice)"),
    "rt by quantile": ("Response times", "quantile", "response time"),
}
_KINDS = {"free_running": "free-running", "one_step": "one-step", "prior": "under the priors"}
# A line for what is predicted, and a marker for what was observed, in each condition.
_STYLES = (("-", "o"), ("--", "^"), (":", "s"), ("-.", "D"))
_MOST_GROUPS = 12
_LONGEST_TITLE = 48


def predictive(
    *checks: Fits | PriorCheck | pd.DataFrame,
    check: str | None = None,
    kind: Mode = "free_running",
    by: str | Sequence[str] | None = None,
    statistics: Statistics | None = None,
    ax: Any = None,
) -> Figure:
    """Observed statistics against the predictive intervals of one or more models.

    Parameters
    ----------
    *checks : Fit, PriorCheck or DataFrame
        Fits of the same trials, their tables from `qb.predictive`, or `qb.prior_predictive`s.
        One list of them will do, or one dict of them by label.
    check : str, optional
        The one check to show. By default each has a panel, and a curve has one for each group.
    kind, by, statistics : optional
        How to check a fit, as in `qb.predictive`. A table has its own.
    ax : Axes, or one for each panel, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", "bandit", subjects=4, seed=1), "rw", method="map", seed=1)
    >>> predictive(fit, check="learning_curve").axes[0].get_title()
    'Learning curve (free-running)'
    """
    series = _series(checks, kind=kind, by=by, statistics=statistics)
    if check is not None:
        require_known("check", check, series[0]["check"].unique(), " for these trials")
    shown = [
        (name, title, rows)
        for name, title, rows in _panel_rows(series[0])
        if check is None or name == check
    ]
    figure, axes = panels(len(shown), ax, columns=_columns(series[0]), size=(5.2, 3.8))
    kinds = " and ".join(dict.fromkeys(_KINDS[rows["kind"].iloc[0]] for rows in series))
    first: dict[str, Axes] = {}
    for (name, group, rows), panel in zip(shown, axes, strict=True):
        parts = [table.loc[rows] for table in series]
        title, across, up = _wording(name, parts[0])
        (_draw_bars if _is_flat(parts[0]) else _draw_curves)(panel, parts)
        gap = " " if len(title + kinds) < _LONGEST_TITLE else "\n"
        panel.set(title=f"{title}{gap}({kinds}){group}", xlabel=across, ylabel=up)
        if first.setdefault(name, panel) is not panel and ax is None:
            panel.sharey(first[name])
            panel.autoscale(axis="y")
    entries: dict[str, Any] = {
        label: Patch(color=colour(k), alpha=0.5, lw=0) for k, label in enumerate(_labels(series))
    }
    mark = "_" if _is_flat(series[0].loc[shown[0][2]]) else "o"
    entries["observed"] = Line2D([], [], color=INK, marker=mark, ms=5 if mark == "o" else 12, ls="")
    legend(axes, ax is None, entries)
    return figure


def _series(arguments: Sequence[Any], **how: Any) -> list[pd.DataFrame]:
    """One table for each model and kind of check, all with the same rows."""
    given = arguments[0] if len(arguments) == 1 else arguments
    members = given.values() if isinstance(given, Mapping) else given
    members = list(members) if isinstance(given, Mapping | list | tuple) else [given]
    if members and all(isinstance(member, Fit) for member in members):
        tables = [run_checks(given, **how)]
    else:
        ready = [x.checks if isinstance(x, PriorCheck) else x for x in members]
        tables = [run_checks(x, **how) if isinstance(x, Fit) else x for x in ready]
        if not tables or not all(isinstance(x, pd.DataFrame) and "predicted" in x for x in tables):
            raise QqwError("Give one or more fits, or tables from qb.predictive.")
        if (how["by"] or how["statistics"]) and not any(isinstance(x, Fit) for x in members):
            raise QqwError("A table is already made. Give by= and statistics= to qb.predictive.")
        if isinstance(given, Mapping):
            tables = [x.assign(model=str(name)) for name, x in zip(given, tables, strict=True)]
    if any(table.empty for table in tables):
        raise QqwError("There are too few trials for any check.")
    series = [rows.reset_index(drop=True) for table in tables for rows in _split(table)]
    for rows in series:
        if len(rows) != len(series[0]) or not np.allclose(rows["observed"], series[0]["observed"]):
            raise QqwError("These checks are of different trials or groups. Plot each by itself.")
    if "group" in series[0] and (count := series[0]["group"].nunique()) > _MOST_GROUPS:
        raise QqwError(
            f"These checks have {count:,} groups, and a plot holds at most {_MOST_GROUPS}. Plot "
            "some rows of their table, or cut the column into bins."
        )
    return series


def _split(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A concatenated table may hold two fits of one name, whose rows then repeat."""
    keys = table.filter(["model", "kind", "group", "check", "condition", "position"])
    again = table.groupby(list(keys), dropna=False).cumcount().to_numpy()
    return (rows for _, rows in table.groupby(["model", "kind", again], sort=False))


def _labels(series: Sequence[pd.DataFrame]) -> list[str]:
    firsts = [rows.iloc[0] for rows in series]
    mixed = len({first["kind"] for first in firsts}) > 1
    names = numbered([f"{x['model']}" + f", {_KINDS[x['kind']]}" * mixed for x in firsts])
    return [
        f"{model_label(name, first['converged'])}: {first['interval']:.0%} interval"
        for name, first in zip(names, firsts, strict=True)
    ]


def _panel_rows(table: pd.DataFrame) -> Iterator[tuple[str, str, pd.Index]]:
    """Each panel's check, the second line of its title, and its rows. Curves come first."""
    checks = table.groupby("check", sort=False)
    for name, rows in sorted(checks, key=lambda item: "group" in table and _is_flat(item[1])):
        if "group" not in table or _is_flat(rows):
            yield str(name), "", rows.index
        else:
            for group, own in rows.groupby("group", sort=False, dropna=False):
                yield str(name), plain(f"\n{own['by'].iloc[0]}: {group}"), own.index


def _is_flat(rows: pd.DataFrame) -> bool:
    return bool(rows["position"].isna().all())


def _columns(table: pd.DataFrame) -> int:
    """A few groups stand side by side."""
    count = table["group"].nunique() if "group" in table else 0
    return count if 2 <= count <= 4 else 3


def _wording(check: str, rows: pd.DataFrame) -> tuple[str, str, str]:
    if check in _WORDING:
        return _WORDING[check]
    # A check of a user's program is named for its axes, as in "mean rt by cue". The curve of a
    # user's own statistic has the name of its axis for a condition.
    up, by, across = plain(check).rpartition(" by ")
    if by:
        return plain(check), across, up
    return plain(check), "" if _is_flat(rows) else plain(rows["condition"].iloc[0]), plain(check)


def _draw_bars(ax: Axes, parts: Sequence[pd.DataFrame]) -> None:
    real = parts[0]
    # The groups of one condition stand together.
    order = np.argsort(real["condition"].factorize(use_na_sentinel=False)[0], kind="stable")
    x, width = np.argsort(order), np.clip(130 / len(real) / (len(parts) + 1), 1, 6)
    for number, rows in enumerate(parts):
        at, shade = x + 0.5 * (number + 1) / (len(parts) + 1) - 0.25, colour(number)
        ax.vlines(at, rows["lower"], rows["upper"], color=shade, lw=width, alpha=0.45)
        ax.plot(at, rows["predicted"], "o", color=shade, ms=min(width + 1, 5))
    ax.hlines(real["observed"], x - 0.3, x + 0.3, color=INK, lw=1.5)
    cells = real.filter(["condition", "group"]).fillna("").astype(str).to_numpy()
    ticks = [plain(", ".join(filter(None, cell))).replace(", ", ",\n") for cell in cells]
    ax.set_xticks(x, ticks, rotation=90 * (len(x) > 8), size="small" if len(x) > 4 else None)
    ax.set_xlim(-0.6, len(x) - 0.4)


def _draw_curves(ax: Axes, parts: Sequence[pd.DataFrame]) -> None:
    conditions, keys = parts[0].groupby("condition", sort=False, dropna=False), {}
    for (condition, real), (line, marker) in zip(conditions, cycle(_STYLES)):
        x = real["position"]
        for number, rows in enumerate(table.loc[real.index] for table in parts):
            ax.fill_between(x, rows["lower"], rows["upper"], color=colour(number), alpha=0.25, lw=0)
            ax.plot(x, rows["predicted"], line, color=colour(number), lw=1.2)
        ax.plot(x, real["observed"], marker, color=INK, ms=4.5 if len(x) < 50 else 2.5)
        keys[plain(condition)] = Line2D([], [], color=INK, ls=line, lw=1, marker=marker, ms=4.5)
    if len(keys) > 1:
        ax.legend(keys.values(), keys, frameon=False, handlelength=3.5)
