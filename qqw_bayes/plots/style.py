"""What all plots share: colours, panels, and labels that stay plain text."""

import io
import math
from collections.abc import Sequence
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import distinct_labels
from qqw_bayes.simulation.regressors import require_fit

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#F0E442")
INK = "#222222"
FAINT = "#BBBBBB"


class NotebookFigure(Figure):
    """A figure that notebooks show even though pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def plain(text: object) -> str:
    """Keep dollar signs from starting mathematics."""
    return str(text).replace("$", r"\$")


def panels(
    count: int, ax: Any = None, *, columns: int = 3, size: tuple[float, float] = (4.2, 3.2)
) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` panels of this size in inches, or the axes that the user gave."""
    if ax is None:
        columns = math.ceil(count / math.ceil(count / columns))
        rows = math.ceil(count / columns)
        figure = NotebookFigure((size[0] * columns, size[1] * rows), dpi=110, layout="constrained")
        axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    else:
        axes = [ax] if isinstance(ax, Axes) else list(getattr(ax, "flat", ax))
        if len(axes) != count:
            raise QqwError(
                f"This plot has {count} panel(s), but ax has {len(axes)}. Give as many axes, or "
                "name the one check or parameter to show."
            )
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return cast(Figure, axes[0].figure), axes


def compress(panel: Axes, which: str, typical: float) -> None:
    """Make the "x" or "y" axis logarithmic beyond the size of a typical value."""
    knee = 10 ** math.floor(math.log10(max(typical, 1e-3)))
    getattr(panel, f"set_{which}scale")("symlog", linthresh=knee)
    getattr(panel, f"{which}axis").set_major_formatter("{x:g}")


def legend(axes: Sequence[Axes], own_figure: bool) -> None:
    """Name everything labelled once: below a figure of ours, or inside the user's first axes."""
    entries: dict[str, Any] = {}
    for panel in axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    shown: dict[str, Any] = {"handles": entries.values(), "labels": entries, "frameon": False}
    if not entries:
        return
    if own_figure:
        figure = cast(Figure, axes[0].figure)
        across = max(1, int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, entries)))))
        figure.legend(**shown, loc="outside lower center", ncols=across, fontsize="small")
    else:
        axes[0].legend(**shown, fontsize="small")


def fit_labels(fits: Sequence[Fit]) -> list[str]:
    """Each fit's model, with what tells it from namesakes, and a warning if it did not converge."""
    if not fits:
        raise QqwError("Give at least one fit to plot.")
    for fit in fits:
        require_fit(fit)
    labels = distinct_labels(fits)
    return [model_label(label, fit.converged) for label, fit in zip(labels, fits, strict=True)]


def model_label(name: str, converged: bool) -> str:
    return plain(name) + ("" if converged else " (not converged)")
