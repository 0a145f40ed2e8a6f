"""Find whose trial each row is, from a column of ids or from the names of files."""

import re
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import free_name, missing_column, name_key
from qqw_bayes.data.sheet import DROP_ROWS, Sheet, listed, quoted
from qqw_bayes.data.sources import unpacked_name
from qqw_bayes.errors import QqwError

_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_FEWEST_ROWS = 5  # with fewer, one row for each id says nothing
# In a file's name: BIDS's ses-pre and run-1, and their everyday forms, such as session2.
_PART = re.compile(
    r"(?<![a-z])(ses(?=-)|(?:run|session|sess?|block|day|visit|part)(?=[-_ ]?\d))[-_ ]?"
    r"((?<=-)[a-z0-9]+|\d+)",
    re.IGNORECASE,
)
# As PsychoPy ends a name: 2024-03-01_10h15.22.123 or 2024_Mar_01_1015.
_DATE = re.compile(r"(?<!\d)20\d\d[-_](\d\d|[A-Z][a-z]{2})[-_]\d\d(_\d\dh[\d.]+|_\d{4})?$")
_BIDS = re.compile(r"(sub-[a-z0-9]+)(?:.*_task-([a-z0-9]+))?", re.IGNORECASE)


def add_parts_of_file_names(sheet: Sheet) -> Sheet:
    """Add columns such as ``run``, where the files' names tell runs or sessions apart."""
    taken = set(map(name_key, sheet.cells.columns))
    for name, labels in _parts(sheet).items():
        if name not in taken and name != "block":
            sheet = sheet.with_column(name, sheet.by_file(labels))
    return sheet


def name_subjects_after_files(sheet: Sheet, notes: list[str]) -> Sheet:
    """Each file is a subject, unless its name says that it is one of a subject's runs."""
    stems, parts = _stems(sheet), _parts(sheet)
    # A file named alone more likely has its ids under an unusual name than one subject only.
    if not stems or sheet.alone or len(set(stems)) < len(stems):
        raise missing_column(sheet, "subject")
    bids = [_BIDS.match(stem) for stem in stems]
    people = [
        match[1] if match else _person(_DATE.sub("", stem) if parts else stem)
        for stem, match in zip(stems, bids, strict=True)
    ]
    if len(set(people)) == len(people) or not all(people):
        notes.append("Each file is one subject, named after it.")
        return _with_role(sheet, "subject", "file", sheet.by_file(stems))

    runs = ["+".join(labels) for labels in zip(*parts.values(), strict=True)] or [""] * len(stems)
    tasks = sorted({match[2] for match in bids if match and match[2]})
    if len(tasks) > 1 or len(set(zip(people, runs, strict=True))) < len(stems):
        kinds = f" (the tasks {listed(map(quoted, tasks))})" if len(tasks) > 1 else ""
        raise QqwError(
            f"{sheet.name}: a subject has several files that are not runs of one task{kinds}. "
            "Choose one kind with a pattern such as data/**/*task-learn*_events.tsv."
        )
    # In study_part1 and study_part2, the number may count participants.
    if len(set(people)) == len(parts) == 1 and not any(bids) and "block" not in sheet.stated:
        (part,) = parts
        if part != "block":
            raise QqwError(
                f"{sheet.name}: the files' names differ only in their {quoted(part)}.\nIf each is "
                f"a subject, pass {passing(columns={'subject': part})}. If all are one subject's, "
                f"pass {passing(columns={'block': part})}."
            )
    sheet = _with_role(sheet, "subject", "file", sheet.by_file(people))
    each = " and ".join(parts)
    if "block" in sheet.stated:
        notes.append("The files' names gave the subjects.")
        return sheet
    notes.append(f"The files' names gave the subjects, and each {each} is a block.")
    blocks = sheet.by_file(runs)
    if "block" in sheet:
        blocks = blocks + "+" + sheet["block"].text
    return _with_role(sheet, "block", "file's " + each, blocks)


def _person(stem: str) -> str:
    return re.sub(r"([-_ ])[-_ ]+", r"\1", _PART.sub("", stem)).strip("-_ ")


def _stems(sheet: Sheet) -> list[str]:
    return [unpacked_name(file).stem for file in sheet.files]


def _parts(sheet: Sheet) -> dict[str, list[str]]:
    """Each file's label for every part that all the names have, and in which they differ."""
    found = [{k.lower(): label for k, label in _PART.findall(stem)} for stem in _stems(sheet)]
    names = [name for name in (found or [{}])[0] if all(name in parts for parts in found)]
    labels = {name: [parts[name] for parts in found] for name in names}
    return {name: each for name, each in labels.items() if len(set(each)) > 1}


def _with_role(sheet: Sheet, role: str, name: str, cells: np.ndarray) -> Sheet:
    name = free_name(name, sheet.cells.columns)
    return replace(sheet.with_column(name, cells), names=sheet.names | {role: name})


def merge_float_ids(sheet: Sheet, notes: list[str]) -> Sheet:
    """A blank among whole numbers makes pandas and R write subject 1 as 1.0 in that file."""
    column = sheet["subject"]
    narrow = (normalize("NFKC", x) if x.isdecimal() else x for x in column.labels)
    bare = np.array([re.sub(r"^(\d+)[.,]0+$", r"\1", label) for label in narrow], object)
    whole = all(label.isdecimal() for label in bare)
    merged = (bare != column.labels) & (whole | pd.Series(bare).duplicated(keep=False).to_numpy())
    if not merged.any() or sheet.is_as_is("subject"):
        return sheet
    at = merged.argmax()
    notes.append(f"Ids such as {column.labels[at]} were read as {bare[at]}.")
    ids = np.where(merged, bare, column.labels)[column.codes]
    return sheet.with_column(sheet.names["subject"], ids)


def read_subjects(sheet: Sheet) -> pd.api.extensions.ExtensionArray:
    """Return the ids as text."""
    column = sheet["subject"]
    hint = " pandas reads the id NA as blank, so give us the file instead."
    sheet.refuse_no_label(
        "subject", "Fill it in." + hint * ("" in column.labels and not sheet.files)
    )
    summary = np.array([label.casefold().rstrip(":") in _SUMMARIES for label in column.labels])
    sheet.refuse_any(
        (summary & (np.bincount(column.codes) == 1))[column.codes],
        "subject",
        f", which looks like a summary and not a subject.\n{DROP_ROWS}",
    )
    _refuse_row_numbers(sheet, column.codes)
    sheet.refuse_other_case("subject")
    return pd.array(column.labels, dtype="str").take(column.codes)


def _refuse_row_numbers(sheet: Sheet, ids: np.ndarray) -> None:
    """A column that is only called ``id`` may count rows, through the file or in each subject."""
    yours, file = sheet.names["subject"], sheet.file
    if "subject" in sheet.stated or sheet.is_as_is("subject") or name_key(yours) != "id":
        return
    unique = pd.Index(ids * (file.max() + 1) + file).is_unique
    counting = np.diff(sheet["subject"].numbers) == 1
    if "trial" in sheet:  # real ids count up too, in a table that is sorted by trial
        counting &= np.diff(sheet["trial"].codes) != 0
    if np.bincount(file).max() >= _FEWEST_ROWS and (unique or counting.mean() > 0.75):
        named = f", or with {passing(columns={'subject': None})} if each file is one subject"
        raise QqwError(
            f"{sheet.name}: column {quoted(yours)} was taken for the subject, but it seems to "
            f"number the rows.\nName the subjects' column with "
            f"{passing(columns={'subject': _likely_ids(sheet)})}"
            f"{named * (len(sheet.files) > 1)}. If it is the subject, pass "
            f"{passing(columns={'subject': yours})}."
        )


def _likely_ids(sheet: Sheet) -> str:
    """The first unmapped column in which each label has one stretch of several rows."""
    for name in sheet.unmapped:
        column = sheet.column(name)
        stretches = 1 + np.count_nonzero(np.diff(column.codes))
        if 1 < len(column) == stretches <= len(column.codes) / _FEWEST_ROWS:
            return name
    return "yours"
