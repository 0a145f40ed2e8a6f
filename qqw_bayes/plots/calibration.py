"""Plot a calibration's ranks, through ArviZ."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError
from qqw_bayes.plots.style import INK, colour, panels, plain
from qqw_bayes.recovery.calibration import Calibration


def _anchored(ranks: NDArray) -> NDArray:
    """ArviZ stretches its ranks so that the largest is 1, which would hide a pile at one end."""
    return np.concatenate([[0], np.sort(ranks)[1:-1], [1]])


def calibration(result: Calibration, *, ax: Any = None) -> Figure:
    """Each quantity's ECDF of ranks minus the uniform one, with its own 99% band.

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
    if not isinstance(result, Calibration):
        raise QqwError(f"This plot takes the result of calibrate, not a {type(result).__name__}.")
    table = result.table
    if table.empty or table["n"].min() < 3:
        raise QqwError("Fewer than three fits gave draws, so there are too few ranks to plot.")
    import xarray as xr
    from arviz_plots import PlotCollection, plot_ecdf_pit

    figure, axes = panels(len(table), ax, columns=4, size=(2.9, 2.3))
    # ArviZ gets plain names, since it would read a user's as patterns or mathematics.
    keys = [f"quantity_{k}" for k in range(len(table))]
    ranks = (own.to_numpy() for _, own in result.ranks.groupby("quantity", sort=False)["rank"])
    data = xr.Dataset({key: ("fit", _anchored(own)) for key, own in zip(keys, ranks, strict=True)})
    places = {key: np.array(panel, dtype=object) for key, panel in zip(keys, axes, strict=True)}
    layout = xr.DataTree.from_dict(
        {"/": xr.Dataset({"figure": np.array(figure, dtype=object)}), "plot": xr.Dataset(places)}
    )
    plot_ecdf_pit(
        xr.DataTree.from_dict({"prior_sbc": data}),
        sample_dims=["fit"],
        plot_collection=PlotCollection(data, layout, backend="matplotlib"),
        visuals={"title": False, "xlabel": False, "remove_axis": False},
    )
    for panel, (name, row) in zip(axes, table.iterrows(), strict=True):
        verdict, ink = ("", INK) if row["passed"] else (": FAILED", colour(1))
        panel.set_title(plain(name) + verdict, fontsize="medium", color=ink)
        panel.set_xlabel("rank")
    axes[0].set_ylabel("ECDF − uniform")
    return figure
