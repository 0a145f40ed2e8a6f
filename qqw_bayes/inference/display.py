"""A result is a list of blocks, which are shown as text, in a notebook or in a page."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.inference.summaries import short_number

_WIDTH = 100
_NOTEBOOK_STYLE = (
    "<style>.qqw .lead{font:inherit;font-weight:bold} .qqw .alarm{color:#c0392b;font-weight:bold} "
    ".qqw .caution{color:#9a6700} .qqw .note{font-size:smaller} .qqw figure{margin:0}</style>"
)


@dataclass(frozen=True)
class Block:
    """One piece of a result.

    Attributes
    ----------
    kind : str
        One of text, lead, note, caution, alarm, heading, table, figure, list and code.
    text : str
        The words, or the caption of a table, figure or program.
    content
        A DataFrame, a figure, a list's items or a program's text.
    folded : bool
        Whether it shows only when its caption is clicked.
    """

    kind: str
    text: str = ""
    content: Any = None
    folded: bool = False


def texts(kind: str, sentences: Iterable[str]) -> list[Block]:
    return [Block(kind, sentence) for sentence in sentences if sentence]


def table(frame: pd.DataFrame, caption: str = "", *, folded: bool = False) -> Block:
    return Block("table", caption, frame, folded)


class Shown(ABC):
    """A result that prints its blocks, in a terminal or a notebook."""

    @abstractmethod
    def _blocks(self) -> list[Block]: ...

    def __repr__(self) -> str:
        return printed(self)

    def _repr_html_(self) -> str:
        # Users' text between dollar signs must not be taken for TeX.
        body = "".join(map(as_html, self._blocks()))
        return f'<div class="qqw tex2jax_ignore mathjax_ignore">{_NOTEBOOK_STYLE}{body}</div>'


def printed(result: Shown, but_for: Container[str] = ()) -> str:
    """A result as text, without any notes that have been said already."""
    return "\n\n".join(_as_text(block) for block in result._blocks() if block.text not in but_for)


def findings(result: Shown) -> list[Block]:
    """What a result prints, but for the notes that a page puts elsewhere."""
    return [block for block in result._blocks() if block.kind != "note"]


def _has_labels(frame: pd.DataFrame) -> bool:
    return frame.index.names != [None] or not pd.api.types.is_integer_dtype(frame.index)


def _as_text(block: Block) -> str:
    words = "Caution: " * (block.kind == "caution") + block.text
    lines = [fill(words, _WIDTH, break_long_words=False, break_on_hyphens=False)] * bool(words)
    if block.kind == "table":
        labels = _has_labels(block.content)
        lines.append(block.content.to_string(index=labels, float_format=short_number, na_rep=""))
    elif block.kind == "list":
        lines += [f"    {item}" for item in block.content]
    return "\n".join(lines)


def as_html(block: Block) -> str:
    """Users' text stays text. A figure's content is its address and its width."""
    text = escape(block.text)
    match block.kind:
        case "heading":
            return f"<h3>{text}</h3>"
        case "table":
            inner = _grid(block.content)
        case "figure":
            address, width = block.content
            inner = f'<img src="{address}" alt="{text}" width="{width}">'
        case "code":
            inner = f'<pre class="scroll">{escape(block.content)}</pre>'
        case "list":
            inner = f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in block.content)}</ul>"
        case _:
            return f'<p class="{block.kind}">{text}</p>'
    if block.folded:
        return f"<details><summary>{text}</summary>{inner}</details>"
    return f"<figure>{f'<figcaption>{text}</figcaption>' * bool(text)}{inner}</figure>"


def _grid(frame: pd.DataFrame) -> str:
    if _has_labels(frame):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    head = "".join(f'<th scope="col">{escape(str(name))}</th>' for name in frame.columns)
    rows = "".join(
        f"<tr>{_cell(first, 'th')}{''.join(_cell(value, 'td') for value in rest)}</tr>\n"
        for first, *rest in frame.itertuples(index=False)
    )
    grid = f"<table><thead><tr>{head}</tr></thead><tbody>\n{rows}</tbody></table>"
    return f'<div class="scroll" tabindex="0">{grid}</div>'


def _cell(value: Any, tag: str) -> str:
    if isinstance(value, bool | np.bool_):
        text = "yes" if value else "no"
    elif pd.isna(value):
        text = ""
    elif isinstance(value, int | np.integer):
        text = f"{value:,}"
    else:
        text = short_number(float(value)) if isinstance(value, float | np.floating) else str(value)
    wraps = ' class="prose"' * (text.count(" ") > 3 and len(text) > 24)
    return f"<{tag}{' scope="row"' * (tag == 'th')}{wraps}>{escape(text)}</{tag}>"
