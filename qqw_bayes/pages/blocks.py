"""What a page is made of. The template escapes all of it."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.summaries import short_number

_DOTS_PER_INCH = 130
_CSS_PIXELS_PER_INCH = 88


@dataclass(frozen=True)
class Block:
    """One piece of a section.

    Attributes
    ----------
    kind : str
        One of text, lead, note, caution, alarm, heading, table, figure, list and code.
    text : str
        The words, or the caption of a table or figure.
    content
        A table's rows, with its header first; what draws a figure; a list's items;
        a program's text.
    folded : bool
        Whether a table shows only when its caption is clicked.
    """

    kind: str
    text: str = ""
    content: Any = None
    folded: bool = False


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: dict[str, list[Block]] = field(default_factory=dict)


def texts(kind: str, sentences: Sequence[str]) -> list[Block]:
    return [Block(kind, sentence) for sentence in sentences]


def table(frame: pd.DataFrame, caption: str, *, folded: bool = False) -> Block:
    """A table, with its index if that has a name."""
    frame = frame.reset_index(drop=frame.index.names == [None])
    rows = [[_cell(value) for value in row] for row in frame.itertuples(index=False)]
    return Block("table", caption, [list(map(str, frame.columns)), *rows], folded)


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return short_number(float(value)) if isinstance(value, float | np.floating) else str(value)


def figure(draw: Callable[[], Any], caption: str) -> Block:
    """It is drawn only when the page is written."""
    return Block("figure", caption, draw)


def pictured(block: Block) -> Block:
    """With a figure's address and width or, if these data do not allow one, the reason."""
    if block.kind != "figure":
        return block
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    try:
        drawn = block.content()
    except QqwError as error:
        return Block("note", f"A figure is left out here. {error}")
    picture = io.BytesIO()
    drawn.set_dpi(_DOTS_PER_INCH)
    # savefig would draw everything twice.
    FigureCanvasAgg(drawn).print_png(picture)
    address = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    return Block(
        "figure", block.text, (address, round(drawn.get_figwidth() * _CSS_PIXELS_PER_INCH))
    )
