"""Plot posterior predictive checks."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.plots.style import INK, colour, legend, model_label, panels, plain
from qqw_bayes.simulation.play import Mode
from qqw_bayes.simulation.predictive import predictive as run_checks
from qqw_bayes.simulation.prior_check import PriorCheck

_WORDING = {
    "trajectory": ("Reports over trials", "trial in block", "mean report"),
    "update": ("Change in report", "previous report", "mean change"),
    "learning_curve": ("Learning curve", "trial in context", "P(best option)"),
    "win_stay_lose_shift": ("Win-stay, lose-shift", "", "probability"),
    "stay": ("Stay probability", "previous trial", "P(same first choice)"),
}
_KINDS = {"free_running": "free-running", "one_step": "one-step", "prior": "under the priors"}


def predictive(
    *checks: Fit | PriorCheck | pd.DataFrame,
    check: str | None = None,
    kind: Mode = "free_running",
    ax: Any = None,
) -> Figure:
    """Observed statistics against the predictive intervals of one or more models.

    Parameters
    ----------
    *checks : Fit, PriorCheck or DataFrame
        Fits of the same trials, their tables from `qb.predictive`, or `qb.prior_predictive`s.
    check : str, optional
        The one check to show. By default each has a panel.
    kind : {"free_running", "one_step"}
        The kind of check to run on a fit. A table has its own.
    ax : Axes, or one for each panel, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", "bandit", subjects=4, seed=1), "rw", method="map", seed=1)
    >>> predictive(fit, check="learning_curve").axes[0].get_title()
    'Learning curve (free-running)'
    """
    ready = [given.checks if isinstance(given, PriorCheck) else given for given in checks]
    tables = [run_checks(given, kind) if isinstance(given, Fit) else given for given in ready]
    if not tables or not all(isinstance(t, pd.DataFrame) and "predicted" in t for t in tables):
        raise QqwError("Give one or more fits, or tables from qb.predictive.")
    if any(table.empty for table in tables):
        raise QqwError("There are too few trials for any check.")
    series = [rows for t in tables for _, rows in t.groupby(["model", "kind"], sort=False)]
    if any(not _same_observations(rows, series[0]) for rows in series):
        raise QqwError("These checks are of different trials. Plot each by itself.")
    names = list(series[0]["check"].unique())
    if check is not None:
        require_known("check", check, names, " for these trials")
        names = [check]

    figure, axes = panels(len(names), ax, size=(5.2, 3.8))
    kinds = list(dict.fromkeys(_KINDS[rows["kind"].iloc[0]] for rows in series))
    for name, panel in zip(names, axes, strict=True):
        for number, rows in enumerate(series):
            first = rows.iloc[0]
            label = model_label(first["model"], first["converged"])
            label += f", {_KINDS[first['kind']]}" * (len(kinds) > 1)
            label += f": {first['interval']:.0%} interval"
            shift = 0.5 * (number + 1) / (len(series) + 1) - 0.25
            _draw_predicted(panel, rows[rows["check"] == name], colour(number), label, shift)
        # The first panel's marks are named in the figure's legend.
        observed = series[0][series[0]["check"] == name]
        _draw_observed(panel, observed, own_legend=panel is not axes[0])
        title, across, up = _WORDING.get(name) or _wording_of(name)
        panel.set(title=f"{title} ({' and '.join(kinds)})", xlabel=across, ylabel=up)
    legend(axes[:1], ax is None)
    return figure


def _wording_of(check: str) -> tuple[str, str, str]:
    """A check of a user's program is named for its axes, as in ``mean rt by cue``."""
    up, across = plain(check).rsplit(" by ", maxsplit=1)
    return f"By {across}", across, up


def _same_observations(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    return len(one) == len(other) and np.allclose(one["observed"], other["observed"])


def _draw_predicted(ax: Axes, rows: pd.DataFrame, shade: str, label: str, shift: float) -> None:
    if rows["position"].isna().all():
        x = np.arange(len(rows)) + shift
        ax.vlines(x, rows["lower"], rows["upper"], color=shade, lw=6, alpha=0.45, label=label)
        ax.plot(x, rows["predicted"], "o", color=shade, ms=5)
        return
    for _, curve in rows.groupby("condition", sort=False, dropna=False):
        x, ends = curve["position"], (curve["lower"], curve["upper"])
        ax.fill_between(x, *ends, color=shade, alpha=0.25, lw=0, label=label)
        ax.plot(x, curve["predicted"], color=shade, lw=1.2)


def _draw_observed(ax: Axes, rows: pd.DataFrame, *, own_legend: bool) -> None:
    if rows["position"].isna().all():
        x = np.arange(len(rows))
        ax.hlines(rows["observed"], x - 0.3, x + 0.3, color=INK, lw=1.5, label="observed")
        ax.set_xticks(x, [plain(text).replace(", ", ",\n") for text in rows["condition"]])
        ax.set_xlim(-0.6, len(rows) - 0.4)
        return
    curves = rows.groupby("condition", sort=False, dropna=False)
    for marker, (condition, curve) in zip("o^", curves, strict=False):
        label = "observed" if len(curves) == 1 else plain(condition)
        size = 4.5 if len(curve) < 50 else 2.5
        ax.plot(curve["position"], curve["observed"], marker, color=INK, ms=size, label=label)
    if own_legend and len(curves) > 1:
        handles, labels = ax.get_legend_handles_labels()
        named = [k for k, label in enumerate(labels) if label in set(rows["condition"])]
        ax.legend([handles[k] for k in named], [labels[k] for k in named], frameon=False)
