"""What all plots share: colours, panels, and labels that stay plain text."""

import io
import math
from collections.abc import Sequence
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.labels import Fits, by_label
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


def require_result(result: object, kind: type, function: str) -> None:
    if not isinstance(result, kind):
        raise QqwError(f"This plot takes the result of {function}, not a {type(result).__name__}.")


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


def name_rows(panel: Axes, names: Sequence[str], *, shown: bool = True, **look: Any) -> None:
    """Make the y axis a list of rows, from 0 at the top. Only a first panel need show the names."""
    panel.set_yticks(range(len(names)), names if shown else [], **look)
    panel.set_ylim(len(names) - 0.5, -0.5)


def compress(panel: Axes, which: str, typical: float) -> None:
    """Make the "x" or "y" axis logarithmic beyond the size of a typical value."""
    knee = 10 ** math.floor(math.log10(max(typical, 1e-3)))
    getattr(panel, f"set_{which}scale")("symlog", linthresh=knee)
    getattr(panel, f"{which}axis").set_major_formatter("{x:g}")


def legend(axes: Sequence[Axes], own_figure: bool, entries: dict[str, Any] | None = None) -> None:
    """Name everything labelled once: below a figure of ours, or inside the user's first axes."""
    entries = dict(entries or {})
    for panel in axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    shown: dict[str, Any] = {"handles": entries.values(), "labels": entries, "frameon": False}
    if not entries:
        return
    if own_figure:
        figure = cast(Figure, axes[0].figure)
        widest = 0.6 + 0.075 * max(map(len, entries))
        across = max(1, int(figure.get_figwidth() / widest))
        # Further lines make the figure larger, and not its panels smaller.
        taller = figure.get_figheight() + 0.18 * (math.ceil(len(entries) / across) - 1)
        figure.set_size_inches(max(figure.get_figwidth(), widest), taller)
        figure.legend(**shown, loc="outside lower center", ncols=across, fontsize="small")
    else:
        if earlier := axes[0].get_legend():
            axes[0].add_artist(earlier)
            earlier.set_loc("upper left")
        axes[0].legend(**shown, fontsize="small", loc="lower right" if earlier else "best")


def labelled_fits(arguments: Sequence[Fits]) -> dict[str, Fit]:
    """Fits by their labels in a legend, which say if one did not converge."""
    fits = by_label(arguments, "This plot")
    return {model_label(label, fit.converged): fit for label, fit in fits.items()}


def fit_label(fit: Fit) -> str:
    require_fit(fit)
    return model_label(fit.model.name, fit.converged)


def model_label(name: str, converged: bool) -> str:
    return plain(name) + ("" if converged else " (not converged)")
