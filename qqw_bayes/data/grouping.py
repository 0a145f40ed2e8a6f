"""Number the rows of a table by their group, and look back within it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def codes(table: pd.DataFrame, columns: list[str]) -> NDArray:
    """Number the distinct combinations of some columns in order of appearance."""
    # A groupby gives the same, but takes several times as long to set up.
    each = (table[name].array.factorize(use_na_sentinel=False)[0] for name in columns)
    return combine(np.zeros(len(table), dtype=np.int64), *each)


def combine(*columns: NDArray) -> NDArray:
    """One code for each combination of codes that count from 0."""
    found = columns[0]
    for further in columns[1:]:
        found = pd.factorize(found * (further.max(initial=0) + 1) + further)[0]
    return found


def successive(key: NDArray) -> tuple[NDArray, NDArray]:
    """Each pair of places that hold the same key, with no other such place between them."""
    order = np.argsort(key, stable=True)
    same = np.diff(key[order]) == 0
    return order[:-1][same], order[1:][same]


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
