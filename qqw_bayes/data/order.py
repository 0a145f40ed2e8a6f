"""Put the rows in the order in which they were run."""

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.grouping import combine, place_in_group
from qqw_bayes.data.sheet import DROP_ROWS, Sheet


def read_labels(sheet: Sheet, name: str) -> np.ndarray | pd.api.extensions.ExtensionArray:
    """Return blocks or contexts under the user's own labels, or 1 if there are none."""
    if name not in sheet:
        return np.ones(len(sheet.cells), dtype=np.int64)
    ignore = passing(columns={name: None})
    sheet.refuse_no_label(name, f"Fill it in, or ignore the column with {ignore}.")
    column = sheet[name]
    labels = column.as_covariate()
    if labels.dtype == "str":
        sheet.refuse_other_case(name)
    # As numbers, the labels 1.1 and 1.10 would be one, and NA would be blank.
    if labels.dtype == float and (
        column.blank.any() or len(set(column.labels)) > len(np.unique(labels))
    ):
        return pd.array(column.text, dtype="str")
    return labels


def order_trials(
    sheet: Sheet, table: pd.DataFrame, blocks: str | None, notes: list[str]
) -> pd.DataFrame:
    """Add ``trial`` to a table that has ``subject`` and ``block``, and sort it.

    Blocks decide the order only where the trials' numbers restart in them. A column that the user
    mapped may number kinds of block, so its blocks stay in the order of the rows, if they have one.
    """
    subject = pd.factorize(table["subject"])[0]
    block = pd.factorize(table["block"], sort=True)[0]
    run = combine(subject, block)  # one subject's one block
    if "trial" in sheet:
        trial = _read_trial_numbers(sheet, run)
    else:
        trial = place_in_group(subject) + 1
        notes.append("There is no trial column, so rows were taken to be in running order.")
        sheet.refuse_any(
            sheet.file != sheet.file[np.unique(run, return_index=True)[1][run]],
            "subject",
            ", who is also in an earlier file, and nothing tells the order of these trials.\n"
            'Add a "block" or "trial" column, or leave one of the files out.',
        )

    order = np.lexsort((trial, subject))
    if ((np.diff(trial[order]) == 0) & (np.diff(subject[order]) == 0)).any():
        counted = pd.api.types.is_numeric_dtype(table["block"]) and (
            "block" not in sheet.stated
            or _visits(run[np.argsort(subject, kind="stable")]).max() > 1
        )
        order = np.lexsort((trial, block if counted else run, subject))
    if (np.diff(order)[np.diff(subject[order]) == 0] < 0).any():
        notes.append("Rows were sorted by block and trial.")
    table = table.assign(trial=trial).take(order)

    visit = _visits(run[order])
    if visit.max() == 1 or blocks == "breaks":
        return table
    if blocks is None:
        sheet.refuse(
            int(order[(visit > 1).argmax()]),
            "block",
            " again after another block, but values start afresh in each block.\nIf these are "
            f"interleaved sets of options, pass "
            f"{passing(columns={'context': sheet.names['block']})}. If values start afresh at "
            f"every change, pass {passing(blocks='fresh')}, and if they never do, "
            f"{passing(blocks='breaks')}.",
        )
    notes.append("A block that returns after another was numbered as a new one.")
    again = np.where(visit > 1, np.strings.mod(" (%d)", visit), "")
    return table.assign(block=table["block"].astype("str") + again)


def _visits(run: np.ndarray) -> np.ndarray:
    """For each row, how many separate stretches of its run there have been so far."""
    starts = np.diff(run, prepend=-1) != 0
    return place_in_group(run[starts])[starts.cumsum() - 1] + 1


def _read_trial_numbers(sheet: Sheet, run: np.ndarray) -> np.ndarray:
    column = sheet["trial"]
    numbers = column.numbers
    sheet.refuse_any(
        ~(np.abs(numbers) < 2**53) | (numbers != np.round(numbers)) | column.ambiguous,
        "trial",
        f", but trials are numbered with plain whole numbers.\nCorrect it. {DROP_ROWS}",
    )
    trial = numbers.astype(np.int64)
    repeated = pd.Index(combine(run, pd.factorize(trial)[0])).duplicated()
    if repeated.any():
        at = int(repeated.argmax())
        first = int(((run == run[at]) & (trial == trial[at])).argmax())
        yours = _restarts_in(sheet, run, trial)
        block = f"{yours}+{sheet.names['block']}" if "block" in sheet else yours
        sheet.refuse(
            at,
            "trial",
            f" again; this trial is already in {sheet.place(first)}.\nIf the numbers restart in "
            f"each block or session, name that column with {passing(columns={'block': block})}, "
            f"and add {passing(blocks='breaks')} if learning carries on across them. If the rows "
            f"are in running order, {passing(columns={'trial': None})} will do. {DROP_ROWS}",
        )
    return trial


def _restarts_in(sheet: Sheet, run: np.ndarray, trial: np.ndarray) -> str:
    """The unmapped column with the fewest labels that tells trials of one number apart."""
    counts = {}
    for name in sheet.unmapped:
        codes = sheet.column(name).codes
        keys = pd.DataFrame({"run": run, "level": codes, "trial": trial})
        count = len(keys.drop_duplicates(["run", "level"]))
        if 2 * count <= len(keys) and not keys.duplicated().any():
            counts[name] = count
    return min(counts, key=lambda name: counts[name], default="yours")
