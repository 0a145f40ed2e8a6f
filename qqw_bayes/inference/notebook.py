"""How a result looks in a notebook."""

from collections.abc import Iterable
from html import escape

import pandas as pd

from qqw_bayes.inference.summaries import short_number


def notebook_view(
    lead: str,
    body: Iterable[str | pd.DataFrame],
    alarms: Iterable[str] = (),
    notes: Iterable[str] = (),
) -> str:
    """HTML in which users' text stays text: neither markup nor, between dollar signs, TeX."""
    parts = [f"<p><b>{escape(lead)}</b></p>"]
    parts += [f'<p style="color: #c0392b">{escape(text)}</p>' for text in alarms]
    for item in body:
        if isinstance(item, str):
            parts.append(f"<p>{escape(item)}</p>")
        else:
            parts.append(item.to_html(float_format=short_number, na_rep=""))
    parts += [f"<p><small>{escape(text)}</small></p>" for text in notes]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
