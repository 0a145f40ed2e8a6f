"""Predictive checks that suit any program's responses."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.language.drawing import CODES, SCORED
from qqw_bayes.language.roles import Response
from qqw_bayes.models.tasks.checks import Columns, Quantiles, Tally, Timeline

_POINTS_ON_A_CURVE = 20
_MOST_LEVELS = 12


def response_checks(
    own: Response, outcome: str | None, time: Timeline, history: Columns, response: Columns
) -> Iterator[Tally]:
    """`outcome` is the column in which more is better, if the response has one."""
    name, scored = own.name, time.rows[SCORED + own.name]
    made = np.where(scored[:, None], response[name], np.nan)
    value, label = made, f"mean {name}"
    if own.is_whole:
        last = time.constants[CODES + name][-1]
        value, label = np.where(np.isnan(made), np.nan, made == last), f"P({name} = {last})"
    else:
        yield Quantiles.of(f"{name} by quantile", [""], np.zeros((1, 1)), made)
    yield time.curve(f"{label} by trial", value, _POINTS_ON_A_CURVE, label)

    for column in sorted(own.given - history.keys()):
        values = time.rows[column]
        levels, cell = np.unique(values, return_inverse=True)
        is_ours = column == "fresh" or column.endswith("_missing") or column.startswith("qqw_")
        if values.ndim == 1 and 1 < len(levels) <= _MOST_LEVELS and not is_ours:
            cells = [(f"{level:g}", np.nan) for level in levels]
            title = f"{label} by {column}"
            yield Tally(title, cells, cell[:, None], value, f"{title} {{}}")

    if own.is_whole and outcome:
        yield _staying(own, outcome, time, history, made)


def _staying(own: Response, outcome: str, time: Timeline, history: Columns, made: NDArray) -> Tally:
    """Against the last trial with the same cue."""
    scored = time.rows[SCORED + own.name]
    cues = [time.rows[x] for x in sorted(own.given - history.keys()) if x != "fresh"]
    cues = [x for x in cues if x.ndim == 1 and len(np.unique(x)) <= _MOST_LEVELS]
    alike = np.unique(np.c_[time.rows["sequence"], *cues], axis=0, return_inverse=True)[1]
    earlier = Timeline(time.rows | {"sequence": np.where(scored, alike, -1)}, {}, None).before
    amounts = time.rows[outcome][scored]
    counts = np.maximum(np.bincount(alike[scored], minlength=len(alike)), 1)
    usual = np.bincount(alike[scored], amounts, len(alike)) / counts
    last, expected = earlier(history[outcome]), usual[alike, None]
    unknown, less = np.isnan(last), last < expected
    worse = np.where(unknown, np.nan, less)
    stayed = 1 - np.sign(np.abs(made - earlier(history[own.name])))
    cells = [(f"{side} {outcome}", np.nan) for side in ("high", "low")]
    return Tally(f"P(same {own.name}) by last {outcome}", cells, worse, stayed, "stay after {}")
