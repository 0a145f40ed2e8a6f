"""Plot a discovery: the changes that rules must explain, the sparsity path, and the checks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qqw_bayes.comparison.gaps import LARGE
from qqw_bayes.discovery.changes import rule_step
from qqw_bayes.discovery.library import predicted
from qqw_bayes.discovery.nulls import simulated_changes
from qqw_bayes.discovery.result import Discovery, ReportDiscovery
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.expression import parse
from qqw_bayes.plots.style import (
    FAINT,
    INK,
    colour,
    compress,
    legend,
    name_rows,
    panels,
    plain,
    require_result,
)

_SIZES_SHOWN = 10


def changes(
    result: Discovery,
    models: str | Sequence[str] | None = None,
    *,
    statistic: str = "mean",
    ax: Any = None,
) -> Figure:
    """Plot the change in reports against the earlier report, with the fitted rules drawn over it.

    A solid line is the same summary of reports simulated from a fit, noise included, so it can be
    held against the data. A dotted line is that rule's own step at its median parameters. The gap
    between the two is the work of report noise and of differences between subjects.

    Parameters
    ----------
    result : Discovery
    models : str or list of str, optional
        Any of ``result.fits``. By default the supported model, ``qqw`` and ``rw``.
    statistic : {"mean", "median"}
    ax : two Axes, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = qb.simulate("rw", subjects=4, trials=20, seed=1)
    >>> result = qb.discover(table, library="rw", simulations=2, resamples=10, starts=2, seed=1)
    >>> [ax.get_title() for ax in changes(result).axes]
    ['After outcome 1', 'After outcome 0']
    """
    require_result(result, Discovery, "discover")
    if not isinstance(result, ReportDiscovery):
        raise QqwError("This plot needs reports. For choices, use plot.predictive on a fit.")
    require_known("statistic", statistic, ["mean", "median"])
    wanted = [result.model.name, "qqw", "rw"] if models is None else models
    names = list(dict.fromkeys([wanted] if isinstance(wanted, str) else wanted))
    for name in names:
        require_known("model", name, result.fits, " in this discovery")
    figure, axes = panels(2, ax, size=(4.6, 4.2))
    simulated = {name: simulated_changes(result.fits[name]) for name in names}
    weights = {parse(str(term)): weight for term, weight in result.terms["weight"].items()}
    value = np.linspace(0, 1, 101)
    middle = float(result.trials.table.groupby(["subject", "block"]).size().median() // 2 + 1)
    for outcome, panel in zip((1, 0), axes, strict=True):
        panel.axhline(0, color=FAINT, linewidth=0.8)
        seen = result.changes.query(f"outcome == {outcome}")
        panel.plot(seen["Q"], seen[statistic], "o", color=INK, label="Data", zorder=3)
        at = {"Q": value, "r": np.full_like(value, outcome), "t": np.full_like(value, middle)}
        sparse = predicted(weights, at)
        panel.plot(value, sparse, "--", color=INK, linewidth=1, label="Sparse equation")
        for number, name in enumerate(names):
            fit, line = result.fits[name], simulated[name].query(f"outcome == {outcome}")
            label = plain(name)
            panel.plot(line["Q"], line[statistic], color=colour(number), label=f"{label}: reports")
            step = rule_step(fit.model, fit.subjects[list(fit.model.free)].median().to_dict())
            panel.plot(value, step(**at), ":", color=colour(number), label=f"{label}: belief")
        panel.set(title=f"After outcome {outcome}", xlabel="Earlier report, Q", xlim=(0, 1))
    axes[0].set_ylabel(f"{statistic.capitalize()} change")
    axes[1].sharey(axes[0])
    axes[0].autoscale(axis="y")
    legend(axes, ax is None)
    return figure


def sparsity_path(result: Discovery, *, ax: Any = None) -> Figure:
    """Plot what more terms gain.

    For reports this is R², beside how often fewer subjects give the same equation. For choices it
    is the score of every model that was tried.

    Parameters
    ----------
    result : Discovery
    ax : Axes, optional
        Two for reports, and one for choices.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = qb.simulate("rw", subjects=4, trials=20, seed=1)
    >>> result = qb.discover(table, library="rw", simulations=2, resamples=10, starts=2, seed=1)
    >>> sparsity_path(result).axes[0].get_xlabel()
    'Terms'
    """
    require_result(result, Discovery, "discover")
    if not isinstance(result, ReportDiscovery):
        return _choice_path(result, ax)
    figure, (fit, sample) = panels(2, ax)
    size = int(result.path["chosen"].idxmax())
    path = result.path.head(max(_SIZES_SHOWN, size + 1))
    fit.plot(path["r2"], "o-", color=colour(0), label="Fitted subjects")
    fit.plot(path["r2_held_out"], "x--", color=colour(1), label="Held-out subjects")
    fit.axvline(size, color=FAINT, zorder=0, label="Chosen equation")
    fit.set(xlabel="Terms", ylabel="R²")
    fit.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    shares = result.sample_size["same_equation"]
    sample.plot(np.arange(len(shares)), shares.to_numpy(), "o-", color=INK)
    sample.set_xticks(range(len(shares)), map(str, shares.index))
    sample.set(xlabel="Subjects drawn", ylabel="Share with the same equation", ylim=(0, 1.04))
    if shares.empty:
        sample.text(0.5, 0.5, "Too few subjects", ha="center", transform=sample.transAxes)
    legend([fit], ax is None)
    return figure


def _choice_path(result: Discovery, ax: Any) -> Figure:
    figure, (panel,) = panels(1, ax, size=(6.4, 4.2))
    path, tried = result.path, result.refits
    chosen = tried[tried["supported"]]
    level, label = chosen["score"].item(), f"Supported: {plain(chosen.index.item())}"
    compress(panel, "y", 10)
    panel.axhline(0, color=FAINT, linewidth=0.8)
    panel.plot(tried["terms"], tried["score"] - level, ".", color=FAINT, label="Model tried")
    panel.plot(path["score"] - level, "o-", color=colour(0), label="Best of its size")
    panel.plot(chosen["terms"], 0, "o", color=colour(1), markersize=10, label=label)
    panel.set(xlabel="Terms added to rw", ylabel="Score, less the supported model's")
    panel.set_xticks(path.index)
    legend([panel], ax is None)
    return figure


def term_evidence(result: Discovery, term: str | None = None, *, ax: Any = None) -> Figure:
    """Plot the evidence for a term in the data, beside that in simulated studies.

    For reports this is the term's weight, and for choices the lead that it gives a model.

    Parameters
    ----------
    result : Discovery
    term : str, optional
        Any of ``result.terms``. By default ``Q^2`` for reports, and all for choices.
    ax : Axes, optional
        Two for reports, and one for choices.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = qb.simulate("rw", subjects=4, trials=20, seed=1)
    >>> result = qb.discover(table, library="rw", simulations=2, resamples=10, starts=2, seed=1)
    >>> term_evidence(result).axes[0].get_xlabel()
    'Weight of Q^2'
    """
    require_result(result, Discovery, "discover")
    if not isinstance(result, ReportDiscovery):
        return _choice_evidence(result, term, ax)
    term = str(parse(term or "Q^2"))
    require_known("term", term, result.terms.index, " in this discovery")
    figure, axes = panels(2, ax, size=(4.6, 3.4))
    studies, names = result.simulations[result.simulations["term"] == term], result.nulls.index
    titles = {"weight": "Sparse regression", "iv_estimate": "Instrumental variables"}
    for (column, title), panel in zip(titles.items(), axes, strict=True):
        for place, name in enumerate(names):
            weights = studies.loc[studies["model"] == name, column]
            height = place + np.linspace(-0.25, 0.25, len(weights))
            panel.plot(weights, height, ".", color=colour(0), alpha=0.6, label="Simulated study")
        panel.axvline(0, color=FAINT, linewidth=0.8)
        panel.axvline(result.terms.loc[term, column], color=colour(1), label="Data")
        panel.set(title=title, xlabel=f"Weight of {plain(term)}")
        name_rows(panel, list(map(plain, names)), shown=panel is axes[0])
        panel.locator_params(axis="x", nbins=5)
    legend(axes, ax is None)
    return figure


def _choice_evidence(result: Discovery, term: str | None, ax: Any) -> Figure:
    if term is not None:
        require_known("term", term, result.terms.index, " in this discovery")
    terms = result.terms.loc[[term]] if term else result.terms
    figure, (panel,) = panels(1, ax, size=(7.2, 1.4 + 0.32 * len(terms)))
    compress(panel, "x", 10)
    for place, (name, row) in enumerate(terms.iterrows()):
        leads = result.simulations.loc[result.simulations["term"] == name, "lead"]
        found = row["verdict"] == "supported"
        label = "Simulated without it" if found else "Simulated with a moderate effect"
        height = place + np.linspace(-0.25, 0.25, len(leads))
        panel.plot(leads, height, ".", color=colour(0 if found else 2), alpha=0.7, label=label)
        fill, label = (INK, "Data: supported") if found else ("white", "Data: not supported")
        panel.plot(row["lead"], place, "D", color=INK, markerfacecolor=fill, label=label)
    panel.axvline(LARGE, color=FAINT, linewidth=0.8, zorder=0)
    name_rows(panel, list(map(plain, terms.index)))
    panel.set_xlabel("Lead of the model with the term")
    legend([panel], ax is None)
    return figure
