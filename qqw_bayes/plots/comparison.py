"""Plot how far each model is behind the best, and how common each is."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qqw_bayes.comparison.gaps import large_lead
from qqw_bayes.comparison.prevalence import Selection
from qqw_bayes.comparison.ranking import SIGNS
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.comparison.wording import TITLES
from qqw_bayes.errors import require_known
from qqw_bayes.plots.style import FAINT, INK, colour, model_label, name_rows, panels, require_result


def comparison(result: Comparison, *, criterion: str | None = None, ax: Any = None) -> Figure:
    """Each model's difference from the best with its 95% interval, and each subject's difference.

    A grey band marks the differences that are too small to be clear.

    Parameters
    ----------
    result : Comparison
    criterion : {"elpd_loo_subject", "elpd_loo", "elpd_waic", "bic", "aic"}, optional
        By default the one that ranks the models.
    ax : two Axes, or one for the totals alone, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> trials = qb.read_trials(qb.simulate("rw", "bandit", subjects=4, seed=1), quiet=True)
    >>> result = qb.compare([qb.fit(trials, model, "mle", seed=1) for model in ("random", "rw")])
    >>> comparison(result).axes[0].get_xlabel()
    'BIC difference (lower is better)'
    """
    require_result(result, Comparison, "compare")
    scores, criterion = result.scores, criterion or result.criterion
    require_known("criterion", criterion, scores.criteria, " in this comparison")
    order, sign = scores.order(criterion), SIGNS[criterion]
    names = [model_label(label, result.fits[label].converged) for label in order]
    width = 4.2 + 0.035 * max(map(len, names))
    figure, axes = panels(2 - isinstance(ax, Axes), ax, size=(width, 1.3 + 0.42 * len(order)))

    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(scores.by_subject[criterion]))
    axes[0].axvspan(0, -sign * large_lead(criterion), color=FAINT, alpha=0.3, lw=0, zorder=0)
    axes[0].plot(0, 0, "o", color=INK)
    for row, label in enumerate(order[1:], 1):
        gap = scores.gap(criterion, order[0], label)
        face = colour(0) if result.fits[label].converged else "white"
        axes[0].errorbar(
            -sign * gap.total, row, xerr=np.nan_to_num(gap.margin), fmt="o", c=colour(0), mfc=face
        )
        own = scores.by_subject[criterion][label] - scores.by_subject[criterion][order[0]]
        size = np.clip(400 / len(own), 4, 18)
        for panel in axes[1:]:
            panel.scatter(own, row + jitter, s=size, color=colour(0), alpha=0.55, linewidths=0)
    titles = ("All subjects, with 95% intervals", "Each subject")
    name, better = TITLES[criterion], "higher" if sign > 0 else "lower"
    for panel, title in zip(axes, titles, strict=False):
        panel.axvline(0, color=FAINT, zorder=0)
        name_rows(panel, names, shown=panel is axes[0])
        panel.locator_params(axis="x", nbins=6)
        panel.set_title(title)
        panel.set_xlabel(f"{name[0].upper()}{name[1:]} difference ({better} is better)")
    return figure


def selection(result: Selection, *, ax: Any = None) -> Figure:
    """The models' frequencies and protected exceedance, and each subject's posterior over them.

    Parameters
    ----------
    result : Selection
    ax : three Axes, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> trials = qb.read_trials(qb.simulate("rw", "bandit", subjects=4, seed=1), quiet=True)
    >>> result = qb.select([qb.fit(trials, model, "mle", seed=1) for model in ("random", "rw")])
    >>> selection(result).axes[1].get_title()
    'Protected exceedance'
    """
    require_result(result, Selection, "select")
    table, count = result.table, len(result.fits)
    names = [model_label(label, fit.converged) for label, fit in result.fits.items()]
    size = (3.4 + 0.025 * max(map(len, names)), max(2.4, 1.3 + 0.42 * count))
    figure, (frequency, exceedance, subjects) = panels(3, ax, size=size)
    rows, colours = range(count), [colour(k) for k in range(count)]

    frequency.barh(rows, table["frequency"], 0.6, color=colours)
    frequency.hlines(rows, table["lower"], table["upper"], color=INK)
    frequency.set(title="Frequency, with 90% interval", xlabel="Share of subjects")
    exceedance.barh(rows, table["protected_exceedance"], 0.6, color=colours)
    exceedance.set(title="Protected exceedance", xlabel="Probability of being the most frequent")
    for panel in (frequency, exceedance):
        panel.axvline(1 / count, color=FAINT, zorder=0)
        name_rows(panel, names, shown=panel is frequency)
        panel.set_xlim(0, 1)

    shares = result.subjects["probability"].to_numpy()
    tops = shares[np.lexsort((-shares.max(axis=1), shares.argmax(axis=1)))].cumsum(axis=1)
    for k in reversed(rows):
        subjects.stairs(tops[:, k], fill=True, color=colours[k], linewidth=0)
    subjects.locator_params(axis="x", integer=True)
    subjects.set(title="Each subject", xlim=(0, len(tops)), ylim=(0, 1))
    subjects.set(xlabel="Subjects, by their likeliest model", ylabel="Probability")
    return figure
