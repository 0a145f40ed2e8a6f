"""Read researchers' tables of trials as they are."""

import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.alignment import POSITION, label_rows
from qqw_bayes.data.choices import missed_rows, read_bandit_choices, read_two_step_choices
from qqw_bayes.data.columns import (
    COLUMNS,
    RESPONSE,
    free_name,
    identify_columns,
    known_keys,
    missing_column,
    name_key,
)
from qqw_bayes.data.files import FileOptions, Location, file_sheet, frame_sheet
from qqw_bayes.data.missing import MissingCodes
from qqw_bayes.data.order import order_trials, read_labels, read_subjects
from qqw_bayes.data.outcomes import read_outcomes, read_reports, scale_outcomes
from qqw_bayes.data.row_filter import filter_rows
from qqw_bayes.data.sheet import Column, Sheet, as_text, listed, quoted
from qqw_bayes.data.trials import Trials
from qqw_bayes.data.write import expand_home
from qqw_bayes.errors import QqwError


def read_trials(
    source: Trials | pd.DataFrame | Location | Sequence[Location],
    *,
    task: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    missing: Iterable[object] | float | None = None,
    where: str | Iterable[str] | None = None,
    options: str | Iterable[object] | None = None,
    blocks: str | None = None,
    signed_outcomes: bool = False,
    outcome_scale: float | None = None,
    report_scale: float | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quiet: bool = False,
) -> Trials:
    """Read and check a table with one row per trial.

    Parameters
    ----------
    source : DataFrame, path, list of paths, or Trials
        A text, Excel or Parquet file, or a folder or pattern of them. Files in a folder or pattern
        that have no subject column are each one subject. `Trials` are returned as they are, and
        take no options.
    task : {"report", "bandit", "two_step"}, optional
        Needed only if the columns suit more than one task.
    columns : dict, optional
        Your column for each standard name, as in ``{"choice": "key_resp.keys"}``. None or ``""``
        means that there is no such column.
    missing : list, optional
        Codes for a missed trial, besides blanks and ``NA``. ``"choice=0"`` is for one column.
    where : str or list of str, optional
        Conditions that a row must meet, such as ``"phase=test"``, ``"phase!=practice,demo"``,
        ``"trial>10"`` or ``"stimulus!="`` (not blank).
    options : list or comma-separated str, optional
        The labels of (first-stage) choices 1, 2 and so on.
    blocks : {"fresh", "breaks"}, optional
        Whether values start afresh in each block, or blocks are only breaks.
    signed_outcomes : bool
        Keep two-valued outcomes such as -1 and 1, which otherwise become 0 and 1.
    outcome_scale : float, optional
        Keep outcomes as they are, and let rules see them divided by this. The default is their
        largest magnitude.
    report_scale : float, optional
        The report that means certainty, if it is neither 1 nor 100.
    sheet, encoding, separator : str, optional
        A workbook's sheet, and a text file's encoding and separator, if they are not found.
    quiet : bool
        Do not print the line, on standard error, that says what was read and converted.

    Returns
    -------
    Trials

    Raises
    ------
    QqwError
        If anything is wrong or ambiguous. The message gives the place, the cause and the fix.

    Examples
    --------
    >>> frame = pd.DataFrame({"ID": "007", "action": ["left", "right"], "reward": [-1, 1]})
    >>> trials = read_trials(frame, quiet=True)
    >>> trials.table
      subject  block  trial  context  choice  outcome
    0     007      1      1        1     1.0      0.0
    1     007      1      2        1     2.0      1.0
    >>> trials.options
    ('left', 'right')
    """
    if isinstance(source, Trials):
        asked = {
            "task": None if task == source.task else task,
            "columns": columns,
            "missing": missing,
            "where": where,
            "options": options,
            "blocks": blocks,
            "signed_outcomes": signed_outcomes or None,
            "outcome_scale": outcome_scale,
            "report_scale": report_scale,
            "sheet": sheet,
            "encoding": encoding,
            "separator": separator,
        }
        if given := [f"{name}=" for name, value in asked.items() if value is not None]:
            raise QqwError(
                f"These {source.task} trials are already read, so {listed(given)} cannot apply. "
                "Read the original table or file again with these options."
            )
        return source
    for name, scale in (("outcome_scale", outcome_scale), ("report_scale", report_scale)):
        if scale is not None and not (isinstance(scale, Real) and 0 < scale < math.inf):
            raise QqwError(f"{name} (--{name.replace('_', '-')}) must be a positive number.")
    if blocks not in (None, "fresh", "breaks"):
        raise QqwError(f'blocks (--blocks) must be "fresh" or "breaks", not {blocks!r}.')
    if not isinstance(columns := columns or {}, Mapping):
        raise QqwError('columns must be a dict, such as {"subject": "your column"}.')
    notes: list[str] = []
    rows = _open(source, FileOptions(known_keys(columns), sheet, encoding, separator), notes)
    task, names = identify_columns(rows, task, columns)
    rows = replace(rows, names=names)
    notes += [
        f"Column {quoted(yours)} is the {name}."
        for name, yours in names.items()
        if name_key(yours) != name_key(name)
    ]
    if "subject" not in rows:
        rows = _name_subjects_after_files(rows, notes)
    if where is not None:
        rows = filter_rows(rows, where, notes)

    table: dict[str, Any] = {"subject": read_subjects(rows), "block": read_labels(rows, "block")}
    if task == "bandit" or "context" in rows:
        table["context"] = read_labels(rows, "context")
    codes, labels, scale = MissingCodes(missing), _declared_options(options), 1.0
    if task == "report":
        if outcome_scale not in (None, 1) or signed_outcomes or labels:
            raise QqwError("options, signed_outcomes and outcome_scale are for choice tasks only.")
        table |= read_reports(rows, codes, report_scale, notes)
    else:
        trusted = signed_outcomes or outcome_scale is not None
        if task == "bandit":
            missed = missed_rows(rows, "choice", codes) & ~rows["choice"].equals(labels)
            paid = rows["outcome" if "outcome" in rows else "gain"].numbers
            table["choice"], labels = read_bandit_choices(rows, missed, paid, labels, notes)
        else:
            choices, labels, missed = read_two_step_choices(rows, codes, labels, notes)
            table |= choices
        outcomes = read_outcomes(rows, missed, codes, trusted, notes)
        outcomes, scale = scale_outcomes(outcomes, signed_outcomes, outcome_scale, notes)
        table |= outcomes
    for name in (RESPONSE[task], "outcome"):
        if np.isnan(table[name]).all():
            column = quoted(names.get(name, name))
            raise QqwError(f"{rows.name}: column {column} is blank or missed on every trial.")

    covariates = _read_covariates(rows, task, notes)
    frame = order_trials(rows, pd.DataFrame(table | covariates, index=rows.cells.index), notes)
    frame = frame[[*(name for name in COLUMNS[task] if name in frame), *covariates]]
    frame = label_rows(frame, rows.labels, notes)
    trials = Trials(task, frame, labels, scale, tuple(dict.fromkeys(notes)), blocks or "fresh")
    if not quiet:
        print(describe(trials, rows.name), file=sys.stderr)
    return trials


def describe(trials: Trials, source: str) -> str:
    """One line on what was read and converted."""
    subjects, missed = len(trials.subjects), trials.table[RESPONSE[trials.task]].isna().sum()
    among = f" with {len(trials.options)} options" if trials.task == "bandit" else ""
    counts = f"{subjects:,} subject{'s' * (subjects > 1)}, {len(trials.table):,} trials"
    line = f"Read {source}: {trials.task} task{among}, {counts} ({missed:,} missed)."
    return " ".join([line, *trials.notes])


def _open(source: Any, how: FileOptions, notes: list[str]) -> Sheet:
    if isinstance(source, pd.DataFrame):
        rows = frame_sheet(source)
        if rows.cells.empty:
            raise QqwError("The DataFrame has no trials.")
        return rows
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise QqwError(
            f"Cannot read trials from this {type(source).__name__}. Give a pandas DataFrame, or "
            "the path of a file, folder or pattern."
        )
    return file_sheet(paths, how, notes)


def _name_subjects_after_files(rows: Sheet, notes: list[str]) -> Sheet:
    # A file named alone more likely has its ids under an unusual name than one subject only.
    if not rows.files or list(map(Path, rows.files)) == [expand_home(rows.name)]:
        raise missing_column(rows, "subject")
    stems = [Path(file).stem for file in rows.files]
    if len(set(stems)) < len(stems):
        raise missing_column(rows, "subject")
    notes.append("Each file is one subject, named after it.")
    name = free_name("file", rows.cells.columns)
    cells = rows.cells.assign(**{name: np.array(stems, dtype=object)[rows.file[rows.cells.index]]})
    return replace(rows, cells=cells, names=rows.names | {"subject": name})


def _declared_options(options: str | Iterable[object] | None) -> tuple[str, ...]:
    if options is None:
        return ()
    given = options.split(",") if isinstance(options, str) else options
    labels = tuple(map(as_text, given)) if isinstance(given, Iterable) else ()
    if len({label.casefold() for label in labels} - {""}) < max(len(labels), 2):
        raise QqwError("options (--options) must list two or more different labels.")
    return labels


def _read_covariates(rows: Sheet, task: str, notes: list[str]) -> dict[str, Any]:
    used = {rows.names[name] for name in COLUMNS[task] if name in rows}
    covariates: dict[str, Any] = {}
    for name in rows.cells.columns:
        if name in used:
            continue
        column = Column(rows.cells[name])
        kept = f"{name}_original" if name in (*COLUMNS[task], POSITION) else name
        values = covariates[free_name(kept, covariates)] = column.as_covariate()
        if kept != name:
            notes.append(f"Your column {quoted(name)} is kept as {quoted(kept)}.")
        if values.dtype != "str":
            continue
        odd = (np.isnan(column.numbers) & ~column.blank) | column.ambiguous
        if 0 < odd.sum() < (~odd & ~column.blank).sum():
            example = quoted(column.text[odd.argmax()])
            notes.append(f"Column {quoted(name)} is text, as {example} is not clearly a number.")
        if practice := column.equals(["practice"]).sum():
            notes.append(
                f"The {practice:,} practice rows were kept; where={quoted(f'{name}!=practice')} "
                f"(--where '{name}!=practice') leaves them out."
            )
    return covariates
