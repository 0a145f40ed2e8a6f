"""What a page has beyond the blocks that any result is shown in: sections and figures."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.display import Block, as_html

_DOTS_PER_INCH = 130
_CSS_PIXELS_PER_INCH = 88


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: dict[str, list[Block]]


def figure(caption: str, draw: Callable[..., Any], *arguments: Any) -> Block:
    """It is drawn only when the page is written."""
    return Block("figure", caption, partial(draw, *arguments))


def page_html(block: Block) -> str:
    """With a figure's picture inside it or, if these data do not allow one, the reason."""
    if block.kind != "figure":
        return as_html(block)
    try:
        # To place a title itself, matplotlib measures the whole y axis again, in every pass.
        with rc_context({"axes.titley": 1.0}):
            drawn = block.content()
    except QqwError as error:
        return as_html(Block("note", f"A figure is left out here. {error}"))
    picture = io.BytesIO()
    drawn.set_dpi(_DOTS_PER_INCH)
    # savefig would draw everything twice.
    FigureCanvasAgg(drawn).print_png(picture)
    address = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    width = round(drawn.get_figwidth() * _CSS_PIXELS_PER_INCH)
    return as_html(replace(block, content=(address, width)))
