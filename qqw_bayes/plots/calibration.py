"""Plot a calibration's ranks inside the band that decides its verdict."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qqw_bayes.errors import QqwError
from qqw_bayes.plots.style import FAINT, INK, colour, panels, plain, require_result
from qqw_bayes.recovery.calibration import FALSE_ALARMS, Calibration
from qqw_bayes.recovery.ranks import ecdf_and_band


def calibration(result: Calibration, *, ax: Any = None) -> Figure:
    """Each quantity's ECDF of ranks minus the uniform one, with the band that it must stay in.

    A hump or a trough means biased posteriors. A rise and then a fall below zero means that they
    are too narrow, and the reverse that they are too wide.

    Parameters
    ----------
    result : Calibration
    ax : Axes, one for each quantity, optional

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> result = qb.calibrate("wsls", "bandit", subjects=20, trials=9, pooling="none", seed=1)
    >>> len(calibration(result).axes)
    2
    """
    require_result(result, Calibration, "calibrate")
    table = result.table
    if table.empty or table["n"].min() < 3:
        raise QqwError("Fewer than three fits gave draws, so there are too few ranks to plot.")
    figure, axes = panels(len(table), ax, columns=4, size=(2.9, 2.3))
    for panel, (name, row) in zip(axes, table.iterrows(), strict=True):
        ranks = result.ranks.loc[result.ranks["quantity"] == name, "rank"].to_numpy()
        points, *heights = ecdf_and_band(ranks, FALSE_ALARMS / len(table))
        ecdf, least, greatest = (np.pad(height - points, 1) for height in heights)
        points = np.concatenate([[0], points, [1]])
        panel.fill_between(points, least, greatest, color=FAINT, alpha=0.5, lw=0, label="band")
        panel.plot(points, ecdf, color=colour(0), label="ranks")
        verdict, ink = ("", INK) if row["passed"] else (": FAILED", colour(1))
        panel.set_title(plain(name) + verdict, fontsize="medium", color=ink)
        panel.set_xlabel("rank")
    axes[0].set_ylabel("ECDF − uniform")
    return figure
