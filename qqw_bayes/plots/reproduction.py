"""Plot the figures of the published study, from the tables of a reproduction."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.plots.games import draw_reports
from qqw_bayes.plots.style import (
    FAINT,
    INK,
    colour,
    legend,
    model_label,
    name_rows,
    panels,
    require_result,
)
from qqw_bayes.reproduction import exponent, methods
from qqw_bayes.reproduction.changes import OBSERVED
from qqw_bayes.reproduction.hierarchical import DECIDING
from qqw_bayes.reproduction.methods import ARTICLE, NOISES, PUBLISHED, TITLES
from qqw_bayes.reproduction.result import Reproduction
from qqw_bayes.reproduction.workspace import Tables

# A method looks the same in every figure.
_LOOKS = {
    PUBLISHED: (0, "o"),
    methods.PROBABILITY_SCALE: (5, "D"),
    methods.CAPPED: (5, "D"),
    methods.IID: (1, "s"),
    methods.DEFAULT: (2, "^"),
    methods.WITH_PRIORS: (1, "s"),
    methods.NO_PRIORS: (2, "^"),
    methods.HIERARCHICAL: (3, "o"),
}


def _groups(table: pd.DataFrame, *by: str) -> list[tuple[Any, pd.DataFrame]]:
    return list(table.groupby(list(by) if by[1:] else by[0], sort=False))


def _intervals(table: pd.DataFrame, xlabel: str, ax: Any) -> list[Axes]:
    """A mark for each ``method``'s ``value`` and ``margin``, by ``row`` and ``panel``."""
    rows, shown = list(table["row"].unique()), list(table["method"].unique())
    groups = _groups(table, "panel")
    size = (4.6 if groups[1:] else 7.0, 1.7 + len(rows) * (0.2 + 0.1 * len(shown)))
    _, axes = panels(len(groups), ax, size=size)
    offsets = (np.arange(len(shown)) - (len(shown) - 1) / 2) * 0.18
    for panel, (title, own) in zip(axes, groups, strict=True):
        panel.axvline(0, color=FAINT, zorder=0)
        for method, marks in _groups(own, "method"):
            shade, marker = _LOOKS[method]
            height = marks["row"].map(rows.index) + offsets[shown.index(method)]
            look: dict[str, Any] = {"color": colour(shade), "ms": 5, "label": TITLES[method]}
            panel.errorbar(marks["value"], height, xerr=marks["margin"], fmt=marker, **look)
        name_rows(panel, rows, shown=panel is axes[0])
        panel.set(title=title, xlabel=xlabel)
    return axes


def _leads(table: pd.DataFrame, criterion: str, ax: Any) -> list[Axes]:
    each = {"value": table["qqw_lead"], "margin": table["margin"]}
    table = table.assign(**{name: total / table["subjects"] for name, total in each.items()})
    return _intervals(table, f"Lead of qqw in {criterion}, per subject", ax)


def _bic(tables: Tables, ax: Any) -> list[Axes]:
    rivals = tables["models"].query("model != 'qqw'")
    return _leads(rivals.assign(row=rivals["model"], panel=rivals["dataset"]), "BIC", ax)


def _table1(tables: Tables, ax: Any) -> list[Axes]:
    return _leads(tables["leads"].assign(row=tables["leads"]["dataset"], panel=""), "BIC", ax)


def _loo(row: str, tables: Tables, ax: Any) -> list[Axes]:
    table = tables["models"][tables["models"]["criterion"] == DECIDING]
    quadratic = table["model"] == table["model"].iloc[0]
    converged = table.groupby(row)["converged"].transform("all")
    labels = list(map(model_label, table[row], converged, strict=False))
    table = table.assign(row=labels, panel=table["dataset"] if row == "model" else "")
    return _leads(table[~quadratic], "subject LOO", ax)


def _stakes(tables: Tables, ax: Any) -> list[Axes]:
    tests = tables["tests"]
    table = tests.assign(row=tests["model"], panel="", value=tests["difference"])
    return _intervals(table, "w at low stakes less w at high stakes", ax)


def _changes(simulated: bool, tables: Tables, ax: Any) -> list[Axes]:
    statistic = "mean" if simulated else "median"
    groups = _groups(
        tables["bins"].sort_values(["dataset", "outcome", "bin"], ascending=[True, False, True]),
        "dataset",
        "outcome",
    )
    _, axes = panels(len(groups), ax, columns=2, size=(4.6, 3.2))
    for panel, ((study, outcome), bins) in zip(axes, groups, strict=True):
        panel.axhline(0, color=FAINT, linewidth=0.8)
        for (method, model), curve in _groups(bins, "method", "model"):
            points = curve["Q"], curve[statistic]
            if method == OBSERVED:
                panel.plot(*points, "o", color=INK, label="data", zorder=3)
            elif simulated and method in NOISES:
                line = "--" if method == methods.IID else "-"
                shade = colour(3 if model == "qqw" else 4)
                panel.plot(*points, line, color=shade, label=f"{model}: {TITLES[method]}")
            elif not simulated and method not in NOISES:
                line, shade = ("--", INK) if method == ARTICLE else ("-", colour(0))
                panel.plot(*points, line, color=shade, label=f"equation: {TITLES[method]}")
        panel.set(title=f"{study}, after outcome {outcome}", xlabel="Earlier report, Q")
        panel.set(ylabel=f"{statistic.capitalize()} change", xlim=(0, 1))
    return axes


def _sample_size(tables: Tables, ax: Any) -> list[Axes]:
    _, (panel,) = panels(1, ax, size=(5.5, 3.4))
    for number, (study, rows) in enumerate(_groups(tables["sample_size"], "dataset")):
        look = {"color": colour(number), "marker": "os"[number], "label": study}
        panel.plot(rows["subjects"], rows["same_equation"], **look)
    panel.set(xlabel="Subjects drawn", ylabel="Share with the same terms", ylim=(0, 1.04))
    return [panel]


def _one_subject(tables: Tables, ax: Any) -> list[Axes]:
    groups = _groups(tables["trials"], "method")
    _, axes = panels(len(groups), ax, columns=1, size=(9.0, 2.7))
    for panel, (method, rows) in zip(axes, groups, strict=True):
        for number, (model, curve) in enumerate(_groups(rows, "model")):
            known = curve.dropna(subset="expected")
            panel.plot(known["trial"], known["expected"], c=colour(number), lw=1.2, label=model)
        draw_reports(panel, curve)
        panel.set_title(TITLES[method])
    axes[-1].set_xlabel("trial")
    return axes


def _exponents(tables: Tables, ax: Any) -> list[Axes]:
    groups = _groups(tables["subjects"], "dataset")
    printed = tables["figures"].set_index(["dataset", "figure"])[ARTICLE]
    _, axes = panels(len(groups), ax, size=(4.6, 4.0))
    for panel, (study, rows) in zip(axes, groups, strict=True):
        panel.axvline(printed[study, exponent.MEAN], color=INK, ls="--", label="article's mean")
        panel.axvline(2, color=FAINT, zorder=0, label="the square")
        for method, own in _groups(rows, "method"):
            panel.ecdf(own["exponent"], color=colour(_LOOKS[method][0]), label=TITLES[method])
        panel.set(title=study, xlabel="Exponent", ylabel="Share of subjects at or below")
    return axes


class _Plot(NamedTuple):
    part: str
    draw: Callable[[Tables, Any], list[Axes]]
    caption: str


_LEAD = "with 95% intervals. To the right of the line, qqw is the better."
FIGURES = {
    "sample_size": _Plot("equations", _sample_size, "How often fewer subjects give these terms."),
    "changes": _Plot("changes", partial(_changes, False), "As published: the sparse equation."),
    "simulated_changes": _Plot(
        "changes", partial(_changes, True), "The fair version: reports simulated from the fits."
    ),
    "one_subject": _Plot(
        "one_subject", _one_subject, "The reports, and what each rule expects without noise."
    ),
    "bic": _Plot("bic", _bic, f"qqw against each rival, {_LEAD}"),
    "exponent": _Plot("exponent", _exponents, "The distribution of subjects' exponents."),
    "table1": _Plot("table1", _table1, f"qqw against each original model, {_LEAD}"),
    "stakes": _Plot("stakes", _stakes, "The mean effect of stakes, with its 95% interval."),
    "loo_reports": _Plot("loo_reports", partial(_loo, "model"), f"qqw against each rival, {_LEAD}"),
    "loo_bandits": _Plot(
        "loo_bandits", partial(_loo, "dataset"), f"qqw against the original model, {_LEAD}"
    ),
}


def reproduced(result: Reproduction, figure: str, *, ax: Any = None) -> Figure:
    """Draw one figure of a reproduction's report.

    Parameters
    ----------
    result : Reproduction
    figure : str
        sample_size, changes, simulated_changes, one_subject, bic, exponent, table1, stakes,
        loo_reports or loo_bandits.
    ax : Axes, or one for each panel, optional

    Examples
    --------
    One figure, for which the two studies of reports are downloaded::

        import qqw_bayes as qb
        result = qb.reproduce("reproduction", "changes")
        qb.plot.reproduced(result, "simulated_changes").savefig("changes.png")
    """
    require_result(result, Reproduction, "reproduce")
    require_known("figure", figure, FIGURES)
    part, draw, _ = FIGURES[figure]
    if part not in result.tables:
        raise QqwError(f"This figure needs the part {part}. Run it with reproduce first.")
    axes = draw(result.tables[part], ax)
    legend(axes, ax is None)
    return cast(Figure, axes[0].figure)
