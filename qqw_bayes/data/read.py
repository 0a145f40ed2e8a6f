"""Read researchers' tables of trials as they are."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.alignment import label_rows
from qqw_bayes.data.behaviour import check_behaviour
from qqw_bayes.data.choices import missed_rows, read_bandit_choices, read_two_step_choices
from qqw_bayes.data.columns import (
    COLUMNS,
    OFFER,
    OWN,
    RESPONSE,
    find_column,
    identify_columns,
    join_columns,
    known_keys,
    name_key,
)
from qqw_bayes.data.covariates import read_covariates
from qqw_bayes.data.doubts import refuse_doubtful_labels
from qqw_bayes.data.files import open_sheet
from qqw_bayes.data.grids import FileOptions
from qqw_bayes.data.grouping import combine
from qqw_bayes.data.missing import MissingCodes
from qqw_bayes.data.offers import (
    read_forced,
    read_offers,
    refuse_unclear_unchosen,
    refuse_unmapped_offers,
)
from qqw_bayes.data.order import order_trials, read_labels
from qqw_bayes.data.outcomes import pick_shown, read_outcomes, read_reports, scale_outcomes
from qqw_bayes.data.row_filter import filter_rows
from qqw_bayes.data.screens import drop_screens
from qqw_bayes.data.sheet import Sheet, as_text, as_texts, listed, quoted
from qqw_bayes.data.simulated import is_simulated, simulated_blocks, simulated_options
from qqw_bayes.data.sources import Location
from qqw_bayes.data.stimuli import NAME_OFFERS
from qqw_bayes.data.study import Study
from qqw_bayes.data.subjects import (
    add_parts_of_file_names,
    merge_float_ids,
    name_subjects_after_files,
    read_subjects,
)
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError

_MOST_OPTIONS = 100


def read_trials(
    source: Trials | pd.DataFrame | Location | Sequence[Location],
    *,
    task: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    missing: Iterable[object] | float | None = None,
    where: str | Iterable[str] | None = None,
    options: str | Iterable[object] | int | None = None,
    positions: str | Iterable[object] | None = None,
    blocks: str | None = None,
    better: str | None = None,
    as_is: str | Iterable[str] | bool = False,
    signed_outcomes: bool = False,
    outcome_scale: float | None = None,
    report_scale: float | None = None,
    sheet: str | None = None,
    header: str | Iterable[str] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quiet: bool = False,
) -> Trials:
    """Read and check a table with one row per trial.

    Parameters
    ----------
    source : DataFrame, path, list of paths, or Trials
        A text, Excel, Parquet, JSON, MATLAB, R, SPSS or Stata file, or a folder, zip file or
        pattern of them. Files in these that have no subject column are named after their subjects.
        `Trials` are returned as they are, and take no options.
    task : {"report", "bandit", "two_step"}, optional
        Needed only if the columns suit more than one task.
    columns : dict, optional
        Your column for each standard name, as in ``{"choice": "key_resp.keys"}``. None or ``""``
        means that there is no such column, and ``"session+game"`` combines two.
    missing : list, optional
        Codes for a missed trial, besides blanks and ``NA``. ``"choice=0"`` is for one column.
    where : str or list of str, optional
        Conditions that a row must meet, such as ``"phase=test"``, ``"phase!=practice,demo"``,
        ``"trial>10"`` or ``"stimulus!="`` (not blank).
    options : list, comma-separated str, or int, optional
        The labels of (first-stage) choices 1, 2 and so on. Or how many options there are, if each
        subject, block or context has its own stimuli.
    positions : list or comma-separated str, optional
        If choices are places and not stimuli: the choices that pick ``option1``, ``option2``, ...
    blocks : {"fresh", "breaks"}, optional
        Whether values start afresh in each block, or blocks are only breaks. By default they start
        afresh, and the table is refused if the responses clearly say otherwise.
    better : {"higher", "lower"}, optional
        Which outcomes are the good ones. By default the higher, which is checked in the same way.
    as_is : str, list of str, or True, optional
        Columns that mean what they would be taken for, however they look. True is all of them.
    signed_outcomes : bool
        Keep two-valued outcomes such as -1 and 1, which otherwise become 0 and 1.
    outcome_scale : float, optional
        Keep outcomes as they are, and let rules see them divided by this. The default is their
        largest magnitude.
    report_scale : float, optional
        The report that means certainty, if it is neither 1 nor 100.
    header : list or comma-separated str, optional
        The names of the columns, for a MATLAB matrix or a file that has none.
    sheet, encoding, separator : str, optional
        A workbook's sheet (or a MATLAB or R variable), and a text file's encoding and separator,
        if they are not found.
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
        asked = locals() | {"source": None, "quiet": None, "as_is": as_is or None}
        asked["task"] = None if task == source.task else task
        if given := [f"{name}=" for name, x in asked.items() if x is not None and x is not False]:
            raise QqwError(
                f"These {source.task} trials are already read, so {listed(given)} cannot apply. "
                "Read the original table or file again with these options."
            )
        return source
    for name, scale in (("outcome_scale", outcome_scale), ("report_scale", report_scale)):
        if scale is not None and not (isinstance(scale, Real) and 0 < scale < math.inf):
            raise QqwError(f"{name} (--{name.replace('_', '-')}) must be a positive number.")
    for name, said, known in (
        ("blocks", blocks, ("fresh", "breaks")),
        ("better", better, ("higher", "lower")),
    ):
        if said not in (None, *known):
            raise QqwError(f"{name} (--{name}) must be {listed(map(quoted, known), 'or')}.")
    if not isinstance(columns := columns or {}, Mapping):
        raise QqwError('columns must be a dict, such as {"subject": "your column"}.')
    declared, places = _declared_options(options), _labels("positions", positions)

    notes: list[str] = []
    how = FileOptions(known_keys(columns), sheet, encoding, separator, as_texts(header))
    rows, columns = open_sheet(source, how, notes), dict(columns)
    if times := columns.pop("rt", None):
        # It stays a covariate, unless a model scores it.
        rows = rows.with_column("rt", rows.cells[find_column(rows, times)].to_numpy())
    rows = join_columns(add_parts_of_file_names(rows), columns)
    task, names = identify_columns(rows, task, columns)
    rows = with_names(rows, names, columns, notes)
    if is_simulated(rows.cells.columns, task):
        as_is, blocks = True, blocks or simulated_blocks(rows)
        if task == "bandit" and "option1" not in rows:
            declared = declared or simulated_options(rows)
    rows = merge_float_ids(replace(rows, as_is=as_is_columns(rows, as_is)), notes)
    rows, filtered = filter_rows(rows, where, notes)
    codes, trusted = MissingCodes(missing, rows.names), signed_outcomes or outcome_scale is not None
    # A missed report leaves its outcome, from which subjects still learn.
    rows = drop_screens(rows, [RESPONSE[task], *["outcome"] * (task == "report")], codes, notes)
    table: dict[str, Any] = {"subject": read_subjects(rows)}
    refuse_doubtful_labels(rows, task, filtered)

    table["block"] = read_labels(rows, "block")
    if task == "bandit" or "context" in rows:
        table["context"] = read_labels(rows, "context")
    if places and "option1" not in rows:
        raise QqwError(f"positions= (--positions) needs a bandit's offer: {NAME_OFFERS}.")
    labels: tuple[str, ...] = ()
    scale = 1.0
    if task == "report":
        if outcome_scale not in (None, 1) or signed_outcomes or declared:
            raise QqwError("options, signed_outcomes and outcome_scale are for choice tasks only.")
        table |= read_reports(rows, codes, report_scale, notes)
        if better == "lower":
            table["outcome"] = 1 - table["outcome"]
            notes.append("Outcomes 1 and 0 became 0 and 1.")
    else:
        if task == "bandit":
            groups = _groups(table, blocks)
            choices, labels, outcomes = _read_bandit(
                rows, codes, declared, places, groups, trusted, notes
            )
        else:
            choices, labels, missed = read_two_step_choices(rows, codes, declared, notes)
            outcomes = read_outcomes(rows, missed, codes, trusted, notes)
        outcomes, scale = scale_outcomes(
            outcomes, signed_outcomes, outcome_scale, better == "lower", notes
        )
        table |= choices | outcomes
    for name in (RESPONSE[task], "outcome"):
        if np.isnan(table[name]).all():
            column = quoted(rows.names.get(name, name))
            raise QqwError(f"{rows.name}: column {column} is blank or missed on every trial.")

    covariates, yours = read_covariates(rows, task, codes, np.isnan(table[RESPONSE[task]]), notes)
    frame = pd.DataFrame(table | covariates, index=rows.cells.index)
    frame = order_trials(rows, frame, blocks, notes)
    standard = [name for name in COLUMNS[task] if name in frame]
    frame = frame[[*standard, *filter(OFFER.fullmatch, table), *covariates]]
    frame, origin = label_rows(frame, rows.origin, notes)
    trials = Trials(task, frame, labels, scale, blocks=blocks or "fresh", origin=origin)
    if as_is is not True:
        check_behaviour(Study(rows, trials, yours), blocks, better, bool(places), notes)
    trials = replace(trials, notes=tuple(dict.fromkeys(notes)))
    if not quiet:
        print(describe(trials, rows.name), file=sys.stderr)
    return trials


def describe(trials: Trials, source: str) -> str:
    """One line on what was read and converted, and where values start afresh."""
    table, subjects = trials.table, len(trials.subjects)
    missed = table[RESPONSE[trials.task]].isna()
    among = f" with {len(trials.options)} options" if trials.task == "bandit" else ""
    counts = f"{subjects:,} subject{'s' * (subjects > 1)}, {len(table):,} trials"
    untaught = (table["outcome"].isna() & ~missed).sum()
    gaps = f"{missed.sum():,} missed" + f", {untaught:,} more with no outcome" * bool(untaught)
    line = f"Read {source}: {trials.task} task{among}, {counts} ({gaps})."
    return " ".join([line, _describe_restarts(trials), *trials.notes])


def _describe_restarts(trials: Trials) -> str:
    each = []
    for name in trials.restarts:
        counts = trials.table.groupby("subject")[name].nunique()
        if counts.max() > 1:
            span = "up to " * bool(counts.min() < counts.max())
            each.append(f"each {name} ({span}{counts.max():,} for a subject)")
    where = f"in {listed(each)}" if each else "only for each subject"
    return f"Values start afresh {where}{'; blocks are breaks' * (trials.blocks == 'breaks')}."


def with_names(
    rows: Sheet, names: dict[str, str], stated: Iterable[str], notes: list[str]
) -> Sheet:
    """Give the sheet its standard names, and its subjects if only the files' names tell them."""
    rows = replace(rows, names=names, stated=frozenset(stated))
    notes += [
        f"Column {quoted(yours)} is the {name}."
        for name, yours in names.items()
        if name_key(yours) != name_key(name)
    ]
    return rows if "subject" in rows else name_subjects_after_files(rows, notes)


def _groups(table: dict[str, Any], blocks: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Code each row's subject, and its run of trials that share values."""
    each = [
        pd.factorize(x)[0] for name, x in table.items() if name != "block" or blocks != "breaks"
    ]
    return each[0], combine(*each)


def _read_bandit(
    rows: Sheet,
    codes: MissingCodes,
    options: tuple[str, ...] | int,
    positions: tuple[str, ...],
    groups: tuple[np.ndarray, np.ndarray],
    trusted: bool,
    notes: list[str],
) -> tuple[dict[str, np.ndarray], tuple[str, ...], dict[str, np.ndarray]]:
    """Return the choices and what goes with them, the options' labels, and the outcomes."""
    declared = () if isinstance(options, int) else options
    missed = missed_rows(rows, "choice", codes) & ~rows["choice"].equals(positions or declared)
    if "option1" in rows:
        table, labels, place = read_offers(rows, missed, codes, declared, positions, groups, notes)
        places = len(table) - 1
    else:
        if not options:
            refuse_unmapped_offers(rows, missed, groups[1])
        choice, labels = read_bandit_choices(rows, missed, options, groups, notes)
        table, place, places = {"choice": choice}, choice - 1, len(labels)
    outcomes = read_outcomes(rows, missed, codes, trusted, notes)
    if "outcome1" in rows:
        outcomes = pick_shown(rows, outcomes, place, places)
    refuse_unclear_unchosen(rows, table | outcomes)
    return table | read_forced(rows, missed, table, notes), labels, outcomes


def _labels(name: str, given: Any) -> tuple[str, ...]:
    labels = as_texts(given)
    if given is not None and len({text.casefold() for text in labels} - {""}) < max(len(labels), 2):
        raise QqwError(f"{name} (--{name}) must list two or more different labels.")
    return labels


def _declared_options(options: str | Iterable[object] | int | None) -> tuple[str, ...] | int:
    count = str(options).strip()
    if count.isdecimal() and 2 <= int(count) <= _MOST_OPTIONS:
        return int(count)
    return _labels("options", options)


def as_is_columns(rows: Sheet, as_is: str | Iterable[str] | bool) -> frozenset[str]:
    if as_is is True:
        return frozenset(rows.cells.columns)
    names = as_is if isinstance(as_is, Iterable) and not isinstance(as_is, str) else [as_is]
    return frozenset(
        rows.names[name] if name in rows and name not in rows.cells else find_column(rows, name)
        for name in map(as_text, filter(None, names))
    )


def standard_trials(source: Any, **options: Any) -> Trials:
    """As `read_trials`, which also reads again what was read for a user's program."""
    if isinstance(source, Trials) and source.task == OWN:
        options = {"quiet": True, "as_is": is_simulated(source.table.columns)} | options
        return replace(read_trials(source.table, **options), origin=source.origin)
    return read_trials(source, **options)
