"""The statistics of predictive checks. Each is a mean over the trials in each of several cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.grouping import previous

Columns = dict[str, NDArray]
# Each trial's number in its sequence, under a name that no user's column has.
PLACE = "qqw_place"
_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Tally:
    """One check's trials. Arrays are shaped (trial, replicate), and NaN leaves a trial out.

    Attributes
    ----------
    cells : list of (condition, position)
    cell, value : array
        The cell in which each trial counts, and what it adds to that cell's mean.
    label : str
        What a subject's mean in one condition is called, with ``{}`` for the condition.
    """

    check: str
    cells: Sequence[tuple[str, float]]
    cell: NDArray
    value: NDArray
    label: str = "{}"

    def within(self, rows: NDArray | slice) -> Tally:
        """The same check, of some of its trials."""
        cell, value = np.broadcast_arrays(self.cell, self.value)
        return replace(self, cell=cell[rows], value=value[rows])

    def means(self) -> tuple[NDArray, NDArray]:
        """Each cell's mean and number of trials, shaped (cell, replicate)."""
        cell, value = np.broadcast_arrays(self.cell, self.value)
        width, counts = cell.shape[1], np.isfinite(cell + value)
        slot = (cell * width + np.arange(width))[counts].astype(int)
        n = np.bincount(slot, minlength=len(self.cells) * width).reshape(-1, width)
        total = np.bincount(slot, value[counts], minlength=n.size).reshape(n.shape)
        return total / np.where(n, n, np.nan), n


@dataclass(frozen=True)
class Quantiles(Tally):
    """A check of quantiles in place of means. ``cell`` holds each trial's condition."""

    @classmethod
    def of(cls, check: str, conditions: Sequence[str], cell: NDArray, value: NDArray) -> Quantiles:
        return cls(check, list(product(conditions, _LEVELS)), cell, value, "")

    def means(self) -> tuple[NDArray, NDArray]:
        figures, counts = [], []
        for condition in range(len(self.cells) // len(_LEVELS)):
            own = np.sort(np.where(self.cell == condition, self.value, np.nan), axis=0)
            n = np.isfinite(own).sum(axis=0)
            places = (np.array(_LEVELS)[:, None] * n).astype(int)
            figures.append(np.take_along_axis(own, places, axis=0))
            counts.append(np.broadcast_to(n, places.shape))
        return np.concatenate(figures), np.concatenate(counts)


def win_threshold(outcomes: NDArray, scale: float) -> float:
    """A win is an outcome above this: 0 among gains and losses, or else half the extreme."""
    sign = int((outcomes > 0).any()) - int((outcomes < 0).any()) if outcomes.any() else 1
    return 0.5 * sign * scale


class Timeline:
    """Some subjects' trials, as checks go through them.

    Attributes
    ----------
    rows, constants : dict
        As the task prepared them.
    expected : array, shaped (trial, arm), or None
        What each arm pays on average.
    """

    def __init__(
        self, rows: Columns, constants: Mapping[str, Any], expected: NDArray | None
    ) -> None:
        self.rows, self.constants, self.expected = rows, constants, expected
        place = np.arange(len(rows["row"]))
        self._earlier = previous(place, rows["sequence"], place >= 0)

    def before(self, values: NDArray) -> NDArray:
        """Each trial's values on the last trial of its sequence that the model uses."""
        first = np.isnan(self._earlier)
        earlier = values[np.where(first, 0, self._earlier).astype(int)]
        return np.where(first[:, None], np.nan, earlier)

    def lost_before(self, history: Columns) -> NDArray:
        outcome = self.before(history["outcome"])
        return np.where(np.isnan(outcome), np.nan, outcome <= self.constants["win_above"])

    def stayed(self, history: Columns, response: Columns, name: str) -> NDArray:
        return 1 - np.sign(np.abs(response[name] - self.before(history[name])))

    def curve(self, check: str, value: NDArray, points: float, label: str) -> Tally:
        time = self.rows[PLACE]
        width = max(1, np.ceil(time.max() / points))
        starts = np.arange(1, time.max() + 1, width)
        middles = (starts + np.minimum(starts + width - 1, time.max())) / 2
        cells = [("", middle) for middle in middles]
        return Tally(check, cells, (time[:, None] - 1) // width, value, label)
