"""Keep results in line with the rows of the user's table, since pandas assigns by label."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qqw_bayes.data.origin import Origin
from qqw_bayes.data.trials import Trials

POSITION = "input_position"
# Saved fits carry this note, and `like_input` knows them by it: keep its first words.
_UNLABELLED = "The index is not of unique integers"


def label_rows(
    table: pd.DataFrame, origin: Origin, notes: list[str]
) -> tuple[pd.DataFrame, Origin]:
    """Give a table that is indexed by position in the input the input's own labels.

    The origin that is returned has the labels that the table got.
    """
    positions, labels = table.index.to_numpy(), origin.labels.to_flat_index().infer_objects()
    if labels.dtype.kind in "iu" and labels.is_unique and not labels.hasnans:
        if not labels.is_monotonic_increasing:
            table = table.assign(**{POSITION: positions})
    else:
        notes.append(
            f"{_UNLABELLED}, so results cannot be assigned to its rows by label; "
            "reset_index() before reading allows that."
        )
        # Beyond every label, so that none of the user's rows can be taken for one of these.
        numbers = [x for x in labels.unique() if pd.api.types.is_number(x) and abs(x) < 2**62]
        labels = pd.RangeIndex(len(labels)) + int(max(numbers, default=-1)) + 1
    return table.set_axis(labels.to_numpy(np.int64)[positions]), replace(origin, labels=labels)


def like_input(result: pd.DataFrame, trials: Trials) -> pd.DataFrame:
    """Put some rows of `trials` in the input's order, under labels that cannot misalign."""
    if POSITION in trials.table:
        result = result.take(np.argsort(trials.table.loc[result.index, POSITION].to_numpy()))
    else:
        result = result.sort_index()
    if any(note.startswith(_UNLABELLED) for note in trials.notes):
        # pandas refuses to align on repeated labels, unless both sides have the very same.
        return result.set_axis(pd.Index(result["subject"]).rename(None))
    return result
