"""Number the rows of a table by their group, and look back within it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def codes(table: pd.DataFrame, columns: list[str]) -> NDArray:
    """Number the distinct combinations of some columns in order of appearance."""
    # A groupby gives the same, but takes several times as long to set up.
    found = np.zeros(len(table), dtype=np.int64)
    for name in columns:
        own, levels = table[name].factorize(use_na_sentinel=False)
        found = pd.factorize(found * len(levels) + own)[0]
    return found


def place_in_group(group: NDArray) -> NDArray:
    """Count, from 0, how many earlier elements belong to the same group."""
    order = np.argsort(group, kind="stable")
    ordered = group[order]
    place = np.empty_like(order)
    place[order] = np.arange(len(group)) - np.searchsorted(ordered, ordered)
    return place


def previous(values: NDArray, group: NDArray, counts: NDArray) -> NDArray:
    """Each row's latest earlier value in its group among the rows that count, or NaN."""
    kept = pd.Series(np.where(counts, values, np.nan))
    return kept.groupby(group).shift().groupby(group).ffill().to_numpy()
